"""The tile of a depthwise convolution, whose lanes hold channels in A as in B.

No element of A serves two columns. What can be reused is a vector of A, since it lies in the
windows of several rows. So the multiply-adds go by the vectors of A, and one run of B stays loaded:

    a0 -> c0 += a0 * b0
    a1 -> c0 += a1 * b1,  c1 += a1 * b0
    a2 -> c0 += a2 * b2,  c1 += a2 * b1,  c2 += a2 * b0
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from orchestrator.ir.matmul import Matmul
from orchestrator.planner.tiles.base import Lanes
from orchestrator.planner.tiles.outer import OuterTile
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts


@dataclass(frozen=True, kw_only=True)
class DepthwiseTile(OuterTile):
    kind = "depthwise"

    reloads_a: bool = False
    """It goes step by step instead, and loads A for each multiply-add. That holds one vector of B
    in the place of a run's, and so leaves room for more rows."""

    @property
    def shares_windows(self) -> bool:
        return not self.reloads_a

    def details(self) -> list[str]:
        return [*super().details(), *["reloads-a"] * self.reloads_a]

    def order(self, matmul: Matmul, steps: list[list[Lanes]]) -> list[tuple[int, int]]:
        if self.reloads_a:
            return super().order(matmul, steps)

        def place(pair: tuple[int, int]) -> tuple[int, int, int]:
            first = steps[pair[0]][pair[1]][0]
            assert first
            return first.n, first.k // matmul.run, first.m * matmul.a.m + first.k * matmul.a.k

        return sorted(super().order(matmul, steps), key=place)

    def multiplies_by_lane(self, matmul: Matmul, facts: CpuFacts) -> bool:
        return False

    def shares_broadcasts(self, matmul: Matmul, facts: CpuFacts) -> bool:
        return False

    def in_best_order(self) -> Self:
        return self

    @property
    def may_load_ahead(self) -> bool:
        return False

    def variations(self, matmul: Matmul, facts: CpuFacts, may_unroll: bool) -> Iterator[Self]:
        return iter(())

    def operand_registers(self, matmul: Matmul, facts: CpuFacts) -> int:
        for_b = self.held_b_vectors(matmul) if self.keeps_b else self._steps_at_once(matmul)
        if self.reloads_a and not self.keeps_b:
            for_b = self.b_vectors if self.rows > 1 else 1
        return for_b + (3 if self.chunks[-1].has_idle_lanes else 1)

    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        a, steps = matmul.a, self._steps_at_once(matmul)
        places = {m * a.m + k * a.k for m in range(self.rows) for k in range(steps)}
        return self._row_work(a, False, facts) * (len(places) / steps)

    def _steps_at_once(self, matmul: Matmul) -> int:
        return 1 if self.reloads_a else min(self.k_steps, matmul.run)
