import pytest

from orchestrator.kernels.spec import load_spec
from orchestrator.options import Options
from orchestrator.planner.matmul import plan_kernel, priced_plans
from orchestrator.target import catalog
from orchestrator.target.probe import resolve


def plan(target_name, keys, **options):
    spec = load_spec({"op": "gemm", **keys})
    return plan_kernel(spec, Options(**options), catalog.load(target_name).facts)


SHAPES = {
    "gebp": {"m": 48, "n": 48, "k": 48},
    "narrow": {"m": 80, "n": 3, "k": 3},
    "dot": {"m": 96, "n": 1, "k": 96},
    "split-k": {"m": 1, "n": 8, "k": 96},
    "blocked": {"m": 512, "n": 1024, "k": 1024},
}


@pytest.mark.parametrize("target_name", ["x86_64-avx2", "x86_64-avx512"])
@pytest.mark.parametrize("strategy", SHAPES)
def test_each_strategy_has_its_shapes(target_name, strategy):
    assert plan(target_name, SHAPES[strategy]).strategy == strategy


@pytest.mark.parametrize("strategy", SHAPES)
def test_force_tiled_gemm_keeps_to_gebp(strategy):
    assert plan("x86_64-avx2", SHAPES[strategy], force_tiled_gemm=True).strategy == "gebp"


@pytest.mark.parametrize("small", [False, True])
def test_a_given_tile_binds_the_planner(small):
    options = {"gemm_tile_size": "5:3:2*vectwidth", "optimize_for_size": small}
    assert plan("x86_64-avx2", SHAPES["gebp"], **options).tile == "5x16 k3"
    assert plan("aarch64-neon", SHAPES["gebp"], **options).tile == "5x8 k3"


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


@pytest.mark.parametrize(("cpu", "rows"), [("x86-64-v4", 1), ("icelake-server", 1), ("znver4", 3)])
def test_wide_shuffles_are_few_where_they_displace_multiply_adds(cpu, rows):
    facts = resolve(cpu, "x86_64-linux-gnu", cpu).facts
    spec = load_spec({"op": "gemm", "m": 12, "n": 16, "k": 48})
    assert plan_kernel(spec, Options(), facts).main_tile.shuffled_rows == rows


def test_a_matrix_beyond_the_first_cache_is_read_in_one_pass_without_shuffles():
    (strip,) = plan("x86_64-avx512", {"m": 1, "n": 192, "k": 300}).strips
    assert strip.bands[0].tile.shuffled_rows == 0


def test_a_tile_that_waits_for_b_takes_no_shuffles():
    assert plan("x86_64-avx2", {"m": 9, "n": 8, "k": 120}).main_tile.shuffled_rows
    assert not plan("x86_64-avx2", {"m": 9, "n": 8, "k": 1200}).main_tile.shuffled_rows


def test_shuffled_rows_have_registers_of_their_own():
    tile = plan("x86_64-avx2", {"m": 14, "n": 8, "k": 48}).main_tile
    assert 0 < tile.shuffled_rows < 16 - tile.rows


def test_a_k_tiling_factor_beyond_k_is_k():
    keys = {"m": 9, "n": 8, "k": 48}
    plans = [plan("x86_64-avx2", keys, k_tiling_factor=factor) for factor in (48, 49)]
    assert plans[0] == plans[1]


def test_steps_outside_whole_groups_are_priced_as_loads():
    spec, facts = (
        load_spec({"op": "gemm", "m": 9, "n": 8, "k": 48}),
        catalog.load("x86_64-avx2").facts,
    )
    whole, ragged = (
        min(cycles for cycles, _ in priced_plans(spec, Options(k_tiling_factor=factor), facts))
        for factor in (4, 7)
    )
    assert whole < ragged


def test_few_rows_take_a_large_b_in_wide_strips():
    assert plan("x86_64-avx512", {"m": 2, "n": 200, "k": 300}).main_tile.columns == 200


def test_a_strip_from_the_second_cache_is_shared_by_many_rows():
    found = plan("x86_64-avx512", {"dtype": "f64", "m": 150, "n": 170, "k": 190})
    assert min(strip.bands[0].tile.rows for strip in found.strips) >= 5


def test_a_short_sum_is_not_followed_by_a_long_burst_of_stores():
    tile = plan("x86_64-avx512", {"dtype": "f64", "m": 24, "n": 144, "k": 8}).main_tile
    assert tile.rows * len(tile.chunks) <= 16


def test_narrow_vectors_make_a_short_burst_of_stores():
    assert plan("aarch64-neon", {"m": 5, "n": 16, "k": 8}).tile == "5x16 k8"


def test_the_block_of_b_fits_the_stack():
    for limit in (20_000, 65_536):
        assert (
            0 < plan("x86_64-avx2", SHAPES["blocked"], max_stack_bytes=limit).buffer_bytes < limit
        )


def test_the_key_tells_apart_whatever_changes_the_code():
    base = SHAPES["gebp"]
    changes = [{}, {"alpha": 2}, {"beta": 1}, {"lda": 50}, {"bias": True}, {"activation": "relu"}]
    plans = [plan("x86_64-avx2", base | change) for change in changes]
    plans += [plan("x86_64-avx2", base, fast_math=True), plan("x86_64-avx2", base, bit_exact=True)]
    assert len({each.cache_key for each in plans}) == len(plans)
