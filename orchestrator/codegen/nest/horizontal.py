"""Reductions whose lanes hold terms of one result:

for each block of rows
    for each row of the block
        for each point of the other reduced loops
            for each piece of the vector axis: load, evaluate, add to the totals
    combine the lanes of the rows' totals, and store
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.lane_reduction import reduce_lanes
from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.codegen.nest.columns import side_by_side
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.codegen.nest.totals import Reducer, Totals
from orchestrator.ir.strides import Access
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.spans import cut
from orchestrator.planner.vectors import Chunk, cut_into_chunks


class _Total(NamedTuple):
    """A vector whose lanes hold partial totals."""

    lanes: int
    """Those of one row. The value may have been widened beyond them, or hold a second row."""
    value: ir.Value


class Horizontal(Emitter):
    def __init__(self, vectors: VectorBuilder, plan: NestPlan) -> None:
        super().__init__(vectors, plan)
        assert plan.vector_axis is not None
        self.axis, self.lanes = plan.vector_axis, plan.row_lanes
        self.reducer = Reducer(vectors, plan)

    def emit(self, start: Cursor) -> None:
        plan, axis, lanes = self.plan, self.plan.block_axis, self.lanes
        for at, rows in self.loops(start, axis, cut(self.size(axis), plan.block_rows)):
            if rows == 1:
                total = self._as_scalar(self._totals(at, [0], is_alone=True))
                self.vectors.store(total, at[self.nest.result], 0)
                continue
            if rows > lanes:
                in_each_vector = [[row, min(lanes + row, rows - 1)] for row in range(lanes)]
            else:
                in_each_vector = [[row] for row in range(rows)]
            totals = [
                self._as_vector(self._totals(at, each, is_alone=False)) for each in in_each_vector
            ]
            results = reduce_lanes(self.vectors, totals, lanes, self._combine_shuffled)
            offsets = tuple(Chunk(0, width_of(results), rows).positions())
            self.store(at, [(offsets, results)])

    def _combine_shuffled(self, x: ir.Value, y: ir.Value) -> ir.Value:
        return self.reducer.combine(self.reducer.without_hadd(x), y)

    def _totals(self, start: Cursor, rows: Sequence[int], is_alone: bool) -> list[_Total]:
        """For these rows of the block, side by side: the totals of the whole vectors, and one for
        each narrower vector after them."""
        plan, axis, lanes, length = self.plan, self.axis, self.lanes, self.size(self.axis)
        piece = plan.vectors * plan.steps * lanes
        iterations, rest = divmod(length, piece)
        main = cut_into_chunks(piece, lanes, None, may_overlap=False)
        others = [each for each in plan.reduced_axes if each != axis]
        tail, overlap = self._tail(rest, may_narrow=is_alone or (bool(others) and len(rows) == 1))
        whole = [chunk for chunk in tail if chunk.width == lanes]
        narrow = tail[len(whole) :]
        wide_slots = range(plan.vectors if length >= lanes else 0)
        widths = [*(lanes for _ in wide_slots), *(chunk.width for chunk in narrow)]
        totals = Totals(self.reducer, [width * len(rows) for width in widths])
        for top in self.points(start, others, totals):
            for at in self.pieces(top, axis, piece, iterations, totals):
                totals.add(self._terms(at, rows, main), wide_slots)
            terms = list(self._terms(top.moved(axis, length - rest), rows, tail))
            if overlap and not self.reducer.is_idempotent:
                terms[-1] = self._only(range(overlap, lanes), terms[-1], lanes * len(rows))
            totals.add(terms[: len(whole)], wide_slots)
            totals.add(terms[len(whole) :], range(len(wide_slots), len(widths)))
        return [
            _Total(width, value)
            for width, value in zip(widths, totals.values, strict=True)
            if value is not None
        ]

    def _tail(self, length: int, may_narrow: bool) -> tuple[Sequence[Chunk], int]:
        """The chunks after the last piece, and how many lanes of the last have been counted
        already. One whole vector that steps back takes the body only once, but a sum has to
        clear its first lanes. Narrow vectors pay where their totals are seldom or never widened."""
        lanes, least = self.lanes, self.plan.min_width
        rest = length % lanes
        is_one_instruction = not (self.nest.body.operations or self.reducer.is_idempotent)
        if least or not rest or (may_narrow and (rest.bit_count() == 1 or is_one_instruction)):
            return cut_into_chunks(length, lanes, least or 1, may_overlap=False), 0
        whole = cut_into_chunks(length - rest, lanes, None, may_overlap=False)
        return [*whole, Chunk(length - lanes, lanes, lanes)], lanes - rest

    def _terms(
        self, at: Cursor, rows: Sequence[int], chunks: Sequence[Chunk]
    ) -> Iterator[ir.Value]:
        return self.evaluate(self._load(at, access, rows, chunks) for access in self.nest.inputs)

    def _load(
        self, at: Cursor, access: Access, rows: Sequence[int], chunks: Sequence[Chunk]
    ) -> Iterator[ir.Value]:
        axis = self.plan.block_axis
        firsts = [0] if axis is None else [row * access.strides[axis] for row in rows]
        of_each_row = [
            self.load(at, access, [self.offsets(access, chunk, first) for chunk in chunks])
            for first in firsts
        ]
        vectors = self.vectors.of_type(access.dtype)
        return (side_by_side(vectors, parts) for parts in zip(*of_each_row, strict=True))

    def _only(self, kept: range, value: ir.Value, width: int) -> ir.Value:
        """A vector of `width` with the `kept` lanes of each row, and the identity in the others."""
        vectors, identity = self.vectors, self.reducer.identity(width)
        size = width_of(identity)
        resized = [lane if lane < width_of(value) else None for lane in range(size)]
        value = vectors.shuffle(vectors.pin(value), None, resized)
        picks = [i % width if i % self.lanes in kept else size + i for i in range(size)]
        return vectors.shuffle(value, identity, picks)

    def _as_scalar(self, totals: list[_Total]) -> ir.Value:
        """Halves the width until one number is left. Narrower totals join in on the way."""
        if self.nest.is_on_bytes:
            return self.reducer.combine_as_tree([self.reducer.across(v) for _, v in totals])
        width, halves = self.lanes, list[ir.Value]()
        while True:
            values = [*halves, *(each.value for each in totals if each.lanes == width)]
            if width == 1:
                return self.reducer.combine_as_tree(values)
            if values:
                halves = self._halves(self.reducer.combine_as_tree(values), width)
            width //= 2

    def _halves(self, value: ir.Value, width: int) -> list[ir.Value]:
        vectors = self.vectors
        if width == 2 and self.plan.tests_for_nan:
            # In scalars, this last step would need a blend to keep the NaN.
            swapped = vectors.shuffle(value, None, [lane ^ 1 for lane in range(width_of(value))])
            return [vectors.shuffle(vectors.pin(self.reducer.combine(value, swapped)), None, [0])]
        return list(vectors.halves(value, width))

    def _as_vector(self, totals: list[_Total]) -> ir.Value:
        """One whole vector. Narrower totals are filled up with the identity."""
        filled = [
            value if lanes == self.lanes else self._only(range(lanes), value, self.lanes)
            for lanes, value in totals
        ]
        return self.reducer.combine_as_tree(filled)
