"""The tile for rows narrower than a vector: each vector runs on through several rows of C.

With three columns and eight lanes, one multiply-add is

    [ a0 a0 a0 a1 a1 a1 a2 a2 ] * [ b0 b1 b2 b0 b1 b2 b0 b1 ]

where a0, a1 and a2 come from three rows of A. Both factors are made by shuffles.
"""

from dataclasses import dataclass
from math import ceil, gcd

from orchestrator.ir.matmul import Matmul, Point
from orchestrator.planner.tiles.base import Lanes, Tile, into_vectors
from orchestrator.planner.vectors import SHUFFLE_LANES
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts


@dataclass(frozen=True, kw_only=True)
class FlatTile(Tile):
    kind = "narrow"

    filled: int
    """The lanes in use in each vector."""

    def results(self) -> list[Lanes]:
        cells = [Point(row, column) for row in range(self.rows) for column in range(self.columns)]
        return into_vectors(cells, self.filled)

    def details(self) -> list[str]:
        return [f"lanes={self.filled}/{self.width}", *super().details()]

    @property
    def accumulators(self) -> int:
        return ceil(self.rows * self.columns / self.filled)

    @property
    def b_vectors(self) -> int:
        """The pattern of columns repeats as soon as a vector starts with a row again."""
        return min(self.accumulators, self.columns // gcd(self.columns, self.filled))

    def operand_registers(self, matmul: Matmul, facts: CpuFacts) -> int:
        return self.held_b_vectors(matmul) + self.accumulators * self._a_loads(matmul) + 2

    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        a, a_loads = matmul.a, self._a_loads(matmul)
        if facts.has_duplicating_loads and a.m == self.columns == 2 and a.dtype.size == 4:
            return Work(loads=self.accumulators)
        # The loads of A bring whole rows, which serve all steps.
        each = Work(loads=a_loads / matmul.k, shuffles=1.5 * a_loads - 0.5)
        if a.m != self.columns or self.columns not in (2, SHUFFLE_LANES):
            # Rows cross the groups of lanes, so the pattern is no part of the instruction, and
            # takes a load too. Vectors that start alike share one.
            pattern_loads = min(1, self.b_vectors / self.accumulators)
            each += Work(loads=pattern_loads, shuffles=facts.crossing_shuffle_cost - 1)
        return each * self.accumulators

    def b_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        pieces = 1 if matmul.b.is_contiguous_along_n else self.columns
        return Work(loads=pieces, shuffles=pieces) * self.b_vectors

    def _a_loads(self, matmul: Matmul) -> int:
        """The loads from which one vector of A is shuffled together."""
        rows = ceil(self.filled / self.columns)
        if self.filled % self.columns:
            rows += 1  # A vector may start in the middle of a row.
        rows = min(self.rows, rows)
        return min(rows, ceil(((rows - 1) * matmul.a.m + 1) / self.width))
