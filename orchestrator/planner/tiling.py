"""Fills one strip of C with tiles of one kind: chooses their heights and their unrolling."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import ceil, prod
from typing import NamedTuple

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import power_of_two_below, typical
from orchestrator.planner import caches, cost, instruction_count
from orchestrator.planner.constraints import Constraints
from orchestrator.planner.plan import Band, MatmulPlan, Strip
from orchestrator.planner.spans import Span, cut, cut_evenly, trip_counts
from orchestrator.planner.tiles.base import Tile
from orchestrator.planner.traffic import with_misses
from orchestrator.target.model import CpuFacts

_TALLEST_TILE = 64
_DEEPEST_PEELED_K = 256
_MULTIPLY_ADDS_WITHOUT_A_LOOP = 160
_MOST_STEPS_WRITTEN_OUT = 32
_OPERATIONS_WITHOUT_A_LOOP_OF_TILES = 64
_MULTIPLY_ADDS_IN_AN_ITERATION = 48
_MULTIPLY_ADDS_IN_A_SHORT_ITERATION = 64
"""For a core that cannot overlap a loop's own instructions with them."""
_PREFETCHED_STRIDE_BYTES = 1024
"""The prefetcher does not follow a load that moves further than this in each iteration."""
_BAND_OVERHEAD_CYCLES = 0.5
"""Each band is a loop to set up. Of two strips that are alike, this favours the one with fewer."""


class CostedStrip(NamedTuple):
    strip: Strip
    cycles: float
    """For each time that it runs."""
    fetch_cycles: float = 0
    """For its code, which is fetched once however often it runs."""

    def total_cycles(self, runs: float) -> float:
        return runs * self.cycles + self.fetch_cycles


class _CostedTile(NamedTuple):
    tile: Tile
    cycles: float
    fetch_cycles: float


def plans_from(matmul: Matmul, choices: Sequence[list[CostedStrip]]) -> Iterator[MatmulPlan]:
    """`choices` has the ways to fill each strip. There is a plan for each way to fill the first
    strip, which does most of the work, with the cheapest for the others."""
    if not all(choices):
        return
    products = prod(map(typical, matmul.batch))
    runs = [products * n for n in trip_counts([ways[0].strip.columns for ways in choices])]
    edges, edge_cycles = [], 0.0
    for ways, edge_runs in zip(choices[1:], runs[1:], strict=True):
        cheapest = min(ways, key=partial(CostedStrip.total_cycles, runs=edge_runs))
        edges.append(cheapest.strip)
        edge_cycles += cheapest.total_cycles(edge_runs)
    for main in choices[0]:
        yield MatmulPlan(matmul, (main.strip, *edges), main.total_cycles(runs[0]) + edge_cycles)


def fill_strip(
    matmul: Matmul, columns: Span, row: Tile, constraints: Constraints, row_multiple: int = 1
) -> list[CostedStrip]:
    """The ways to fill a strip with taller versions of the one-row tile `row`. Their heights
    are multiples of `row_multiple`."""
    sizes = constraints.facts.caches
    if matmul.is_depthwise:
        # It reads each operand about once, whatever the tile.
        return fill_cached_strip(matmul, columns, row, constraints, row_multiple)
    return [
        cached._replace(cycles=with_misses(cached.cycles, matmul, cached.strip, None, sizes))
        for cached in fill_cached_strip(matmul, columns, row, constraints, row_multiple)
    ]


def fill_cached_strip(
    matmul: Matmul, columns: Span, row: Tile, constraints: Constraints, row_multiple: int = 1
) -> list[CostedStrip]:
    """Like `fill_strip`, but priced as if nothing ever missed the cache."""
    found: list[CostedStrip] = []
    for keeps_b in (False, True) if row.may_keep_b else (False,):
        tiles = _tiles_by_height(matmul, replace(row, keeps_b=keeps_b), constraints)
        # Keeping B pays only if there is a second tile to use it.
        if tiles and not (keeps_b and matmul.m in tiles):
            for rows in _row_cuts(matmul.m, max(tiles), constraints, row_multiple):
                main, *edges = (tiles[span.size] for span in rows)
                for first in main:
                    chosen = [first, *(each[0] for each in edges)]
                    found.append(_costed_strip(matmul, columns, rows, chosen, constraints))
    return found


