/* The driver's system layer for Linux. runners/embedded/linux.py emulates the same calls. */

typedef struct { int number, error, code; uintptr_t address; } SignalInfo;

enum { SIGNAL_STACK_BYTES = 1 << 18 };

static long input = 0, output = 1;

static _Noreturn void leave(int status) {
    for (;;) system_call(SYS_EXIT, status, 0, 0, 0, 0);
}

static __attribute__((noinline)) _Noreturn void complain(const char *message, size_t bytes) {
    /* A wild jump into the driver may end here, and must not pass for trouble on the host. */
    if (is_in_library) __builtin_trap();
    system_call(SYS_WRITE, 2, (long)message, bytes, 0, 0);
    leave(3);
}

#define die(message) complain(message, sizeof message - 1)

static int failed(long result) { return (unsigned long)result > -4096ul; }

/* False at the end of the input. */
static int receive(void *destination, size_t bytes) {
    for (char *at = destination; bytes;) {
        long count = system_call(SYS_READ, input, (long)at, bytes, 0, 0);
        if (count <= 0) return 0;
        at += count, bytes -= count;
    }
    return 1;
}

static void send(const void *source, size_t bytes) {
    for (const char *at = source; bytes;) {
        long count = system_call(SYS_WRITE, output, (long)at, bytes, 0, 0);
        if (count <= 0) die("cannot write the results\n");
        at += count, bytes -= count;
    }
}

static char *reserve(size_t bytes) {
    enum { PRIVATE_ANONYMOUS = 0x22 };
    long address = system_call(SYS_MMAP, 0, bytes, 0, PRIVATE_ANONYMOUS, -1);
    if (failed(address)) die("out of address space\n");
    return (char *)address;
}

static void make_usable(char *start, size_t bytes) {
    enum { READ_WRITE = 3 };
    if (failed(system_call(SYS_MPROTECT, (long)start, bytes, READ_WRITE, 0, 0)))
        die("out of memory\n");
}

static void unmap(char *start, size_t bytes) {
    system_call(SYS_MUNMAP, (long)start, bytes, 0, 0, 0);
}

/* CPU time, so that a busy machine does not look like a hang. 0 stops the timer. */
static void set_cpu_timer(uint32_t milliseconds) {
    enum { ITIMER_PROF = 2 };
    static long timer[4];
    timer[2] = milliseconds / 1000;
    timer[3] = milliseconds % 1000 * 1000;
    system_call(SYS_SETITIMER, ITIMER_PROF, (long)timer, 0, 0, 0);
}

static void catch_signals(void (*handler)(int, const SignalInfo *, uintptr_t *)) {
    enum { ILL = 4, TRAP = 5, BUS = 7, FPE = 8, SEGV = 11, PROF = 27, UNBLOCK = 1 };
    enum { SIGINFO = 4, RESTORER = 0x04000000, ONSTACK = 0x08000000, NODEFER = 0x40000000 };
    static const char numbers[] = {ILL, TRAP, BUS, FPE, SEGV, PROF};
    static _Alignas(16) char room[SIGNAL_STACK_BYTES];
    static uintptr_t signal_stack[3] = {(uintptr_t)room, 0, sizeof room}, action[5];
    static uint32_t caught[2];
    action[0] = (uintptr_t)handler;
#ifdef __x86_64__ /* elsewhere the handler never returns */
    action[2] = (uintptr_t)__orch_return_from_signal;
#endif
    action[1] = SIGINFO | RESTORER | ONSTACK | NODEFER;
    system_call(SYS_SIGALTSTACK, (long)signal_stack, 0, 0, 0, 0);
    for (size_t i = 0; i < sizeof numbers; i++) {
        system_call(SYS_SIGACTION, numbers[i], (long)action, 0, sizeof caught, 0);
        caught[0] |= 1u << (numbers[i] - 1);
    }
    system_call(SYS_SIGPROCMASK, UNBLOCK, (long)caught, 0, sizeof caught, 0);
}

static long open_file(uintptr_t path, long flags) {
    enum { CURRENT_FOLDER = -100 };
    long descriptor = system_call(SYS_OPENAT, CURRENT_FOLDER, path, flags, 0644, 0);
    if (failed(descriptor)) die("cannot open a file that the arguments name\n");
    return descriptor;
}

/* Opens the files that the arguments name, and returns the page size. */
static size_t start_process(uintptr_t *initial_stack) {
    enum { READ = 0, WRITE_CREATE_TRUNCATE = 01101, AT_PAGESZ = 6 };
    uintptr_t count = initial_stack[0], *arguments = initial_stack + 1;
    if (count > 1) input = open_file(arguments[1], READ);
    if (count > 2) output = open_file(arguments[2], WRITE_CREATE_TRUNCATE);
    uintptr_t *at = arguments + count + 1;
    while (*at++) {} /* the environment; the auxiliary vector follows */
    while (at[0] != AT_PAGESZ) at += 2;
    return at[1];
}
