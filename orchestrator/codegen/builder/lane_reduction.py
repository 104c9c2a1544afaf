"""Combines the lanes of several vectors at once, as dot tiles and horizontal reductions need."""

from collections.abc import Callable

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.ir.sizes import power_of_two_above

Combine = Callable[[ir.Value, ir.Value], ir.Value]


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
        values = combine_pairs(vectors, values, distance, combine)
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
    pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
    return [combine(*vectors.butterfly(x, y, distance)) for x, y in pairs]
