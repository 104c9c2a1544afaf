"""Lists the plans for a matmul: each orientation, each layout of a packed B, each strategy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from orchestrator.ir.matmul import Matmul
from orchestrator.options import Options, TileShape, TileSize
from orchestrator.planner import int8
from orchestrator.planner.blocking import blocked
from orchestrator.planner.constraints import Constraints, Flags, stack_limit
from orchestrator.planner.packed_layouts import (
    in_groups,
    packing_for,
    price_with_copies,
    with_each_layout,
)
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.strategies import dot_products, narrow_rows, outer_products, smallest_code
from orchestrator.planner.vectors import min_vector_width, vector_width
from orchestrator.target.model import CpuFacts

_Strategy = Callable[[Matmul, Constraints], Iterator[MatmulPlan]]

_STRATEGIES: Sequence[_Strategy] = (
    *(outer_products, narrow_rows, dot_products),
    *(int8.grouped_products, int8.grouped_dot_products, int8.unsigned_weights),
    blocked,
)


def plan_matmul(matmul: Matmul, options: Options, facts: CpuFacts) -> MatmulPlan:
    """The first of `ranked_plans`."""
    candidates = _allowed_plans(matmul, options, facts)
    cheapest = min(candidates, key=price_with_copies)
    return _completed(cheapest, matmul, options, facts)


def ranked_plans(matmul: Matmul, options: Options, facts: CpuFacts) -> list[MatmulPlan]:
    """A plan for every main tile that was priced, each with its cheapest edges; cheapest first."""
    candidates = _allowed_plans(matmul, options, facts)
    ranked = sorted(candidates, key=price_with_copies)
    return [_completed(plan, matmul, options, facts) for plan in dict.fromkeys(ranked)]


def _completed(plan: MatmulPlan, original: Matmul, options: Options, facts: CpuFacts) -> MatmulPlan:
    """With what is the same for all candidates, and so plays no part in choosing."""
    width = vector_width(original.accumulator, options, facts)
    copy_width = 1 if options.optimize_for_size else width
    return replace(plan, flags=Flags.of(options), packing=packing_for(original, plan, copy_width))


def _allowed_plans(matmul: Matmul, options: Options, facts: CpuFacts) -> Iterable[MatmulPlan]:
    """A tile that was copied from the tables may be of any strategy and orientation, so it is
    first looked for among the planner's own. Any other tile is a plain GEBP."""
    if isinstance(tile := options.gemm_tile_size, TileShape):
        unforced = options.model_copy(update={"gemm_tile_size": None})
        plans = _allowed_plans(matmul, unforced, facts)
        if matching := [plan for plan in plans if tile.matches(plan.tile_shape)]:
            return matching
    return _candidates(*_constrained(matmul, options, facts), options)


def _candidates(matmul: Matmul, constraints: Constraints, options: Options) -> Iterator[MatmulPlan]:
    for_size = options.optimize_for_size
    orientations = [matmul]
    has_int8_weights = matmul.widens and matmul.b.is_packable  # As B, they can be in groups.
    if not (constraints.keeps_axes or for_size or matmul.is_depthwise or has_int8_weights):
        orientations.append(matmul.transposed())
    for oriented in orientations:
        for laid_out in with_each_layout(oriented, for_size):
            if for_size:
                yield from smallest_code(laid_out, constraints)
            elif constraints.only_gebp:
                yield from outer_products(laid_out, constraints)
            else:
                merged = laid_out.with_batch_in_rows()
                for strategy in _STRATEGIES:
                    yield from strategy(merged, constraints)
        if oriented.b.is_packable and not for_size and not constraints.only_gebp:
            instructions = int8.instructions_for(oriented, constraints)
            for groups in dict.fromkeys(map(int8.groups_for, instructions)):
                merged = in_groups(oriented, groups).with_batch_in_rows()
                yield from int8.grouped_products(merged, constraints)


def _constrained(matmul: Matmul, options: Options, facts: CpuFacts) -> tuple[Matmul, Constraints]:
    """What the options mean for this matmul, which one of them may also transpose."""
    matmul = replace(matmul, sparsity=None)  # These plans are dense, and equal ones share code.
    width = vector_width(matmul.accumulator, options, facts)
    constraints = Constraints(
        replace(facts, multiply_adds=()) if options.bit_exact else facts,
        width,
        stack_limit(options, facts),
        min_vector_width(width, options),
        k_steps=options.k_tiling_factor,
        keeps_order=options.bit_exact,
    )
    if tile := options.gemm_tile_size:
        if isinstance(tile, TileSize):
            shape = TileShape(tile.rows, tile.vectors * width, tile.k_steps)
        else:
            shape = tile.within_limits(width)
        k_steps = shape.k_steps or constraints.k_steps
        constraints = replace(constraints, rows=shape.rows, columns=shape.columns, k_steps=k_steps)
    if tile or options.force_tiled_gemm:
        return matmul, replace(constraints, only_gebp=True, keeps_axes=True, keeps_order=True)
    if options.gemv_tiling_factor and 1 in (matmul.m, matmul.n) and not matmul.window:
        return _with_gemv_factor(matmul, constraints, options.gemv_tiling_factor)
    return matmul, constraints


def _with_gemv_factor(
    matmul: Matmul, constraints: Constraints, factor: int
) -> tuple[Matmul, Constraints]:
    """A tile takes `factor` of the matrix's contiguous lines, whether rows or columns."""
    matrix_times_vector = matmul if matmul.n == 1 else matmul.transposed()
    constraints = replace(constraints, keeps_axes=True)
    if matrix_times_vector.a.k == 1:
        return matrix_times_vector, replace(constraints, rows=factor)
    k_steps = factor * (constraints.k_steps or 1)
    return matrix_times_vector.transposed(), replace(constraints, k_steps=k_steps)
