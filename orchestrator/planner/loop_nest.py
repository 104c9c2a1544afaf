"""Chooses how a loop nest is vectorised and unrolled. This goes by rules, with no cost model.

A *vertical* plan puts different results in a vector's lanes. A *horizontal* one puts terms of one
result there, and combines the lanes at the end.
"""

from dataclasses import dataclass, replace
from math import ceil

from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.sizes import power_of_two_above, power_of_two_below
from orchestrator.options import Options
from orchestrator.planner.constraints import Flags
from orchestrator.planner.vectors import min_vector_width, vector_width
from orchestrator.target.model import CpuFacts

_SHORT_ROW = 4
"""Up to this length, shuffling several rows into place beats combining the lanes of each."""
_OPERATIONS_IN_AN_ITERATION = 24
_OPERATIONS_IN_A_BLOCK = 96
_INDEPENDENT_TOTALS = 4
"""So many hide the latency of an addition."""
_MOST_INTERLEAVED = 4
_TEMPORARY_REGISTERS = 3
"""For one operation's constants and its comparison."""


@dataclass(frozen=True)
class NestPlan:
    nest: LoopNest
    flags: Flags
    vector_axis: int | None
    """The loop along which the lanes lie; None for scalar code."""
    width: int
    min_width: int | None
    vectors: int = 1
    """The unroll factor of that loop."""
    partial_totals: int = 1
    """In a vertical reduction, the sets of totals that take the terms in turn."""
    interleaved: int = 1
    """The vectors that go through the body together, operation by operation."""
    block_axis: int | None = None
    """A second loop, of which `block_rows` iterations are transposed in registers. Those are the
    totals of short rows, or an input that is contiguous along this loop."""
    block_rows: int = 1

    @property
    def is_horizontal(self) -> bool:
        return self.vector_axis is not None and self.nest.reduces(self.vector_axis)

    @property
    def strategy(self) -> str:
        if self.width == 1:
            return "scalar"
        return "horizontal" if self.is_horizontal else "vertical"

    @property
    def tile_shape(self) -> str:
        return f"{self.partial_totals * self.block_rows}x{self.vectors * self.width}"

    @property
    def preferred_alignment(self) -> int:
        return self.width * self.nest.dtype.size

    def describe_loops(self) -> list[str]:
        """For the plan's text, which must show every choice."""
        if self.vector_axis is None:
            return []
        words = [f"lanes={self.width}", f"unroll={self.vectors}"]
        if self.min_width:
            words.append(f"min-lanes={self.min_width}")
        if self.interleaved > 1:
            words.append(f"interleave={self.interleaved}")
        if self.partial_totals > 1:
            words.append(f"partial-totals={self.partial_totals}")
        lines = [f"i{self.vector_axis}: {' '.join(words)}"]
        if self.block_axis is not None:
            lines.append(f"i{self.block_axis}: {self.block_rows} at once, transposed in registers")
        return lines


def plan_nest(nest: LoopNest, options: Options, facts: CpuFacts) -> NestPlan:
    flags = Flags.of(options)
    width = 1 if nest.reduction and flags.for_size else vector_width(nest.dtype, options, facts)
    axis = _choose_vector_axis(nest, width, keeps_order=options.bit_exact or width == 1)
    if axis is None:
        return NestPlan(nest, flags, None, 1, None)
    min_width = min_vector_width(width, options)
    # A short loop takes a narrower vector. Idle lanes would spoil a total, and they cost code.
    may_idle = not nest.reduces(axis) and not flags.for_size
    fitting = (power_of_two_above if may_idle else power_of_two_below)(nest.sizes[axis])
    plan = NestPlan(nest, flags, axis, max(min(width, fitting), min_width or 1), min_width)
    if flags.for_size:
        return plan
    if any(abs(access.strides[axis]) > 1 for access in nest.accesses):
        return _with_transposed_blocks(plan, axis, facts)
    if nest.reduction and not plan.is_horizontal:
        return _unrolled_vertical_reduction(plan, axis, facts)
    plan = _unrolled(plan, axis, facts)
    return _with_short_rows_in_blocks(plan, axis, facts) if plan.is_horizontal else plan


