/* QEMU 7.2 loads 16 bytes for the memory operand of a scalar fused multiply-add, so correct code
 * faults at the end of a buffer. Under QEMU, that one instruction is single-stepped with the guard
 * page readable. A real overrun is still caught: in other cases, poison follows the buffer. */

#ifdef __x86_64__
static int is_qemu(void) {
    uint32_t leaf = 0x40000000, name;
    __asm__("cpuid" : "+a"(leaf), "=b"(name) : : "rcx", "rdx");
    return name == 0x54474354; /* "TCGT" */
}

static int is_scalar_fma(const unsigned char *code) {
    int is_vex_0f38 = code[0] == 0xc4 && (code[1] & 0x1f) == 2;
    return is_vex_0f38 && code[3] >= 0x99 && code[3] <= 0xbf && (code[3] & 9) == 9;
}

/* True if the signal is dealt with, and the code can go on. */
static int step_over_wide_load(int number, uintptr_t address, uintptr_t *context) {
    enum { TRAP = 5, SEGV = 11, RIP = 21, FLAGS = 22, SINGLE_STEP = 0x100, PAGE = 4096 };
    static uintptr_t opened;
    if (!context) return 0; /* unicorn */
    if (opened) {
        system_call(SYS_MPROTECT, opened, PAGE, 0, 0, 0);
        opened = 0;
        context[FLAGS] &= ~SINGLE_STEP;
        return number == TRAP;
    }
    int is_data_at_page_start = address % PAGE == 0 && address - context[RIP] >= 16;
    if (number != SEGV || !is_data_at_page_start || !is_qemu()) return 0;
    if (!is_scalar_fma((const unsigned char *)context[RIP])) return 0;
    if (failed(system_call(SYS_MPROTECT, address, PAGE, 1, 0, 0))) return 0;
    opened = address;
    context[FLAGS] |= SINGLE_STEP;
    return 1;
}
#else
#define step_over_wide_load(number, address, context) 0
#endif
