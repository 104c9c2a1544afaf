"""The figures of real kernels, against what LLVM says that it did."""

import re

import pytest
from llvmlite import binding

from orchestrator.target import catalog
from tests.support import build_library

SPEC = {"m": 24, "n": 128, "k": 16}


@pytest.fixture
def remarks(capfd):
    def ask(pattern):
        for kind in ("analysis", "missed"):
            binding.set_option("orch", f"-pass-remarks-{kind}={pattern}")

    ask("prologepilog|regalloc")
    yield lambda: capfd.readouterr().err
    ask("no-such-pass")


@pytest.mark.parametrize("target", catalog.names())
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
    # LLVM leaves out what realignment may skip.
    assert stack <= kernel.stack_bytes < stack + manifest.target.vector_register_bytes
    if target.startswith("x86"):
        assert kernel.spills == spills
    else:
        # Later passes pair stores, and may spill one register to address a far slot.
        assert spills / 2 <= kernel.spills <= spills + (not fits)
    assert (kernel.vector_registers_used == manifest.target.vector_register_count) != fits
