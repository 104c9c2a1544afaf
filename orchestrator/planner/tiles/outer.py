"""The tile of GEBP, whose every step is an outer product. docs/architecture.md explains it.

      one row of B, in chunks
      [ b0 b1 b2 b3 ][ b4 b5 b6 b7 ]
a0 -> [ c  c  c  c  ][ c  c  c  c  ]
a1 -> [ c  c  c  c  ][ c  c  c  c  ]
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

from orchestrator.ir.matmul import Matmul, Matrix
from orchestrator.planner import caches
from orchestrator.planner.tiles.base import Lanes, Tile, row_lanes
from orchestrator.planner.vectors import GROUP_BYTES, SHUFFLE_LANES, Chunk
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts


@dataclass(frozen=True, kw_only=True)
class OuterTile(Tile):
    kind = "gebp"

    chunks: tuple[Chunk, ...]
    """The vectors that make up one row."""
    by_columns: bool = False
    """A step holds A's elements and streams B's vectors past them, instead of the reverse."""
    shuffled_rows: int = 0
    """So many of the first rows load four elements of A at once, and broadcast each by a shuffle.
    That takes work from the load units, where those are the busiest."""

    @property
    def strategy(self) -> str:
        return "split-k" if self.k_split > 1 else self.kind

    def results(self) -> list[Lanes]:
        # The widest vector is the last to use a broadcast, or LLVM would move an accumulator
        # into the broadcast's register.
        chunks = sorted(self.chunks, key=lambda chunk: chunk.width)
        if self.by_columns:
            places = [(row, chunk) for chunk in chunks for row in range(self.rows)]
        else:
            places = [(row, chunk) for row in range(self.rows) for chunk in chunks]
        return [row_lanes(chunk, row) for row, chunk in places]

    def multiplies_by_lane(self, matmul: Matmul, facts: CpuFacts) -> bool:
        if matmul.widens:
            return False
        return facts.multiplies_by_lane or self.width * matmul.a.dtype.size <= facts.by_lane_bytes

    def multiplies_by_scalar(self, facts: CpuFacts) -> bool:
        return facts.multiplies_by_scalar and not self.has_scalars

    def shuffles_a(self, lanes: Lanes, step: int, depth: int) -> bool:
        row = next(point.m for point in lanes if point)
        return row < self.shuffled_rows and step < _in_whole_groups(depth)

    def shares_broadcasts(self, matmul: Matmul, facts: CpuFacts) -> bool:
        loads_broadcasts = facts.has_broadcast_load and not self.multiplies_by_lane(matmul, facts)
        return loads_broadcasts and not matmul.widens and self.chunks[-1].width < self.width

    def details(self) -> list[str]:
        words = ["lanes=" + "+".join(str(chunk.width) for chunk in self.chunks), *super().details()]
        if self.by_columns:
            words.append("by-columns")
        if self.shuffled_rows:
            words.append(f"shuffled-rows={self.shuffled_rows}")
        return words

    def in_best_order(self) -> Self:
        return replace(self, by_columns=1 < self.rows < len(self.chunks) and not self.keeps_b)

    @property
    def may_load_ahead(self) -> bool:
        return True

    def variations(self, matmul: Matmul, facts: CpuFacts, may_unroll: bool) -> Iterator[Self]:
        """Trades loads for shuffles, if the tile has at least as many loads as multiply-adds."""
        k_steps = max(self.k_steps, SHUFFLE_LANES) if may_unroll else self.k_steps
        dtype = matmul.accumulator
        if not (facts.has_broadcast_load and facts.has_memory_operands) or matmul.window:
            return
        if not facts.multiply_add(matmul.b.dtype, dtype) or matmul.a.k != 1:
            return
        if self.width < SHUFFLE_LANES or not SHUFFLE_LANES <= k_steps <= matmul.k:
            return
        loads = self.rows if self.keeps_b else self.rows + len(self.chunks)
        surplus = loads - self.accumulators
        if surplus < 0 or caches.waits_for_b(matmul, self, facts.caches):
            return
        # Beyond a third of the rows, the shuffles cost more than the loads that they save.
        most = ceil(self.rows / 3)
        if facts.shuffles_displace_arithmetic and self.width == facts.lanes(dtype):
            most = min(most, surplus)
        for rows in range(1, most + 1):
            yield replace(self, k_steps=k_steps, shuffled_rows=rows)

    @property
    def accumulators(self) -> int:
        return self.rows * len(self.chunks)

    @property
    def b_vectors(self) -> int:
        return len(self.chunks)

    @property
    def has_scalars(self) -> bool:
        return self.chunks[-1].width == 1

    def operand_registers(self, matmul: Matmul, facts: CpuFacts) -> int:
        if self.multiplies_by_lane(matmul, facts):
            registers = self.held_b_vectors(matmul) + self.rows + 1
        elif self.multiplies_by_scalar(facts):
            registers = 1 if self.by_columns else super().operand_registers(matmul, facts) - 1
        elif self.by_columns:
            registers = self.rows + 1
        else:
            registers = super().operand_registers(matmul, facts)
        is_gathered = self.columns > 1 and not matmul.b.is_contiguous_along_n
        if is_gathered or self.chunks[-1].has_idle_lanes:
            registers += 2  # A vector of B is put together from several loads.
        if self._deinterleaves_b(matmul) and not self.keeps_b:
            registers += len(self.chunks) * matmul.k + matmul.k
        return registers + self.shuffled_rows

    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        if self.multiplies_by_lane(matmul, facts):
            return Work(loads=self.rows / self._elements_in_a_load(matmul.a))
        work = self._broadcast_work(facts)
        if self.shuffled_rows:
            before, iterations, after = self.k_loop(matmul.k)
            steps = iterations * _in_whole_groups(self.k_steps)
            steps += _in_whole_groups(before) + _in_whole_groups(after)
            # Each of these has a shuffle and a share of a load, in the place of a load.
            shuffled = self.shuffled_rows * steps / matmul.k
            crosses = SHUFFLE_LANES * matmul.a.dtype.size > GROUP_BYTES
            # A slow shuffle also keeps the multiply-add that needs it waiting for longer.
            shuffles = 2 * facts.crossing_shuffle_cost - 1 if crosses else 1
            work += Work(loads=1 / SHUFFLE_LANES - 1, shuffles=shuffles) * shuffled
        return work

    def _broadcast_work(self, facts: CpuFacts) -> Work:
        if self.width == 1 or facts.has_broadcast_load or facts.multiplies_by_scalar:
            return Work(loads=self.rows)
        return Work(loads=self.rows, shuffles=self.rows / 2)

    def b_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        b = matmul.b
        if self._deinterleaves_b(matmul):
            return Work(loads=1, shuffles=2 * b.n - 1) * len(self.chunks)
        return self._row_work(b, b.in_panels or b.k == self.columns, facts)

    def c_work(self, c: Matrix, facts: CpuFacts) -> Work:
        return self._row_work(c, self.rows_adjoin(c), facts) * self.rows

    def _deinterleaves_b(self, matmul: Matmul) -> bool:
        """Short columns that adjoin are loaded as whole vectors, which serve all steps."""
        b = matmul.b
        return b.k == 1 and 1 < b.n == matmul.k < self.width and not (b.in_panels or b.window)

    def _elements_in_a_load(self, a: Matrix) -> int:
        if a.k == 1:
            return min(self.k_steps, self.width)
        return min(self.rows, self.width) if a.m == 1 else 1

    def _row_work(self, matrix: Matrix, rows_adjoin: bool, facts: CpuFacts) -> Work:
        """To load one row. Where rows adjoin, a chunk with idle lanes can read on into the next."""
        if not matrix.is_contiguous_along_n:
            loads = sum(chunk.active for chunk in self.chunks)
        elif rows_adjoin or facts.has_masks:
            loads = len(self.chunks)
        else:
            loads = sum(chunk.active.bit_count() for chunk in self.chunks)
        return Work(loads=loads, shuffles=1.5 * (loads - len(self.chunks)))


def _in_whole_groups(steps: int) -> int:
    """Only these steps can take A from shuffles, since one load brings a whole group."""
    return steps - steps % SHUFFLE_LANES
