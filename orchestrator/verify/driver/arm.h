/* 32-bit ARM and Thumb: the AAPCS calling convention, and Linux's system calls. */

enum { REGISTER_ARGUMENTS = 4, STACK_ALIGNMENT = 8, RETURN_ADDRESS_WORDS = 0, SAVED_WORDS = 24 };
enum { SHADOW_WORDS = 0 };
/* The bit for f32. clang leaves the one for f16 on when the unit is taken away. */
#define HAS_FLOAT_UNIT (__ARM_FP & 4)
enum {
    SYS_READ = 3, SYS_WRITE = 4, SYS_MUNMAP = 91, SYS_SETITIMER = 104, SYS_MPROTECT = 125,
    SYS_SIGACTION = 174, SYS_SIGPROCMASK = 175, SYS_SIGALTSTACK = 186, SYS_MMAP = 192,
    SYS_EXIT = 248, SYS_OPENAT = 322,
};

/* Helium has these registers even without floating point. */
#if HAS_FLOAT_UNIT || defined __ARM_FEATURE_MVE
#define HAS_FLOAT_REGISTERS
#endif

/* In assembly, because the number goes in r7, which Thumb code keeps for its frame pointer. */
long __orch_system_call(long a, long b, long c, long d, long e, long number);

static long system_call(long number, long a, long b, long c, long d, long e) {
    return __orch_system_call(a, b, c, d, e, number);
}

/* Returns the floating-point exceptions that were raised since the last call, and clears them. */
static unsigned take_exceptions(void) {
    uint32_t status = 0;
#if HAS_FLOAT_UNIT
    __asm__ volatile("vmrs %0, fpscr" : "=r"(status) : : "memory");
    __asm__ volatile("vmsr fpscr, %0" : : "r"(status & ~0x9f) : "memory");
#endif
    return status & (INVALID | DIVIDE_BY_ZERO);
}

/* This keeps to the instructions of a Cortex-M0, where few can name a register above r7. */
__asm__(
    ".text\n"
    ".syntax unified\n"
    ".irp name, _start, __orch_system_call, __orch_trampoline\n"
    "    .globl \\name\n"
    "    .type \\name, %function\n"
    ".endr\n"
    "_start:\n"
    "    mov r0, sp\n"
    "    bl __orch_main\n"

    "__orch_system_call:\n"
    "    push {r4, r5, r7, lr}\n"
    "    ldr r4, [sp, #16]\n"
    "    ldr r7, [sp, #20]\n"
    "    movs r5, #0\n"
    "    svc #0\n"
    "    pop {r4, r5, r7, pc}\n"

    /* Swaps the callee-saved registers with frame.saved: sentinels go in, and come back out.
     * It leaves the frame's address in r3. */
    ".macro exchange\n"
    "    ldr r1, =__orch_frame + 56\n"
    "    .irp name, r4, r5, r6, r7, r8, r9, r10, r11\n"
    "        ldr r2, [r1]\n"
    "        mov r3, \\name\n"
    "        stmia r1!, {r3}\n"
    "        mov \\name, r2\n"
    "    .endr\n"
#ifdef HAS_FLOAT_REGISTERS
    "    .irp name, d8, d9, d10, d11, d12, d13, d14, d15\n"
    "        ldm r1, {r2, r3}\n"
    "        vstmia r1!, {\\name}\n"
    "        vmov \\name, r2, r3\n"
    "    .endr\n"
#endif
    "    ldr r3, =__orch_frame\n"
    ".endm\n"

    "__orch_trampoline:\n"
    "    push {r0, lr}\n"
    "    exchange\n"
#ifdef __ARM_FEATURE_MVE
    "    ldr r0, =__orch_noise\n"
    "    vldmia r0, {d0-d7}\n"
#endif
    "    mov r0, sp\n"
    "    str r0, [r3, #12]\n"
    "    ldr r0, [r3, #4]\n"
    "    mov sp, r0\n"
    "    ldr r0, [r3]\n"
    "    mov r12, r0\n"
    "    adds r3, #24\n"
    "    ldm r3, {r0-r3}\n"
    "    blx r12\n"
    "__orch_return_address:\n" /* where counting/tally.c stops counting */
    "    exchange\n"
    "    str r0, [r3, #16]\n"
    "    mov r0, sp\n"
    "    str r0, [r3, #8]\n"
    "    ldr r0, [r3, #12]\n"
    "    mov sp, r0\n"
    "    pop {r0, pc}\n"
    ".ltorg\n");
