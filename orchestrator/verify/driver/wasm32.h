/* WebAssembly. runners/embedded/webassembly.py answers the system calls, and is the trampoline
 * too: only the host can call a function whose type is not known until run time. */

enum { REGISTER_ARGUMENTS = 0, STACK_ALIGNMENT = 16, RETURN_ADDRESS_WORDS = 0, SAVED_WORDS = 0 };
enum { SHADOW_WORDS = 0 };
enum {
    SYS_READ, SYS_WRITE, SYS_MMAP, SYS_MPROTECT, SYS_MUNMAP, SYS_SIGACTION, SYS_SIGALTSTACK,
    SYS_SETITIMER, SYS_EXIT, SYS_SIGPROCMASK, SYS_OPENAT,
};

/* WebAssembly has no floating-point flags. */
static unsigned take_exceptions(void) { return 0; }

__attribute__((import_module("orch"), import_name("system_call")))
long system_call(long number, long a, long b, long c, long d, long e);

__attribute__((import_module("orch"), import_name("trampoline")))
void __orch_trampoline(void);
