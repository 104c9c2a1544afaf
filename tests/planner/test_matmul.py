"""What holds for the planner's plans, however the cost model is tuned."""

import itertools
import random
from dataclasses import replace

import pytest

from orchestrator.ir.sizes import RUNTIME
from orchestrator.options import Options
from orchestrator.planner.cost import fetch_cycles
from orchestrator.target import catalog
from orchestrator.target.probe import resolve
from tests.codegen.random_kernels import random_options, random_spec
from tests.planner.plans import all_plans, plan_kernel

SHAPES = {
    "gebp": {"m": 48, "n": 48, "k": 48},
    "narrow": {"m": 80, "n": 3, "k": 3},
    "dot": {"m": 96, "n": 1, "k": 96},
    "split-k": {"m": 1, "n": 8, "k": 96},
    "blocked": {"m": 512, "n": 1024, "k": 1024},
}


def plan(target_name, keys, **options):
    return plan_kernel(keys, Options(**options), catalog.load(target_name).facts)


def plans(target_name, keys, **options):
    return all_plans(keys, Options(**options), catalog.load(target_name).facts)


def tiles(plans):
    return [band.tile for each in plans for strip in each.strips for band in strip.bands]


def covers(spans, length):
    if length == RUNTIME:
        return all(span.count is None for span in spans) and spans[-1].size == 1
    return sum(span.size * span.count - span.overlap for span in spans) == length


def test_every_plan_covers_c_and_the_cheapest_is_chosen(target):
    draw = random.Random(target.name)
    for _ in range(12):
        spec, options = random_spec(draw), random_options(draw)
        ranked = all_plans(spec, options, target.facts)
        assert ranked[0] == plan_kernel(spec, options, target.facts)
        assert 0 < ranked[0].cycles == min(each.cycles for each in ranked)
        for each in ranked:
            assert covers([strip.columns for strip in each.strips], each.matmul.n), spec
            for strip in each.strips:
                assert covers([band.rows for band in strip.bands], each.matmul.m), spec
                for rows, tile in strip.bands:
                    assert (tile.rows, tile.columns) == (rows.size, strip.columns.size), spec


@pytest.mark.parametrize("target_name", ["x86_64-avx2", "x86_64-avx512"])
@pytest.mark.parametrize("strategy", SHAPES)
def test_each_strategy_is_offered_for_its_shapes(target_name, strategy):
    assert strategy in {each.strategy for each in plans(target_name, SHAPES[strategy])}


@pytest.mark.parametrize("strategy", SHAPES)
def test_force_tiled_gemm_keeps_to_gebp(strategy):
    offered = plans("x86_64-avx2", SHAPES[strategy], force_tiled_gemm=True)
    assert {each.strategy for each in offered} == {"gebp"}


@pytest.mark.parametrize("strategy", SHAPES)
def test_bit_exact_offers_nothing_that_reorders_a_sum(strategy):
    offered = plans("x86_64-avx2", SHAPES[strategy], bit_exact=True)
    assert {each.pass_count for each in offered} == {1}
    assert {(tile.k_split, tile.k_lanes) for tile in tiles(offered)} == {(1, 1)}


@pytest.mark.parametrize("small", [False, True])
def test_a_given_tile_binds_the_planner(small):
    options = {"gemm_tile_size": "5:3:2*vectwidth", "optimize_for_size": small}
    assert plan("x86_64-avx2", SHAPES["gebp"], **options).tile_shape == "5x16 k3"
    assert plan("aarch64-neon", SHAPES["gebp"], **options).tile_shape == "5x8 k3"


@pytest.mark.parametrize(
    "keys",
    [
        *SHAPES.values(),
        {"m": 40, "n": 5, "k": 24, "trans_a": True},
        {"m": 8, "n": 16, "k": 64, "dtype": "i8", "packed_b": True},
    ],
    ids=[*SHAPES, "transposed", "i8"],
)
def test_a_tile_from_the_tables_gives_the_plan_that_had_it(keys):
    chosen = plan("x86_64-avx2", keys)
    for written in (chosen.tile_shape, chosen.tile_shape.split()[0], f"{chosen.tile_shape} tuned"):
        assert plan("x86_64-avx2", keys, gemm_tile_size=written) == chosen


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", ["x86_64-avx2", "aarch64-neon"])
def test_a_tile_in_columns_is_the_same_on_every_target(name, small):
    keys, options = SHAPES["gebp"], {"optimize_for_size": small}
    assert plan(name, keys, gemm_tile_size="5x13 k3", **options).tile_shape == "5x13 k3"
    with_factor = plan(name, keys, gemm_tile_size="5x13", k_tiling_factor=7, **options)
    assert with_factor.tile_shape == "5x13 k7"


def test_a_tile_in_columns_has_the_limits_of_one_in_vectors():
    huge = plan("x86_64-avx2", SHAPES["blocked"], gemm_tile_size="64x1024 k1024")
    assert huge.tile_shape == "64x32 k16"


def test_the_options_for_gemm_leave_a_gemv_alone():
    keys = {"op": "gemv", "m": 64, "k": 64}
    options = {"gemm_tile_size": "5:3:2", "force_tiled_gemm": True}
    assert plan("x86_64-avx2", keys, **options) == plan("x86_64-avx2", keys)


