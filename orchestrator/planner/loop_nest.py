"""Chooses how a loop nest is vectorised and unrolled. This goes by rules, with no cost model."""

from dataclasses import replace
from math import ceil, gcd

from orchestrator.dtypes import DType
from orchestrator.ir.expr import nodes
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.sizes import power_of_two_above, power_of_two_below
from orchestrator.options import Options
from orchestrator.planner.constraints import Flags
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.vectors import GROUP_BYTES, min_vector_width, vector_width
from orchestrator.target.model import CpuFacts

_SHORT_ROW = 4
"""Up to this length, shuffling several rows into place beats combining the lanes of each."""
_OPERATIONS_IN_AN_ITERATION = 24
_OPERATIONS_IN_A_BLOCK = 96
_INDEPENDENT_TOTALS = 4
"""So many hide the latency of an addition."""
_MOST_INTERLEAVED = 4
_MOST_PIECES = 4
"""The vectors, words or elements in one iteration of a loop that does little to each."""
_WORD_BYTES = 4
_TEMPORARY_REGISTERS = 3
"""For one operation's constants and its comparison."""


def plan_nest(nest: LoopNest, options: Options, facts: CpuFacts) -> NestPlan:
    flags = Flags.of(options)
    if nest.indexes_each_element:
        pieces = _pieces(nest, 1, flags) if nest.is_on_bytes else 1
        return NestPlan(nest, flags, len(nest.sizes) - 1 if pieces > 1 else None, 1, None, pieces)
    if nest.moves_rows_of_bytes:
        return _moving_bytes(nest, options, facts)
    if nest.is_on_bytes and (plan := _in_integer_vectors(nest, options, facts)):
        return plan
    if not nest.has_one_type and not nest.reduction:
        return NestPlan(nest, flags, len(nest.sizes) - 1, _mixed_width(nest, options, facts), None)
    is_scalar = nest.reduction and (flags.for_size or not nest.has_one_type)
    width = 1 if is_scalar else vector_width(nest.dtype, options, facts)
    axis = _choose_vector_axis(nest, width, keeps_order=options.bit_exact or width == 1)
    if axis is None:
        plan = NestPlan(nest, flags, None, 1, None)
        return plan if flags.for_size else _with_small_loops_written_out(_with_steps(plan), facts)
    min_width = min_vector_width(width, options)
    # A short loop takes a narrower vector. Idle lanes would spoil a total, they cost code, and
    # they keep the rows of a reduction from being transposed.
    is_gathered = any(abs(access.strides[axis]) > 1 for access in nest.accesses)
    fills_a_group = nest.sizes[axis] * nest.dtype.size >= GROUP_BYTES
    is_transposed = nest.reduction and is_gathered and fills_a_group
    may_idle = not (nest.reduces(axis) or flags.for_size or is_transposed)
    fitting = (power_of_two_above if may_idle else power_of_two_below)(nest.sizes[axis])
    plan = NestPlan(nest, flags, axis, max(min(width, fitting), min_width or 1), min_width)
    if flags.for_size:
        return plan
    if not nest.reduction:
        transposes = is_gathered and not nest.index
        return (_with_transposed_blocks if transposes else _unrolled)(plan, axis, facts)
    if plan.is_horizontal and not is_gathered:
        plan = _with_short_rows_in_blocks(_unrolled(plan, axis, facts), axis, width, facts)
    elif not is_gathered:
        folded = _with_folded_rows(plan, axis, width, facts)
        plan = folded or _unrolled_vertical_reduction(plan, axis, facts)
    return _with_small_loops_written_out(_with_steps(plan), facts)


def most_interleaved(function: ScalarFunction, registers: int) -> int:
    """How many vectors can go through a function together. Each is one long chain of dependent
    operations, so several of them keep the core busier."""
    fitting = (registers - _TEMPORARY_REGISTERS) // function.most_live_values
    return max(1, min(fitting, _MOST_INTERLEAVED))


def _moving_bytes(nest: LoopNest, options: Options, facts: CpuFacts) -> NestPlan:
    """A CPU with no vectors moves words."""
    flags, length = Flags.of(options), nest.sizes[-1]
    width = vector_width(nest.dtype, options, facts) if facts.register_bytes else _WORD_BYTES
    width = min(width, power_of_two_below(length))
    checks = facts.needs_aligned_access and not facts.register_bytes
    if checks and (flags.for_size or length < _MOST_PIECES * _WORD_BYTES):
        width, checks = 1, False
    pieces = 1 if flags.for_size else _MOST_PIECES
    return NestPlan(nest, flags, len(nest.sizes) - 1, width, None, pieces, checks_alignment=checks)


