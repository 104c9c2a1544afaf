"""Emits a planned loop nest. The loop over axis 2 is named `nest.i2` in the LLVM IR.

A vertical plan, whose lanes hold different results:

    for each point of the other parallel loops
        for each piece of the vector axis
            for each point of the reduced loops, if any: load, evaluate, add to the totals
            store

A horizontal plan, whose lanes hold terms of one result:

    for each point of the parallel loops
        for each point of the other reduced loops
            for each piece of the vector axis: load, evaluate, add to the totals
        combine the totals' lanes, and store
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.lane_reduction import reduce_lanes
from orchestrator.codegen.builder.memory import Idle, Loader, Offsets, store_all, store_computed
from orchestrator.codegen.builder.vectors import VectorBuilder, butterfly_pairs, width_of
from orchestrator.codegen.expr import evaluate, evaluate_each
from orchestrator.dtypes import DType
from orchestrator.ir.expr import argument
from orchestrator.ir.math.ordering import at_least, at_most, maximum, minimum
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Access
from orchestrator.planner.loop_nest import NestPlan
from orchestrator.planner.spans import Span, cut, cut_with_overlap
from orchestrator.planner.vectors import Chunk, cut_into_chunks

_NAME = "nest.i"
_UNROLLED_TERMS = 4
"""A vertical reduction with no more terms than this gets no loop over them."""


def emit_nest(vectors: VectorBuilder, start: Cursor, plan: NestPlan) -> None:
    nest = plan.nest
    outer = [a for a in nest.parallel_axes if a not in (plan.vector_axis, plan.block_axis)]
    for at in start.nested_loops(_NAME, {axis: nest.sizes[axis] for axis in outer}):
        if plan.is_horizontal:
            _Horizontal(vectors, plan).emit(at)
        elif plan.block_axis is not None:
            _Transposing(vectors, plan).emit(at)
        else:
            _Vertical(vectors, plan).emit(at)


class _Emitter:
    """What the three kinds of plan share. An axis of None is a loop with one iteration."""

    def __init__(self, vectors: VectorBuilder, plan: NestPlan) -> None:
        self.vectors, self.plan, self.nest = vectors, plan, plan.nest
        nest = plan.nest
        self.piece = plan.vectors * plan.width
        """The elements of the vector axis in one iteration."""
        self.other_reduced_loops = {
            axis: size
            for axis, size in enumerate(nest.sizes)
            if nest.reduces(axis) and axis != plan.vector_axis
        }
        if nest.body.operations or nest.reduction == "prod":
            self.idle = Idle.REPEATED
        else:
            self.idle = Idle.CHEAPEST if nest.reduction else Idle.UNDEFINED
        self.only_copies = self.idle is Idle.UNDEFINED

    def size(self, axis: int | None) -> int:
        return 1 if axis is None else self.nest.sizes[axis]

    def loops(
        self, start: Cursor, axis: int | None, spans: Sequence[Span]
    ) -> Iterator[tuple[Cursor, int]]:
        """Yields the cursor and the length of each span's piece."""
        if axis is None:
            return iter([(start, 1)])
        return start.loops(f"{_NAME}{axis}", axis, [(span, span.size) for span in spans])

    def offsets(self, access: Access, chunk: Chunk, first: int = 0) -> Offsets:
        axis = self.plan.vector_axis
        stride = 0 if axis is None else access.strides[axis]
        return tuple(None if i is None else first + i * stride for i in chunk.positions())

    def load(self, at: Cursor, access: Access, wanted: list[Offsets]) -> Iterator[ir.Value]:
        """Each load is emitted only when it is asked for."""
        loader = Loader(self.vectors.of_type(access.dtype), at[access], wanted, self.idle)
        return map(loader.load, wanted)

    def terms(
        self, at: Cursor, chunks: Sequence[Chunk], rows: int = 1, row_axis: int = 0
    ) -> list[ir.Value]:
        """The body's value for each chunk, in so many successive rows along `row_axis`."""
        loads = []
        for access in self.nest.inputs:
            firsts = [row * access.strides[row_axis] for row in range(rows)]
            wanted = [self.offsets(access, chunk, first) for first in firsts for chunk in chunks]
            loads.append(self.load(at, access, wanted))
        arguments = zip(*loads, strict=True)
        return evaluate_each(self.vectors, self.nest.body, arguments, self.plan.interleaved)

    def store(self, at: Cursor, results: list[tuple[Offsets, ir.Value]]) -> None:
        store = store_all if self.only_copies else store_computed
        store(self.vectors, at[self.nest.result], results)

    def combine(self, total: ir.Value, term: ir.Value) -> ir.Value:
        function = _combiner(self.nest.reduction, self.nest.dtype, self.plan.flags.fast_math)
        return evaluate(self.vectors, function, [total, term])

    def identity(self, width: int) -> ir.Value:
        """The total of no terms."""
        dtype = self.nest.dtype
        highest = math.inf if dtype.is_float else 2 ** (8 * dtype.size - 1) - 1
        match self.nest.reduction:
            case "prod":
                return self.vectors.constant(1, width)
            case "min":
                return self.vectors.constant(highest, width)
            case "max":
                return self.vectors.constant(-highest - 1, width)
        return self.vectors.empty_sum(width)

    def identities(self, chunks: Sequence[Chunk]) -> list[ir.Value]:
        return [self.identity(self.vectors.computed_width(chunk.width)) for chunk in chunks]


