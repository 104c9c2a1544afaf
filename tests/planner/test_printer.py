"""A plan's text and key can be stored."""

import random

from orchestrator.options import Options
from orchestrator.planner.printer import format_plan, plan_key
from orchestrator.target import catalog
from tests.codegen.random_kernels import random_options, random_spec
from tests.planner.plans import all_plans, plan_kernel


def test_the_text_tells_a_kernels_plans_apart(target):
    draw = random.Random(target.name)
    for _ in range(8):
        plans = all_plans(random_spec(draw), random_options(draw), target.facts)
        assert len({"\n".join(format_plan(each)) for each in plans}) == len(plans)


def test_the_key_tells_apart_whatever_changes_the_code():
    base, facts = {"m": 48, "n": 48, "k": 48}, catalog.load("x86_64-avx2").facts
    changes = [{}, {"alpha": 2}, {"alpha": 2.0000003}, {"beta": 1}, {"lda": 50}, {"bias": True}]
    changes += [{"activation": "relu"}, {"activation": "tanh"}, {"dtype": "i32"}, {"batch": 2}]
    changes += [{"packed_b": True}, {"packed_b": True, "ldb": 50}, {"layout": "col"}]
    plans = [plan_kernel(base | change, Options(), facts) for change in changes]
    plans += [
        plan_kernel(base, Options(**{key: True}), facts) for key in ("fast_math", "bit_exact")
    ]
    assert len(set(map(plan_key, plans))) == len(plans)


def test_the_text_and_the_key_stay_as_they_were_stored():
    """The options leave the cost model no choice, so only a change of format can fail this."""
    options = Options(gemm_tile_size="2:4:1", optimize_for_size=True)
    keys = {"m": 5, "n": 8, "k": 12, "bias": True, "activation": "relu"}
    plan = plan_kernel(keys, options, catalog.load("aarch64-neon").facts)
    assert format_plan(plan) == [
        "gebp 2x4 k4, optimize_for_size",
        "  n: 2 x 4",
        "    m: 2 x 2, gebp 2x4 k4 lanes=4",
        "    m: 1 x 1, gebp 1x4 k4 lanes=4",
    ]
    assert plan_key(plan) == "gebp_F32_5x12x8_1bf0912275a435e1"
