"""The figures of real kernels, against what LLVM says that it did."""

import re

import pytest
from llvmlite import binding

from tests.program.stream.programs import STREAMS
from tests.support import build_library, build_programs

SPEC = {"m": 24, "n": 128, "k": 16}
TARGETS = ["x86_64-sse2", "x86_64-avx2", "x86_64-avx512", "aarch64-neon", "armv7-neon"]
TARGETS += ["x86_64-macos", "x86_64-windows", "aarch64-macos", "cortex-m4"]


@pytest.fixture
def remarks(capfd):
    def ask(pattern):
        for kind in ("analysis", "missed"):
            binding.set_option("orch", f"-pass-remarks-{kind}={pattern}")

    ask("prologepilog|regalloc")
    yield lambda: capfd.readouterr().err
    ask("no-such-pass")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("tile", "fits"), [("2:1:1", True), ("12:2:4", False)])
def test_stack_and_spills_agree_with_llvm(tmp_path, remarks, target, tile, fits):
    _, manifest = build_library(tmp_path, target, {"mm": SPEC}, {"gemm_tile_size": tile})
    (kernel,) = manifest.kernels
    said = remarks()
    stack = int(re.search(r"(\d+) stack bytes", said)[1])
    total = "".join(re.findall(r".*generated in function", said))
    spills = sum(map(int, re.findall(r"(\d+) (?:folded )?spills", total)))

    assert kernel.undecoded_bytes == 0
    assert (spills == 0) == (kernel.inner_loop_spills == 0) == fits
    # LLVM leaves out what realignment may skip, and rounds a realigned frame up afterwards.
    assert (
        0 <= kernel.stack_bytes - stack <= max(0, 2 * (manifest.target.vector_register_bytes - 8))
    )
    if target.startswith("x86"):
        assert kernel.spills == spills
    else:
        # Later passes pair stores, and may spill one register to address a far slot.
        assert spills / 2 <= kernel.spills <= spills + (not fits)
    assert (kernel.vector_registers_used == manifest.target.vector_register_count) != fits


@pytest.mark.parametrize(
    "target", ["aarch64-sve256", "riscv64-rvv", "cortex-m55", "cortex-m0plus", "riscv32-imc"]
)
def test_spills_agree_with_llvm_where_it_cannot_tell_the_stack(tmp_path, remarks, target):
    """Its figure for the stack leaves out scalable vectors. Verification measures those."""
    options = {"gemm_tile_size": "12:2:4", "max_stack_bytes": 1 << 16}
    (kernel,) = build_library(tmp_path, target, {"mm": SPEC}, options)[1].kernels
    said = remarks()
    spills = int(re.search(r"(\d+) (?:folded )?spills .*generated in function", said)[1])
    assert kernel.undecoded_bytes == 0
    assert kernel.stack_bytes >= int(re.search(r"(\d+) stack bytes", said)[1])
    assert 0.9 * spills <= kernel.spills <= 1.1 * spills and kernel.inner_loop_spills > 0


def test_the_wasm_stack_agrees_with_llvm(tmp_path, remarks):
    spec = {"m": 96, "n": 96, "k": 300, "trans_b": True}
    (kernel,) = build_library(tmp_path, "wasm32-simd128", {"mm": spec})[1].kernels
    stack = int(re.search(r"(\d+) stack bytes", remarks())[1])
    assert 0 < stack <= kernel.stack_bytes < stack + 64


def test_equal_prologues_stay_in_their_functions(tmp_path):
    """A function's stack is traced as if each callee left the stack pointer where it was."""
    programs = dict.fromkeys("abc", STREAMS["padded"])
    folder, _ = build_programs(tmp_path, "aarch64-macos", programs)
    assert b"OUTLINED_FUNCTION" not in (folder / "demo.o").read_bytes()
