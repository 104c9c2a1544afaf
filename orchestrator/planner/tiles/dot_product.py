"""Tiles for int8, whose instruction adds several products to each lane: see `DotProduct`.

A `GroupedTile` is GEBP in which each element is a *group* of neighbouring terms. With four:

    [ a0 a1 a2 a3 | a0 a1 a2 a3 ] . [ b00 b10 b20 b30 | b01 b11 b21 b31 ]  ->  [ c0 | c1 ]

So B must be packed in such groups, unless an accumulator has one lane. A `GroupedDotTile` has all
lanes on one element, for factors that are both contiguous along K.

Where the steps do not divide a run, the last one moves back until it ends with the run. All loads
are then whole and in bounds, and B has zeros for the terms that would count twice.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from orchestrator.ir.matmul import Matmul, Matrix, Point
from orchestrator.planner.tiles.base import Lanes, Tile, into_vectors, lane_additions, row_lanes
from orchestrator.planner.vectors import Chunk
from orchestrator.planner.work import Work
from orchestrator.target.dot_products import DotProduct
from orchestrator.target.model import CpuFacts


@dataclass(frozen=True, kw_only=True)
class DotProductTile(Tile):
    may_keep_b = False

    instruction: DotProduct

    @abstractmethod
    def b_cells(self) -> list[list[int | None]]:
        """The columns that each vector of B has, and so each accumulator of a row."""

    def places(self) -> list[tuple[int, int]]:
        """The row and the vector of B of each accumulator."""
        return [(row, vector) for row in range(self.rows) for vector in range(self.b_vectors)]

    def steps(self, depth: int) -> Iterator[list[Lanes]]:
        """A step has a lane for each product. The emitter reads `b_cells` and `places` instead,
        and tests check those through this."""
        cells, size = self.b_cells(), self.step_terms
        for first in range(0, depth, size):
            end = min(first + size, depth)
            terms = [k if k >= first else None for k in range(end - size, end)]
            yield [
                tuple(
                    None if n is None or k is None else Point(row, n, k)
                    for n in cells[vector]
                    for k in terms
                )
                for row, vector in self.places()
            ]

    @property
    def step_terms(self) -> int:
        return self.k_lanes * self.instruction.terms

    def details(self) -> list[str]:
        return [self.instruction.name, f"terms={self.step_terms}", *super().details()]

    def holds_a(self, matmul: Matmul, facts: CpuFacts) -> bool:
        """Whether a step holds A and streams B past it, instead of the reverse."""
        for_a, for_b = self.instruction.factor_registers
        takes_fewer = (self.rows - 1) * for_a < (self.b_vectors - 1) * for_b
        return takes_fewer or self.multiplies_by_lane(matmul, facts)

    def sums_columns(self, matmul: Matmul) -> bool:
        """Whether it has one more row of accumulators, for what an unsigned A adds to the sums."""
        return self.instruction.needs_unsigned_a and not matmul.b.groups

    @property
    def accumulators(self) -> int:
        return self.rows * self.b_vectors

    def fits(self, matmul: Matmul, facts: CpuFacts) -> bool:
        instruction = self.instruction
        sums = self.accumulators * self.k_split + self.b_vectors * self.sums_columns(matmul)
        for_a, for_b = instruction.factor_registers
        if self.holds_a(matmul, facts):
            operands = self.rows * for_a + for_b
        else:
            operands = for_a + self.b_vectors * for_b
        if instruction.most_sums:
            return sums <= instruction.most_sums and operands <= facts.register_count
        if instruction.has_scalar_sums:
            return sums + operands <= facts.inner_loop_registers
        # For a product until it is added, and for a constant.
        spare = (instruction.instructions > 1) + instruction.needs_constant
        if facts.register_count > 16:
            # With so many, a taller tile gains less than an epilogue does from room to overlap.
            spare = facts.register_count // 4 if matmul.epilogue else 2
        return sums + operands + spare <= facts.register_count

    def multiply_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        count = self.accumulators + self.b_vectors * self.sums_columns(matmul)
        if self.instruction.has_scalar_sums:
            return Work(arithmetic=count * self.instruction.instructions)
        # A separate addition counts half, since it often has a unit of its own.
        return Work(arithmetic=count * (1 + self.instruction.instructions) / 2)

    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        if self.multiplies_by_lane(matmul, facts):
            return Work(loads=self.rows / min(self.k_steps, self.width))
        others = self.instruction.unpacking[0] + self.instruction.needs_unsigned_a / 2
        return Work(loads=1, shuffles=others) * self.rows

    def b_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        return Work(loads=1, shuffles=self.instruction.unpacking[1]) * self.b_vectors


@dataclass(frozen=True, kw_only=True)
class GroupedTile(DotProductTile):
    kind = "gebp"

    chunks: tuple[Chunk, ...]
    """The vectors that make up one row of results. Scalar sums are gathered into them."""

    def results(self) -> list[Lanes]:
        return [row_lanes(chunk, row) for row in range(self.rows) for chunk in self.chunks]

    def b_cells(self) -> list[list[int | None]]:
        if self.instruction.has_scalar_sums:
            return [[column] for column in range(self.columns)]
        return [list(chunk.positions()) for chunk in self.chunks]

    @property
    def b_vectors(self) -> int:
        return self.columns if self.instruction.has_scalar_sums else len(self.chunks)

    @property
    def result_vectors(self) -> int:
        return self.rows * len(self.chunks)

    @property
    def sums_are_results(self) -> bool:
        return self.width == 1 or not self.instruction.has_scalar_sums

    def multiplies_by_lane(self, matmul: Matmul, facts: CpuFacts) -> bool:
        return self.instruction.instructions == 1 and 4 <= self.width <= facts.by_lane_bytes // 4

    def details(self) -> list[str]:
        return ["lanes=" + "+".join(str(chunk.width) for chunk in self.chunks), *super().details()]

    def c_work(self, c: Matrix, facts: CpuFacts) -> Work:
        pieces = len(self.chunks) if c.is_contiguous_along_n else self.columns
        return Work(loads=pieces, shuffles=pieces - len(self.chunks)) * self.rows

    def lane_sum_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        return Work(shuffles=0 if self.sums_are_results else self.accumulators / 2)


@dataclass(frozen=True, kw_only=True)
class GroupedDotTile(DotProductTile):
    kind = "dot"

    @property
    def k_lanes(self) -> int:
        return self.width

    def results(self) -> list[Lanes]:
        return into_vectors([Point(*place) for place in self.places()], self.width)

    def b_cells(self) -> list[list[int | None]]:
        return [[column] for column in range(self.columns)]

    @property
    def b_vectors(self) -> int:
        return self.columns

    @property
    def result_vectors(self) -> int:
        return ceil(self.accumulators / self.width)

    def lane_sum_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        additions = lane_additions(self.accumulators, self.width)
        return Work(arithmetic=1.5 * additions, shuffles=2.5 * additions)
