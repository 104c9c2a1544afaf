"""The plan for a product whose constant factor is mostly zeros and ones.

A *line* is a row of a constant A, or a column of a constant B. Each line's terms are written out,
so a zero takes no instruction, and a one takes no multiplication. Around all lines goes one loop
along the *free* axis: the columns of B, or the rows of A. That is also where the lanes lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.packing import Selection
from orchestrator.ir.sparsity import Sparsity
from orchestrator.options import Options
from orchestrator.planner.constraints import Flags
from orchestrator.planner.spans import cut
from orchestrator.planner.vectors import cut_exactly, vector_width
from orchestrator.planner.work import Work
from orchestrator.target.model import CpuFacts

_INSTRUCTION_BYTES = 5
_MOST_INSTRUCTIONS = 1 << 16
_LEAST_FETCH_CYCLES = 0.1
"""Even a large core decodes code that runs once more slowly than it repeats a loop."""
_SPARE_REGISTERS = 3


@dataclass(frozen=True)
class SparsePlan:
    matmul: Matmul
    """Transposed if need be, so that A is the constant, and N is the free axis."""
    columns: int
    """Of the free axis, in one iteration of the loop."""
    width: int
    keeps_b: bool
    """Each element of the other factor is loaded once, and stays in a register for all lines."""
    flags: Flags
    cycles: float = field(compare=False)
    code_bytes: float = field(compare=False)
    """An estimate, as the cycles are."""

    strategy = "sparse"

    @property
    def sparsity(self) -> Sparsity:
        assert self.matmul.sparsity
        return self.matmul.sparsity

    @property
    def packing(self) -> Selection:
        a = self.matmul.a
        return Selection(a, tuple(line * a.m + k * a.k for line, k in self.sparsity.stored))

    @property
    def tile_shape(self) -> str:
        return f"1x{self.columns}"

    def describe_loops(self) -> list[str]:
        matmul, sparsity = self.matmul, self.sparsity
        free = "m" if matmul.is_transposed else "n"
        terms = f"{sparsity.term_count} of {matmul.m * matmul.k} terms written out"
        loop = f"{free}: {self.columns} at a time, lanes={self.width}"
        return [
            f"{loop}, keeps-b" if self.keeps_b else loop,
            f"{terms}, {len(sparsity.stored)} numbers stored",
        ]


def plan_sparse(
    matmul: Matmul, dense_cycles: float, options: Options, facts: CpuFacts
) -> SparsePlan | None:
    """None unless it beats the dense plan: in time or, for `optimize_for_size`, in bytes.
    Whether a zero is skipped shows in NaNs and in the signs of zeros, so `bit_exact` skips none."""
    if not matmul.sparsity or options.bit_exact:
        return None
    oriented = matmul if matmul.sparsity.factor == matmul.a.name else matmul.transposed()
    plans = [
        each
        for each in _candidates(oriented, options, facts)
        if each.code_bytes <= _MOST_INSTRUCTIONS * _INSTRUCTION_BYTES
    ]
    if options.optimize_for_size:
        saved = (oriented.m * oriented.k - len(matmul.sparsity.stored)) * matmul.a.dtype.size
        plans = [each for each in plans if each.code_bytes < saved]
        return min(plans, key=lambda each: each.code_bytes, default=None)
    plans = [each for each in plans if each.cycles < dense_cycles]
    return min(plans, key=lambda each: each.cycles, default=None)


def _candidates(matmul: Matmul, options: Options, facts: CpuFacts) -> Iterator[SparsePlan]:
    dtype = matmul.accumulator
    is_contiguous = all(each.n in (0, 1) for each in matmul.matrices)
    # In a symmetric product, each column ends at another line.
    has_lanes = is_contiguous and not matmul.is_symmetric
    width = vector_width(dtype, options, facts) if has_lanes else 1
    is_emulated = dtype in facts.emulated_types
    vector_counts = (1,) if matmul.is_symmetric or is_emulated else (1, 2, 3, 4)
    for columns in sorted({min(width * n, matmul.n) for n in vector_counts}):
        registers = len(cut_exactly(columns, width)) * (matmul.k + 1) + _SPARE_REGISTERS
        keeps_b = registers <= facts.registers(dtype, width) and not is_emulated
        cycles = instructions = 0.0
        for span in cut(matmul.n, columns):
            each, own = _iteration(matmul, len(cut_exactly(span.size, width)), keeps_b, facts)
            cycles, instructions = cycles + each * (span.count or 0), instructions + own
        cycles *= prod(matmul.batch) * (1 / 2 if matmul.is_symmetric else 1)
        cycles += instructions * max(facts.core.fetch_cycles_per_instruction, _LEAST_FETCH_CYCLES)
        code_bytes = instructions * _INSTRUCTION_BYTES
        yield SparsePlan(matmul, columns, width, keeps_b, Flags.of(options), cycles, code_bytes)


def _iteration(matmul: Matmul, vectors: int, keeps_b: bool, facts: CpuFacts) -> tuple[float, float]:
    """The cycles and the instructions for all lines, with so many vectors in each."""
    assert matmul.sparsity
    core, inputs = facts.core, len(matmul.side_inputs)
    finish = Work(inputs + matmul.epilogue_operations, loads=inputs, stores=1)
    finish *= vectors * (2 if matmul.is_symmetric else 1)
    total, waiting = Work(loads=vectors * matmul.k * keeps_b), 0.0
    for terms in matmul.sparsity.lines:
        numbers = sum(term.slot is not None for term in terms)
        line = Work(arithmetic=1, loads=not keeps_b) * (vectors * len(terms))
        line += finish + Work(loads=numbers)
        total += line
        # Lines overlap as far as the core looks ahead; within one, each term waits for the last.
        on_its_own = min(1.0, line.instructions / core.reorder_window)
        waiting += core.multiply_add_latency * len(terms) * on_its_own
    return max(total.cycles(core), waiting) + core.loop_cycles, total.instructions