def most_interleaved(function: ScalarFunction, registers: int) -> int:
    """How many vectors can go through a function together. Each is one long chain of dependent
    operations, so several of them keep the core busier."""
    fitting = (registers - _TEMPORARY_REGISTERS) // function.most_live_values
    return max(1, min(fitting, _MOST_INTERLEAVED))


def _choose_vector_axis(nest: LoopNest, width: int, keeps_order: bool) -> int | None:
    """The innermost loop, whose memory is the most contiguous. But a sum keeps its order only if
    each lane has a result of its own, and that is also faster for very short rows."""
    innermost, parallel = len(nest.sizes) - 1, nest.parallel_axes
    is_short = nest.sizes[innermost] <= min(_SHORT_ROW, width - 1)
    if parallel and (keeps_order or is_short):
        return parallel[-1]
    return None if keeps_order else innermost


def _affordable_unrolling(nest: LoopNest) -> int:
    return power_of_two_below(
        max(1, _OPERATIONS_IN_AN_ITERATION // (len(nest.body.operations) + 1))
    )


def _unrolled(plan: NestPlan, axis: int, facts: CpuFacts) -> NestPlan:
    nest = plan.nest
    registers = facts.register_count - (_INDEPENDENT_TOTALS if plan.is_horizontal else 0)
    interleaved = power_of_two_below(most_interleaved(nest.body, registers))
    if nest.dtype in facts.emulated_types:
        interleaved = 1
    whole_vectors = max(1, nest.sizes[axis] // plan.width)
    vectors = min(max(_affordable_unrolling(nest), interleaved), _INDEPENDENT_TOTALS, whole_vectors)
    return replace(plan, vectors=vectors, interleaved=min(interleaved, vectors))


def _unrolled_vertical_reduction(plan: NestPlan, axis: int, facts: CpuFacts) -> NestPlan:
    nest, affordable = plan.nest, _affordable_unrolling(plan.nest)
    vectors = min(
        affordable,
        facts.vectorization_factor_bytes // (plan.width * nest.dtype.size),
        facts.register_count // 2,
        ceil(nest.sizes[axis] / plan.width),
    )
    vectors, partial_totals = max(1, vectors), 1
    if plan.flags.may_reorder:
        partial_totals = max(1, min(affordable, _INDEPENDENT_TOTALS) // vectors)
    return replace(plan, vectors=vectors, partial_totals=partial_totals)


def _with_short_rows_in_blocks(plan: NestPlan, axis: int, facts: CpuFacts) -> NestPlan:
    """Combining the lanes of several totals takes about as many shuffles as those of one."""
    nest, parallel = plan.nest, plan.nest.parallel_axes
    if not parallel or nest.result.strides[parallel[-1]] != 1:
        return plan
    whole_vectors, rest = divmod(nest.sizes[axis], plan.width)
    operations_in_a_row = (whole_vectors + rest.bit_count()) * (len(nest.body.operations) + 2)
    affordable = _OPERATIONS_IN_A_BLOCK // operations_in_a_row
    rows = min(affordable, plan.width, facts.register_count // 4, nest.sizes[parallel[-1]])
    if rows < 2:
        return plan
    return replace(plan, block_axis=parallel[-1], block_rows=power_of_two_below(rows))


def _with_transposed_blocks(plan: NestPlan, axis: int, facts: CpuFacts) -> NestPlan:
    """Square blocks, where one input would otherwise be gathered lane by lane."""
    nest = plan.nest
    gathered, *others = (each for each in nest.accesses if abs(each.strides[axis]) > 1)
    if nest.reduction or others or 1 not in gathered.strides or nest.result.strides[axis] != 1:
        return plan
    block_axis = gathered.strides.index(1)
    registers = facts.register_count - _TEMPORARY_REGISTERS - nest.body.most_live_values
    affordable = 4 * _OPERATIONS_IN_A_BLOCK // (len(nest.body.operations) + 1)
    side = min(plan.width, nest.sizes[axis], nest.sizes[block_axis], registers, affordable)
    if side < max(2, min(plan.width, _SHORT_ROW), plan.min_width or 1):
        return plan
    side = power_of_two_below(side)
    return replace(plan, width=side, block_axis=block_axis, block_rows=side)