def _in_integer_vectors(nest: LoopNest, options: Options, facts: CpuFacts) -> NestPlan | None:
    """Vectors along the innermost loop, if all is contiguous there. They have as many lanes as
    the widest type allows, and none that is idle."""
    flags, axis, length = Flags.of(options), len(nest.sizes) - 1, nest.sizes[-1]
    if any(each.strides[axis] not in (0, 1) for each in nest.accesses):
        return None
    dtypes = [each.dtype for each in nodes(nest.body.inlined) if each.dtype is not DType.BOOL]
    width = min(vector_width(each, options, facts) for each in dtypes)
    width = min(width, power_of_two_below(length))
    if width * max(each.size for each in dtypes) < facts.narrowest_vector_bytes:
        width = 1
    plan = NestPlan(nest, flags, axis, width, None)
    if not nest.reduction:
        return replace(plan, vectors=_pieces(nest, width, flags))
    if width == 1 or flags.for_size:
        return None
    unrolled = _unrolled if plan.is_horizontal else _unrolled_vertical_reduction
    return _with_small_loops_written_out(_with_steps(unrolled(plan, axis, facts)), facts)


def _pieces(nest: LoopNest, width: int, flags: Flags) -> int:
    """The unroll factor of the innermost loop. In a short one, it would only cost code."""
    is_long = nest.sizes[-1] >= _MOST_PIECES * _MOST_PIECES * width
    return min(_affordable_unrolling(nest), _MOST_PIECES) if is_long and not flags.for_size else 1


def _mixed_width(nest: LoopNest, options: Options, facts: CpuFacts) -> int:
    """Vectors of several types have the same lanes only if none is idle or widened. So a nest
    takes whole vectors of its one kind of float, or else scalars."""
    dtype, *others = nest.body.float_types or [DType.I32]
    width = min(vector_width(dtype, options, facts), power_of_two_below(nest.sizes[-1]))
    return 1 if others or width * dtype.size < facts.narrowest_vector_bytes else width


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


