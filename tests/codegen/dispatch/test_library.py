"""A library with variants, as a user's program meets it."""

import re
import signal
import subprocess
from pathlib import Path

import lief
import numpy as np
import pytest

from orchestrator.target import catalog
from orchestrator.verify.runners.native import runs_natively
from tests.support import build_programs, run_orch

pytestmark = pytest.mark.needs("x86_64-linux-gnu-gcc", "qemu-x86_64")
PROGRAM = Path(__file__).with_name("user.c")


def tool(name, *arguments):
    return subprocess.check_output([f"x86_64-linux-gnu-{name}", *arguments], text=True)


def link(folder, output, *flags):
    arguments = ("-Wl,--fatal-warnings", "-I", folder, PROGRAM, folder / "libdemo.a", "-pthread")
    tool("gcc", *flags, *arguments, "-o", output)
    return output


@pytest.fixture(scope="module")
def program(variant_build, tmp_path_factory):
    output = tmp_path_factory.mktemp("user") / "user"
    return link(variant_build("x86_64-auto")[0], output, "-static-pie", "-Wl,--gc-sections,-z,text")


def run_on(cpu, program):
    return subprocess.check_output(["qemu-x86_64", "-cpu", cpu, program], text=True)


@pytest.mark.parametrize(
    ("cpu", "variant"),
    [
        ("Nehalem", "x86_64-sse2"),
        ("SandyBridge", "x86_64-sse2"),
        ("Haswell", "x86_64-avx2"),
        ("Haswell,-xsave", "x86_64-sse2"),  # CPUID shows AVX2, but the system does not save it.
        ("Haswell,-fma", "x86_64-sse2"),
        ("Haswell,-bmi2,-bmi1", "x86_64-sse2"),
        ("Haswell,-abm", "x86_64-sse2"),
        ("Haswell,level=4", "x86_64-sse2"),  # Firmware may hide the later leaves.
    ],
)
def test_the_cpu_decides(program, cpu, variant):
    assert run_on(cpu, program) == f"{variant} 0\n"


ASKS_FIRST = """
#include <stdio.h>
#include "demo.h"
int main(void) {
    float x[16] = {0}, y[16];
    puts(demo_variant() ? demo_variant() : "none");
    fflush(stdout);
    demo_mm(x, x, y);
}
"""


def test_a_cpu_below_the_weakest_variant_is_told_and_gets_no_code(tmp_path):
    """The weakest one's SSE4.2 is not used by this kernel, which would run on any CPU."""
    newer = {"name": "nehalem", "base": "x86_64-sse2", "cpu": "nehalem"}
    target = {"name": "two", "base": "x86_64-sse2", "variants": ["x86_64-avx2", newer]}
    kernels = {"mm": {"op": "gemm", "m": 4, "n": 4, "k": 4}}
    folder, _ = build_programs(tmp_path, "two", {}, targets=[target], kernels=kernels)
    (tmp_path / "user.c").write_text(ASKS_FIRST)
    tool("gcc", "-I", folder, tmp_path / "user.c", folder / "libdemo.a", "-o", tmp_path / "user")
    assert run_on("Nehalem", tmp_path / "user") == "nehalem\n"
    command = ["qemu-x86_64", "-cpu", "Nehalem,-popcnt", "user"]
    refused = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (refused.stdout, refused.returncode) == ("none\n", -signal.SIGILL)


def test_this_cpu_gets_the_best_that_it_runs(program, needs_cpu):
    needs_cpu("x86_64-sse2")
    best = next(each for each in catalog.load("x86_64-auto").variants if runs_natively(each))
    assert subprocess.check_output([program], text=True) == f"{best.name} 0\n"


def test_a_plain_target_has_the_same_header_and_gives_its_own_name(variant_build, tmp_path):
    plain, auto = variant_build("x86_64-avx2")[0], variant_build("x86_64-auto")[0]
    for header in ("demo.h", "demo.hpp"):
        assert (plain / header).read_bytes() == (auto / header).read_bytes()
    assert run_on("Haswell", link(plain, tmp_path / "user", "-static")) == "x86_64-avx2 0\n"


def test_unused_functions_are_dropped_in_every_variant(program):
    symbols = tool("nm", program)
    assert "demo_block.x86_64_avx512" in symbols
    assert not re.findall(r"demo_(mm|twin|net)", symbols)


def test_a_shared_library_needs_nothing_and_exports_only_the_header(variant_build, tmp_path):
    folder, manifest = variant_build("x86_64-auto")
    flags = ["-shared", "-nostdlib", "-Wl,-z,text,-z,defs,--whole-archive,--fatal-warnings"]
    tool("gcc", *flags, folder / "libdemo.a", "-o", tmp_path / "demo.so")
    listing = tool("nm", "-D", "--format=posix", tmp_path / "demo.so")
    others = {"variant", "sq_find", "block_pack_b"}
    assert dict(line.split()[:2] for line in listing.splitlines()) == {
        **{each.symbol: "T" for each in manifest.functions},
        **{f"demo_{name}": "T" for name in others},
        "demo_net_profile_printer_data": "R",
        "demo_net_profile_printer_data.own": "R",
    }
    assert ".init_array" not in tool("readelf", "-SW", tmp_path / "demo.so")
    assert manifest.undefined_symbols == []


@pytest.mark.parametrize(("target", "prefix"), [("x86_64-auto", "demo_"), ("mac", "_demo_")])
def test_only_prefixed_symbols_are_global(variant_build, target, prefix):
    parsed = lief.parse(variant_build(target)[0] / "demo.o")
    names = [s.name for s in parsed.symbols if _is_global(s)]
    assert f"{prefix}variant" in names
    assert all(name.startswith(prefix) for name in names)


def _is_global(symbol):
    if isinstance(symbol, lief.ELF.Symbol):
        return symbol.binding != lief.ELF.Symbol.BINDING.LOCAL
    return symbol.raw_type & 1


def test_a_call_costs_one_jump_and_disasm_shows_each_variant(variant_build):
    listing = run_orch("disasm", variant_build("x86_64-auto")[0], "mm").stdout
    entry, avx512, avx2, sse2 = re.split(r"(?m)^demo_mm\.x86_64_\w+:$", listing)
    assert re.findall(r"(?m)^ +\w+  (\w+)", entry) in (
        ["endbr64", "jmp"],
        ["endbr64", "mov", "jmp"],
    )
    assert "zmm" in avx512 and "/32 vector" in avx512 and "vzeroupper" in avx512
    assert "ymm" in avx2 and "/16 vector" in avx2 and "vzeroupper" in avx2
    assert "mulps" in sse2 and "vmulps" not in sse2


@pytest.mark.parametrize("columns", [4, 200])
def test_weights_are_repeated_only_in_different_layouts(tmp_path, columns):
    weights = np.random.default_rng(0).standard_normal((64, columns), np.float32)
    program = {
        "inputs": {"x": {"dtype": "f32", "shape": [1, 64]}},
        "constants": {"w": weights},
        "steps": {"y": {"op": "matmul", "args": ["x", "w"]}},
        "outputs": ["y"],
    }
    folder, manifest = build_programs(tmp_path, "x86_64-auto", {"p": program})
    parsed = lief.parse(folder / manifest.weights_file)
    copies = [bytes(each.content) for each in parsed.sections if each.size == weights.nbytes]
    assert len(copies) == len(set(copies)) > 0
    # The rest is literals, which are far smaller than another copy.
    assert manifest.programs[0].constant_bytes // weights.nbytes == len(copies)
    assert {each.programs[0].constant_bytes // weights.nbytes for each in manifest.variants} == {1}
