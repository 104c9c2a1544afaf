/* The emulated PC: its CPU's tables, its timer, and the ports that talk to Bochs. */

enum { KERNEL_CODE = 8, DRIVER_DATA = 0x1b, DRIVER_CODE = 0x23, TASK = 0x28 }; /* segments */
enum { DIVIDE_ERROR = 0, DEBUG = 1, BREAKPOINT = 3, INVALID_OPCODE = 6, STACK_FAULT = 12 };
enum { PAGE_FAULT = 14, X87_ERROR = 16, SIMD_ERROR = 19, TIMER = 32 };
enum { MILLISECONDS_PER_TICK = 10 };

extern char interrupt_entries[][16], system_call_entry[], stack_top[]; /* in entry.S */

static void out8(uint16_t port, uint8_t value) {
    __asm__ volatile("outb %0, %1" : : "a"(value), "d"(port));
}

/* The last words go to the ports on which a BIOS reports a panic. Bochs prints them and exits. */
static void say(char letter) {
    if (letter != '\n') out8(0x402, letter);
}

static _Noreturn void power_off(const char *message) {
    while (*message) say(*message++);
    for (;;) out8(0x401, 1);
}

/* Stops in Bochs's debugger, which run.sh tells to copy these bytes to standard output. That is
 * many times faster than any port, since Bochs writes a port's bytes to the host one at a time. */
static void send_to_host(Word address, Word bytes) {
    enum { PORT = 0x8a00, ENABLE = 0x8a00, STOP = 0x8ae0 };
    __asm__ volatile("outw %w0, %w1" : : "a"(ENABLE), "d"(PORT));
    __asm__ volatile("outw %w0, %w1; nop"
                     :
                     : "a"(STOP), "d"(PORT), "S"(address), "D"(bytes)
                     : "memory");
}

static void write_msr(uint32_t number, Word value) {
    __asm__ volatile("wrmsr" : : "c"(number), "a"((uint32_t)value), "d"(value >> 32));
}

typedef struct __attribute__((packed)) { uint16_t limit; void *start; } TablePointer;

static void set_up_segments(void) {
    /* The task's state names the kernel's stack. It has no I/O map, so ports are forbidden. */
    static struct __attribute__((packed)) {
        uint32_t reserved;
        char *stack, unused[90];
        uint16_t io_map;
    } task;
    static Word segments[7];
    task.stack = stack_top, task.io_map = sizeof task;
    Word at = (Word)&task;
    segments[KERNEL_CODE / 8] = 0x00209b0000000000;
    segments[KERNEL_CODE / 8 + 1] = 0x00cf93000000ffff;
    segments[DRIVER_DATA / 8] = 0x00cff3000000ffff;
    segments[DRIVER_CODE / 8] = 0x0020fb0000000000;
    segments[TASK / 8] = (sizeof task - 1) | (at & 0xffffff) << 16 | 0x89ul << 40 | at >> 24 << 56;
    segments[TASK / 8 + 1] = at >> 32;
    TablePointer table = {sizeof segments - 1, segments};
    __asm__ volatile("lgdt %0; ltr %w1" : : "m"(table), "r"(TASK) : "memory");
}

static void set_up_entries(void) {
    static Word gates[TIMER + 1][2];
    for (int vector = 0; vector <= TIMER; vector++) {
        Word at = (Word)interrupt_entries[vector];
        Word kind = vector == BREAKPOINT ? 0xee : 0x8e; /* the driver may raise only int3 */
        gates[vector][0] = (at & 0xffff) | KERNEL_CODE << 16 | kind << 40 | at >> 16 << 48;
        gates[vector][1] = at >> 32;
    }
    TablePointer table = {sizeof gates - 1, gates};
    __asm__ volatile("lidt %0" : : "m"(table) : "memory");
    write_msr(0xc0000081, (Word)KERNEL_CODE << 32); /* the segment that `syscall` enters, */
    write_msr(0xc0000082, (Word)system_call_entry); /* the address, */
    write_msr(0xc0000084, 0x47700);                 /* and the flags that it clears */
}

/* Lets code use all the vector registers that the CPU has, up to AVX-512's. */
static void enable_vectors(void) {
    enum { HAS_XSAVE = 1 << 26, OSXSAVE = 1 << 18, UP_TO_ZMM = 0xe7 };
    uint32_t a = 1, c = 0;
    __asm__ volatile("cpuid" : "+a"(a), "+c"(c) : : "rbx", "rdx");
    if (!(c & HAS_XSAVE)) return;
    Word control;
    __asm__ volatile("mov %%cr4, %0; or %1, %0; mov %0, %%cr4" : "=&r"(control) : "i"(OSXSAVE));
    a = 13, c = 0;
    __asm__ volatile("cpuid" : "+a"(a), "+c"(c) : : "rbx", "rdx");
    __asm__ volatile("xsetbv" : : "c"(0), "a"(a & UP_TO_ZMM), "d"(0));
}

static void reset_floating_point(void) {
    uint32_t all_masked = 0x1f80;
    __asm__ volatile("fninit; ldmxcsr %0" : : "m"(all_masked));
}

static void start_timer(void) {
    enum { PIC = 0x20, PIT = 0x40, PERIOD = 1193182 * MILLISECONDS_PER_TICK / 1000 };
    /* Interrupts start at the vector TIMER and need no reply. All but the first are masked. */
    out8(PIC, 0x11), out8(PIC + 1, TIMER), out8(PIC + 1, 4), out8(PIC + 1, 3), out8(PIC + 1, 0xfe);
    out8(PIT + 3, 0x34), out8(PIT, PERIOD & 0xff), out8(PIT, PERIOD >> 8);
}
