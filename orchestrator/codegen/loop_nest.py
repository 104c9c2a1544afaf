"""Emits a planned loop nest: the outer loops here, and what is inside them in `nest/`. The loop
over axis 2 is named `nest.i2` in the LLVM IR."""

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.nest.elementwise import Elementwise, Transposing
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.codegen.nest.horizontal import Horizontal
from orchestrator.codegen.nest.vertical import Folding, Vertical
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.planner.nest_plan import NestPlan


def emit_nest(vectors: VectorBuilder, start: Cursor, plan: NestPlan) -> None:
    emitter = _emitter_class(plan)(vectors, plan)
    outer = [a for a in plan.nest.parallel_axes if a not in (plan.vector_axis, plan.block_axis)]
    for at in emitter.points(start, outer):
        emitter.emit(_at_index(vectors, at, plan.nest) if plan.nest.index else at)


def _at_index(vectors: VectorBuilder, at: Cursor, nest: LoopNest) -> Cursor:
    """Moves a gather's input to the element that its index chooses here."""
    assert nest.index
    flow, (table,) = vectors.flow, nest.inputs
    index = vectors.of_type(nest.index.access.dtype).load(at[nest.index.access], 0, 1)
    elements = flow.builder.mul(flow.builder.sext(index, flow.index), flow.size(nest.index.stride))
    chosen = flow.builder.gep(at[table], [elements], source_etype=vectors.element)
    return Cursor(flow, {**at.pointers, table: chosen})


def _emitter_class(plan: NestPlan) -> type[Emitter]:
    if not plan.nest.reduction:
        return Elementwise if plan.block_axis is None else Transposing
    if plan.is_horizontal:
        return Horizontal
    return Folding if plan.folded_rows > 1 else Vertical
