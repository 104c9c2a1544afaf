"""Emits a planned loop nest: the outer loops here, and what is inside them in `nest/`. The loop
over axis 2 is named `nest.i2` in the LLVM IR."""

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.nest.bytes import ByteMoving
from orchestrator.codegen.nest.elementwise import Elementwise, Transposing
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.codegen.nest.gather import Lookup, at_index
from orchestrator.codegen.nest.horizontal import Horizontal
from orchestrator.codegen.nest.vertical import Folding, Vertical
from orchestrator.planner.nest_plan import NestPlan


def emit_nest(vectors: VectorBuilder, start: Cursor, plan: NestPlan) -> None:
    emitter = _emitter_class(plan)(vectors, plan)
    outer = [a for a in plan.nest.parallel_axes if a not in (plan.vector_axis, plan.block_axis)]
    for at in emitter.points(start, outer):
        picks_a_row = plan.nest.index and not isinstance(emitter, Lookup)
        emitter.emit(at_index(vectors, at, plan.nest) if picks_a_row else at)


def _emitter_class(plan: NestPlan) -> type[Emitter]:
    if plan.nest.indexes_each_element and plan.vector_axis is not None:
        return Lookup
    if plan.nest.moves_rows_of_bytes:
        return ByteMoving
    if not plan.nest.reduction:
        return Elementwise if plan.block_axis is None else Transposing
    if plan.is_horizontal:
        return Horizontal
    return Folding if plan.folded_rows > 1 else Vertical
