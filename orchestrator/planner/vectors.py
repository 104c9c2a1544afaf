"""How wide a vector may be, and how a row of elements is cut into vectors."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.sizes import power_of_two_above, power_of_two_below
from orchestrator.options import Options
from orchestrator.target.model import CpuFacts

GROUP_BYTES = 16
"""A wide vector consists of groups of this size. A shuffle within the groups is the cheap kind."""
SHUFFLE_LANES = 4
"""A shuffle that stays within groups of this many lanes has its pattern in the instruction. Any
other needs a register for the pattern."""


def vector_width(dtype: DType, options: Options, facts: CpuFacts) -> int:
    """The most lanes that the target and the options allow."""
    if options.bit_exact and facts.flushes_subnormals and dtype.is_float:
        return 1
    width = facts.lanes(dtype)
    return min(width, options.max_vectorization_width or width)


def min_vector_width(width: int, options: Options) -> int | None:
    """The fewest lanes that the options ask for, if any, but no more than `width`."""
    least = options.min_vectorization_width
    return min(least, width) if least else None


class Chunk(NamedTuple):
    """A vector of `width` lanes. The first `active` of them hold the elements from `start` on,
    and the rest are idle."""

    start: int
    width: int
    active: int

    @property
    def has_idle_lanes(self) -> bool:
        return self.active < self.width

    def positions(self) -> Iterator[int | None]:
        """The element in each lane, or None."""
        return (self.start + lane if lane < self.active else None for lane in range(self.width))


def cut_into_chunks(
    length: int, width: int, min_width: int | None, may_overlap: bool
) -> tuple[Chunk, ...]:
    """Whole vectors, then the remainder.

    With a `min_width`, the remainder takes ever narrower vectors down to that width, and then
    scalars. Without, it takes one vector, which is moved back over its neighbour if it
    `may_overlap`, and otherwise has idle lanes.
    """
    done = length - length % width
    chunks = [Chunk(start, width, width) for start in range(0, done, width)]
    while rest := length - done:
        if min_width:
            size = power_of_two_below(rest) if rest >= min_width else 1
            chunks.append(Chunk(done, size, size))
        elif may_overlap and chunks:
            size = max(2, power_of_two_above(rest))
            chunks.append(Chunk(length - size, size, size))
        else:
            chunks.append(Chunk(done, power_of_two_above(rest), rest))
        done = chunks[-1].start + chunks[-1].active
    return tuple(chunks)


def cut_exactly(length: int, width: int) -> tuple[Chunk, ...]:
    """Whole vectors and then ever narrower ones, so that none overlaps or has an idle lane."""
    return cut_into_chunks(length, width, 1, may_overlap=False)
