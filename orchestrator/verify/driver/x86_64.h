/* x86-64: the System V calling convention, and Linux's system calls. */

enum { REGISTER_ARGUMENTS = 6, STACK_ALIGNMENT = 16, RETURN_ADDRESS_WORDS = 1, SAVED_WORDS = 6 };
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

__asm__(
    ".text\n"
    ".globl _start, __orch_trampoline\n"
    "_start:\n"
    "    mov %rsp, %rdi\n"
    "    call __orch_main\n"

    /* Swaps the callee-saved registers with frame.saved: sentinels go in, and come back out. */
    ".macro exchange\n"
    "    .set slot, 112\n"
    "    .irp name, rbx, rbp, r12, r13, r14, r15\n"
    "        xchg %\\name, __orch_frame+slot(%rip)\n"
    "        .set slot, slot + 8\n"
    "    .endr\n"
    ".endm\n"

    "__orch_trampoline:\n"
    "    exchange\n"
    "    lea __orch_frame(%rip), %rax\n"
    "    mov %rsp, 24(%rax)\n"
    "    mov 8(%rax), %rsp\n"
    "    mov 48(%rax), %rdi\n"
    "    mov 56(%rax), %rsi\n"
    "    mov 64(%rax), %rdx\n"
    "    mov 72(%rax), %rcx\n"
    "    mov 80(%rax), %r8\n"
    "    mov 88(%rax), %r9\n"
    "    call *(%rax)\n"
    "    mov %rax, __orch_frame+32(%rip)\n"
    "    mov %rsp, __orch_frame+16(%rip)\n"
    "    mov __orch_frame+24(%rip), %rsp\n"
    "    exchange\n"
    "    ret\n");
