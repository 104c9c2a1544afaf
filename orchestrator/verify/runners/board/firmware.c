/* Just enough of Linux to run the driver on a Cortex-M55: the calls in driver/linux.h.
 *
 * The driver runs unprivileged, on the process stack. After `reset`, the firmware runs only in
 * exceptions, on the main stack. launch.py defines the names in capitals that are not defined here.
 */
typedef __UINT32_TYPE__ Word;
typedef __UINT64_TYPE__ Ticks;

#include "an547.h"
#include "semihosting.h"

enum { PAGE_BYTES = 4096, DRIVER_STACK_BYTES = 1 << 16 };

/* What the core pushes on the interrupted stack. */
typedef struct { Word r0, r1, r2, r3, r12, lr, pc, xpsr; } Frame;

static _Alignas(8) char own_stack[4096];
static Word cases, results, errors;
static Word signal_handler, signal_stack_top;

static Word page_after(Word address) { return (address + PAGE_BYTES - 1) & -PAGE_BYTES; }

/* The heap follows the driver's segments. It is one region of the MPU, which grows as needed. */
enum { HEAP_REGION = 0, MOST_RESERVATIONS = 4096, OUT_OF_MEMORY = -12 };
static Word heap_start, heap_end;
static struct { Word start, end; } reservations[MOST_RESERVATIONS]; /* in ascending order */
static Word reservation_count;

/* Takes the first gap that is large enough. Its pages fault until `set_blocked` frees them. */
static Word reserve(Word bytes) {
    Word start = heap_start, place = 0;
    while (place < reservation_count && reservations[place].start - start < bytes)
        start = reservations[place++].end;
    if (bytes > DDR_END - start || reservation_count == MOST_RESERVATIONS) return OUT_OF_MEMORY;
    for (Word i = reservation_count++; i > place; i--) reservations[i] = reservations[i - 1];
    reservations[place].start = start;
    reservations[place].end = start + bytes;
    if (start + bytes > heap_end) {
        set_blocked(heap_end, start + bytes - heap_end, 1);
        heap_end = start + bytes;
        set_region(HEAP_REGION, heap_start, heap_end, NO_EXECUTE);
    }
    return start;
}

static void release(Word start, Word bytes) {
    Word kept = 0;
    for (Word i = 0; i < reservation_count; i++)
        if (reservations[i].start != start) reservations[kept++] = reservations[i];
    reservation_count = kept;
    set_blocked(start, bytes, 1);
}

static Word system_call(Word number, Word a, Word b, Word c) {
    enum {
        READ = 3, WRITE = 4, MUNMAP = 91, SETITIMER = 104, MPROTECT = 125, SIGACTION = 174,
        SIGALTSTACK = 186, MMAP = 192, EXIT = 248,
    };
    const Word *first = (const Word *)a, *second = (const Word *)b;
    switch (number) {
    case READ: return transfer(HOST_READ, cases, b, c);
    case WRITE: return transfer(HOST_WRITE, a == 1 ? results : errors, b, c);
    case MMAP: return reserve(b);
    case MPROTECT: set_blocked(a, b, 0); break;
    case MUNMAP: release(a, b); break;
    case SIGACTION: signal_handler = second[0]; break;
    case SIGALTSTACK: signal_stack_top = first[0] + first[2]; break;
    case SETITIMER: set_timer(second[2] * 1000000ull + second[3]); break;
    case EXIT:
        /* Or the exit message would be QEMU's warning that the board has no network. */
        if (a == 0) say("exit status 0\n");
        leave(a);
    }
    return 0; /* Other calls, such as sigprocmask, succeed and do nothing. */
}

static Frame *interrupted_frame(void) {
    Frame *frame;
    __asm__ volatile("mrs %0, psp" : "=r"(frame));
    return frame;
}

__attribute__((used)) static void answer_system_call(Word number) {
    Frame *frame = interrupted_frame();
    frame->r0 = system_call(number, frame->r0, frame->r1, frame->r2);
}

__attribute__((naked)) static void on_system_call(void) {
    __asm__("mov r0, r7\n"
            "b answer_system_call");
}

/* Leaves the exception for a function of the driver, and drops whatever was interrupted. */
static _Noreturn void enter_driver(Word function, Word *stack, Word first_argument) {
    enum { THUMB_STATE = 1 << 24, TO_THREAD_WITHOUT_FLOATS = -3, UNPRIVILEGED_THREAD = 1 };
    Frame *frame = (Frame *)stack - 1;
    frame->r0 = first_argument;
    frame->r1 = (Word)stack;
    frame->pc = function & ~1;
    frame->xpsr = THUMB_STATE;
    __asm__ volatile("msr control, %0\n"
                     "msr psp, %1\n"
                     "msr msp, %2\n"
                     "bx %3"
                     :
                     : "r"(UNPRIVILEGED_THREAD), "r"(frame), "r"(own_stack + sizeof own_stack),
                       "r"(TO_THREAD_WITHOUT_FLOATS)
                     : "memory");
    __builtin_unreachable();
}

