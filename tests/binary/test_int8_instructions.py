"""The instructions of int8 code are decoded, and their registers counted."""

import re

import pytest

from orchestrator import toolchain
from orchestrator.binary.formats import read_object
from orchestrator.binary.isa import instruction_set
from orchestrator.binary.isa.wasm_opcodes import NAMES
from tests.binary.assembly import assemble, facts_of, function

WASM = "wasm32-unknown-unknown"
E16 = "vsetivli zero, 16, e16, m2, ta, ma"


@pytest.mark.parametrize(
    ("dialect", "vector_bytes", "body", "registers"),
    [
        (
            "x86",
            64,
            "vpdpbusd zmm17, zmm1, dword ptr [rdi + 4]{1to16}; vpdpwssd zmm2, zmm1, zmm3",
            4,
        ),
        (
            "x86",
            32,
            "{vex} vpdpbusd ymm9, ymm2, [r8 + 4 * rbx]; {vex} vpdpwssd xmm1, xmm2, xmm3",
            4,
        ),
        (
            "x86",
            32,
            "vpmovsxbw ymm0, [rdi]; vpmaddwd ymm1, ymm0, ymm2; vpacksswb xmm1, xmm1, xmm1",
            3,
        ),
        ("sve", 16, "sdot v0.4s, v1.16b, v2.4b[3]; sadalp v3.4s, v4.8h; sqrdmulh s5, s0, s1", 6),
        ("sve", 32, "ld1sb z0.s, p0/z, [x0]; ld1rw z1.s, p0/z, [x1]; sdot z2.s, z0.b, z1.b", 3),
        ("a32", 16, "vmull.s8 q0, d2, d3; vpadal.s16 q8, q0; vqrdmulh.s32 q8, q8, d4[1]", 4),
        ("m55", 16, "sxtb16 r0, r1, ror #8; smlad r2, r0, r3, r2; ssat r2, #8, r2, asr #1", 0),
        ("m55", 16, "vldrb.s32 q0, [r0], #4; vmlava.s8 r2, q0, q1; vqrdmulh.s32 q2, q2, r3", 3),
        ("rv64", 16, f"{E16}; vle8.v v2, (a0)", 1),
        ("rv64", 16, f"{E16}; vsext.vf2 v4, v2", 2 + 1),
        ("rv64", 16, f"{E16}; vwmacc.vx v8, a0, v4", 4 + 2),
        ("rv64", 16, f"{E16}; vwadd.wv v8, v12, v4", 4 + 4 + 2),
        ("rv64", 16, f"{E16}; vnclip.wi v2, v8, 0", 2 + 4),
        ("rv64", 16, f"{E16}; vwredsum.vs v8, v4, v12", 1 + 2 + 1),
        ("rv64", 16, "vsetivli zero, 8, e8, mf2, ta, ma; vse32.v v8, (a0)", 2),
    ],
)
def test_each_is_decoded_with_its_registers(tmp_path, dialect, vector_bytes, body, registers):
    code, triple = assemble(tmp_path, dialect, function("f", body))
    [own] = read_object(code, triple).functions
    lines = instruction_set(triple, vector_bytes).lines(own)
    written = [each.replace("{vex}", "").split()[0] for each in body.split(";")]
    assert [line.mnemonic for line in lines] == written
    assert facts_of(tmp_path, dialect, body, vector_bytes).vector_registers_used == registers


def test_a_dot_product_may_reload_its_factor(tmp_path):
    body = "sub rsp, 40; vmovdqu [rsp], ymm0; 1: {vex} vpdpbusd ymm1, ymm2, [rsp]; jne 1b; ret"
    assert facts_of(tmp_path, "x86", body).inner_loop_spills == 1


def test_a_long_multiply_overwrites_both_of_its_registers(tmp_path):
    body = "sub sp, #16; add r1, sp, #8; smull r0, {}, r2, r3; str r0, [r1]; bx lr"
    assert [facts_of(tmp_path, "m55", body.format(high)).spills for high in ("r12", "r1")] == [1, 0]


def test_wasm_s_vector_opcodes_are_those_of_llvm(tmp_path):
    has_immediates = re.compile(r"load|store|_lane\b|_lane_|const|shuffle")
    names = [n for (prefix, _), n in NAMES.items() if prefix == 0xFD]
    names = [name for name in names if not has_immediates.search(name)]
    assert "i32x4.dot_i16x8_s" in names
    source = "\n".join([".globl f", "f:", ".functype f () -> ()", *names, "end_function"])
    flags = ("--target=wasm32", "-mrelaxed-simd", "-Wa,--no-type-check", "-c", "-x", "assembler")
    toolchain.run("clang", *flags, "-o", tmp_path / "f.o", "-", source=source)
    [code] = read_object((tmp_path / "f.o").read_bytes(), WASM).functions
    lines = instruction_set(WASM).lines(code)
    assert [line.mnemonic for line in lines[1:-1]] == names
