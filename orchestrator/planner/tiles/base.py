"""What every kind of tile says about itself.

The emitter needs only the lanes: which multiply-add each lane of each accumulator does. The
planner needs the registers and the instructions that follow from them. It tries thousands of
tiles for one kernel, so those are closed formulas. Tests compare the counts of vectors with the
lanes; the counts of instructions are estimates.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from typing import ClassVar, NamedTuple, Self

from orchestrator.ir.matmul import Matmul, Matrix, Point
from orchestrator.ir.sizes import power_of_two_above
from orchestrator.planner.vectors import Chunk
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts

Lanes = tuple[Point | None, ...]
"""The position in the tile that each lane of one vector works on; None for an idle lane."""


class KLoop(NamedTuple):
    """How a tile takes the terms of K."""

    terms_before: int
    iterations: int
    terms_after: int


@dataclass(frozen=True, kw_only=True)
class Tile(ABC):
    kind: ClassVar[str]
    """Its name in a plan's text."""
    may_keep_b: ClassVar[bool] = True

    rows: int
    columns: int
    width: int
    """Lanes in its widest vector."""
    k_steps: int = 1
    """The unroll factor of the loop along K. A step is one multiply-add for each accumulator."""
    k_split: int = 1
    """Sets of accumulators that take the steps in turn, to hide the multiply-add's latency."""
    keeps_b: bool = False
    """All of its B is loaded once, and stays in registers from one tile of rows to the next."""
    is_peeled: bool = False
    """Its first and last steps lie outside the loop along K. The first needs no cleared sums, and
    the last overlaps with the stores, so the multipliers are never idle between two tiles.
    Only for a tile with one set of accumulators, whose step takes one term."""
    loads_ahead: int = 0
    """The operands of so many steps are loaded together, ahead of their multiply-adds. An in-order
    core then waits for none of them. With 0, each is loaded just before its first use."""

    # What the lanes do.

    @abstractmethod
    def results(self) -> list[Lanes]:
        """The vectors of C that it computes."""

    def steps(self, depth: int) -> Iterator[list[Lanes]]:
        """The steps that add `depth` terms to each sum. A step has the lanes of each accumulator,
        and a lane at (m, n, k) adds a[m, k] * b[k, n]."""
        results = self.results()
        for k in range(depth):
            yield [
                tuple(None if cell is None else Point(cell.m, cell.n, k) for cell in lanes)
                for lanes in results
            ]

    @property
    def k_lanes(self) -> int:
        """The lanes that work on one element of C, each with a term of its own."""
        return 1

    @property
    def step_terms(self) -> int:
        """The terms that one step adds to each element."""
        return self.k_lanes

    @property
    def sums_are_results(self) -> bool:
        """Whether its accumulators have the very lanes of `results`."""
        return self.k_lanes == 1

    @property
    def shares_windows(self) -> bool:
        """Whether an element of A that lies in the windows of several rows is loaded once."""
        return False

    @property
    def finishes_each_sum(self) -> bool:
        """Whether one accumulator takes all its steps before the next, which reads A in order."""
        is_dot_product = self.columns == 1 and self.width > 1 and self.k_lanes == self.width
        return self.keeps_b and is_dot_product

    def run(self, matmul: Matmul) -> int:
        """The terms of its loop along K: a window's run, unless all steps are written out."""
        return matmul.k if self.step_terms == 1 and self.k_steps >= matmul.k else matmul.run

    def step_count(self, matmul: Matmul) -> int:
        """Over all of K."""
        return ceil(matmul.run / self.step_terms) * matmul.run_count

    def order(self, matmul: Matmul, steps: list[list[Lanes]]) -> list[tuple[int, int]]:
        """The step and the accumulator of each multiply-add, as they are emitted."""
        order = [(step, index) for step in range(len(steps)) for index in range(self.accumulators)]
        return sorted(order, key=lambda pair: pair[1]) if self.finishes_each_sum else order

    def k_loop(self, k: int) -> KLoop:
        """What would be a single iteration is emitted without a loop."""
        peeled, terms = int(self.is_peeled), self.k_steps * self.step_terms
        iterations = (k - 2 * peeled) // terms
        if iterations < 2:
            return KLoop(0, 0, k)
        return KLoop(peeled, iterations, k - peeled - iterations * terms)

    def steps_in_code(self, matmul: Matmul) -> int:
        """Those of one iteration, and those written out before and after the loop."""
        before, iterations, after = self.k_loop(self.run(matmul))
        return (self.k_steps if iterations else 0) + ceil((before + after) / self.step_terms)

    def multiplies_by_lane(self, matmul: Matmul, facts: CpuFacts) -> bool:
        """Whether it loads A as whole vectors, and each multiply-add picks one lane of them."""
        return False

    def multiplies_by_scalar(self, facts: CpuFacts) -> bool:
        """Whether its elements of A stay in scalar registers, beside its vectors."""
        return False

    def shuffles_a(self, lanes: Lanes, step: int, depth: int) -> bool:
        """Whether these lanes get their element of A by a shuffle, and not by a load of its own."""
        return False

    def shares_broadcasts(self, matmul: Matmul, facts: CpuFacts) -> bool:
        """Whether vectors of several widths take their element of A from one broadcast load."""
        return False

    def details(self) -> list[str]:
        """Words for whatever its kind, shape and unroll factor leave unsaid."""
        words = [f"split={self.k_split}"] if self.k_split > 1 else []
        if self.keeps_b:
            words.append("keeps-b")
        if self.is_peeled:
            words.append("peeled")
        if self.loads_ahead:
            words.append(f"loads-ahead={self.loads_ahead}")
        return words

    @property
    def strategy(self) -> str:
        """What the tables call a plan whose main tile it is."""
        return self.kind

    @property
    def shape(self) -> str:
        return f"{self.rows}x{self.columns} k{self.k_steps * self.step_terms}"

    def __str__(self) -> str:
        return " ".join([self.kind, self.shape, *self.details()])

    # The variations that the planner may try.

    def in_best_order(self) -> Self:
        """With its multiply-adds in the order that needs the fewest registers."""
        return self

    @property
    def may_load_ahead(self) -> bool:
        """Whether its operands need no shuffles between their loads and their use."""
        return False

    def variations(self, matmul: Matmul, facts: CpuFacts, may_unroll: bool) -> Iterator[Self]:
        """Other ways to compute the same tile. They keep `k_steps` unless they `may_unroll`."""
        return iter(())

    # The registers that it needs.

    @property
    @abstractmethod
    def accumulators(self) -> int:
        """In one of the `k_split` sets."""

    @property
    @abstractmethod
    def b_vectors(self) -> int:
        """The different vectors of B in one step."""

    @property
    def has_scalars(self) -> bool:
        return self.width == 1

    def fits(self, matmul: Matmul, facts: CpuFacts) -> bool:
        """Whether the registers should suffice. LLVM has the last word; see pipeline/replan.py."""
        dtype, sums = matmul.accumulator, self.accumulators * self.k_split
        if dtype in facts.emulated_types:
            return sums == 1  # Each operation is a call, which takes the registers back.
        available = facts.registers(dtype, self.width)
        if not dtype.is_float and self.has_scalars:
            available = facts.integer_register_count
            if matmul.widens:
                # An epilogue has too many pointers to keep, so the outer loops spill them anyway.
                available = facts.inner_loop_registers
        if self.loads_ahead:
            needed = sums + self._registers_loaded_ahead(matmul, facts)
        else:
            needed = sums + self.operand_registers(matmul, facts)
        if matmul.widens and self.has_scalars and facts.spills_outer_pointers:
            # A product has the register of a factor that is not used again, or else none.
            needed += not facts.has_integer_multiply_add and self._reuses_both(matmul)
        elif not facts.multiply_add(matmul.b.dtype, dtype):
            needed += 1  # For the product, until it is added.
        if not dtype.is_float and not facts.has_integer_multiply:
            needed += self.b_vectors + 3  # The multiplication is a sequence with temporaries.
        return needed * ceil(self.width / facts.lanes(dtype)) <= available

    def _reuses_both(self, matmul: Matmul) -> bool:
        return self.rows > 1 and (self.shares_windows if matmul.is_depthwise else self.columns > 1)

    def operand_registers(self, matmul: Matmul, facts: CpuFacts) -> int:
        """For A and B. Each vector of A is used once; those of B serve every row."""
        is_reused = self.rows > 1 or self.keeps_b
        return 1 + (self.held_b_vectors(matmul) if is_reused else 1)

    def _registers_loaded_ahead(self, matmul: Matmul, facts: CpuFacts) -> int:
        for_a = ceil(self.a_work(matmul, facts).loads * self.loads_ahead)
        if self.multiplies_by_scalar(facts):
            for_a = 0
        if self.multiplies_by_lane(matmul, facts) and matmul.a.k == 1:
            for_a = max(for_a, self.rows)  # Each row's vector stays until its last lane is used.
        for_b = self.held_b_vectors(matmul) * (1 if self.keeps_b else self.loads_ahead)
        return for_a + for_b

    def held_b_vectors(self, matmul: Matmul) -> int:
        steps = self.step_count(matmul) if self.keeps_b else 1
        return self.b_vectors * steps

    # The instructions that it takes.

    def multiply_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        """For one step's multiply-adds, and for widening their factors."""
        if facts.multiply_add(matmul.b.dtype, matmul.accumulator):
            return Work(arithmetic=self.accumulators)
        # A separate addition counts half, since it often has a unit of its own.
        work = Work(arithmetic=1.5 * self.accumulators)
        if matmul.widens and self.width > 1:
            for_b = 0 if self.keeps_b else self.b_vectors
            work += Work(shuffles=self.a_work(matmul, facts).loads + for_b)
        return work

    @abstractmethod
    def a_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        """To bring one step's elements of A into the right lanes."""

    @abstractmethod
    def b_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        """The same for B."""

    @property
    def result_vectors(self) -> int:
        return ceil(self.accumulators / self.k_lanes)

    def c_work(self, c: Matrix, facts: CpuFacts) -> Work:
        """To load the tile's part of C, or of an addend. Storing it takes as many instructions."""
        if self.columns > 1 and not c.is_contiguous_along_n:
            pieces = self.rows * self.columns
        elif self.rows_adjoin(c):
            pieces = self.result_vectors
        else:
            pieces = self.rows * self.columns.bit_count()
        return Work(loads=pieces, shuffles=max(0, pieces - self.result_vectors))

    def lane_sum_work(self, matmul: Matmul, facts: CpuFacts) -> Work:
        """To add up the `k_lanes` lanes of each element, after the loop along K."""
        return Work()

    def rows_adjoin(self, c: Matrix) -> bool:
        """Whether each of its rows of C starts where the one before ends."""
        return c.m == self.columns and self.rows > 1


def lane_additions(vectors: int, lanes: int) -> int:
    """To add up the lanes of each vector. A round adds them in pairs, and halves their number."""
    return sum(ceil(vectors / (2 << each)) for each in range(lanes.bit_length() - 1))


def row_lanes(chunk: Chunk, row: int = 0, k: int = 0) -> Lanes:
    """Of a vector that holds this chunk of a row's columns."""
    return tuple(None if column is None else Point(row, column, k) for column in chunk.positions())


def into_vectors(cells: list[Point], size: int) -> list[Lanes]:
    """`size` cells to a vector, each filled up to a power of two with idle lanes."""
    vectors: list[Lanes] = []
    for start in range(0, len(cells), size):
        group = cells[start : start + size]
        idle = power_of_two_above(len(group)) - len(group)
        vectors.append((*group, *[None] * idle))
    return vectors
