"""Stack depth, spills and loops."""

import pytest

from orchestrator.binary.inspect import inspect_object
from orchestrator.errors import BuildError
from tests.binary.assembly import assemble, facts_of, function


@pytest.mark.parametrize(
    ("dialect", "body", "expected"),
    [
        ("x86", "ret", 0),
        ("x86", "push rbx; sub rsp, 40; add rsp, 40; pop rbx; ret", 48),
        ("x86", "add rsp, -128; sub rsp, -128; ret", 128),
        ("x86", "push 3; pop rax; push 4; pop rcx; ret", 8),
        ("x86", "mov [rsp - 24], rdi; ret", 24),
        ("x86", "mov eax, 70000; sub rsp, rax; add rsp, 70000; ret", 70000),
        ("x86", "push rbp; mov rbp, rsp; and rsp, -64; sub rsp, 128; leave; ret", 8 + 48 + 128),
        ("x86", "push rbp; mov rbp, rsp; push rbx; and rsp, -32; leave; ret", 16 + 8 + 16),
        ("x86", "je 1f; push rbx; pop rbx; ret; 1: sub rsp, 24; add rsp, 24; ret", 24),
        ("x86", "push rbx; jmp rax; sub rsp, 16; add rsp, 16; pop rbx; ret", 24),
        ("a64", "stp x29, x30, [sp, #-32]!; sub sp, sp, #2, lsl #12; ret", 32 + 8192),
        ("a64", "str d8, [sp, #-16]!; ldr d8, [sp], #16; sub sp, sp, #16; ret", 16),
        ("a64", "sub x9, sp, #96; and sp, x9, #-64; ret", 96 + 48),
        ("a64", "mov x8, #16; movk x8, #2, lsl #16; sub sp, sp, x8; ret", 0x20010),
        ("a32", "push {r4, r5, lr}; vpush {d8-d11}; sub sp, sp, #20; bx lr", 12 + 32 + 20),
        ("a32", "str lr, [sp, #-4]!; ldr pc, [sp], #4", 4),
        ("a32", "push {lr}; bic sp, sp, #31; bx lr", 4 + 4 + 24),
        ("a32", "movw r12, #8; movt r12, #1; sub sp, sp, r12; bx lr", 0x10008),
        ("a32", "push {r4, lr}; popeq {r4, pc}; sub sp, sp, #8; bx lr", 16),
        ("t32", "push {r7, lr}; sub sp, #8; subw sp, sp, #1000; sub.w sp, sp, #4096; bx lr", 5112),
        ("t32", "push {r4, lr}; mov r4, sp; bfc r4, #0, #4; mov sp, r4; bx lr", 16),
        ("t32", "push {r4, lr}; it eq; popeq {r4, pc}; sub sp, #8; bx lr", 16),
        ("m0", "push {r6, lr}; ldr r6, 1f; add sp, r6; bx lr; .p2align 2; 1: .word -5000", 5008),
        ("m0", "push {r4, lr}; mov r4, sp; lsrs r4, r4, #6; lsls r4, r4, #6; mov sp, r4", 8 + 56),
        ("m0", "push {lr}; bl 1f; bx lr; 1: sub sp, #12; bx lr", 16),
        ("rv64", "addi sp, sp, -2032; lui a0, 2; addi a0, a0, -16; sub sp, sp, a0; ret", 10208),
        ("rv64", "lui a0, 0xfffff; add sp, sp, a0; ret", 4096),
        ("rv64", "addi sp, sp, -16; andi sp, sp, -64; ret", 16 + 48),
        ("rv64", "beqz a0, 1f; ret; 1: addi sp, sp, -48; ret", 48),
    ],
)
def test_stack_is_the_worst_case(tmp_path, dialect, body, expected):
    assert facts_of(tmp_path, dialect, body).stack_bytes == expected


@pytest.mark.parametrize(
    ("dialect", "caller", "callee", "expected"),
    [
        ("x86", "push rbx; call g; pop rbx; ret", "sub rsp, 40; add rsp, 40; ret", 8 + 8 + 40),
        ("x86", "push rbx; pop rbx; jmp g", "sub rsp, 40; add rsp, 40; ret", 40),
        ("a64", "str x30, [sp, #-16]!; bl g; ret", "sub sp, sp, #32; ret", 48),
        ("t32", "push {r4, lr}; bl g; pop {r4, pc}", "sub sp, #32; add sp, #32; bx lr", 40),
        ("rv64", "addi sp, sp, -16; call g; ret", "addi sp, sp, -32; ret", 48),
        ("rv64", "addi sp, sp, -16; addi sp, sp, 16; tail g", "addi sp, sp, -32; ret", 32),
    ],
)
def test_stack_includes_callees(tmp_path, dialect, caller, callee, expected):
    source = function("f", caller) + function("g", callee)
    facts = inspect_object(*assemble(tmp_path, dialect, source))
    assert facts.functions["f"].stack_bytes == expected


