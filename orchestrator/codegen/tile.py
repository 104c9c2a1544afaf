"""The loop along K for one register tile, of any kind."""

from collections.abc import Callable
from functools import reduce

from llvmlite import ir

from orchestrator.codegen.cursor import Cursor, moved
from orchestrator.codegen.memory import Reader, offsets_of
from orchestrator.codegen.vectors import Vectors, width_of
from orchestrator.kernels.product import Axis, Product
from orchestrator.kernels.tiles import (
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
    reader = Reader(vectors, at[product.b], wanted, zero_idle_lanes=tile.k_lanes > 1)
    for offsets in wanted:
        reader.load(offsets)
    return reader


def multiply(
    vectors: Vectors, at: Cursor, product: Product, tile: Tile, kept_b: Reader | None
) -> list[ir.Value]:
    """The sums over K, one vector for each of `tile.results()`."""
    if product.k == 0:
        return [vectors.constant(0, len(lanes)) for lanes in tile.results()]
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
        zeros = tile.k_lanes > 1
        from_a = Reader(vectors, at[a], wanted_a, lane_loads, zero_idle_lanes=zeros)
        from_b = (
            kept_b.branch() if kept_b else Reader(vectors, at[b], wanted_b, zero_idle_lanes=zeros)
        )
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
        zeros = [vectors.empty_sum(len(lanes)) for lanes in first_step] * tile.k_split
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
        _sum_terms(vectors, totals[i : i + tile.terms], used[i : i + tile.terms], tile.terms)
        for i in range(0, count, tile.terms)
    ]


def _sum_terms(vectors: Vectors, values: list[ir.Value], used: list[int], terms: int) -> ir.Value:
    """Sums each group of `terms` lanes, and lines up the first `used` sums of each value."""
    if terms == width_of(values[0]):
        return combine_lanes(vectors, values, vectors.add)
    for power in range(terms.bit_length() - 1):
        values = _add_butterflies(vectors, values, 1 << power, vectors.add)
    lanes = [group * terms + index for index, count in enumerate(used) for group in range(count)]
    idle = power_of_two_above(len(lanes)) - len(lanes)
    return vectors.shuffle(values[0], None, [*lanes, *[None] * idle])


def _add_butterflies(
    vectors: Vectors, values: list[ir.Value], distance: int, add: _Add
) -> list[ir.Value]:
    pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
    return [add(*vectors.butterfly(x, y, distance)) for x, y in pairs]


def combine_lanes(vectors: Vectors, values: list[ir.Value], add: _Add) -> ir.Value:
    """A vector whose lane i is the sum of all lanes of `values[i]`: a transposition that adds as
    it goes, so that each round halves the work."""
    lanes, distance = power_of_two_above(len(values)), 1
    while len(values) > 1:
        values = _add_butterflies(vectors, values, distance, add)
        distance *= 2
    total = values[0]
    while (half := width_of(total) // 2) >= lanes:
        halves = (vectors.shuffle(total, None, range(i, i + half)) for i in (0, half))
        total = add(*halves)
    return total
