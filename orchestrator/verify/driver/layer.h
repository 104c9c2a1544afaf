/* Definitions shared by windows.h and posix.h, which take the place of linux.h. */

/* `Ending` in protocol.py. */
enum {
    ILLEGAL_INSTRUCTION = 4, TRAP = 5, BUS_ERROR = 7, ARITHMETIC_FAULT = 8, MEMORY_FAULT = 11,
    OUT_OF_TIME = 27,
};

typedef struct { int number; uintptr_t address; } SignalInfo;
typedef void SignalHandler(int ending, const SignalInfo *info, uintptr_t *context);

/* Here each signal restarts the handler on the thread's own stack, so no room is kept free. */
enum { SIGNAL_STACK_BYTES = 2 };

_Noreturn void __orch_main(uintptr_t *initial_stack);

/* A stack pointer, aligned as on entry to a function, at which the handler can start after a
 * fault. The frames that it overwrites are never returned to. */
static uintptr_t stack_for_handler(void) {
    enum { MARGIN_BYTES = 256 };
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0) & -STACK_ALIGNMENT;
    return frame - MARGIN_BYTES - RETURN_ADDRESS_WORDS * sizeof(uintptr_t);
}

/* Neither Windows nor macOS reads or writes gigabytes at once. */
static size_t at_most_a_chunk(size_t bytes) { return bytes < 1 << 24 ? bytes : 1 << 24; }
