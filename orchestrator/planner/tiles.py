"""Register tiles: which multiply-adds each lane of each accumulator does.

The emitter and the cost model read the same description, so a new way to fill the lanes is one
class here.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.ir.matmul import Point

Lanes = tuple[Point | None, ...]
"""What each lane of one vector holds; None for an idle lane."""

SHUFFLE_LANES = 4
"""Within groups of this many lanes, a shuffle has its pattern in the instruction."""


class Chunk(NamedTuple):
    """A vector of `width` lanes whose first `active` hold the elements from `start` on."""

    start: int
    width: int
    active: int

    def positions(self) -> Iterator[int | None]:
        return (self.start + lane if lane < self.active else None for lane in range(self.width))


def power_of_two_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


def power_of_two_below(count: int) -> int:
    return 1 << (count.bit_length() - 1)


def shuffled_steps(depth: int) -> int:
    """Of the steps in one stretch of straight code, only whole groups can come by shuffles."""
    return depth - depth % SHUFFLE_LANES


def cover(length: int, width: int, min_width: int | None, overlap: bool) -> tuple[Chunk, ...]:
    """Whole vectors, then the remainder.

    With a `min_width` the remainder takes halved widths down to it, and then scalars. Without, it
    takes one vector: moved back over its neighbour if it may `overlap`, else with idle lanes.
    """
    done = length - length % width
    chunks = [Chunk(start, width, width) for start in range(0, done, width)]
    while rest := length - done:
        if min_width:
            size = power_of_two_below(rest) if rest >= min_width else 1
            chunks.append(Chunk(done, size, size))
        elif overlap and chunks:
            size = max(2, power_of_two_above(rest))
            chunks.append(Chunk(length - size, size, size))
        else:
            chunks.append(Chunk(done, power_of_two_above(rest), rest))
        done = chunks[-1].start + chunks[-1].active
    return tuple(chunks)


@dataclass(frozen=True, kw_only=True)
class Tile(ABC):
    rows: int
    columns: int
    width: int
    """Lanes in the widest vector."""
    k_steps: int = 1
    """Steps along K in one loop iteration."""
    k_split: int = 1
    """Sets of accumulators that take the steps in turn, so that more of them are in flight."""
    keeps_b: bool = False
    """All of the tile's B stays in registers from one tile of rows to the next."""

    @property
    def k_lanes(self) -> int:
        """Terms of one sum that a step takes."""
        return 1

    @property
    def finishes_each_sum(self) -> bool:
        """One accumulator takes all its steps before the next, so A is read in a single stream."""
        return self.keeps_b and self.k_lanes == self.width > 1 and self.columns == 1

    def loop(self, k: int) -> tuple[int, int]:
        """The iterations along K, and the terms that follow them. One iteration makes no loop."""
        iterations, remainder = divmod(k, self.k_steps * self.k_lanes)
        return (iterations, remainder) if iterations > 1 else (0, k)

    @abstractmethod
    def results(self) -> list[Lanes]:
        """The vectors of C that the tile computes."""

    def steps(self, depth: int) -> Iterator[list[Lanes]]:
        """For each step through `depth` terms, the multiply-add of each accumulator."""
        results = self.results()
        for k in range(depth):
            yield [tuple(cell and (cell[0], cell[1], k) for cell in lanes) for lanes in results]


@dataclass(frozen=True, kw_only=True)
class OuterTile(Tile):
    """GEBP: an element of A in every lane, times a vector from a row of B.

          chunks of B's row k
          [ b b b b ][ b b b b ]
    [a] > [ c c c c ][ c c c c ]
    [a] > [ c c c c ][ c c c c ]
    """

    chunks: tuple[Chunk, ...]
    by_columns: bool = False
    """Hold the elements of A and pass B's vectors by, instead of the reverse."""
    shuffled_rows: int = 0
    """The first rows load a group of A's elements at once and spread each by a shuffle, which
    takes work from the load units where they are the busiest."""

    def results(self) -> list[Lanes]:
        # The widest vector uses a broadcast last, or LLVM would move an accumulator into it.
        chunks = sorted(self.chunks, key=lambda chunk: chunk.width)
        places = [(row, chunk) for row in range(self.rows) for chunk in chunks]
        if self.by_columns:
            places.sort(key=lambda place: chunks.index(place[1]))
        return [
            tuple(None if column is None else (row, column, 0) for column in chunk.positions())
            for row, chunk in places
        ]


@dataclass(frozen=True, kw_only=True)
class FlatTile(Tile):
    """Rows narrower than a vector: each vector runs on through several rows of C.

    [ a0 a0 a0 a1 a1 a1 a2 a2 ] * [ b0 b1 b2 b0 b1 b2 b0 b1 ]
    """

    filled: int
    """Lanes in use in each vector."""

    def results(self) -> list[Lanes]:
        cells = [(row, column, 0) for row in range(self.rows) for column in range(self.columns)]
        return _grouped(cells, self.filled)


@dataclass(frozen=True, kw_only=True)
class DotTile(Tile):
    """Several lanes for each element of C, which run along K and are summed at the end.

    With all lanes for one element, this is a dot product. With fewer, a few columns that would
    leave a vector half empty fill it, and A still comes from a plain broadcast:

    [ a0 a1 a0 a1 ] * [ b00 b10 b01 b11 ]
    """

    terms: int
    """Lanes for each element."""
    min_width: int | None = None

    @property
    def k_lanes(self) -> int:
        return self.terms

    @property
    def columns_per_vector(self) -> int:
        return self.width // self.terms

    def accumulator_cells(self) -> list[list[Point]]:
        """The elements of C in each accumulator."""
        size = self.columns_per_vector
        return [
            [(row, column, 0) for column in range(first, min(first + size, self.columns))]
            for row in range(self.rows)
            for first in range(0, self.columns, size)
        ]

    def results(self) -> list[Lanes]:
        cells = self.accumulator_cells()
        merged = (cells[first : first + self.terms] for first in range(0, len(cells), self.terms))
        return [
            _grouped([cell for each in group for cell in each], self.width)[0] for group in merged
        ]

    def steps(self, depth: int) -> Iterator[list[Lanes]]:
        """Where the columns run out, the last one repeats."""
        size = self.columns_per_vector
        filled = [(cells + cells[-1:] * size)[:size] for cells in self.accumulator_cells()]
        for chunk in cover(depth, self.terms, self.min_width, overlap=False):
            terms = list(chunk._replace(width=self.terms).positions())
            yield [
                tuple(None if k is None else (row, n, k) for row, n, _ in cells for k in terms)
                for cells in filled
            ]


def _grouped(cells: list[Point], size: int) -> list[Lanes]:
    groups = [cells[start : start + size] for start in range(0, len(cells), size)]
    return [(*group, *[None] * (power_of_two_above(len(group)) - len(group))) for group in groups]