@pytest.mark.parametrize(
    ("dialect", "caller", "expected"),
    [
        ("x86", "push rbx; lea rbx, [rip + g]; call rbx; pop rbx; ret", 8 + 8 + 32),
        ("x86", "lea rax, [rip + g]; ret", 0),
        ("a64", "str x30, [sp, #-16]!; adr x8, g; blr x8; ret", 16 + 32),
        ("t32", "push {r4, lr}; ldr r4, 1f; blx r4; pop {r4, pc}; .p2align 2; 1: .word g", 8 + 32),
        ("t32", "push {r4, lr}; movw r4, :lower16:g; movt r4, :upper16:g; blx r4; bx lr", 8 + 32),
    ],
)
def test_stack_includes_what_is_called_through_a_register(tmp_path, dialect, caller, expected):
    callee = {"x86": "sub rsp, 32; ret", "a64": "sub sp, sp, #32; ret", "t32": "sub sp, #32; bx lr"}
    source = function("f", caller) + function("g", callee[dialect])
    facts = inspect_object(*assemble(tmp_path, dialect, source))
    assert facts.functions["f"].stack_bytes == expected


X86_PROBE = "sub rsp, 4096; mov qword ptr [rsp], 0"
A64_STEP, A64_PROBE = "sub sp, sp, #4096", "str xzr, [sp]"
A64_ALIGNED = "sub x9, sp, #40960; and x9, x9, #-64"


@pytest.mark.parametrize(
    ("dialect", "body", "expected"),
    [
        ("x86", f"{X86_PROBE}; {X86_PROBE}; sub rsp, 8; ret", 8200),
        ("x86", f"lea r11, [rsp - 40960]; 1: {X86_PROBE}; cmp rsp, r11; jne 1b; push rax", 40968),
        ("a64", f"sub x9, sp, #40960; 1: {A64_STEP}; {A64_PROBE}; cmp sp, x9; b.ne 1b; ret", 40960),
        (
            "a64",
            f"{A64_ALIGNED}; 1: {A64_STEP}; cmp sp, x9; b.le 2f; {A64_PROBE}; b 1b;"
            "2: mov sp, x9; ldr xzr, [sp]; ret",
            40960 + 48,
        ),
        (
            "a64",
            f"{A64_ALIGNED}; {A64_STEP}; cmp sp, x9; b.le 2f; 1: {A64_PROBE}; {A64_STEP};"
            "cmp sp, x9; b.gt 1b; 2: mov sp, x9; ldr xzr, [sp]; ret",
            40960 + 48,
        ),
    ],
)
def test_probes_make_a_frame_and_are_no_spills(tmp_path, dialect, body, expected):
    facts = facts_of(tmp_path, dialect, body)
    assert (facts.stack_bytes, facts.spills, facts.inner_loop_spills) == (expected, 0, 0)


def test_stack_includes_a_callee_that_is_not_global(tmp_path):
    callee = function("g", "sub rsp, 40; add rsp, 40; ret").replace(".globl", ".local")
    source = function("f", "call g; ret") + '.section .text.g, "ax"\n' + callee
    assert inspect_object(*assemble(tmp_path, "x86", source)).functions["f"].stack_bytes == 48


@pytest.mark.parametrize(
    "body",
    [
        "sub rsp, rdi; ret",
        "1: push rax; jne 1b; ret",
        "call f; ret",
        f"1: {X86_PROBE}; cmp rsp, rdi; jne 1b; ret",
    ],
)
def test_a_stack_without_a_bound_gets_no_figure(tmp_path, body):
    with pytest.raises(BuildError, match="stack that f uses has no bound"):
        facts_of(tmp_path, "x86", body)


