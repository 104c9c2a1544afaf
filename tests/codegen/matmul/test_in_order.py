"""Plans for in-order cores load ahead of their multiply-adds."""

import random

import pytest

from benchmarks.sections.modelled import LLVM_MCA, build_for, cycles_per_multiply_add
from benchmarks.shapes import shape
from orchestrator.target import catalog
from orchestrator.target.probe import resolve
from tests.codegen.matmul.test_answers import run
from tests.codegen.random_kernels import random_options, random_spec
from tests.planner.plans import all_plans, plan_kernel


@pytest.mark.slow
@pytest.mark.needs(LLVM_MCA)
@pytest.mark.parametrize(
    ("cpu", "most_cycles"), [("cortex-a53", 1.4), ("cortex-a55", 0.8), ("cortex-m7", 1.6)]
)
def test_the_modelled_inner_loop_does_not_wait_for_each_load(tmp_path, cpu, most_cycles):
    cube = shape("f32:64x64x64")
    assert cycles_per_multiply_add(build_for(cpu, [cube], tmp_path), cube) <= most_cycles


@pytest.mark.slow
def test_random_kernels_for_a_cortex_a53_are_right(tmp_path):
    target = resolve("board", "aarch64-linux-gnu", "cortex-a53")
    draw = random.Random("cortex-a53")
    cases = [(random_spec(draw), random_options(draw)) for _ in range(30)]
    plans = [plan_kernel(spec, options, target.facts) for spec, options in cases]
    tiles = [plan.main_tile for plan in plans if hasattr(plan, "main_tile")]
    assert {tile.kind for tile in tiles if tile.loads_ahead} == {"gebp", "dot"}
    run(tmp_path, target, cases)


def test_an_out_of_order_core_is_offered_no_such_tile():
    facts = catalog.load("aarch64-neon").facts
    offered = all_plans({"m": 24, "n": 24, "k": 48}, None, facts)
    assert not any(plan.main_tile.loads_ahead for plan in offered)
