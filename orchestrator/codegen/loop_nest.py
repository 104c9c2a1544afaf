"""Emits a planned loop nest: the outer loops here, and what is inside them in `nest/`. The loop
over axis 2 is named `nest.i2` in the LLVM IR."""

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.nest.elementwise import Elementwise, Transposing
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.codegen.nest.horizontal import Horizontal
from orchestrator.codegen.nest.vertical import Folding, Vertical
from orchestrator.planner.nest_plan import NestPlan


def emit_nest(vectors: VectorBuilder, start: Cursor, plan: NestPlan) -> None:
    emitter = _emitter_class(plan)(vectors, plan)
    outer = [a for a in plan.nest.parallel_axes if a not in (plan.vector_axis, plan.block_axis)]
    for at in emitter.points(start, outer):
        emitter.emit(at)


def _emitter_class(plan: NestPlan) -> type[Emitter]:
    if not plan.nest.reduction:
        return Elementwise if plan.block_axis is None else Transposing
    if plan.is_horizontal:
        return Horizontal
    return Folding if plan.folded_rows > 1 else Vertical