def _tiles_by_height(
    matmul: Matmul, row: Tile, constraints: Constraints
) -> dict[int, list[_CostedTile]]:
    """The tiles of each height, cheapest first, for as long as some fit the registers."""
    facts, found = constraints.facts, {}
    for rows in range(1, min(matmul.m, constraints.rows or _TALLEST_TILE) + 1):
        tiles = list(_unrollings(matmul, replace(row, rows=rows).in_best_order(), constraints))
        fitting = [tile for tile in tiles if tile.fits(matmul, facts)]
        if not fitting and not row.keeps_b and (rows == 1 or constraints.rows):
            # There must be some plan, and a tile that the user asked for stands even if it spills.
            fitting = tiles[:1]
        if not fitting:
            break
        costed = [
            _CostedTile(t, cost.tile_cycles(t, matmul, facts), cost.fetch_cycles(t, matmul, facts))
            for t in fitting
        ]
        found[rows] = sorted(costed, key=lambda each: each.cycles)
    return found


def _unrollings(matmul: Matmul, tile: Tile, constraints: Constraints) -> Iterator[Tile]:
    """The tile with each split of K that makes sense, and the unroll factor that suits it."""
    steps, in_a_run = tile.step_count(matmul), ceil(matmul.run / tile.step_terms)
    if instruction_count.applies(matmul, constraints.facts) and not constraints.k_steps:
        yield from _every_unrolling(matmul, tile, constraints.facts)
        return
    # With this many accumulators, one is always ready for its next multiply-add.
    core = constraints.facts.core
    enough = core.multiply_add_latency * core.multiply_adds_per_cycle
    may_split = not constraints.keeps_order and tile.accumulators < enough
    for k_split in (1, 2, 4, 8) if may_split else (1,):
        k_steps = constraints.k_steps or _unroll_factor(matmul, tile, k_split, constraints)
        if k_steps < steps or tile.step_terms > 1:
            k_steps = min(k_steps, max(in_a_run, 1)) if matmul.window else k_steps
        if k_split > min(k_steps, max(steps // 2, 1)):
            continue
        if tile.keeps_b and k_steps < steps:
            continue  # A loop cannot index registers.
        unrolled = replace(tile, k_steps=max(1, min(k_steps, steps)), k_split=k_split)
        may_unroll = constraints.k_steps is None
        if may_unroll and _gains_from_peeling(unrolled, matmul, constraints.facts):
            unrolled = replace(unrolled, is_peeled=True)
        yield unrolled
        yield from unrolled.variations(matmul, constraints.facts, may_unroll)
        yield from _with_loads_ahead(unrolled, matmul, constraints.facts, may_unroll)


def _every_unrolling(matmul: Matmul, tile: Tile, facts: CpuFacts) -> Iterator[Tile]:
    """For a cost model that weighs a loop's instructions against the length of the code."""
    steps, in_a_run = tile.step_count(matmul), ceil(matmul.run / tile.step_terms)
    factors = {in_a_run, *(n for n in (2, 3, 4, 6, 8, 16) if n < in_a_run)}
    most = _MOST_STEPS_WRITTEN_OUT
    if facts.byte_reach and not matmul.is_depthwise:
        most = max(2, facts.byte_reach // tile.columns)
    if tile.step_terms == 1:
        factors.add(steps)
    for k_steps in sorted(factors):
        if k_steps <= most and not (tile.keeps_b and k_steps < steps):
            yield replace(tile, k_steps=max(k_steps, 1))


def _gains_from_peeling(tile: Tile, matmul: Matmul, facts: CpuFacts) -> bool:
    """It doubles a tile's code, for a gain that is the same however long the loop is."""
    if not facts.gains_from_peeling or matmul.widens or tile.k_lanes > 1 or tile.k_split > 1:
        return False
    if matmul.run_count > 1 or matmul.is_depthwise:
        return False
    return tile.k_steps < matmul.k <= _DEEPEST_PEELED_K


def _with_loads_ahead(
    tile: Tile, matmul: Matmul, facts: CpuFacts, may_unroll: bool
) -> Iterator[Tile]:
    if not (facts.core.load_stall_cycles and facts.unscheduled_features and tile.may_load_ahead):
        return
    # A vector that is put together from several loads would hold a register for each.
    if matmul.accumulator in facts.emulated_types or tile.b_work(matmul, facts).shuffles:
        return
    if matmul.widens:
        return
    steps, unroll_factors = ceil(matmul.run / tile.k_lanes), [tile.k_steps]
    is_short = tile.k_steps * tile.accumulators <= _MULTIPLY_ADDS_IN_A_SHORT_ITERATION
    if may_unroll and tile.width > 1 and is_short and steps >= 8 * tile.k_steps:
        unroll_factors.append(2 * tile.k_steps)
    for k_steps, loads_ahead in product(unroll_factors, (1, 2, 4)):
        if loads_ahead <= k_steps:
            yield replace(tile, k_steps=k_steps, loads_ahead=loads_ahead)


def _unroll_factor(matmul: Matmul, tile: Tile, k_split: int, constraints: Constraints) -> int:
    facts, steps = constraints.facts, tile.step_count(matmul)
    multiply_adds = steps * tile.accumulators
    if matmul.accumulator in facts.emulated_types:
        return 1  # Beside the soft-float calls, the loop costs nothing.
    if not facts.names_registers:
        # A wasm engine orders an iteration itself, with its loads first, and spills a long one.
        return max(steps, 1) if multiply_adds <= 2 * facts.register_count else k_split
    if multiply_adds <= _MULTIPLY_ADDS_WITHOUT_A_LOOP and steps <= _MOST_STEPS_WRITTEN_OUT:
        return max(steps, 1)
    in_a_run = steps // matmul.run_count
    if in_a_run < steps and in_a_run * tile.accumulators <= _MULTIPLY_ADDS_WITHOUT_A_LOOP:
        return in_a_run
    # The steps of an iteration share each row's load of A, or at least its address.
    least = 4 if facts.by_lane_bytes or facts.broadcast_reach else 2
    most = min(8, ceil(_MULTIPLY_ADDS_IN_AN_ITERATION / tile.accumulators))
    if not caches.panel_stays_in_l1(matmul, tile.columns, facts.caches):
        step_bytes = caches.stride_bytes(matmul.b, matmul.b.within_panel(tile.columns).k)
        most = min(most, max(1, _PREFETCHED_STRIDE_BYTES // max(step_bytes, 1)))
    return max(least, k_split, power_of_two_below(most))


def _row_cuts(
    m: int, tallest: int, constraints: Constraints, row_multiple: int
) -> list[tuple[Span, ...]]:
    """The ways to cut M into bands of tiles no taller than `tallest`."""
    if constraints.rows:
        return [tuple(cut(m, tallest))] if tallest == min(constraints.rows, m) else []
    heights = list(range(row_multiple, tallest + 1, row_multiple))
    if m <= tallest:
        heights.append(m)
    cutters = (cut_evenly, cut) if row_multiple == 1 else (cut,)
    cuts = (tuple(cutter(m, height)) for height in heights or [1] for cutter in cutters)
    return list(dict.fromkeys(cuts))


def _is_too_short_for_loops(
    matmul: Matmul, bands: Sequence[Band], constraints: Constraints
) -> bool:
    """Whether a loop's own instructions would be a good part of the whole call."""
    if matmul.takes_count or constraints.facts.core.fetch_cycles_per_instruction:
        return False
    tile = bands[0].tile
    steps = max(1, tile.step_count(matmul))  # Without terms, a tile still has its stores.
    in_a_tile = tile.accumulators * steps + tile.result_vectors * matmul.epilogue_operations
    tiles = matmul.m / tile.rows * matmul.n / tile.columns
    return tiles * in_a_tile <= _OPERATIONS_WITHOUT_A_LOOP_OF_TILES


def _costed_strip(
    matmul: Matmul,
    columns: Span,
    rows: Sequence[Span],
    tiles: Sequence[_CostedTile],
    constraints: Constraints,
) -> CostedStrip:
    """There is a tile for each span of rows."""
    cycles = sum(n * each.cycles for n, each in zip(trip_counts(rows), tiles, strict=True))
    cycles += _BAND_OVERHEAD_CYCLES * len(rows)
    bands = tuple(Band(span, each.tile) for span, each in zip(rows, tiles, strict=True))
    if _is_too_short_for_loops(matmul, bands, constraints):
        bands = tuple(Band(Span(s.size, 1), tile) for s, tile in bands for _ in range(s.count or 0))
    if bands[0].tile.keeps_b:
        cycles += cost.kept_b_cycles(bands[0].tile, matmul, constraints.facts)
    return CostedStrip(Strip(columns, bands), cycles, sum(each.fetch_cycles for each in tiles))
