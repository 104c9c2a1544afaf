"""Reductions whose lanes hold different results:

for each piece of the vector axis
    for each point of the reduced loops: load, evaluate, add to the totals
    store
"""

from collections.abc import Iterator, Sequence

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.codegen.nest.columns import Rows, can_transpose, load_columns
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.codegen.nest.totals import Reducer, Totals
from orchestrator.ir.sizes import power_of_two_above
from orchestrator.ir.strides import Access
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.spans import cut
from orchestrator.planner.vectors import Chunk, cut_into_chunks


class Vertical(Emitter):
    def __init__(self, vectors: VectorBuilder, plan: NestPlan) -> None:
        super().__init__(vectors, plan)
        self.reducer = Reducer(vectors, plan)
        *self.outer_reduced_axes, self.term_axis = plan.reduced_axes

    def emit(self, start: Cursor) -> None:
        plan, axis = self.plan, self.plan.vector_axis
        length = self.size(axis)
        for at, size in self.loops(start, axis, cut(length, plan.vectors * plan.width)):
            if axis is not None and size < plan.width < length and not plan.min_width:
                # Results that are computed twice cost less than idle lanes.
                whole = power_of_two_above(size)
                at, size = at.moved(axis, size - whole), whole
            chunks = cut_into_chunks(size, plan.width, plan.min_width, may_overlap=True)
            self.store_chunks(at, chunks, self._results(at, chunks))

    def _results(self, start: Cursor, chunks: Sequence[Chunk]) -> list[ir.Value]:
        plan, axis, length = self.plan, self.term_axis, self.size(self.term_axis)
        at_once = plan.partial_totals * plan.steps
        iterations, rest = divmod(length, at_once)
        sets = min(plan.partial_totals, length)
        totals = Totals(self.reducer, [chunk.width for chunk in chunks] * sets)
        for top in self.points(start, self.outer_reduced_axes, totals):
            for at in self.pieces(top, axis, at_once, iterations, totals):
                totals.add(self._terms(at, chunks, at_once, before=0))
            if rest:
                done = length - rest
                totals.add(self._terms(top.moved(axis, done), chunks, rest, before=done))
        of_each_chunk = (totals.started(slice(i, None, len(chunks))) for i in range(len(chunks)))
        return [self.reducer.combine_as_tree(values) for values in of_each_chunk]

    def _terms(
        self, at: Cursor, chunks: Sequence[Chunk], count: int, before: int
    ) -> Iterator[ir.Value]:
        """The next `count` terms, each for all chunks. At least `before` terms precede them."""
        return self.evaluate(
            self._load_terms(at, access, chunks, count, before) for access in self.nest.inputs
        )

    def _load_terms(
        self, at: Cursor, access: Access, chunks: Sequence[Chunk], count: int, before: int
    ) -> Iterator[ir.Value]:
        axis, step = self.plan.vector_axis, access.strides[self.term_axis]
        is_one_full_vector = len(chunks) == 1 and chunks[0].active == chunks[0].width
        if axis is not None and step == 1 and is_one_full_vector:
            rows = Rows(chunks[0].width, access.strides[axis], count, before)
            if can_transpose(rows, access.dtype):
                first, *others = load_columns(self.vectors.of_type(access.dtype), at[access], rows)
                return iter([self.reducer.without_hadd(first), *others])
        firsts = [term * step for term in range(count)]
        wanted = [self.offsets(access, chunk, first) for first in firsts for chunk in chunks]
        return self.load(at, access, wanted)


class Folding(Vertical):
    """Reads several short rows as one long row, which fills its vectors. At the end, the upper
    half of the totals is combined with the lower half until one short row is left. The rows that
    remained after the loop join in on the way. With rows of 3 and vectors of 4:

        [a b c a][b c a b][c a b c]  ->  [a b c a][b c]  ->  [a b c -]
    """

    def emit(self, start: Cursor) -> None:
        plan, axis, rows = self.plan, self.term_axis, self.plan.folded_rows
        chunks, at_once = self._chunks(rows), rows * plan.steps
        totals = Totals(self.reducer, [chunk.width for chunk in chunks])
        iterations, rest = divmod(self.size(axis), at_once)
        for at in self.pieces(start, axis, at_once, iterations, totals):
            totals.add(self.terms(at, self._chunks(at_once)))
        if whole := rest - rest % rows:
            totals.add(self.terms(start.moved(axis, iterations * at_once), self._chunks(whole)))
        values, left = totals.started(slice(None)), rest % rows
        while rows := rows // 2:
            halved, half = self._chunks(rows), rows * self.size(plan.vector_axis)
            parts = [
                [self._extract(chunks, values, chunk, shift) for chunk in halved]
                for shift in (0, half)
            ]
            if left >= rows:
                parts.append(list(self.terms(start.moved(axis, self.size(axis) - left), halved)))
                left -= rows
            chunks = halved
            values = [self.reducer.combine_in_order(each) for each in zip(*parts, strict=True)]
        self.store_chunks(start, chunks, values)

    def _chunks(self, rows: int) -> Sequence[Chunk]:
        length = rows * self.size(self.plan.vector_axis)
        return cut_into_chunks(length, self.plan.width, None, may_overlap=True)

    def _extract(
        self, chunks: Sequence[Chunk], values: Sequence[ir.Value], wanted: Chunk, shift: int
    ) -> ir.Value:
        """The totals that lie `shift` after those of `wanted`. Idle lanes repeat active ones, as
        they do in a load."""
        vectors, first = self.vectors, wanted.start + shift
        lanes = range(vectors.computed_width(wanted.width))
        positions = [first + min(lane % wanted.width, wanted.active - 1) for lane in lanes]
        # A vector's worth of neighbours lies in two chunks at most.
        low = max(i for i, chunk in enumerate(chunks) if chunk.start <= first)
        high = min(low + 1, len(chunks) - 1)
        width = width_of(values[low])
        picks = [
            position - chunks[low].start
            if position < chunks[low].start + chunks[low].active
            else width + position - chunks[high].start
            for position in positions
        ]
        x, y = vectors.pin(values[low]), None
        if max(picks) >= width:
            padded = [lane if lane < width_of(values[high]) else None for lane in range(width)]
            y = vectors.shuffle(vectors.pin(values[high]), None, padded)
        extracted = vectors.shuffle(x, y, picks)
        return vectors.pin(extracted) if wanted.active < len(picks) else extracted
