"""The tile for rows of three or four columns, where a vector has room for two of them.

    [ a0 a0 a0 -- | a1 a1 a1 -- ] * [ b0 b1 b2 -- | b0 b1 b2 -- ]

Each row keeps to its own half. One load for each half brings four terms of its row of A, and each
step picks one by a shuffle within the halves. A `FlatTile` has no idle lanes, but its shuffles
cross between the halves, which some CPUs do slowly.
"""

from dataclasses import dataclass
from math import ceil

from orchestrator.ir.matmul import Matmul, Matrix, Point
from orchestrator.planner.tiles.base import Lanes, Tile
from orchestrator.planner.vectors import SHUFFLE_LANES
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts


@dataclass(frozen=True, kw_only=True)
class PairedTile(Tile):
    kind = "narrow"

    def results(self) -> list[Lanes]:
        idle = (None,) * (SHUFFLE_LANES - self.columns)
        rows = [(*(Point(m, n) for n in range(self.columns)), *idle) for m in range(self.rows)]
        return [sum(rows[first : first + 2], ()) for first in range(0, self.rows, 2)]

    def shuffles_a(self, lanes: Lanes, step: int, depth: int) -> bool:
        return len(lanes) == self.width

    def details(self) -> list[str]:
        return [f"lanes=2x{self.columns}/{self.width}", *super().details()]

    @property
    def accumulators(self) -> int:
        return ceil(self.rows / 2)

    @property
    def b_vectors(self) -> int:
        return 1 + (self.rows > 1 and self.rows % 2)

    def operand_registers(self, matmul: Matmul, facts: CpuFacts) -> int:
        return self.held_b_vectors(matmul) + self.accumulators + 2

    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        # The second load blends, which takes half the time of a shuffle.
        loading = Work(loads=2, shuffles=0.5) * (ceil(matmul.k / SHUFFLE_LANES) / matmul.k)
        return (loading + Work(shuffles=1)) * self.accumulators

    def b_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        if self.columns == SHUFFLE_LANES:
            return Work(loads=self.b_vectors)
        return Work(loads=2, shuffles=facts.crossing_shuffle_cost) * self.b_vectors

    def c_work(self, c: Matrix, facts: CpuFacts) -> Work:
        if self.columns == SHUFFLE_LANES:
            return super().c_work(c, facts)
        return Work(loads=self.rows + 1, shuffles=self.accumulators)