static _Noreturn void raise_signal(Word number, Word address) {
    /* The timer runs only during calls of the library, so without it the fault is the driver's. */
    if (!(TIMER_CTRL & TIMER_ENABLED)) die("the driver itself faulted\n");
    set_timer(0);
    CFSR = CFSR; /* Writing a one clears a cause. */
    SHCSR &= ~SHCSR_SVC_PENDING;
    FPCCR &= ~FPCCR_SAVE_PENDING;
    Word *signal_info = (Word *)(signal_stack_top & -16) - 4;
    signal_info[3] = address;
    enter_driver(signal_handler, signal_info, number);
}

/* No fault has a handler of its own, so each comes here as a HardFault. So does the timer. */
static _Noreturn void on_fault(void) {
    enum { ILL = 4, TRAP = 5, BUS = 7, SEGV = 11, PROF = 27 };
    Word causes = CFSR;
    const Frame *frame = interrupted_frame();
    if (TIMER_CTRL & TIMER_EXPIRED) raise_signal(PROF, 0);
    if (causes & HAS_MMFAR) raise_signal(SEGV, MMFAR);
    if (causes & HAS_BFAR) raise_signal(SEGV, BFAR);
    if (causes & UNALIGNED) raise_signal(BUS, 0);
    if (causes & BAD_INSTRUCTION) raise_signal(ILL, 0);
    if (causes & BAD_STACK) raise_signal(SEGV, (Word)frame);
    if (causes & BAD_FETCH) raise_signal(SEGV, frame->pc);
    raise_signal(TRAP, 0);
}

static void read_exactly(Word file, Word offset, Word address, Word bytes) {
    ask_host(HOST_SEEK, file, offset, 0);
    while (bytes) {
        Word count = transfer(HOST_READ, file, address, bytes);
        if (!count) die("cannot read the driver\n");
        address += count, bytes -= count;
    }
}

/* Gives each of the ELF file's segments a region of the MPU. Returns the entry point. */
static Word load_driver(void) {
    enum { LOADABLE = 1, EXECUTABLE = 1, WRITABLE = 2 };
    struct { Word identity[6], entry, segments_offset, unused[3]; short segments; } header;
    struct { Word type, offset, address, physical, file_bytes, bytes, flags, alignment; } segment;
    Word file = open_file(DRIVER_FILE, MODE_READ), region = HEAP_REGION;
    read_exactly(file, 0, (Word)&header, sizeof header);
    for (int i = 0; i < header.segments; i++) {
        Word offset = header.segments_offset + i * sizeof segment;
        read_exactly(file, offset, (Word)&segment, sizeof segment);
        if (segment.type != LOADABLE || !segment.bytes) continue;
        if (segment.bytes > DDR_END - segment.address) die("out of memory\n");
        read_exactly(file, segment.offset, segment.address, segment.file_bytes);
        Word rights = segment.flags & WRITABLE ? 0 : READ_ONLY;
        if (!(segment.flags & EXECUTABLE)) rights |= NO_EXECUTE;
        heap_start = heap_end = page_after(segment.address + segment.bytes);
        set_region(++region, segment.address & -PAGE_BYTES, heap_start, rights);
    }
    return header.entry;
}

/* A stack with no arguments, no environment, and the page size. */
static Word *first_stack(void) {
    enum { AT_PAGESZ = 6 };
    Word bottom = reserve(PAGE_BYTES + DRIVER_STACK_BYTES);
    if (bottom == (Word)OUT_OF_MEMORY) die("out of memory\n");
    set_blocked(bottom + PAGE_BYTES, DRIVER_STACK_BYTES, 0);
    Word *stack = (Word *)(bottom + PAGE_BYTES + DRIVER_STACK_BYTES) - 8;
    stack[3] = AT_PAGESZ;
    stack[4] = PAGE_BYTES;
    return stack;
}

static _Noreturn void start_driver(void) {
    cases = open_file(CASES_FILE, MODE_READ);
    results = open_file(":tt", MODE_WRITE);
    errors = open_file(":tt", MODE_APPEND);
    CPACR = CPACR_FPU_AND_HELIUM;
    if (TRAPS_UNALIGNED) CCR |= CCR_TRAP_UNALIGNED;
    start_mpc();
    start_mpu();
    Word entry = load_driver();
    enter_driver(entry, first_stack(), 0);
}

/* Only the return from an exception can drop privileges and leave the firmware in one step. */
_Noreturn void reset(void) {
    ICSR = ICSR_RAISE_PENDSV;
    for (;;) {}
}

enum { RESET = 1, HARD_FAULT = 3, SUPERVISOR_CALL = 11, PENDSV = 14, FIRST_IRQ = 16 };
__attribute__((section(".vectors"), used)) static const void *const vectors[] = {
    own_stack + sizeof own_stack,
    [RESET] = reset,
    [HARD_FAULT] = on_fault,
    [SUPERVISOR_CALL] = on_system_call,
    [PENDSV] = start_driver,
    [FIRST_IRQ + TIMER_IRQ] = on_fault,
};
