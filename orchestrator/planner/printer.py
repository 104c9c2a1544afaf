"""A plan as text, and the key that is made from that text.

The text says all that was chosen, so it tells a plan from every other for the same computation.
It names no Python class or field, so that it can be stored and compared in a later version.
"""

import hashlib

from orchestrator.ir.printer import format_computation, indented
from orchestrator.ir.sizes import RUNTIME
from orchestrator.planner import Plan
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.spans import Span


def format_plan(plan: Plan) -> list[str]:
    """The first line has the strategy and the main tile, as the tables show them."""
    if isinstance(plan, MatmulPlan):
        notes, lines = _matmul_notes(plan), [*_blocks(plan), *_strips(plan)]
    else:
        notes, lines = [], plan.describe_loops()
    title = ", ".join([f"{plan.strategy} {plan.tile_shape}", *notes, *plan.flags.option_names()])
    return [title, *indented(lines)]


def plan_key(plan: MatmulPlan | NestPlan) -> str:
    """Equal keys on one target mean equal code. It starts with a part that people can read."""
    if isinstance(plan, MatmulPlan):
        matmul = plan.matmul
        lines = format_computation(matmul)
        kind, dtype, sizes = plan.strategy, matmul.accumulator, (matmul.m, matmul.k, matmul.n)
        if packing := plan.packing:
            lines.append(f"packed from strides {list(packing.source.strides)} by {packing.width}")
        shape = "x".join("R" if size == RUNTIME else str(size) for size in sizes)
    else:
        lines = format_computation(plan.nest)
        kind, dtype = plan.nest.reduction or "map", plan.nest.dtype
        shape = "x".join(map(str, plan.nest.sizes))
    digest = hashlib.sha256("\n".join([*lines, *format_plan(plan)]).encode()).hexdigest()
    return f"{kind}_{dtype.upper()}_{shape}_{digest[:16]}"


def _matmul_notes(plan: MatmulPlan) -> list[str]:
    matmul, notes = plan.matmul, []
    if matmul.is_transposed:
        notes.append("transposed")
    if packing := plan.packing:
        if packing.target.in_panels:
            notes.append(f"b packed in {'unsigned ' * matmul.has_unsigned_b}panels")
        else:
            notes.append("b packed along k" if packing.target.k == 1 else "b packed along n")
    return notes


def _blocks(plan: MatmulPlan) -> list[str]:
    if not (blocking := plan.blocking):
        return []
    a, b, down = ("b", "a", "n") if plan.matmul.is_transposed else ("a", "b", "m")
    notes = [f"k in blocks of {blocking.k}"]
    if blocking.m:
        notes.append(f"{down} in blocks of {blocking.m}")
    if blocking.copies_b:
        notes.append(f"{b} copied to the stack{' in groups' * bool(blocking.groups)}")
    is_prefetched = {a: blocking.prefetches_a, b: blocking.prefetches_b, "c": blocking.prefetches_c}
    if prefetched := [name for name in "abc" if is_prefetched[name]]:
        notes.append(f"prefetch={'+'.join(prefetched)}")
    return [", ".join(notes)]


def _strips(plan: MatmulPlan) -> list[str]:
    """The axes have the user's names, also where the plan makes them change places."""
    across, down = ("m", "n") if plan.matmul.is_transposed else ("n", "m")
    lines = []
    for strip in plan.strips:
        lines.append(f"{across}: {_span(strip.columns)}")
        lines += indented(f"{down}: {_span(band.rows)}, {band.tile}" for band in strip.bands)
    return lines


def _span(span: Span) -> str:
    text = f"{span.count or 'any'} x {span.size}"
    return f"{text}, the last {span.overlap} back" if span.overlap else text
