"""The code for SVE, RVV and Helium uses their vectors, and uses them well."""

import pytest

from orchestrator.target import catalog, probe
from orchestrator.verify.counting.calls import count_calls
from orchestrator.verify.counting.counters import counter_for
from tests.codegen.matmul.test_instructions import listing
from tests.marks import slow
from tests.support import build_library, build_programs
from tests.verify.tamper import verify


@pytest.mark.parametrize(
    ("target", "emulator", "most"),
    [
        ("aarch64-sve256", "qemu-aarch64", 1.6),
        slow("aarch64-sve512", "qemu-aarch64", 1.6),
        slow("riscv64-rvv", "qemu-riscv64", 1.1),  # One instruction does two of them.
        slow("cortex-m55", "qemu-system-arm", 2.3),
    ],
)
def test_instructions_for_each_vector_multiply_add(tmp_path, needs, target, emulator, most):
    needs(emulator)
    folder, manifest = build_library(tmp_path, target, {"mm": {"m": 64, "n": 64, "k": 64}})
    counts = count_calls(folder, verify(folder, manifest), counter_for(catalog.load(target)), {})
    assert counts["mm"].instructions <= most * 64**3 / manifest.target.lanes["f32"]


@pytest.mark.parametrize(
    ("target", "n", "words"),
    [
        ("aarch64-sve256", 7, ["ptrue", "vl7", "ld1w", "fmla z", "st1w"]),
        ("aarch64-sve512", 13, ["whilelo", "ld1w", "fmla z", "st1w"]),
        ("riscv64-rvv", 7, ["e32, m2", "vfmacc.vf", "v0.t"]),
        ("cortex-m55", 3, ["vfma.f32 q", "vpst", "vstrwt.32"]),
    ],
)
def test_an_edge_takes_a_predicate(tmp_path, target, n, words):
    keys = {"m": 4, "n": n, "k": 5, "ldb": 20, "ldc": 20}
    code = " ".join(listing(tmp_path, target, keys, {"force_tiled_gemm": True}).split())
    assert [word for word in words if word not in code] == []
    assert ".rodata" not in code and ".byte" not in code


@pytest.mark.parametrize("target", ["aarch64-sve256", "aarch64-sve512"])
def test_sve_shuffles_without_the_stack(tmp_path, target):
    specs = {"dot": {"m": 16, "n": 1, "k": 64}, "edge": {"m": 7, "n": 13, "k": 9, "dtype": "f64"}}
    assert [kernel.spills for kernel in build_library(tmp_path, target, specs)[1].kernels] == [0, 0]


def test_a_cpu_with_sve_still_multiplies_narrow_vectors_by_lane(tmp_path):
    assert ".s[3]" in listing(tmp_path, "aarch64-sve256", {"m": 4, "n": 4, "k": 4})


def test_a_variant_s_frame_is_measured_at_its_own_length(tmp_path):
    specs, spilling = {"mm": {"m": 24, "n": 128, "k": 16}}, {"gemm_tile_size": "12:2:4"}
    [alone] = build_library(tmp_path, "aarch64-sve256", specs, spilling)[1].kernels
    variants = build_library(tmp_path, "aarch64-auto", specs, spilling)[1].variants
    [among] = next(each.kernels for each in variants if each.name == "aarch64-sve256")
    assert alone.spills and among.stack_bytes == alone.stack_bytes


@pytest.mark.needs("qemu-aarch64")
@pytest.mark.parametrize("bits", [slow(128), 256, slow(512)])
def test_sve_moves_vectors_that_take_two_registers(tmp_path, monkeypatch, bits):
    """A loop nest gives i64 as many lanes as i32."""
    target = probe.resolve("mine", "aarch64-linux-gnu", None, ["+sve"], None, bits)
    monkeypatch.setattr(catalog, "load", lambda name: target)
    steps = {
        "slices": ([53], {"op": "slice", "steps": [3]}),
        "transposes": ([19, 3], {"op": "transpose"}),
        "sums": ([3, 5], {"op": "cumsum"}),
        "has_an_edge": ([23], {"op": "neg"}),
    }
    programs = {
        name: {
            "inputs": {"x": {"dtype": "i64", "shape": shape}},
            "steps": {"y": step | {"args": ["x"]}},
            "outputs": ["y"],
        }
        for name, (shape, step) in steps.items()
    }
    verdict = verify(*build_programs(tmp_path, "mine", programs)).verification
    assert (verdict.status, verdict.reason) == ("passed", None)
