"""Combines the lanes of several vectors at once, as dot tiles and horizontal reductions need."""

from collections.abc import Callable

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.ir.sizes import power_of_two_above
from orchestrator.planner.vectors import GROUP_BYTES

Combine = Callable[[ir.Value, ir.Value], ir.Value]
_TwoShuffles = tuple[list[int], list[int]]


def reduce_lanes(
    vectors: VectorBuilder, values: list[ir.Value], width: int, combine: Combine
) -> ir.Value:
    """A vector whose lane i is the total of the `width` lanes of `values[i]`.

    This is a transposition that combines as it goes, so each round has half the vectors left.
    """
    lanes, distance = power_of_two_above(len(values)), 1
    if len(values) == width == 2 < width_of(values[0]):
        # Two vectors that were widened from two lanes fit into one, which takes fewer shuffles.
        x, y = map(vectors.pin, values)
        values, width = [vectors.shuffle(x, y, [0, 4, 1, 5])], 4
    while len(values) > 1:
        lanes_of_pair = _cheapest_lanes(vectors, width_of(values[0]), width, distance)
        values = _combine_shuffled(vectors, values, lanes_of_pair, combine)
        distance *= 2
    (total,) = values
    while width > lanes:
        total = combine(*vectors.halves(total, width))
        width //= 2
    return total


def combine_pairs(
    vectors: VectorBuilder, values: list[ir.Value], distance: int, combine: Combine
) -> list[ir.Value]:
    """One round: lanes that lie `distance` apart are combined, and the results of two vectors
    share one. An odd vector out is paired with itself."""
    lanes = vectors.butterfly_lanes(width_of(values[0]), distance)
    return _combine_shuffled(vectors, values, lanes, combine)


def _combine_shuffled(
    vectors: VectorBuilder, values: list[ir.Value], lanes: _TwoShuffles, combine: Combine
) -> list[ir.Value]:
    pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
    return [combine(*(vectors.shuffle(x, y, picks) for picks in lanes)) for x, y in pairs]


def _cheapest_lanes(vectors: VectorBuilder, size: int, width: int, distance: int) -> _TwoShuffles:
    """For vectors of `size` lanes, of which each `width` are combined in the end. The results land
    where a butterfly's would. But it does not matter which lanes of a total meet first, nor in
    which order, and x86 has single instructions for other choices than the butterfly's."""
    low, high = vectors.butterfly_lanes(size, distance)
    group = GROUP_BYTES // vectors.dtype.size
    if distance == 1 and width >= group == 4:
        low = [first + lane for first in range(0, size, 4) for lane in (0, size, 1, size + 1)]
        return low, [lane + 2 for lane in low]
    if distance == group and size == 2 * group:
        # A blend and one shuffle across the groups, in the place of two.
        return [*low[:group], *high[group:]], [*high[:group], *low[group:]]
    return low, high