@pytest.mark.parametrize("small", [False, True])
def test_the_gemv_factor_is_rows_or_columns_by_layout(small):
    keys, options = {"op": "gemv", "m": 64, "k": 64}, {"optimize_for_size": small}
    assert plan("x86_64-avx2", keys, gemv_tiling_factor=3, **options).main_tile.rows == 3
    by_columns = plan("x86_64-avx2", keys | {"layout": "col"}, gemv_tiling_factor=3, **options)
    assert by_columns.main_tile.k_steps == 3


def test_the_gemv_factor_applies_to_products_with_a_vector_only():
    keys = SHAPES["gebp"]
    assert plan("x86_64-avx2", keys, gemv_tiling_factor=3) == plan("x86_64-avx2", keys)
    assert plan("x86_64-avx2", SHAPES["dot"], gemv_tiling_factor=3).main_tile.rows == 3


def test_each_way_to_compute_one_shape_of_tile_is_listed():
    main = [each.main_tile for each in plans("x86_64-avx2", {"m": 4, "n": 8, "k": 96})]
    whole = [tile for tile in main if (tile.kind, tile.rows, tile.columns) == ("gebp", 4, 8)]
    assert {(tile.k_split, tile.shuffled_rows) for tile in whole} >= {(1, 0), (2, 0), (2, 1)}


def test_a_k_tiling_factor_beyond_k_is_k():
    keys = {"m": 9, "n": 8, "k": 48}
    exact, beyond = (plan("x86_64-avx2", keys, k_tiling_factor=factor) for factor in (48, 49))
    assert exact == beyond


def test_fewer_wide_shuffles_are_offered_where_they_displace_multiply_adds():
    def most_shuffled_rows(cpu):
        facts, keys = resolve(cpu, "x86_64-linux-gnu", cpu).facts, {"m": 12, "n": 16, "k": 48}
        offered = tiles(all_plans(keys, Options(force_tiled_gemm=True), facts))
        return max(tile.shuffled_rows for tile in offered if tile.width == 16)

    assert most_shuffled_rows("icelake-server") < most_shuffled_rows("znver4")


def test_a_tile_that_waits_for_b_takes_no_shuffles():
    def shuffles(k):
        offered = plans("x86_64-avx2", {"m": 9, "n": 8, "k": k}, force_tiled_gemm=True)
        return any(tile.shuffled_rows for tile in tiles(offered))

    assert shuffles(120)
    assert not shuffles(1200)


@pytest.mark.parametrize("limit", [20_000, 65_536])
def test_every_block_of_b_fits_the_stack(limit):
    offered = plans("x86_64-avx2", SHAPES["blocked"], max_stack_bytes=limit)
    assert 0 < max(each.buffer_bytes for each in offered) < limit


def test_the_estimate_covers_the_whole_batch():
    """Or a plan for one product would beat a plan that takes the whole batch as rows."""
    keys = {"m": 2, "n": 8, "k": 16}
    one, many = (plan("x86_64-avx2", keys | {"batch": batch}) for batch in (1, 50))
    assert many.cycles == pytest.approx(50 * one.cycles)
    sharing_b = plan("x86_64-avx2", keys | {"batch": 50, "stride_b": 0})
    assert sharing_b.cycles == plan("x86_64-avx2", keys | {"m": 100}).cycles


def test_the_cheapest_is_chosen_where_code_has_a_price():
    for m, k in itertools.product((1, 2, 3), (5, 9, 17)):
        keys = {"m": m, "n": 1, "k": k}
        assert plan("cortex-m4", keys).cycles == plans("cortex-m4", keys)[0].cycles, keys


@pytest.mark.parametrize("more", [{"n": 64}, {"n": "runtime"}, {"n": 64, "batch": 9}])
def test_code_is_fetched_once_however_often_it_runs(more):
    facts = catalog.load("cortex-m4").facts
    for_free = replace(facts, core=replace(facts.core, fetch_cycles_per_instruction=0))
    keys, options = {"m": 4, "k": 16} | more, Options(gemm_tile_size="4:4:1")
    priced, free = (plan_kernel(keys, options, each) for each in (facts, for_free))
    assert priced == free
    once = fetch_cycles(priced.main_tile, priced.matmul, facts)
    assert priced.cycles - free.cycles == pytest.approx(once)


def test_a_run_time_stride_is_planned_as_a_whole_page():
    keys = {"m": 37, "n": "runtime", "k": 64}
    tight, paged = (plan("x86_64-avx2", keys | more) for more in ({}, {"ldb": 1024}))
    assert (tight.strips, tight.cycles) == (paged.strips, paged.cycles)


@pytest.mark.parametrize("keys", [{"k": 1}, {"k": 64, "alpha": 0, "beta": 2}])
def test_only_a_few_tiles_are_ever_written_out(keys):
    offered = plans("x86_64-avx2", {"m": 1000, "n": 8} | keys)
    assert max(len(strip.bands) for each in offered for strip in each.strips) <= 2