@pytest.mark.parametrize(
    ("dialect", "body", "spills", "inner"),
    [
        # Saves and restores; the same register, once it holds something else, is spilled.
        ("x86", "push rbx; push rax; pop rax; pop rbx; ret", 0, 0),
        ("x86", "push rbx; push rax; mov rbx, rdi; mov [rsp], rbx; ret", 1, 0),
        ("a64", "sub sp, sp, #48; stp d9, d8, [sp, #16]; stp x20, x19, [sp, #32]; ret", 0, 0),
        ("a64", "sub sp, sp, #32; str d8, [sp, #16]; movi v8.4s, #0; str q8, [sp]; ret", 1, 0),
        ("a32", "sub r12, sp, #16; mov sp, r12; vst1.64 {d8, d9}, [r12]; bx lr", 0, 0),
        # The frame pointer reaches slots; the same register as a plain pointer does not.
        ("x86", "push rbp; mov rbp, rsp; push rax; 1: mov [rbp - 8], rdi; jne 1b; ret", 1, 1),
        ("x86", "push rbp; mov rbp, rdi; 1: movups [rbp - 16], xmm0; jne 1b; ret", 0, 0),
        ("a64", "stp x29, x30, [sp, #-16]!; mov x29, sp; 1: stur q0, [x29, #-16]; b 1b", 1, 1),
        # A buffer on the stack, and an argument.
        ("x86", "push rbp; sub rsp, 64; mov rbp, rsp; 1: movups [rbp], xmm0; jne 1b; ret", 0, 0),
        ("x86", "sub rsp, 64; 1: movups [rsp + rax], xmm0; jne 1b; ret", 0, 0),
        ("a64", "sub sp, sp, #64; mov x8, sp; 1: str q0, [x8]; add x8, x8, #16; b 1b", 0, 0),
        ("a32", "push {r4, lr}; 1: ldr r4, [sp, #8]; bne 1b; pop {r4, pc}", 0, 0),
        # NEON's stores take no offset, so the address goes through a scratch register.
        ("a32", "push {lr}; sub sp, #36; 1: add lr, sp, #16; vstmia lr, {d16, d17}; b 1b", 1, 1),
        # Only the reload is in the innermost loop.
        ("x86", "push rax; 1: mov [rsp], rdi; 2: add rax, [rsp]; jne 2b; jb 1b; ret", 1, 1),
        # A backward jump that closes no cycle.
        ("x86", "push rax; jmp 2f; 1: mov [rsp], rdi; pop rax; ret; 2: jmp 1b", 1, 0),
        # A loop that is entered in its middle.
        ("x86", "push rax; jmp 2f; 1: mov [rsp], rdi; 2: dec rax; jne 1b; ret", 1, 1),
    ],
)
def test_spills(tmp_path, dialect, body, spills, inner):
    facts = facts_of(tmp_path, dialect, body)
    assert (facts.spills, facts.inner_loop_spills) == (spills, inner)


@pytest.mark.parametrize(
    ("dialect", "vector_bytes", "body", "expected"),
    [
        ("sve", 32, "addvl sp, sp, #-3; str z0, [sp, #2, mul vl]; ret", 3 * 32),
        ("sve", 64, "addvl sp, sp, #-3; str p4, [sp, #23, mul vl]; ret", 3 * 64),
        ("sve", 16, "addvl sp, sp, #-1; str z0, [sp]; ret", 256),
        ("rv64", 16, "csrr a0, vlenb; sh1add a0, a0, a0; sub sp, sp, a0; vs1r.v v8, (sp)", 3 * 128),
        ("rv64", 16, "csrr a0, vlenb; li a1, 7; mul a0, a0, a1; sub sp, sp, a0; sd a2, (sp)", 896),
    ],
)
def test_a_scalable_frame_is_measured_at_the_longest_vectors_that_it_serves(
    tmp_path, dialect, vector_bytes, body, expected
):
    facts = facts_of(tmp_path, dialect, body, vector_bytes)
    assert (facts.stack_bytes, facts.spills, facts.undecoded_bytes) == (expected, 1, 0)


@pytest.mark.parametrize(
    ("dialect", "vector_bytes", "body", "expected"),
    [
        ("sve", 32, "fmla z0.s, p0/m, z1.s, z2.s; fadd v0.4s, v1.4s, v3.4s", 4),
        ("m55", 16, "vfma.f32 q0, q1, r0; vadd.f32 s0, s1, s8", 3),
        ("rv64", 16, "vsetivli zero, 8, e32, m2, ta, ma; vfmacc.vf v8, fa0, v10", 4),
        (
            "rv64",
            16,
            "vsetivli zero, 4, e32, m1, ta, ma; vle32.v v8, (a0), v0.t; vmv2r.v v2, v4",
            6,
        ),
        ("rv64", 0, "fmadd.s fa0, fa1, fs0, fa0", 3),
    ],
)
def test_registers_are_counted_as_the_hardware_has_them(
    tmp_path, dialect, vector_bytes, body, expected
):
    assert facts_of(tmp_path, dialect, body, vector_bytes).vector_registers_used == expected


def test_a_low_overhead_loop_is_a_loop(tmp_path):
    body = "sub sp, #16; dls lr, r0; 1: vstrw.32 q0, [sp]; le lr, 1b; add sp, #16; bx lr"
    assert facts_of(tmp_path, "m55", body, 16).inner_loop_spills == 1
