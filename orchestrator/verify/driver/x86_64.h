/* x86-64: the System V or the Windows calling convention, and Linux's system calls. */

/* The shadow words lie above the return address, and are the callee's to write. */
#ifdef WINDOWS_CONVENTION
enum { REGISTER_ARGUMENTS = 4, SHADOW_WORDS = 4, SAVED_WORDS = 28 };
#define ARGUMENT_REGISTERS "rcx, rdx, r8, r9"
#define SAVED_REGISTERS "rbx, rbp, r12, r13, r14, r15, rsi, rdi"
#define FREE_VECTORS "0, 1, 2, 3, 4, 5"
#else
enum { REGISTER_ARGUMENTS = 6, SHADOW_WORDS = 0, SAVED_WORDS = 6 };
#define ARGUMENT_REGISTERS "rdi, rsi, rdx, rcx, r8, r9"
#define SAVED_REGISTERS "rbx, rbp, r12, r13, r14, r15"
#define FREE_VECTORS "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#endif
enum { STACK_ALIGNMENT = 16, RETURN_ADDRESS_WORDS = 1 };

/* Returns the floating-point exceptions that were raised since the last call, and clears them. */
static unsigned take_exceptions(void) {
    uint32_t status, cleared;
    __asm__ volatile("stmxcsr %0" : "=m"(status) : : "memory");
    cleared = status & ~0x3f;
    __asm__ volatile("ldmxcsr %0" : : "m"(cleared) : "memory");
    return (status & 1 ? INVALID : 0) | (status & 4 ? DIVIDE_BY_ZERO : 0);
}

#ifndef SYSTEM_LAYER
enum {
    SYS_READ = 0, SYS_WRITE = 1, SYS_MMAP = 9, SYS_MPROTECT = 10, SYS_MUNMAP = 11,
    SYS_SIGACTION = 13, SYS_SIGPROCMASK = 14, SYS_SETITIMER = 38, SYS_SIGALTSTACK = 131,
    SYS_EXIT = 231, SYS_OPENAT = 257,
};

static long system_call(long number, long a, long b, long c, long d, long e) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

void __orch_return_from_signal(void);

__asm__(
    ".text\n"
    ".globl _start, __orch_return_from_signal\n"
    "_start:\n"
    "    mov %rsp, %rdi\n"
    "    call __orch_main\n"

    "__orch_return_from_signal:\n"
    "    mov $15, %eax\n"
    "    syscall\n");
#endif

__asm__(
    ".text\n"
    ".globl __orch_trampoline\n"

    /* Swaps the callee-saved registers with frame.saved: sentinels go in, and come back out. */
    ".macro exchange\n"
    "    .set slot, 112\n"
    "    .irp name, " SAVED_REGISTERS "\n"
    "        xchg %\\name, __orch_frame+slot(%rip)\n"
    "        .set slot, slot + 8\n"
    "    .endr\n"
#ifdef WINDOWS_CONVENTION
    "    .irp number, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "        movups __orch_frame+slot(%rip), %xmm0\n"
    "        movups %xmm\\number, __orch_frame+slot(%rip)\n"
    "        movaps %xmm0, %xmm\\number\n"
    "        .set slot, slot + 16\n"
    "    .endr\n"
#endif
    ".endm\n"

    "__orch_trampoline:\n"
    "    exchange\n"
    "    .irp number, " FREE_VECTORS "\n"
#ifdef __AVX__
    "        vmovups __orch_noise+16*\\number(%rip), %ymm\\number\n"
#else
    "        movups __orch_noise+16*\\number(%rip), %xmm\\number\n"
#endif
    "    .endr\n"
    "    mov __orch_noise+256(%rip), %r10\n"
    "    mov __orch_noise+264(%rip), %r11\n"
    "    lea __orch_frame(%rip), %rax\n"
    "    mov %rsp, 24(%rax)\n"
    "    mov 8(%rax), %rsp\n"
    "    .set slot, 48\n"
    "    .irp name, " ARGUMENT_REGISTERS "\n"
    "        mov slot(%rax), %\\name\n"
    "        .set slot, slot + 8\n"
    "    .endr\n"
    "    call *(%rax)\n"
#ifdef __ELF__
    "__orch_return_address:\n" /* where counting/tally.c stops counting */
#endif
    "    mov %rax, __orch_frame+32(%rip)\n"
    "    mov %rsp, __orch_frame+16(%rip)\n"
    "    mov __orch_frame+24(%rip), %rsp\n"
    "    exchange\n"
    "    ret\n");
