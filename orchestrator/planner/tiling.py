"""Covers C with tiles of one kind, as cheaply as the cost model knows how."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, inf
from typing import NamedTuple

from orchestrator.ir.matmul import TYPICAL_COUNT, Product
from orchestrator.planner import caches, cost, registers
from orchestrator.planner.plan import Band, Span, Strip, spans
from orchestrator.planner.tiles import SHUFFLE_LANES, OuterTile, Tile, power_of_two_below
from orchestrator.target.model import VectorFacts

UNROLLED_MULTIPLY_ADDS = 160
"""A tile with no more than this has no loop along K."""
LOOP_MULTIPLY_ADDS = 48
PREFETCHED_STRIDE_BYTES = 1024
"""A load that moves further than this in each iteration is not followed by the prefetcher."""


@dataclass(frozen=True)
class Rules:
    """What the target and the options leave open."""

    facts: VectorFacts
    width: int
    stack_bytes: int
    min_width: int | None = None
    rows: int | None = None
    k_steps: int | None = None
    vectors: int | None = None
    plain: bool = False
    """Only the register-tiled GEBP will do."""
    keeps_axes: bool = False
    """M and N may not change places."""
    keeps_order: bool = False
    """Each sum takes its terms one by one, from first to last."""


class Priced(NamedTuple):
    cycles: float
    strip: Strip


def repeats(found: list[Span]) -> Iterator[float]:
    """How often each span runs. Of a run-time length, each remainder runs now and then."""
    for position, span in enumerate(found):
        yield span.count or (0.3 if position else TYPICAL_COUNT / span.size)


def best_strip(
    product: Product, columns: Span, row: Tile, rules: Rules, unit: int = 1, resident: bool = False
) -> Priced:
    """The best bands for one strip. `row` is the kind of tile; heights are multiples of `unit`.
    A `resident` B stays in the cache whatever its size."""
    options = [
        _price_bands(product, columns, tiles, rules, unit)
        for tiles in _tiles_by_height(product, row, rules, may_keep_b=row.columns == columns.size)
    ]
    cycles, strip = min(options, key=lambda priced: priced.cycles)
    if not resident:
        bands = sum(repeats([band.rows for band in strip.bands]))
        if bands > 1:  # One band reads B once, as every plan must.
            cycles = max(cycles, bands * caches.refill_cycles(product, row))
        cycles += bands * caches.miss_cycles(product, row)
        cycles += caches.pass_cycles(product, columns.size, product.k)
    return Priced(cycles, strip)


_Tiles = dict[int, tuple[float, Tile]]


def _tiles_by_height(
    product: Product, row: Tile, rules: Rules, may_keep_b: bool
) -> Iterator[_Tiles]:
    """The best tile of each height that fits: first loading B as it goes, then keeping it."""
    for keeps_b in (False, True) if may_keep_b else (False,):
        tiles: _Tiles = {}
        for rows in range(1, min(product.m, rules.rows or 64) + 1):
            shaped = list(_variants(product, replace(row, rows=rows, keeps_b=keeps_b), rules))
            fitting = [tile for tile in shaped if registers.fits(tile, product, rules.facts)]
            if not fitting and not keeps_b and (rows == 1 or rules.rows):
                fitting = shaped[:1]
            if not fitting:
                break
            priced = [(cost.tile_cycles(tile, product, rules.facts), tile) for tile in fitting]
            tiles[rows] = min(priced, key=lambda item: item[0])
        if tiles and (not keeps_b or len(tiles) < product.m):
            yield tiles


def _variants(product: Product, tile: Tile, rules: Rules) -> Iterator[Tile]:
    steps = ceil(product.k / tile.k_lanes)
    accumulators = registers.accumulators(tile)
    if isinstance(tile, OuterTile):
        holds_a = 1 < tile.rows < len(tile.chunks) and not tile.keeps_b
        tile = replace(tile, by_columns=holds_a)
    for split in (1,) if rules.keeps_order or accumulators >= 8 else (1, 2, 4, 8):
        k_steps = rules.k_steps or _unrolling(product, tile, split, rules)
        if split <= min(k_steps, max(steps // 2, 1)) and (k_steps >= steps or not tile.keeps_b):
            unrolled = replace(tile, k_steps=max(1, min(k_steps, steps)), k_split=split)
            yield unrolled
            if isinstance(unrolled, OuterTile):
                yield from _with_shuffles(product, unrolled, rules)


def _with_shuffles(product: Product, tile: OuterTile, rules: Rules) -> Iterator[OuterTile]:
    """Ways to trade loads for shuffles, in a tile with at least as many loads as multiply-adds."""
    facts = rules.facts
    k_steps = tile.k_steps if rules.k_steps else max(tile.k_steps, SHUFFLE_LANES)
    if not (facts.has_broadcast_load and facts.has_memory_operands and facts.fuses(product.dtype)):
        return
    if product.a.k != 1 or tile.width < SHUFFLE_LANES or not SHUFFLE_LANES <= k_steps <= product.k:
        return
    loads = tile.rows + (0 if tile.keeps_b else len(tile.chunks))
    surplus = loads - registers.accumulators(tile)
    if surplus < 0 or caches.waits_for_b(product, tile):
        return
    # Beyond a third of the rows, the shuffles take more than they give.
    most = ceil(tile.rows / 3)
    if facts.shuffles_displace_arithmetic and tile.width == facts.lanes(product.dtype):
        most = min(most, surplus)
    for rows in range(1, most + 1):
        yield replace(tile, k_steps=k_steps, shuffled_rows=rows)


def _unrolling(product: Product, tile: Tile, split: int, rules: Rules) -> int:
    if product.dtype in rules.facts.emulated_types:
        return 1  # Beside the calls, the loop costs nothing.
    steps, accumulators = ceil(product.k / tile.k_lanes), registers.accumulators(tile)
    if not rules.facts.names_registers:
        # The engine orders an iteration itself, with its loads first, and spills a long one.
        return max(steps, 1) if steps * accumulators <= 2 * rules.facts.register_count else split
    if steps * accumulators <= UNROLLED_MULTIPLY_ADDS and steps <= 32:
        return max(steps, 1)
    least = 4 if rules.facts.multiplies_by_lane else 2
    most = min(8, ceil(LOOP_MULTIPLY_ADDS / accumulators))
    if not caches.keeps_strip(product, tile):
        step_bytes = product.b.within_tile(tile.columns).k * product.dtype.size
        most = min(most, max(1, PREFETCHED_STRIDE_BYTES // max(step_bytes, 1)))
    return max(least, split, power_of_two_below(most))


def _price_bands(product: Product, columns: Span, tiles: _Tiles, rules: Rules, unit: int) -> Priced:
    tallest = max(tiles)
    if rules.rows:
        choices = [spans(product.m, tallest, even=False)]
        tallest = tallest if tallest == min(rules.rows, product.m) else 0
    else:
        heights = [*range(unit, tallest + 1, unit), *[product.m] * (product.m <= tallest)]
        evens = (True, False) if unit == 1 else (False,)
        choices = [spans(product.m, height, even) for height in heights or [1] for even in evens]

    def price(found: list[Span]) -> float:
        cycles = sum(n * tiles[s.size][0] for s, n in zip(found, repeats(found), strict=True))
        # Each further shape of tile is more code to fetch.
        return cycles + 0.5 * len(found)

    best = min(choices, key=price)
    bands = tuple(Band(span, tiles[span.size][1]) for span in best)
    cycles = price(best) if tallest else inf
    if bands[0].tile.keeps_b:
        cycles += cost.kept_b_cycles(bands[0].tile, product, rules.facts)
    return Priced(cycles, Strip(columns, 1, bands))