def _with_folded_rows(plan: NestPlan, axis: int, widest: int, facts: CpuFacts) -> NestPlan | None:
    """Rows that leave lanes idle, and follow each other in memory, fill whole vectors together."""
    nest, length = plan.nest, plan.nest.sizes[axis]
    row_axis, *others = plan.reduced_axes
    is_dense = all(each.strides[row_axis] == length * each.strides[axis] for each in nest.inputs)
    if others or not is_dense or plan.min_width or not plan.flags.may_reorder:
        return None
    rows, for_a_term = nest.sizes[row_axis], len(nest.body.operations) + 2
    most_vectors = min(facts.register_count // 2, _affordable_unrolling(nest))

    def operations(width: int, folded: int) -> int:
        total = rows // folded * ceil(folded * length / width) * for_a_term
        while folded := folded // 2:
            half = folded * length
            shuffles = 0 if half % width == 0 else 1 if half.bit_count() == 1 else 3
            joining = for_a_term if rows & folded else 0
            total += ceil(half / width) * (shuffles + 1 + joining)
        return total

    widths = [1 << power for power in range(1, widest.bit_length())]
    choices = [(width, width // gcd(width, length)) for width in widths]
    choices = [(w, n) for w, n in choices if 1 < n <= rows and n * length <= most_vectors * w]
    width, folded = min([(plan.width, 1), *choices], key=lambda choice: operations(*choice))
    if folded == 1:
        return None
    enough = min(_INDEPENDENT_TOTALS, most_vectors // 2 + 1)
    while folded * length < enough * width and 2 * folded <= rows:
        folded *= 2
    return replace(plan, width=width, vectors=folded * length // width, folded_rows=folded)


def _with_short_rows_in_blocks(plan: NestPlan, axis: int, widest: int, facts: CpuFacts) -> NestPlan:
    """Combining the lanes of several totals takes about as many shuffles as those of one. Rows
    that are shorter than the widest vector go through the body in pairs."""
    nest, parallel = plan.nest, plan.nest.parallel_axes
    if not parallel or nest.result.strides[parallel[-1]] != 1:
        return plan
    block_axis = parallel[-1]
    operations_in_a_row = ceil(nest.sizes[axis] / plan.width) * (len(nest.body.operations) + 2)
    affordable = _OPERATIONS_IN_A_BLOCK // operations_in_a_row
    most_vectors = min(affordable, plan.width, facts.register_count // 2)
    if min(most_vectors, nest.sizes[block_axis]) < 2:
        return plan
    is_pair_cheap = plan.width * nest.dtype.size >= GROUP_BYTES and not plan.min_width
    if is_pair_cheap and most_vectors == plan.width < min(widest, nest.sizes[block_axis] - 1):
        width = 2 * plan.width
        return replace(
            plan, width=width, rows_in_a_vector=2, block_axis=block_axis, block_rows=width
        )
    rows = power_of_two_below(min(most_vectors, nest.sizes[block_axis]))
    return replace(plan, block_axis=block_axis, block_rows=rows)


def _with_steps(plan: NestPlan) -> NestPlan:
    """Gives each total several terms at once, where those share some of the work."""
    nest, axis = plan.nest, plan.vector_axis
    if not plan.is_horizontal and plan.folded_rows == 1:
        term_axis = plan.reduced_axes[-1]
        if nest.sizes[term_axis] <= _SHORT_ROW:
            return replace(plan, partial_totals=1, steps=nest.sizes[term_axis])
        if axis is not None and plan.width > 1:
            is_transposed = any(
                each.strides[term_axis] == 1 < each.strides[axis] for each in nest.inputs
            )
            if is_transposed and _affordable_unrolling(nest) >= _SHORT_ROW:
                return replace(plan, steps=GROUP_BYTES // nest.dtype.size)
    # One comparison finds a NaN in either of two terms.
    is_in_pairs = plan.tests_for_nan and plan.width > 1 and not nest.body.operations
    return replace(plan, steps=2) if is_in_pairs else plan


def _with_small_loops_written_out(plan: NestPlan, facts: CpuFacts) -> NestPlan:
    """From the innermost loop outwards, for as long as the code stays short. Straight code needs
    no counter, and its totals start as their first terms."""
    nest, axis = plan.nest, plan.vector_axis
    if facts.core.fetch_cycles_per_instruction or nest.dtype in facts.emulated_types:
        return plan
    lanes = [] if axis is None else [axis]
    reduced = [each for each in plan.reduced_axes if each != axis]
    parallel = [each for each in nest.parallel_axes if each != axis]
    order = [*parallel, *reduced, *lanes] if plan.is_horizontal else [*parallel, *lanes, *reduced]
    operations = float(len(nest.body.operations) + 2 + plan.tests_for_nan)
    # The vectors of one piece, or the rows of one block, are there even in a loop.
    side_by_side = plan.block_rows / plan.rows_in_a_vector if plan.is_horizontal else plan.vectors
    operations *= side_by_side / plan.folded_rows
    written_out = []
    for loop in reversed(order):
        size = nest.sizes[loop]
        if loop == plan.block_axis:
            operations *= size / plan.block_rows
        elif loop != axis:
            operations *= size
        elif plan.folded_rows == 1:
            operations *= ceil(size / plan.row_lanes) / (1 if plan.is_horizontal else plan.vectors)
        if operations > _OPERATIONS_IN_A_BLOCK:
            break
        written_out.append(loop)
    return replace(plan, written_out=tuple(sorted(written_out)))


def _with_transposed_blocks(plan: NestPlan, axis: int, facts: CpuFacts) -> NestPlan:
    """Square blocks, where one input would otherwise be gathered lane by lane."""
    nest = plan.nest
    gathered, *others = (each for each in nest.accesses if abs(each.strides[axis]) > 1)
    if others or 1 not in gathered.strides or nest.result.strides[axis] != 1:
        return plan
    block_axis = gathered.strides.index(1)
    registers = facts.register_count - _TEMPORARY_REGISTERS - nest.body.most_live_values
    affordable = 4 * _OPERATIONS_IN_A_BLOCK // (len(nest.body.operations) + 1)
    side = min(plan.width, nest.sizes[axis], nest.sizes[block_axis], registers, affordable)
    if side < max(2, min(plan.width, _SHORT_ROW), plan.min_width or 1):
        return plan
    side = power_of_two_below(side)
    return replace(plan, width=side, block_axis=block_axis, block_rows=side)
