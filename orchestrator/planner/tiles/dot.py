"""The tile whose lanes run along K: several lanes work on one element of C, and are added up
after the loop.

With all lanes on one element, this is a dot product. With fewer, it fills a vector that a few
columns would leave half empty. For two columns and two terms, one multiply-add is

    [ a0 a1 a0 a1 ] * [ b00 b10 b01 b11 ]

where a0 and a1 are neighbours in one row of A, so that they still come by a single broadcast.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from orchestrator.ir.matmul import Matmul, Point
from orchestrator.planner.tiles.base import Lanes, Tile, into_vectors, lane_additions
from orchestrator.planner.vectors import cut_into_chunks
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts


@dataclass(frozen=True, kw_only=True)
class DotTile(Tile):
    kind = "dot"

    terms: int
    """The lanes for each element of C."""
    min_width: int | None = None
    """With it, the last few terms are taken in several narrower steps."""

    @property
    def k_lanes(self) -> int:
        return self.terms

    def results(self) -> list[Lanes]:
        """Adding up lanes leaves room for the elements of `terms` accumulators in one vector."""
        cells, vectors = self._accumulator_cells(), []
        for first in range(0, len(cells), self.terms):
            merged = [cell for each in cells[first : first + self.terms] for cell in each]
            vectors += into_vectors(merged, self.width)
        return vectors

    def steps(self, depth: int) -> Iterator[list[Lanes]]:
        # An accumulator with too few columns repeats its last one.
        size = self._columns_in_a_vector
        accumulators = [
            cells + [cells[-1]] * (size - len(cells)) for cells in self._accumulator_cells()
        ]
        for chunk in cut_into_chunks(depth, self.terms, self.min_width, may_overlap=False):
            terms = list(chunk._replace(width=self.terms).positions())
            yield [
                tuple(None if k is None else Point(m, n, k) for m, n, _ in cells for k in terms)
                for cells in accumulators
            ]

    def details(self) -> list[str]:
        words = [f"lanes={self.width}", f"terms={self.terms}", *super().details()]
        return [*words, f"min-lanes={self.min_width}"] if self.min_width else words

    @property
    def may_load_ahead(self) -> bool:
        return self.terms == self.width and not self.finishes_each_sum

    @property
    def accumulators(self) -> int:
        return self.rows * self.b_vectors

    @property
    def b_vectors(self) -> int:
        return ceil(self.columns * self.terms / self.width)

    def operand_registers(self, matmul: Matmul, facts: CpuFacts) -> int:
        registers = super().operand_registers(matmul, facts)
        if matmul.run % self.terms or self.terms < self.width:
            registers += 2  # A vector of B is put together from several loads.
        return registers

    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        return Work(loads=self.rows)

    def b_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        b = matmul.b.within_panel(self.columns)
        columns = min(self.columns, self._columns_in_a_vector)
        if b.k == 1:
            loads = columns
        elif b.n == 1 and b.k == self.columns == self._columns_in_a_vector:
            loads = 1
        else:
            loads = self.terms * (columns.bit_count() if b.n == 1 else columns)
        is_plain_load = loads == 1 and self.terms == self.width
        shuffles = 0 if is_plain_load else 1.5 * loads - 0.5
        return Work(loads=loads, shuffles=shuffles) * self.b_vectors

    def lane_sum_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        additions = lane_additions(self.accumulators, self.terms)
        shuffles = 2.5 * additions
        if self.terms < self.width:
            # To put the sums in order, which moves them between the parts of the register.
            shuffles += self.result_vectors * (2 * facts.crossing_shuffle_cost - 1)
        if matmul.run % self.terms and not (facts.has_masks and self.terms == self.width):
            # To clear the idle lanes of each run's last step.
            shuffles += (self.rows + self.b_vectors) * matmul.run_count
        return Work(arithmetic=1.5 * additions, shuffles=shuffles)

    @property
    def _columns_in_a_vector(self) -> int:
        return self.width // self.terms

    def _accumulator_cells(self) -> list[list[Point]]:
        """The elements of C in each accumulator."""
        size = self._columns_in_a_vector
        return [
            [Point(row, column) for column in range(first, min(first + size, self.columns))]
            for row in range(self.rows)
            for first in range(0, self.columns, size)
        ]
