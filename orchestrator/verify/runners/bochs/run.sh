# Runs Bochs, which the argument names. Writes only the results to standard output, and only the
# exit message to standard error.

if ! command -v "$1" >/dev/null; then
    echo "$1 is not on the PATH; install bochs and bochs-term" >&2
    exit 1
fi

# Bochs's text display opens a terminal of its own, which nobody reads. Its other displays need a
# desktop, or listen on a port.
export TERM=vt100

# Bochs starts in its debugger, and the kernel stops there whenever it has bytes to send.
commands='continue
writemem "/dev/fd/3" rsi rdi'

# From version 3, the debugger has to be asked for.
case $("$1" --help 2>&1) in
    *" -debugger "*) debugger=-debugger ;;
    *) debugger= ;;
esac

# Each `writemem` opens its file anew, which would empty a file but leaves a pipe as it is.
emulate() {
    yes "$commands" 2>/dev/null |
        "$1" -q -f bochsrc $debugger -rc /dev/stdin 3>&1 >/dev/null | cat
}

# The kernel always ends with a panic. If there is none, Bochs itself has crashed.
exit_message() {
    sed -n -e '/>>PANIC<< /{s/.*>>PANIC<< //p;q;}' -e '$s/^/Bochs ended: /p'
}

{ emulate "$1" 2>&1 >&4 | exit_message >&2; } 4>&1

# A silent exit with status 0 would count against the code under test.
exit 1
