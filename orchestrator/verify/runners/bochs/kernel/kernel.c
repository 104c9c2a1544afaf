/* Just enough of Linux to run the driver in ring 3: the system calls and signals of driver/linux.h.
 *
 * entry.S starts the CPU and calls `start_kernel`. From then on, the kernel only runs in `handle`.
 */
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ Word;

#include "pc.h"
#include "memory.h"
#include "errata.h"

/* What machine.py has Bochs load. `content` is the driver's ELF file, and then the cases. */
typedef struct { Word end_address, memory_bytes, driver_bytes; char content[]; } Image;

/* The driver's registers, as entry.S saves them. C preserves the others. */
typedef struct {
    Word rax, rdi, rsi, rdx, rcx, r8, r9, r10, r11;
    Word vector, error, rip, cs, flags, rsp, ss;
} Frame;

#define SYSTEM_CALL ((Word)-1) /* in the place of a vector */
enum { FIRST_FLAGS = 0x202 };  /* interrupts are on */

static const char *unread_cases, *end_of_cases;
static Word signal_handler, signal_stack, ticks_left;
static int has_complained;

static void load_segments(const char *elf) {
    typedef struct { uint32_t type, flags; Word offset, address, unused, stored, size, align; } Segment;
    enum { LOAD = 1, MAY_EXECUTE = 1, MAY_WRITE = 2, SEGMENTS_AT = 32, SEGMENT_COUNT_AT = 56 };
    const Segment *each = (const Segment *)(elf + *(const Word *)(elf + SEGMENTS_AT));
    for (int left = *(const uint16_t *)(elf + SEGMENT_COUNT_AT); left; left--, each++) {
        if (each->type != LOAD) continue;
        Word rights = each->flags & MAY_WRITE ? WRITABLE : 0;
        allow(each->address, each->size, rights | (each->flags & MAY_EXECUTE ? 0 : NO_EXECUTE));
        store(each->address, elf + each->offset, each->stored);
    }
}

/* Returns the stack pointer. Above it are no arguments, no environment, and the page size. */
static Word make_stack(void) {
    enum { BYTES = 8 << 20, AT_PAGESZ = 6 };
    static const Word first[] = {0, 0, 0, AT_PAGESZ, PAGE, 0};
    Word bottom = reserve(BYTES), pointer = bottom + BYTES - sizeof first;
    allow(bottom, BYTES, WRITABLE | NO_EXECUTE);
    store(pointer, (const char *)first, sizeof first);
    return pointer;
}

_Noreturn void start_kernel(void) {
    enum { ENTRY_AT = 24 };
    const Image *image = PHYSICAL(IMAGE_ADDRESS);
    set_up_segments();
    set_up_entries();
    enable_vectors();
    reset_floating_point();
    start_timer();
    TOP_TABLE[0] = 0; /* the low addresses are the driver's now */
    forget_translations();
    next_frame = (image->end_address + PAGE - 1) & -PAGE;
    end_of_frames = image->memory_bytes;
    unread_cases = image->content + image->driver_bytes;
    end_of_cases = PHYSICAL(image->end_address);
    load_segments(image->content);
    Word entry = *(const Word *)(image->content + ENTRY_AT);
    __asm__ volatile("push %0; push %1; push %2; push %3; push %4; iretq"
                     :
                     : "i"(DRIVER_DATA), "r"(make_stack()), "i"(FIRST_FLAGS), "i"(DRIVER_CODE),
                       "r"(entry)
                     : "memory");
    __builtin_unreachable();
}

enum { NO_MEMORY = -12, BAD_ADDRESS = -14, NO_SUCH_CALL = -38 };

static long read_cases(Word address, Word bytes) {
    if (bytes > (Word)(end_of_cases - unread_cases)) bytes = end_of_cases - unread_cases;
    if (!store(address, unread_cases, bytes)) return BAD_ADDRESS;
    unread_cases += bytes;
    return bytes;
}

static long write_to(Word descriptor, Word address, Word bytes) {
    enum { RESULTS = 1 };
    if (!touch_all(address, bytes)) return BAD_ADDRESS;
    if (descriptor == RESULTS) {
        send_to_host(address, bytes);
    } else {
        for (Word i = 0; i < bytes; i++) say(((const char *)address)[i]);
        has_complained = 1;
    }
    return bytes;
}

/* The arguments are trusted to be the driver's own. If they are not, the kernel may fault. */
static long system_call(Word number, Word a, Word b, Word c) {
    enum { READ = 0, WRITE = 1, MMAP = 9, MPROTECT = 10, MUNMAP = 11, SIGACTION = 13 };
    enum { SIGPROCMASK = 14, SETITIMER = 38, SIGALTSTACK = 131, EXIT = 231 };
    switch (number) {
    case READ: return read_cases(b, c);
    case WRITE: return write_to(a, b, c);
    case MMAP: return (long)reserve(b) ?: NO_MEMORY;
    case MPROTECT: allow(a, b, WRITABLE | NO_EXECUTE); return 0;
    case MUNMAP: release(a, b); return 0;
    case SIGACTION: signal_handler = *(const Word *)b; return 0;
    case SIGPROCMASK: return 0;
    case SIGALTSTACK: signal_stack = ((const Word *)a)[0] + ((const Word *)a)[2]; return 0;
    case SETITIMER: {
        Word milliseconds = ((const Word *)b)[2] * 1000 + ((const Word *)b)[3] / 1000;
        ticks_left = milliseconds ? milliseconds / MILLISECONDS_PER_TICK + 1 : 0;
        return 0;
    }
    case EXIT: power_off(has_complained ? "" : a ? "exit status 1" : "exit status 0");
    default: return NO_SUCH_CALL;
    }
}

/* The driver's handler never returns, so it gets no context to return to. */
static void raise(Frame *frame, int number, Word address) {
    Word info[] = {number, 0, address}, at = (signal_stack & -16) - 32;
    if (!store(at, (const char *)info, sizeof info)) power_off("a fault before the driver started");
    reset_floating_point();
    frame->rdi = number, frame->rsi = at, frame->rdx = 0;
    frame->rip = signal_handler, frame->rsp = at - 8, frame->flags = FIRST_FLAGS;
    frame->cs = DRIVER_CODE, frame->ss = DRIVER_DATA;
}

void handle(Frame *frame) {
    enum { ILL = 4, TRAP = 5, BUS = 7, FPE = 8, SEGV = 11, PROF = 27 };
    if (frame->cs == KERNEL_CODE) power_off("orch's kernel for Bochs faulted");
    switch (frame->vector) {
    case SYSTEM_CALL:
        frame->rax = system_call(frame->rax, frame->rdi, frame->rsi, frame->rdx);
        break;
    case TIMER:
        if (ticks_left && !--ticks_left) raise(frame, PROF, 0);
        break;
    case PAGE_FAULT: {
        enum { FETCH = 16 };
        Word address;
        __asm__ volatile("mov %%cr2, %0" : "=r"(address));
        if (!(frame->error & PRESENT) && touch(address)) break;
        if (frame->error & FETCH || !mend_wide_load(frame->rip)) raise(frame, SEGV, address);
        break;
    }
    case INVALID_OPCODE: raise(frame, ILL, frame->rip); break;
    case DIVIDE_ERROR: case X87_ERROR: case SIMD_ERROR: raise(frame, FPE, frame->rip); break;
    case DEBUG: case BREAKPOINT: raise(frame, TRAP, 0); break;
    case STACK_FAULT: raise(frame, BUS, 0); break;
    default: raise(frame, SEGV, 0);
    }
}
