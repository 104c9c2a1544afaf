/* The driver's system layer on top of a POSIX C library. The header that includes this one
 * says where a signal's context keeps the program counter and the stack pointer. */

#include <fenv.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "layer.h"

static _Noreturn void leave(int status) { _exit(status); }

#define die(message) ((void)!write(STDERR_FILENO, message, sizeof message - 1), leave(3))

/* False at the end of the input. */
static int receive(void *destination, size_t bytes) {
    for (char *at = destination; bytes;) {
        ssize_t count = read(STDIN_FILENO, at, at_most_a_chunk(bytes));
        if (count <= 0) return 0;
        at += count, bytes -= count;
    }
    return 1;
}

static void send(const void *source, size_t bytes) {
    for (const char *at = source; bytes;) {
        ssize_t count = write(STDOUT_FILENO, at, at_most_a_chunk(bytes));
        if (count <= 0) die("cannot write the results\n");
        at += count, bytes -= count;
    }
}

static char *reserve(size_t bytes) {
    char *start = mmap(0, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) die("out of address space\n");
    return start;
}

static void make_usable(char *start, size_t bytes) {
    if (mprotect(start, bytes, PROT_READ | PROT_WRITE)) die("out of memory\n");
}

static void unmap(char *start, size_t bytes) { munmap(start, bytes); }

/* CPU time, so that a busy machine does not look like a hang. 0 stops the timer. */
static void set_cpu_timer(uint32_t milliseconds) {
    struct itimerval timer = {.it_value = {milliseconds / 1000, milliseconds % 1000 * 1000}};
    setitimer(ITIMER_PROF, &timer, 0);
}

static SignalHandler *driver_handler;
static SignalInfo caught;
static uintptr_t resuming_stack;

static void resume(void) {
    fesetenv(FE_DFL_ENV);
    driver_handler(caught.number, &caught, 0);
}

static int ending_of(int number) {
    switch (number) {
    case SIGILL: return ILLEGAL_INSTRUCTION;
    case SIGTRAP: return TRAP;
    case SIGFPE: return ARITHMETIC_FAULT;
    case SIGPROF: return OUT_OF_TIME;
    default: return MEMORY_FAULT; /* macOS raises SIGBUS for a guard page */
    }
}

/* The driver's handler never returns, and macOS counts the signal stack as taken until a handler
 * does. So this one returns into it, on the thread's own stack. */
static void redirect(int number, siginfo_t *info, void *interrupted) {
    ucontext_t *context = interrupted;
    caught.number = ending_of(number);
    caught.address = (uintptr_t)info->si_addr;
    PROGRAM_COUNTER(context) = (uintptr_t)resume;
    STACK_POINTER(context) = resuming_stack;
}

static void catch_signals(SignalHandler *handler) {
    static const int numbers[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGPROF};
    static char room[1 << 18];
    driver_handler = handler;
    resuming_stack = stack_for_handler();
    stack_t signal_stack = {.ss_sp = room, .ss_size = sizeof room};
    struct sigaction action = {.sa_sigaction = redirect, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaddset(&action.sa_mask, numbers[i]);
    sigaltstack(&signal_stack, 0);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaction(numbers[i], &action, 0);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, 0);
}

/* Returns the page size. The streams are always standard input and output. */
static size_t start_process(uintptr_t *unused) { return sysconf(_SC_PAGESIZE); }

int main(void) { __orch_main(0); }
