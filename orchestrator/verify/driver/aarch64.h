/* AArch64: the AAPCS64 calling convention, and Linux's system calls. */

enum { REGISTER_ARGUMENTS = 8, STACK_ALIGNMENT = 16, RETURN_ADDRESS_WORDS = 0, SHADOW_WORDS = 0 };
#ifdef RESERVED_X18
enum { SAVED_WORDS = 20 };
#else
enum { SAVED_WORDS = 19 };
#endif

/* Returns the floating-point exceptions that were raised since the last call, and clears them. */
static unsigned take_exceptions(void) {
    Word status;
    __asm__ volatile("mrs %0, fpsr\n msr fpsr, xzr" : "=r"(status) : : "memory");
    return status & (INVALID | DIVIDE_BY_ZERO);
}

#ifndef SYSTEM_LAYER
#include "generic_calls.h"

static long system_call(long number, long a, long b, long c, long d, long e) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

__asm__(
    ".text\n"
    ".globl _start\n"
    "_start:\n"
    "    mov x0, sp\n"
    "    bl __orch_main\n");
#endif

__asm__(
    ".text\n"
    ".balign 4\n"
    ".globl __orch_trampoline\n"

    ".macro address_of target, symbol\n"
#ifdef __APPLE__
    "    adrp \\target, \\symbol@PAGE\n"
    "    add \\target, \\target, \\symbol@PAGEOFF\n"
#else
    "    adrp \\target, \\symbol\n"
    "    add \\target, \\target, :lo12:\\symbol\n"
#endif
    ".endm\n"

    /* Swaps the callee-saved registers with frame.saved: sentinels go in, and come back out. */
    ".macro exchange\n"
    "    address_of x9, __orch_frame\n"
    "    add x11, x9, 112\n"
    "    .irp name, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29\n"
    "        ldr x10, [x11]\n"
    "        str \\name, [x11], 8\n"
    "        mov \\name, x10\n"
    "    .endr\n"
    "    .irp name, d8, d9, d10, d11, d12, d13, d14, d15\n"
    "        ldr x10, [x11]\n"
    "        str \\name, [x11], 8\n"
    "        fmov \\name, x10\n"
    "    .endr\n"
#ifdef RESERVED_X18
    "    ldr x10, [x11]\n"
    "    str x18, [x11]\n"
    "    mov x18, x10\n"
#endif
    ".endm\n"

    "__orch_trampoline:\n"
    "    str x30, [sp, -16]!\n"
    "    exchange\n"
    "    address_of x10, __orch_noise\n"
    "    .irp number, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "        ldr x11, [x10, 8 * \\number]\n"
    "        mov v\\number\\().d[1], x11\n"
    "    .endr\n"
    "    .irp number, 0,1,2,3,4,5,6,7, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "        ldr q\\number, [x10], 16\n"
    "    .endr\n"
#ifdef __ARM_FEATURE_SVE
    /* Those loads cleared the rest of each vector. It gets copies of the noise, as do predicates. */
    "    .arch_extension sve\n"
    "    .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
    "        ldr p\\number, [x10, \\number - 12, mul vl]\n"
    "    .endr\n"
    "    .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15, "
    "                 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "        dup z\\number\\().q, z\\number\\().q[0]\n"
    "    .endr\n"
#endif
    "    .irp name, x8, x11, x12, x13, x14, x15, x17\n"
    "        ldr \\name, [x10], 8\n"
    "    .endr\n"
    "    mov x10, sp\n"
    "    str x10, [x9, 24]\n"
    "    ldp x16, x10, [x9]\n"
    "    mov sp, x10\n"
    "    ldp x0, x1, [x9, 48]\n"
    "    ldp x2, x3, [x9, 64]\n"
    "    ldp x4, x5, [x9, 80]\n"
    "    ldp x6, x7, [x9, 96]\n"
    "    blr x16\n"
#ifdef __ELF__
    "__orch_return_address:\n" /* where counting/tally.c stops counting */
#endif
    "    exchange\n"
    "    str x0, [x9, 32]\n"
    "    mov x10, sp\n"
    "    str x10, [x9, 16]\n"
    "    ldr x10, [x9, 24]\n"
    "    mov sp, x10\n"
    "    ldr x30, [sp], 16\n"
    "    ret\n");
