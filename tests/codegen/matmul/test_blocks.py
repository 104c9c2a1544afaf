"""Blocked plans are built and really run. Tiny caches bring every kind of block to small shapes."""

import random
from dataclasses import replace

import pytest

from orchestrator.options import Options
from orchestrator.planner.matmul import ranked_plans
from orchestrator.target import catalog
from orchestrator.target.core import Caches
from tests.codegen.matmul.test_answers import gemm, run
from tests.codegen.matmul.test_instructions import listing
from tests.planner.plans import all_plans, plan_with

SHAPE = {"m": 79, "n": 43, "k": 75}
CASES = [
    {},
    {"dtype": "f64", "alpha": 3, "beta": -2, "bias": True, "activation": "relu"},
    {"packed_b": True, "activation": "tanh"},
    {"trans_b": True, "batch": 2},
    {"trans_a": True, "dtype": "i32", "ldb": 64},
    {"layout": "col", "beta": 1},
    {"m": "runtime", "bias": True},
    {"n": "runtime"},
    {"m": 1, "n": 70, "beta": 0.5},
]
TINY_CACHES = Caches(l1_bytes=2048, l2_bytes=8192)


@pytest.mark.slow
def test_every_kind_of_block_is_right(tmp_path, runnable_target, monkeypatch):
    draw, chosen = random.Random(f"blocks for {runnable_target.name}"), {}

    def most_blocked(routine, facts):
        if routine.symbol not in chosen:
            facts = replace(facts, caches=TINY_CACHES)
            ranked = ranked_plans(routine.computation, routine.options, facts)
            blocked = [each for each in ranked if each.pass_count > 1]
            # Of a packed matrix, only the panels have blocks with a pointer of their own.
            blocked = [each for each in blocked if not each.matmul.a.is_packable]
            in_rows_too = [each for each in blocked if each.blocking.m]
            chosen[routine.symbol] = draw.choice((in_rows_too or blocked or ranked)[:40])
        return chosen[routine.symbol]

    plan_with(monkeypatch, most_blocked)
    options = Options(max_stack_bytes=1 << 14)
    run(tmp_path, runnable_target, [(gemm(**SHAPE | keys), options) for keys in CASES])

    blocked = [each for each in chosen.values() if each.blocking]
    assert any(each.blocking.m and each.matmul.m % each.blocking.m for each in blocked)
    assert any(each.matmul.b.in_panels and each.pass_count > 1 for each in blocked)
    prefetches = any(each.blocking.prefetches_b for each in blocked)
    assert prefetches == runnable_target.facts.has_prefetch


@pytest.mark.parametrize("target_name", ["x86_64-avx2", "x86_64-avx512", "aarch64-neon"])
def test_every_block_fits_the_cache_that_it_is_for(target_name):
    facts = catalog.load(target_name).facts
    offered = all_plans({"m": 1500, "n": 700, "k": 900}, Options(), facts)
    assert offered[0].blocking.prefetches_b
    in_rows = [each.blocking for each in offered if each.blocking and each.blocking.m]
    assert in_rows
    assert all(4 * each.m * each.k <= facts.caches.l2_bytes // 2 for each in in_rows)


def test_a_stack_without_room_for_a_panel_still_gets_blocks():
    facts = catalog.load("aarch64-neon").facts
    offered = all_plans({"m": 200, "n": 700, "k": 900}, Options(max_stack_bytes=512), facts)
    assert offered[0].pass_count > 1
    assert not any(each.buffer_bytes for each in offered)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target_name", "instruction"),
    [("x86_64-avx2", "prefetcht1"), ("aarch64-neon", "pldl2keep"), ("armv7-neon", "pld")],
)
def test_only_what_outgrows_l2_is_prefetched(tmp_path, target_name, instruction):
    large, small = ({"m": size, "n": size, "k": size} for size in (600, 96))
    assert instruction in listing(tmp_path / "large", target_name, large)
    assert instruction not in listing(tmp_path / "small", target_name, small)
