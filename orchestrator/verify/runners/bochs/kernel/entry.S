/* The ways into the kernel: the CPU's reset, interrupts and system calls. */

#define IN_ROM(label) (label - reset_code + 0xf0000) /* its physical address */
#define TOP_TABLE 0x1000
#define GIGABYTES 0x2000
#define LARGE_PAGES 0x3000 /* two tables */

.section .reset, "ax"
.code16
    ljmp $0xf000, $0

.section .boot, "ax"
reset_code:
    cli
    lgdtl %cs:(boot_segments_pointer - reset_code)
    mov $0x33, %eax /* protected mode, with caches and a floating-point unit */
    mov %eax, %cr0
    ljmpl $8, $IN_ROM(protected_mode)

.code32
protected_mode:
    mov $16, %eax
    mov %eax, %ds
    mov %eax, %es
    mov %eax, %ss

    /* Bochs hands out its memory block by block as the guest first touches it, yet it loads the
     * image in one piece. So the image is only in its place if it is touched first, and in order. */
    mov $IMAGE_ADDRESS, %esi
    mov (%esi), %ecx
1:  mov (%esi), %eax
    add $4096, %esi
    cmp %ecx, %esi
    jb 1b

    /* Map the first 2 GB at address 0, for the next few instructions, and at the very top. */
    mov $TOP_TABLE, %edi
    mov $4096, %ecx
    xor %eax, %eax
    rep stosl
    movl $GIGABYTES + 3, TOP_TABLE
    movl $GIGABYTES + 3, TOP_TABLE + 8 * 511
    movl $LARGE_PAGES + 3, GIGABYTES
    movl $LARGE_PAGES + 3, GIGABYTES + 8 * 510
    movl $LARGE_PAGES + 4096 + 3, GIGABYTES + 8 * 511
    mov $LARGE_PAGES, %edi
    mov $0x83, %eax /* present, writable, 2 MB */
2:  mov %eax, (%edi)
    add $8, %edi
    add $0x200000, %eax
    jns 2b

    mov $0x620, %eax /* 64-bit page tables, SSE and its exceptions */
    mov %eax, %cr4
    mov $TOP_TABLE, %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx /* EFER */
    mov $0x901, %eax /* no-execute pages, long mode, the syscall instruction */
    xor %edx, %edx
    wrmsr
    mov $0x80010033, %eax /* paging too */
    mov %eax, %cr0
    ljmp $24, $IN_ROM(long_mode)

.code64
long_mode:
    mov $bss_start, %rdi
    mov $bss_end, %rcx
    sub %rdi, %rcx
    shr $3, %rcx
    xor %eax, %eax
    rep stosq
    mov $stack_top, %rsp
    mov $start_kernel, %rax
    call *%rax

.balign 8
boot_segments: /* none, 32-bit code, data, 64-bit code */
    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff, 0x00209b0000000000
boot_segments_pointer:
    .word 31
    .long IN_ROM(boot_segments)

.text
.globl interrupt_entries, system_call_entry, stack_top

/* One entry of 16 bytes for each vector. With `enter_kernel` they push kernel.c's `Frame`. */
.balign 16
interrupt_entries:
.set vector, 0
.rept 33
    .balign 16
    .if (0x60227d00 >> vector & 1) == 0 /* the vectors for which the CPU pushes an error code */
        push $0
    .endif
    push $vector
    jmp enter_kernel
    .set vector, vector + 1
.endr

/* The syscall instruction pushes nothing, so this pushes what an interrupt would. */
system_call_entry:
    mov %rsp, driver_stack_pointer(%rip)
    mov $stack_top, %rsp
    push $0x1b /* the driver's data segment */
    push driver_stack_pointer(%rip)
    push %r11
    push $0x23 /* its code segment */
    push %rcx
    push $0
    push $-1

/* The kernel is compiled to leave the vector registers alone. */
enter_kernel:
    .irp name, r11, r10, r9, r8, rcx, rdx, rsi, rdi, rax
        push %\name
    .endr
    cld
    mov %rsp, %rdi
    call handle
    .irp name, rax, rdi, rsi, rdx, rcx, r8, r9, r10, r11
        pop %\name
    .endr
    add $16, %rsp
    iretq

.bss
.balign 16
    .skip 16384
stack_top:
driver_stack_pointer:
    .skip 8
