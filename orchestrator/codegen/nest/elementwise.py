"""Loop nests that reduce nothing: each vector is loaded, evaluated and stored."""

from collections.abc import Iterator, Sequence

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Offsets
from orchestrator.codegen.builder.vectors import butterfly_pairs
from orchestrator.codegen.expr import evaluate_each
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.ir.strides import Access
from orchestrator.planner.spans import Span, cut, cut_with_overlap
from orchestrator.planner.vectors import Chunk, cut_into_chunks


class Elementwise(Emitter):
    def emit(self, start: Cursor) -> None:
        plan, length = self.plan, self.size(self.plan.vector_axis)
        has_one_loop = (plan.flags.for_size or not self.nest.has_one_type) and not plan.min_width
        spans = (cut_with_overlap if has_one_loop else cut)(length, plan.vectors * plan.width)
        steps_back = spans[-1].overlap and spans[-1].count != 1
        # In place, the last iteration would load what the one before has overwritten. And stepping
        # back takes several instructions in each iteration, which a short body on bytes feels.
        is_too_slow = self.nest.is_on_bytes and not plan.flags.for_size
        if steps_back and (self.nest.is_in_place or is_too_slow):
            self._emit_with_last_vector_first(start, length)
        else:
            self._emit_spans(start, spans)

    def _emit_spans(self, start: Cursor, spans: Sequence[Span]) -> None:
        plan = self.plan
        for at, size in self.loops(start, plan.vector_axis, spans):
            chunks = cut_into_chunks(size, plan.width, plan.min_width, may_overlap=True)
            self.store_chunks(at, chunks, self.terms(at, chunks))

    def _emit_with_last_vector_first(self, start: Cursor, length: int) -> None:
        """That vector overlaps its neighbour. So it is computed before the loop, while its inputs
        are intact, and stored after it."""
        width, rest = self.plan.width, length % self.plan.width
        chunks = [Chunk(length - width, width, width)] if rest else []
        values = list(self.terms(start, chunks))
        self._emit_spans(start, cut(length - rest, self.plan.vectors * width))
        self.store_chunks(start, chunks, values)


class Transposing(Emitter):
    """A vertical plan in square blocks, for an input that is contiguous along another axis."""

    def emit(self, start: Cursor) -> None:
        plan, result, side = self.plan, self.nest.result, self.plan.width
        assert plan.block_axis is not None
        down, across = (
            cut_with_overlap(self.size(axis), side) for axis in (plan.block_axis, plan.vector_axis)
        )
        for top, _ in self.loops(start, plan.block_axis, down):
            for at, _ in self.loops(top, plan.vector_axis, across):
                inputs = [self._rows(at, access) for access in self.nest.inputs]
                arguments = zip(*inputs, strict=True)
                values = evaluate_each(self.vectors, self.nest.body, arguments, interleaved=1)
                for offsets, value in zip(self._row_offsets(result), values, strict=True):
                    self.store(at, [(offsets, value)])

    def _row_offsets(self, access: Access) -> list[Offsets]:
        assert self.plan.block_axis is not None
        side, row_stride = self.plan.width, access.strides[self.plan.block_axis]
        return [self.offsets(access, Chunk(0, side, side), row * row_stride) for row in range(side)]

    def _rows(self, at: Cursor, access: Access) -> Iterator[ir.Value]:
        assert self.plan.vector_axis is not None
        vectors, side = self.vectors.of_type(access.dtype), self.plan.width
        column_stride = access.strides[self.plan.vector_axis]
        if abs(column_stride) <= 1:
            return self.load(at, access, self._row_offsets(access))
        values = [vectors.load(at[access], column * column_stride, side) for column in range(side)]
        for low, high, distance in butterfly_pairs(side):
            values[low], values[high] = vectors.butterfly(values[low], values[high], distance)
        if self.only_copies:
            return iter(values)
        return (vectors.pin(vectors.widen(value)) for value in values)
