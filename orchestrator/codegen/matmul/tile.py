"""The loop along K for one register tile, of any kind."""

from collections.abc import Callable
from functools import reduce

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor, moved
from orchestrator.codegen.builder.memory import Idle, Reader, offsets_of
from orchestrator.codegen.builder.vectors import Vectors, width_of
from orchestrator.ir.matmul import Axis, Product
from orchestrator.planner.tiles import (
    SHUFFLE_LANES,
    DotTile,
    OuterTile,
    Tile,
    power_of_two_above,
    shuffled_steps,
)

_Add = Callable[[ir.Value, ir.Value], ir.Value]


def load_b(vectors: Vectors, at: Cursor, product: Product, tile: Tile) -> Reader:
    """Loads all of a tile's B ahead of the loop over rows."""
    b = product.b.within_tile(tile.columns)
    wanted = [offsets_of(b, lanes) for step in tile.steps(product.k) for lanes in step]
    reader = Reader(vectors, at[product.b], wanted, _idle_lanes(tile))
    for offsets in wanted:
        reader.load(offsets)
    return reader


def _idle_lanes(tile: Tile) -> Idle:
    return Idle.ZERO if tile.k_lanes > 1 else Idle.CHEAPEST


def multiply(
    vectors: Vectors, at: Cursor, product: Product, tile: Tile, kept_b: Reader | None
) -> list[ir.Value]:
    """The sums over K, one vector for each of `tile.results()`."""
    if product.k == 0:
        return [vectors.constant(0, vectors.computed_width(len(lanes))) for lanes in tile.results()]
    a, b = product.a, product.b.within_tile(tile.columns)
    at = {a: at[product.a], b: at[product.b]}
    first_step = next(tile.steps(1))
    sums: list[ir.Value | None] = [None] * (len(first_step) * tile.k_split)
    by_lane = vectors.facts.multiplies_by_lane and isinstance(tile, OuterTile)
    lane_loads = min(tile.width, vectors.facts.lanes(vectors.dtype)) if by_lane else 0
    shuffled_rows = tile.shuffled_rows if isinstance(tile, OuterTile) else 0
    row_of = [next(point[0] for point in lanes if point) for lanes in first_step]

    def add_terms(depth: int) -> None:
        steps = [
            [(offsets_of(a, lanes), offsets_of(b, lanes)) for lanes in step]
            for step in tile.steps(depth)
        ]
        wanted_a, wanted_b = zip(*(pair for step in steps for pair in step), strict=True)
        idle = _idle_lanes(tile)
        from_a = Reader(vectors, at[a], wanted_a, idle, lane_loads)
        from_b = kept_b.branch() if kept_b else Reader(vectors, at[b], wanted_b, idle)
        order = [(number, slot) for number in range(len(steps)) for slot in range(len(first_step))]
        if tile.finishes_each_sum:
            order.sort(key=lambda place: place[1])
        for number, slot in order:
            of_a, of_b = steps[number][slot]
            x = from_b.load(of_b)
            if row_of[slot] < shuffled_rows and number < shuffled_steps(depth):
                y = from_a.spread(of_a, number % SHUFFLE_LANES, tile.width)
            else:
                y = from_a.load(of_a)
            slot += number % tile.k_split * len(first_step)
            sums[slot] = vectors.accumulate(x, y, sums[slot])

    depth = tile.k_steps * tile.k_lanes
    iterations, remainder = tile.loop(product.k)
    if iterations:
        widths = [vectors.computed_width(len(lanes)) for lanes in first_step]
        zeros = [vectors.empty_sum(width) for width in widths] * tile.k_split
        carried = [at[a], at[b], *zeros]
        with vectors.flow.repeat(iterations, carried):
            at, sums[:] = {a: carried[0], b: carried[1]}, carried[2:]
            add_terms(depth)
            at = moved(vectors, at, Axis.K, depth)
            carried[:] = [at[a], at[b], *sums]
    if remainder:
        add_terms(remainder)

    count = len(first_step)
    totals = [
        reduce(vectors.add, [each for each in sums[slot::count] if each is not None])
        for slot in range(count)
    ]
    if not isinstance(tile, DotTile):
        return totals
    used = [len(cells) for cells in tile.accumulator_cells()]
    return [
        _sum_terms(vectors, totals[i : i + tile.terms], used[i : i + tile.terms], tile)
        for i in range(0, count, tile.terms)
    ]


def _sum_terms(
    vectors: Vectors, values: list[ir.Value], used: list[int], tile: DotTile
) -> ir.Value:
    """Sums each element's lanes, and lines up the first `used` sums of each value."""
    terms = tile.terms
    if terms == tile.width:
        return combine_lanes(vectors, values, terms, vectors.add)
    for power in range(terms.bit_length() - 1):
        values = _add_butterflies(vectors, values, 1 << power, vectors.add)
    lanes = [group * terms + index for index, count in enumerate(used) for group in range(count)]
    idle = power_of_two_above(len(lanes)) - len(lanes)
    filler = lanes[-1] if vectors.has_exceptions else None
    return vectors.widen(vectors.shuffle(vectors.pin(values[0]), None, [*lanes, *[filler] * idle]))


def _add_butterflies(
    vectors: Vectors, values: list[ir.Value], distance: int, add: _Add
) -> list[ir.Value]:
    pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
    return [add(*vectors.butterfly(x, y, distance)) for x, y in pairs]


def combine_lanes(vectors: Vectors, values: list[ir.Value], width: int, add: _Add) -> ir.Value:
    """A vector whose lane i is the sum of the `width` lanes of `values[i]`: a transposition that
    adds as it goes, so that each round halves the work."""
    lanes, distance = power_of_two_above(len(values)), 1
    if len(values) == width == 2 < width_of(values[0]):
        # Two widened vectors fit into one, which takes fewer shuffles.
        x, y = map(vectors.pin, values)
        values, width = [vectors.shuffle(x, y, [0, 4, 1, 5])], 4
    while len(values) > 1:
        values = _add_butterflies(vectors, values, distance, add)
        distance *= 2
    total = values[0]
    while width > lanes:
        total = add(*vectors.halves(total, width))
        width //= 2
    return total
