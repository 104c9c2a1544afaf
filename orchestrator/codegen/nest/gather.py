"""Gathers, whose input is read where an index says."""

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.dtypes import Kind
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.planner.spans import cut


class Lookup(Emitter):
    """An unrolled loop in which each element has an index of its own."""

    def emit(self, start: Cursor) -> None:
        nest, vectors, axis = self.nest, self.vectors, self.plan.vector_axis
        assert axis is not None
        for at, length in self.loops(start, axis, cut(self.size(axis), self.plan.vectors)):
            for step in range(length):
                here = at_index(vectors, at.moved(axis, step), nest)
                vectors.store(vectors.load(here[nest.inputs[0]], 0, 1), here[nest.result], 0)


def at_index(vectors: VectorBuilder, at: Cursor, nest: LoopNest) -> Cursor:
    """Moves a gather's input to the element that its index chooses here."""
    assert nest.index
    flow, (table,), dtype = vectors.flow, nest.inputs, nest.index.access.dtype
    index = vectors.of_type(dtype).load(at[nest.index.access], 0, 1)
    extend = flow.builder.sext if dtype.kind is Kind.SIGNED else flow.builder.zext
    elements = flow.builder.mul(extend(index, flow.index), flow.size(nest.index.stride))
    chosen = flow.builder.gep(at[table], [elements], source_etype=vectors.element)
    return Cursor(flow, {**at.pointers, table: chosen})
