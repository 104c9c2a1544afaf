/* RISC-V, with 32 or 64 bits: its calling convention, and Linux's system calls. */

#include "generic_calls.h"

enum { REGISTER_ARGUMENTS = 8, STACK_ALIGNMENT = 16, RETURN_ADDRESS_WORDS = 0, SHADOW_WORDS = 0 };

#if __riscv_xlen == 64
#define WORD "8"
#define LOAD "ld"
#define STORE "sd"
#else
#define WORD "4"
#define LOAD "lw"
#define STORE "sw"
#endif

/* How much of each floating-point register a callee saves, and the instructions for that size. */
#if defined __riscv_float_abi_double
#define FLOAT_SIZE "d"
#define FLOAT_MOVE "fmv.d"
#define FLOAT_SLOT "8"
enum { SAVED_WORDS = 14 + 12 * 8 / sizeof(uintptr_t) };
#elif defined __riscv_float_abi_single
#define FLOAT_SIZE "w"
#define FLOAT_MOVE "fmv.s"
#define FLOAT_SLOT "4"
enum { SAVED_WORDS = 14 + 12 };
#else
enum { SAVED_WORDS = 14 };
#endif

/* Returns the floating-point exceptions that were raised since the last call, and clears them. */
static unsigned take_exceptions(void) {
    unsigned long flags = 0;
#ifdef __riscv_flen
    __asm__ volatile("fsflags %0, zero" : "=r"(flags) : : "memory");
#endif
    return (flags & 16 ? INVALID : 0) | (flags & 8 ? DIVIDE_BY_ZERO : 0);
}

static long system_call(long number, long a, long b, long c, long d, long e) {
    register long a7 __asm__("a7") = number, a0 __asm__("a0") = a, a1 __asm__("a1") = b;
    register long a2 __asm__("a2") = c, a3 __asm__("a3") = d, a4 __asm__("a4") = e;
    register long a5 __asm__("a5") = 0;
    __asm__ volatile("ecall"
                     : "+r"(a0)
                     : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5)
                     : "memory");
    return a0;
}

__asm__(
    ".text\n"
    ".globl _start, __orch_trampoline\n"
    "_start:\n"
    "    mv a0, sp\n"
    "    call __orch_main\n"

    /* Swaps the callee-saved registers with frame.saved: sentinels go in, and come back out. */
    ".macro exchange\n"
    "    lla t0, __orch_frame\n"
    "    addi t1, t0, 14 * " WORD "\n"
    "    .irp name, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, gp, tp\n"
    "        " LOAD " t2, (t1)\n"
    "        " STORE " \\name, (t1)\n"
    "        mv \\name, t2\n"
    "        addi t1, t1, " WORD "\n"
    "    .endr\n"
#ifdef FLOAT_SIZE
    "    .irp name, fs0, fs1, fs2, fs3, fs4, fs5, fs6, fs7, fs8, fs9, fs10, fs11\n"
    "        fl" FLOAT_SIZE " ft0, (t1)\n"
    "        fs" FLOAT_SIZE " \\name, (t1)\n"
    "        " FLOAT_MOVE " \\name, ft0\n"
    "        addi t1, t1, " FLOAT_SLOT "\n"
    "    .endr\n"
#endif
    ".endm\n"

    "__orch_trampoline:\n"
    "    addi sp, sp, -16\n"
    "    " STORE " ra, (sp)\n"
    "    exchange\n"
    "    lla t1, __orch_noise\n"
#ifdef __riscv_vector
    /* Each group of eight registers takes as much of the noise as it holds. */
    "    li t2, 512\n"
    "    vsetvli zero, t2, e8, m8, ta, ma\n"
    "    .irp name, v0, v8, v16, v24\n"
    "        vle8.v \\name, (t1)\n"
    "    .endr\n"
#endif
    "    .set slot, 0\n"
    "    .irp name, t2, t3, t4, t5, t6\n"
    "        " LOAD " \\name, slot(t1)\n"
    "        .set slot, slot + 8\n"
    "    .endr\n"
    "    " STORE " sp, 3 * " WORD "(t0)\n"
    "    " LOAD " sp, " WORD "(t0)\n"
    "    .set slot, 6 * " WORD "\n"
    "    .irp name, a0, a1, a2, a3, a4, a5, a6, a7\n"
    "        " LOAD " \\name, slot(t0)\n"
    "        .set slot, slot + " WORD "\n"
    "    .endr\n"
    "    " LOAD " t0, (t0)\n"
    "    jalr t0\n"
    "__orch_return_address:\n" /* where counting/tally.c stops counting */
    "    exchange\n"
    "    " STORE " a0, 4 * " WORD "(t0)\n"
    "    " STORE " sp, 2 * " WORD "(t0)\n"
    "    " LOAD " sp, 3 * " WORD "(t0)\n"
    "    " LOAD " ra, (sp)\n"
    "    addi sp, sp, 16\n"
    "    ret\n");
