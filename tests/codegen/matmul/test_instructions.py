"""What the options and the planner's choices do to the machine code."""

import re

import pytest

from orchestrator.codegen.compile import CpuCode, compile_object
from orchestrator.kernels.spec import load_spec
from orchestrator.options import Options
from orchestrator.recipe.build import Build
from orchestrator.target import catalog
from tests.planner.plans import choose, plan_kernel
from tests.support import build_library, run_orch

SQUARE = {"m": 32, "n": 44, "k": 32}
MIXED = [("f64", 23, 23, 23), ("f64", 12, 12, 12), ("f32", 47, 4, 16), ("f32", 25, 5, 5)]
MIXED += [("f32", 1, 160, 40), ("f32", 70, 1, 128), ("f32", 23, 29, 17), ("i32", 70, 32, 7)]


def compiled(target, keys=SQUARE, **options):
    plan = plan_kernel(load_spec({"op": "gemm", **keys}), Options(**options), target.facts)
    build = Build("demo", "1.0.0", target, "default", Options(), (), ())
    return compile_object(build, [CpuCode(target, {"f": plan})])


def listing(tmp_path, target_name, keys, options=None):
    folder, _ = build_library(tmp_path, target_name, {"f": keys}, options)
    return run_orch("disasm", folder, "f").stdout


@pytest.mark.parametrize(
    "option",
    [
        {"optimize_for_size": True},
        {"gemm_tile_size": "2:3:1*vectwidth"},
        {"max_vectorization_width": 2},
        {"k_tiling_factor": 7},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_changes_the_code(target, option):
    is_moot = "max_vectorization_width" in option and not target.facts.register_bytes
    assert (compiled(target, **option).object_code == compiled(target).object_code) == is_moot


def test_below_the_minimum_width_the_remainder_is_scalar():
    avx2, keys = catalog.load("x86_64-avx2"), {"m": 4, "n": 14, "k": 8}
    halved = compiled(avx2, keys, min_vectorization_width=2, force_tiled_gemm=True).ir
    # x86 computes a vector of two floats as one of four.
    assert {"v8f32", "v4f32"} == set(re.findall(r"llvm\.fma\.(\w+)", halved))
    assert {"8", "4", "2"} == set(re.findall(r"store <(\d+) x float>", halved))
    scalar = compiled(avx2, keys, min_vectorization_width=8, force_tiled_gemm=True).ir
    assert {"v8f32", "f32"} == set(re.findall(r"llvm\.fma\.(\w+)", scalar))


def test_a_width_of_one_leaves_no_vector(target):
    assert "x float>" not in compiled(target, max_vectorization_width=1).ir


def test_fast_math_sets_the_flags(target):
    assert " fast " in compiled(target, fast_math=True).ir
    assert " fast " not in compiled(target).ir


def test_llvm_does_not_turn_shuffles_back_into_loads(tmp_path, monkeypatch):
    keys = {"dtype": "f64", "m": 6, "n": 4, "k": 8}
    choose(monkeypatch, lambda plan: str(plan.main_tile) == "gebp 6x4 k8 lanes=4 shuffled-rows=2")
    code = listing(tmp_path, "x86_64-avx2", keys)
    assert len(re.findall(r"vbroadcastsd \w+, qword ptr", code)) == 4 * 8


def test_equal_plans_share_one_function(tmp_path):
    specs = {"first": SQUARE, "second": {**SQUARE, "ldc": 44}, "other": {**SQUARE, "ldc": 45}}
    _, made = build_library(tmp_path, "x86_64-avx2", specs)
    first, second, other = made.kernels
    assert first.cache_key == second.cache_key != other.cache_key
    demo_variant = 12  # endbr64, lea, ret
    assert made.code_size_bytes == first.code_size_bytes + other.code_size_bytes + demo_variant


def test_default_plans_do_not_spill_and_small_ones_are_half_the_size(tmp_path, target):
    specs = {f"k{i}": dict(zip(("dtype", *"mnk"), row, strict=True)) for i, row in enumerate(MIXED)}
    _, fast = build_library(tmp_path / "fast", target.name, specs)
    _, small = build_library(tmp_path / "small", target.name, specs, {"optimize_for_size": True})
    assert [kernel.name for kernel in fast.kernels if kernel.inner_loop_spills] == []
    assert 2 * small.code_size_bytes <= fast.code_size_bytes


def test_neon_multiplies_by_lane(tmp_path):
    text = listing(tmp_path, "aarch64-neon", {"m": 64, "n": 64, "k": 64})
    multiply_adds = re.findall(r"fmla\s.*", text)
    assert multiply_adds
    assert all(re.search(r"\.s\[\d\]", line) for line in multiply_adds)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [SQUARE, {**SQUARE, "m": "runtime"}, {**SQUARE, "trans_b": True}])
@pytest.mark.parametrize("target_name", ["x86_64-avx2", "x86_64-avx512"])
def test_avx_code_clears_the_upper_halves_before_it_returns(tmp_path, target_name, keys):
    text = listing(tmp_path, target_name, keys)
    assert len(re.findall(r"vzeroupper\n.*\bret\b", text)) == len(re.findall(r"\bret\b", text)) > 0


@pytest.mark.parametrize("flags", [{"trans_a": True}, {"trans_b": True}, {"layout": "col"}])
def test_transposed_and_strided_kernels_are_vector_code(target, flags):
    keys = {"m": 32, "n": 32, "k": 32, "batch": 3, "lda": 40, "ldb": 41, "ldc": 42, **flags}
    assert compiled(target, keys).plans["f"].main_tile.width == max(
        1, target.facts.register_bytes // 4
    )


def test_emitted_loops_have_names():
    keys = {"m": 300, "n": 300, "k": 2000, "batch": 2, "trans_b": True}
    source = compiled(catalog.load("x86_64-avx2"), keys).ir
    labels = re.findall(r"^([\w.]+?)(?:\.done)?(?:\.\d+)?:$", source, re.MULTILINE)
    loops = {"matmul.batch0", "matmul.n", "matmul.k_block", "matmul.m", "matmul.k", "pack.k"}
    assert loops <= set(labels)
    assert {label.partition(".")[0] for label in labels} == {"entry", "matmul", "pack", "prefetch"}


def test_a_short_loop_along_k_has_no_clearing_before_it_and_no_burst_of_stores_after(tmp_path):
    code = listing(tmp_path, "x86_64-avx2", {"dtype": "f64", "m": 48, "n": 48, "k": 24})
    assert "vxorp" not in code
    kinds = re.findall(r"(vfmadd)|(vmovup. ymmword)", code)
    assert "s" * 3 not in "".join("f" if multiply_add else "s" for multiply_add, _ in kinds)
