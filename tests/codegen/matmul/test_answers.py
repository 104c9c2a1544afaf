"""Kernels of every kind are built and really run, between guard pages and against numpy."""

import random
from dataclasses import replace

import pytest

from orchestrator.kernels.spec import Kernel, load_spec
from orchestrator.options import Options
from orchestrator.pipeline.make import make_build
from orchestrator.recipe.build import Build
from orchestrator.target import catalog
from orchestrator.target.core import Caches
from orchestrator.target.helpers import abi_helpers
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verifier import verify_folder
from tests.codegen.random_kernels import random_options, random_spec
from tests.planner.plans import choose_at_random, plan_kernel


def gemm(**keys):
    return load_spec({"op": "gemm", **keys})


def run(folder, target, cases):
    kernels = tuple(
        Kernel(f"k{number}", f"demo_k{number}", spec, options)
        for number, (spec, options) in enumerate(cases)
    )
    made = make_build(Build("demo", "1.0.0", target, "default", Options(), kernels, ()), folder)
    verified = verify_folder(folder, made, RunnerChoice())
    wrong = [
        (kernel.spec, kernel.options, kernel.verification.reason)
        for kernel in verified.kernels
        if kernel.verification.status != "passed"
    ]
    assert wrong == []
    assert verified.verification.status == "passed"
    assert set(verified.undefined_symbols) <= abi_helpers(target)
    return verified


def test_random_shapes_flags_and_options(tmp_path, runnable_target):
    source = random.Random(f"kernels for {runnable_target.name}")
    cases = [(random_spec(source), random_options(source)) for _ in range(40)]
    run(tmp_path, runnable_target, cases)


def test_both_sides_of_the_tile_s_edges(tmp_path, runnable_target):
    tile = plan_kernel(gemm(m=96, n=96, k=96), Options(), runnable_target.facts).main_tile
    heights, widths = ({1, size - 1, size, size + 1} - {0} for size in (tile.rows, tile.columns))
    cases = [(gemm(m=m, n=n, k=37), Options()) for m in sorted(heights) for n in sorted(widths)]
    verified = run(tmp_path, runnable_target, [*cases, (gemm(m=3, n=5, k=4099), Options())])
    assert [kernel.name for kernel in verified.kernels if kernel.inner_loop_spills] == []


@pytest.mark.slow
def test_a_given_tile_whose_columns_fill_no_whole_vectors(tmp_path, runnable_target):
    cases = [
        (gemm(m=9, n=n, k=7, beta=beta), Options(gemm_tile_size="2x5 k3", optimize_for_size=small))
        for n, beta in ((23, 0), (23, 1), ("runtime", 0))
        for small in (False, True)
    ]
    assert {kernel.tile for kernel in run(tmp_path, runnable_target, cases).kernels} == {"2x5 k3"}


@pytest.mark.parametrize("target_name", ["x86_64-avx2", "x86_64-avx512"])
def test_rows_that_take_their_elements_by_shuffles(tmp_path, needs_cpu, target_name):
    needs_cpu(target_name)
    target = catalog.load(target_name)
    n, wide = (target.facts.register_bytes // size for size in (4, 8))
    cases = [
        (gemm(m=7, n=n, k=7), Options()),
        (gemm(m=7, n=n - 1, k=43, lda=45, beta=2), Options(fast_math=True)),
        (gemm(m=9, n=n, k=29), Options(k_tiling_factor=6)),
        (gemm(m=6, n=wide, k=9, dtype="f64"), Options()),
        (gemm(m=1, n=12, k=66), Options()),
        (gemm(m="runtime", n=n, k=32), Options()),
    ]
    for spec, options in cases:
        assert plan_kernel(spec, options, target.facts).main_tile.shuffled_rows, spec
    verified = run(tmp_path, target, cases)
    assert [kernel.name for kernel in verified.kernels if kernel.spills] == []


def test_bit_exact_tiles_leave_a_register_for_the_product(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    cases = [(gemm(m=m, n=8, k=12), Options(bit_exact=True)) for m in (10, 11, 12, 13)]
    verified = run(tmp_path, catalog.load("x86_64-avx2"), cases)
    assert [kernel.name for kernel in verified.kernels if kernel.spills] == []


def test_the_remainders_of_a_run_time_count_need_other_vectors_of_a_kept_b(
    tmp_path, runnable_target
):
    shapes = [("f32", 5, 1), ("f32", 5, 2), ("f32", 5, 6), ("f64", 3, 1)]
    cases = [(gemm(dtype=dtype, m="runtime", n=n, k=k), Options()) for dtype, n, k in shapes]
    run(tmp_path, runnable_target, cases)


@pytest.mark.slow
def test_blocked_kernels_keep_within_their_stack(tmp_path, runnable_target):
    shape = {"m": 67, "n": 75, "k": 330}
    small_stack = Options(max_stack_bytes=16384)
    cases = [
        (gemm(**shape, trans_b=True), Options()),
        (gemm(**shape, trans_b=True, beta=-2, alpha=3, bias=True, activation="relu"), small_stack),
        (gemm(**shape, trans_b=True, dtype="i32", batch=2), small_stack),
        (gemm(**shape | {"m": "runtime"}, trans_b=True, activation="tanh"), small_stack),
        (gemm(**shape | {"k": 1500}, packed_b=True, ldb=1024), Options()),
    ]
    plans = [plan_kernel(spec, options, runnable_target.facts) for spec, options in cases]
    is_blocked = any(plan.buffer_bytes and plan.pass_count > 1 for plan in plans)
    assert is_blocked == bool(runnable_target.facts.caches.l1_bytes)
    for kernel in run(tmp_path, runnable_target, cases).kernels:
        assert kernel.stack_bytes <= kernel.options.get(
            "max_stack_bytes", runnable_target.facts.default_stack_bytes
        )


def test_a_frame_need_not_be_whole_words(tmp_path, runnable_target):
    options = Options(gemm_tile_size="11:9:1", max_vectorization_width=4)
    run(tmp_path, runnable_target, [(gemm(dtype="i32", m=16, n=17, k=2, trans_b=True), options)])


def test_a_tiny_stack_still_leaves_a_plan(tmp_path, runnable_target):
    cases = [(gemm(m=40, n=40, k=40, trans_b=True), Options(max_stack_bytes=256))]
    assert run(tmp_path, runnable_target, cases).kernels[0].stack_bytes <= 256


@pytest.mark.slow
def test_the_runners_up_are_right_too(tmp_path, runnable_target, monkeypatch):
    """`orch explain` shows them as plans that would do."""
    source = random.Random(f"runners-up for {runnable_target.name}")
    choose_at_random(monkeypatch, source)
    options = Options(max_stack_bytes=1 << 17)
    run(tmp_path, runnable_target, [(random_spec(source), options) for _ in range(12)])


@pytest.mark.slow
def test_avx512_with_caches_so_small_that_it_takes_blocks(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx512")
    wide = replace(catalog.load("x86_64-avx512").facts, caches=Caches(8192, 32768))
    source, options = random.Random("wide plans"), Options(max_stack_bytes=1 << 17)
    specs = [random_spec(source) for _ in range(30)]
    specs += [gemm(m=150, n=n, k=170, ldb=256, beta=beta) for n, beta in ((75, 0), (128, 1))]
    specs += [gemm(m=32, n=2, k=2), gemm(m=5, n=20, k=40), gemm(dtype="f64", m=9, n=2, k=2)]
    target = replace(catalog.load("x86_64-avx512"), facts=wide)
    run(tmp_path, target, [(spec, options) for spec in specs])