class _Vertical(_Emitter):
    def emit(self, start: Cursor) -> None:
        plan, length = self.plan, self.size(self.plan.vector_axis)
        has_one_loop = plan.flags.for_size and not plan.min_width
        spans = (cut_with_overlap if has_one_loop else cut)(length, self.piece)
        for at, size in self.loops(start, plan.vector_axis, spans):
            chunks = cut_into_chunks(size, plan.width, plan.min_width, may_overlap=True)
            values = self._totals(at, chunks) if self.nest.reduction else self.terms(at, chunks)
            places = [self.offsets(self.nest.result, chunk) for chunk in chunks]
            self.store(at, list(zip(places, values, strict=True)))

    def _totals(self, start: Cursor, chunks: Sequence[Chunk]) -> list[ir.Value]:
        """One vector of results for each chunk. The innermost reduced loop is unrolled."""
        plan, (*outer, (axis, length)) = self.plan, self.other_reduced_loops.items()
        if length <= _UNROLLED_TERMS and not plan.flags.for_size:
            unrolled = length
        else:
            unrolled = min(plan.partial_totals, length)
        iterations, rest = divmod(length, unrolled)
        totals = self.identities(chunks) * min(plan.partial_totals, unrolled)

        def add_rows(at: Cursor, rows: int) -> None:
            for number, term in enumerate(self.terms(at, chunks, rows, axis)):
                slot = number % len(totals)
                totals[slot] = self.combine(totals[slot], term)

        for top in start.nested_loops(_NAME, dict(outer), totals):
            for at in top.loop(f"{_NAME}{axis}", axis, Span(unrolled, iterations), totals):
                add_rows(at, unrolled)
            if rest:
                add_rows(top.moved(axis, length - rest), rest)
        return [reduce(self.combine, totals[i :: len(chunks)]) for i in range(len(chunks))]


class _Transposing(_Emitter):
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


class _Total(NamedTuple):
    """A vector whose lanes hold partial totals of one result."""

    lanes: int
    """In use. The value may have been widened beyond them."""
    value: ir.Value


class _Horizontal(_Emitter):
    def emit(self, start: Cursor) -> None:
        plan, axis = self.plan, self.plan.block_axis
        for at, rows in self.loops(start, axis, cut(self.size(axis), plan.block_rows)):
            if rows == 1:
                self.vectors.store(self._as_scalar(self._totals(at)), at[self.nest.result], 0)
                continue
            assert axis is not None
            of_each_row = [self._as_vector(self._totals(at.moved(axis, i))) for i in range(rows)]
            results = reduce_lanes(self.vectors, of_each_row, plan.width, self.combine)
            offsets = tuple(Chunk(0, width_of(results), rows).positions())
            self.store(at, [(offsets, results)])

    def _totals(self, start: Cursor) -> list[_Total]:
        """A total for each vector of the main loop, and for each of the narrower ones after it."""
        plan, axis = self.plan, self.plan.vector_axis
        assert axis is not None
        iterations, rest = divmod(self.size(axis), self.piece)
        main = cut_into_chunks(self.piece if iterations else 0, plan.width, None, may_overlap=False)
        tail = cut_into_chunks(rest, plan.width, plan.min_width or 1, may_overlap=False)
        totals = self.identities([*main, *tail])
        for row in start.nested_loops(_NAME, self.other_reduced_loops, totals):
            if iterations:
                for at in row.loop(f"{_NAME}{axis}", axis, Span(self.piece, iterations), totals):
                    totals[: len(main)] = map(self.combine, totals, self.terms(at, main))
            terms = self.terms(row.moved(axis, iterations * self.piece), tail)
            totals[len(main) :] = map(self.combine, totals[len(main) :], terms)
        widths = [chunk.width for chunk in (*main, *tail)]
        return [_Total(lanes, value) for lanes, value in zip(widths, totals, strict=True)]

    def _as_scalar(self, totals: list[_Total]) -> ir.Value:
        """Halves the width until one number is left. Narrower totals join in on the way."""
        width, halves = self.plan.width, list[ir.Value]()
        while True:
            values = [*halves, *(each.value for each in totals if each.lanes == width)]
            while len(values) > 1:
                values = [*values[2:], self.combine(*values[:2])]
            if width == 1:
                return values[0]
            halves = [half for each in values for half in self.vectors.halves(each, width)]
            width //= 2

    def _as_vector(self, totals: list[_Total]) -> ir.Value:
        """One vector of the plan's width. Narrower totals are filled up with the identity."""
        vectors, width = self.vectors, self.plan.width
        identity = self.identity(width)

        def filled(lanes: int, value: ir.Value) -> ir.Value:
            if lanes == width:
                return value
            if width_of(value) > lanes:
                value = vectors.pin(value)
            used, from_identity = range(lanes), range(width + lanes, 2 * width)
            whole = vectors.shuffle(value, None, [*used, *[None] * len(from_identity)])
            return vectors.widen(vectors.shuffle(whole, identity, [*used, *from_identity]))

        return reduce(self.combine, (filled(*total) for total in totals))


@cache
def _combiner(reduction: str, dtype: DType, assumes_no_nan: bool) -> ScalarFunction:
    total, term = argument(0, dtype), argument(1, dtype)
    smaller, larger = (at_most, at_least) if assumes_no_nan else (minimum, maximum)
    combined = {
        "sum": total + term,
        "prod": total * term,
        "min": smaller(total, term),
        "max": larger(total, term),
    }
    return ScalarFunction.of(combined[reduction])
