"""Sizes, symbols, registers and decoding."""

import random

import pytest

from orchestrator.binary.inspect import Inspector, inspect_object
from orchestrator.binary.listing import annotate
from orchestrator.errors import BuildError
from tests.binary.assembly import DIALECTS, assemble, facts_of, function


def test_aliases_share_their_facts_and_count_once(tmp_path):
    source = function("f", "lea rax, [rip + table]; jmp memset") + ".globl g\n.set g, f\n"
    source += '.section .rodata.table, "a"\ntable: .zero 16\n'
    facts = inspect_object(*assemble(tmp_path, "x86", source))
    assert facts.functions["f"] == facts.functions["g"]
    assert facts.code_size_bytes == facts.functions["g"].code_size_bytes == 12
    assert (facts.constant_bytes, facts.undefined_symbols) == (16, ["memset"])


@pytest.mark.parametrize(
    ("dialect", "body", "expected"),
    [
        ("x86", "vaddps zmm31{k1}, zmm0, zmm0; vmovaps xmm0, xmm2; vmovaps ymm2, ymm31; ret", 3),
        ("a64", "fmla v0.4s, v1.4s, v2.s[1]; ldr q0, [x0]; fmov s3, w1; mov x4, #0xd5; ret", 4),
        ("a64", "ld1 {v4.4s-v7.4s}, [x0]; ret", 4),
        ("a32", "vadd.f32 q0, q0, q0; vmov d1, d0; vmov s3, r0; vmov s4, r0; bx lr", 2),
        ("t32", "vld1.32 {d16-d19}, [r0]!; vmla.f32 q8, q9, d0[1]; bx lr", 3),
    ],
)
def test_vector_registers_are_architectural(tmp_path, dialect, body, expected):
    assert facts_of(tmp_path, dialect, body).vector_registers_used == expected


@pytest.mark.parametrize(("dialect", "size"), [("a32", 24), ("t32", 20)])
def test_a_literal_pool_is_data(tmp_path, dialect, size):
    # As instructions, the words would be undefined, and a use of q15.
    body = "vldr s0, 1f; b 2f; .p2align 2; 1: .word 0xffffffff, 0xf26eedee; 2: nop; bx lr"
    facts = facts_of(tmp_path, dialect, body)
    assert (facts.undecoded_bytes, facts.vector_registers_used) == (0, 1)
    assert facts.code_size_bytes == size


@pytest.mark.parametrize(
    ("dialect", "unknown", "size", "known"),
    [
        ("x86", "vpdpbssd ymm1, ymm2, ymm3", 5, "sub rsp, 16; ret"),
        ("x86", "vdpbf16ps zmm1, zmm2, [rax + 4 * rbx + 0x50505]", 11, "sub rsp, 16; ret"),
        ("x86", "vcmpph k1, zmm2, [rip + 0x50], 0x50", 11, "sub rsp, 16; ret"),
        ("a64", ".inst 0xffffffff", 4, "sub sp, sp, #16; ret"),
        ("a32", ".inst 0xffffffff", 4, "sub sp, sp, #16; bx lr"),
        ("t32", ".inst.w 0xffffffff", 4, "sub sp, #16; bx lr"),
    ],
)
def test_decoding_goes_on_after_an_unknown_instruction(tmp_path, dialect, unknown, size, known):
    facts = facts_of(tmp_path, dialect, f"nop; {unknown}; {known}")
    assert (facts.undecoded_bytes, facts.stack_bytes) == (size, 16)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_any_bytes_are_accounted_for(tmp_path, dialect):
    is_thumb = dialect in ("t32", "m0", "m55")
    words = random.Random(dialect).choices(range(0xE800_0000 * is_thumb, 1 << 32), k=5000)
    directive = (
        ".inst.w" if is_thumb else {"x86": ".long", "rv64": ".insn 4,"}.get(dialect, ".inst")
    )
    if dialect == "rv64":
        words = [
            (word if word & 0x1C != 0x1C else word ^ 4) | 3 for word in words
        ]  # Of 32-bit instructions.
    body = ";".join(f"{directive} {word}" for word in words)
    inspector = Inspector(*assemble(tmp_path, dialect, function("f", body)))
    analysis = inspector.analyse(inspector.functions["f"])
    assert sum(line.size for line in analysis.lines) == 4 * len(words)
    assert [entry.offset for entry in annotate(analysis)] == [x.offset for x in analysis.lines]


def test_a_long_function_is_decoded_to_its_end(tmp_path):
    facts = facts_of(tmp_path, "x86", ".rept 30000; addps xmm0, xmm1; .endr; push rax; ret")
    assert (facts.code_size_bytes, facts.undecoded_bytes, facts.stack_bytes) == (90002, 0, 8)


def test_every_function_of_a_large_library_is_found(tmp_path):
    source = "".join(
        f'.section .text.f{n}, "ax"\n' + function(f"f{n}", f"sub rsp, {8 * n}; jmp outside")
        for n in range(10_000)
    )
    functions = inspect_object(*assemble(tmp_path, "x86", source)).functions
    assert [functions[f"f{n}"].stack_bytes for n in range(10_000)] == list(range(0, 80_000, 8))


def test_a_listing_names_loops_and_references(tmp_path):
    body = "1: adrp x0, table; 2: cbnz x1, 2b; b.ne 1b; tbz w0, #1, 3f; bl other; 3: ret"
    inspector = Inspector(*assemble(tmp_path, "a64", function("f", body)))
    entries = annotate(inspector.analyse(inspector.functions["f"]))
    assert [(e.label and e.label.name, e.depth, e.operands, e.reference) for e in entries] == [
        ("loop_1", 1, "x0, 0", "table"),
        ("loop_2", 2, "x1, loop_2", None),
        (None, 1, "loop_1", None),
        (None, 0, "w0, #1, at_14", None),
        (None, 0, "other", "other"),
        ("at_14", 0, "", None),
    ]


def test_what_is_not_this_targets_object_is_refused(tmp_path):
    code, _ = assemble(tmp_path, "a64", function("f", "ret"))
    with pytest.raises(BuildError, match="not an ELF object for x86_64"):
        inspect_object(code, "x86_64-linux-gnu")
    for damaged in (b"", b"text", code[:100]):
        with pytest.raises(BuildError):
            inspect_object(damaged, "aarch64-linux-gnu")
