"""Elementwise loops and reductions.

for each turn of the kept loops
    for each piece of the loop that the lanes lie along, if that is kept
        for each turn of the reduced loops: load, evaluate, combine
        if the lanes hold terms of one result: combine them
        store
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

from llvmlite import ir

from orchestrator.codegen.builder.cursor import walk
from orchestrator.codegen.builder.memory import Idle, Offsets, Reader, store_all, store_computed
from orchestrator.codegen.builder.vectors import Vectors, width_of
from orchestrator.codegen.expr import evaluate, evaluate_all
from orchestrator.codegen.matmul.tile import combine_lanes
from orchestrator.ir.expr import argument, at_least, at_most, maximum, minimum
from orchestrator.ir.loop_nest import Loop, Nest
from orchestrator.ir.matmul import Axis, Matrix
from orchestrator.planner.loop_nest import NestPlan
from orchestrator.planner.plan import Span, spans
from orchestrator.planner.tiles import Chunk, cover

Pointers = Sequence[ir.Value]
_Totals = list[tuple[int, ir.Value]]
"""Vectors whose lanes together hold the terms of one result, each after its width in the plan."""

_X, _Y = argument(0), argument(1)
_COMBINE = {"sum": _X + _Y, "prod": _X * _Y, "min": minimum(_X, _Y), "max": maximum(_X, _Y)}
_WITHOUT_NAN = _COMBINE | {"min": at_most(_X, _Y), "max": at_least(_X, _Y)}
_UNROLLED_TERMS = 4


def along(
    vectors: Vectors, at: Pointers, loop: Loop, pieces: Sequence[Span]
) -> Iterator[tuple[Pointers, int]]:
    """The pointers at each piece of a loop, and its length. The caller emits the body."""
    cursor = {Matrix(str(i), m=stride): at[i] for i, stride in enumerate(loop.strides)}
    for here, size in walk(vectors, cursor, Axis.M, [(span, span.size) for span in pieces]):
        yield list(here.values()), size


def through(vectors: Vectors, at: Pointers, loops: Sequence[Loop]) -> Iterator[Pointers]:
    if not loops:
        yield at
        return
    for here, _ in along(vectors, at, loops[0], [Span(1, loops[0].size)]):
        yield from through(vectors, here, loops[1:])


def emit_nest(vectors: Vectors, start: Pointers, plan: NestPlan) -> None:
    loops, chosen = plan.nest.loops, (plan.across, plan.down)
    across, down = (Loop(1, (0,) * len(start)) if i is None else loops[i] for i in chosen)
    others = [loop for index, loop in enumerate(loops) if index not in chosen]
    emitter = _Emitter(vectors, plan, across, [loop for loop in others if loop.reduces])
    for at in through(vectors, start, [loop for loop in others if not loop.reduces]):
        if plan.is_horizontal:
            emitter.column_of_results(at, down)
        elif plan.down is not None:
            emitter.transposed_blocks(at, down)
        else:
            emitter.row_of_results(at)


def _overlapping(length: int, piece: int) -> list[Span]:
    """No result is also an input, so the last piece may repeat part of the one before."""
    return [Span(piece, math.ceil(length / piece), -length % piece)]


def _idle_lanes(nest: Nest) -> Idle:
    if nest.formula.operands or nest.fn == "prod":
        return Idle.REPEATED
    return Idle.CHEAPEST if nest.fn else Idle.UNDEFINED


class _Emitter:
    def __init__(self, vectors: Vectors, plan: NestPlan, across: Loop, reduced: list[Loop]) -> None:
        self._vectors = vectors
        self._plan = plan
        self._across = across
        self._reduced = reduced
        self._piece = plan.vectors * plan.width
        self._idle = _idle_lanes(plan.nest)
        self._only_copies = self._idle is Idle.UNDEFINED

    def row_of_results(self, start: Pointers) -> None:
        plan, length, piece = self._plan, self._across.size, self._piece
        pieces = spans(length, piece, even=False)
        if plan.style.small and not plan.min_width:
            pieces = _overlapping(length, piece)
        for at, size in along(self._vectors, start, self._across, pieces):
            chunks = cover(size, plan.width, plan.min_width, overlap=True)
            values = self._totals(at, chunks) if self._reduced else self._terms(at, chunks)
            places = [_offsets(chunk, self._across.strides[-1]) for chunk in chunks]
            self._store(at[-1], list(zip(places, values, strict=True)))

    def transposed_blocks(self, start: Pointers, down: Loop) -> None:
        vectors, across, side = self._vectors, self._across, self._plan.width
        for top, _ in along(vectors, start, down, _overlapping(down.size, side)):
            for at, _ in along(vectors, top, across, _overlapping(across.size, side)):
                *inputs, result = zip(at, across.strides, down.strides, strict=True)
                rows = [self._rows_of_block(*each) for each in inputs]
                values = evaluate_all(vectors, self._plan.nest.formula, zip(*rows, strict=True), 1)
                for row, value in enumerate(values):
                    places = _offsets(Chunk(0, side, side), 1, row * result[2])
                    self._store(result[0], [(places, value)])

    def column_of_results(self, start: Pointers, down: Loop) -> None:
        vectors = self._vectors
        for at, rows in along(vectors, start, down, spans(down.size, self._plan.rows, even=False)):
            totals = (self._lane_totals(_moved(vectors, at, down, row)) for row in range(rows))
            if rows == 1:
                vectors.store(self._fold(next(totals)), at[-1], 0)
            else:
                joined = list(map(self._as_one, totals))
                results = combine_lanes(vectors, joined, self._plan.width, self._combine)
                self._store(at[-1], [(_offsets(Chunk(0, width_of(results), rows), 1), results)])

    def _store(self, pointer: ir.Value, results: list[tuple[Offsets, ir.Value]]) -> None:
        store = store_all if self._only_copies else store_computed
        store(self._vectors, pointer, results)

    def _rows_of_block(self, pointer: ir.Value, across: int, down: int) -> Iterator[ir.Value]:
        vectors, side = self._vectors, self._plan.width
        if abs(across) <= 1:
            wanted = [_offsets(Chunk(0, side, side), across, row * down) for row in range(side)]
            return map(Reader(vectors, pointer, wanted, self._idle).load, wanted)
        values = [vectors.load(pointer, column * across, side) for column in range(side)]
        for distance in (1 << power for power in range(side.bit_length() - 1)):
            for low in (index for index in range(side) if not index & distance):
                high = low + distance
                values[low], values[high] = vectors.butterfly(values[low], values[high], distance)
        if self._only_copies:
            return iter(values)
        return (vectors.pin(vectors.widen(value)) for value in values)

    def _lane_totals(self, start: Pointers) -> _Totals:
        plan, (turns, rest) = self._plan, divmod(self._across.size, self._piece)
        whole = cover(self._piece if turns else 0, plan.width, None, overlap=False)
        remainder = cover(rest, plan.width, plan.min_width or 1, overlap=False)
        step = Loop(turns, tuple(self._piece * stride for stride in self._across.strides))
        totals = self._identities([*whole, *remainder])
        for row in self._carrying(start, self._reduced, totals):
            for at in self._carrying(row, [step], totals) if turns else ():
                totals[: len(whole)] = map(self._combine, totals, self._terms(at, whole))
            terms = self._terms(_moved(self._vectors, row, step, turns), remainder)
            totals[len(whole) :] = map(self._combine, totals[len(whole) :], terms)
        return list(zip((chunk.width for chunk in (*whole, *remainder)), totals, strict=True))

    def _totals(self, start: Pointers, chunks: Sequence[Chunk]) -> list[ir.Value]:
        """One vector of results for each chunk."""
        plan, count, (*outer, inner) = self._plan, len(chunks), self._reduced
        short = inner.size <= _UNROLLED_TERMS and not plan.style.small
        depth = inner.size if short else min(plan.split, inner.size)
        turns, rest = divmod(inner.size, depth)
        step = Loop(turns, tuple(depth * stride for stride in inner.strides))
        totals = self._identities(chunks) * min(plan.split, depth)

        def take(at: Pointers, rows: int) -> None:
            for number, term in enumerate(self._terms(at, chunks, inner._replace(size=rows))):
                totals[number % len(totals)] = self._combine(totals[number % len(totals)], term)

        for top in self._carrying(start, outer, totals):
            for at in self._carrying(top, [step], totals):
                take(at, depth)
            if rest:
                take(_moved(self._vectors, top, step, turns), rest)
        return [reduce(self._combine, totals[slot::count]) for slot in range(count)]

    def _terms(
        self, at: Pointers, chunks: Sequence[Chunk], rows: Loop | None = None
    ) -> list[ir.Value]:
        """The formula's value for each chunk, row after row."""
        rows = rows or Loop(1, self._across.strides)
        wanted = [
            [_offsets(chunk, stride, row * down) for row in range(rows.size) for chunk in chunks]
            for stride, down in zip(self._across.strides[:-1], rows.strides, strict=False)
        ]
        loads = [
            map(Reader(self._vectors, pointer, offsets, self._idle).load, offsets)
            for pointer, offsets in zip(at, wanted, strict=False)
        ]
        arguments = zip(*loads, strict=True)
        return evaluate_all(self._vectors, self._plan.nest.formula, arguments, self._plan.together)

    def _carrying(
        self, start: Pointers, loops: Sequence[Loop], totals: list[ir.Value]
    ) -> Iterator[Pointers]:
        """Loops in whose body the caller replaces `totals`."""
        if not loops:
            yield start
            return
        loop = loops[0]
        moving = [position for position, stride in enumerate(loop.strides) if stride]
        carried = [*(start[position] for position in moving), *totals]
        with self._vectors.flow.repeat(loop.size, carried):
            here = dict(zip(moving, carried, strict=False))
            at = [here.get(position, pointer) for position, pointer in enumerate(start)]
            totals[:] = carried[len(moving) :]
            yield from self._carrying(at, loops[1:], totals)
            after = _moved(self._vectors, at, loop, 1)
            carried[:] = [*(after[position] for position in moving), *totals]

    def _fold(self, totals: _Totals) -> ir.Value:
        """Halves the widest until one number is left; narrower totals join on the way."""
        width, halves = self._plan.width, list[ir.Value]()
        while True:
            level = [*halves, *(total for lanes, total in totals if lanes == width)]
            while len(level) > 1:
                level = [*level[2:], self._combine(*level[:2])]
            if width == 1:
                return level[0]
            halves = [half for each in level for half in self._vectors.halves(each, width)]
            width //= 2

    def _as_one(self, totals: _Totals) -> ir.Value:
        """One whole vector. Narrower totals are filled up with the identity."""
        vectors, width = self._vectors, self._plan.width
        identity = self._identity(width)

        def filled(lanes: int, total: ir.Value) -> ir.Value:
            if lanes == width:
                return total
            if width_of(total) > lanes:
                total = vectors.pin(total)
            used, idle = range(lanes), range(width + lanes, 2 * width)
            whole = vectors.shuffle(total, None, [*used, *[None] * len(idle)])
            return vectors.widen(vectors.shuffle(whole, identity, [*used, *idle]))

        return reduce(self._combine, (filled(lanes, total) for lanes, total in totals))

    def _identities(self, chunks: Sequence[Chunk]) -> list[ir.Value]:
        return [self._identity(self._vectors.computed_width(chunk.width)) for chunk in chunks]

    def _identity(self, width: int) -> ir.Value:
        low, high = (-math.inf, math.inf) if self._vectors.dtype.is_float else (-(2**31), 2**31 - 1)
        if self._plan.nest.fn == "sum":
            return self._vectors.empty_sum(width)
        identity = {"prod": 1, "min": high, "max": low}[self._plan.nest.fn or ""]
        return self._vectors.constant(identity, width)

    def _combine(self, total: ir.Value, term: ir.Value) -> ir.Value:
        formulas = _WITHOUT_NAN if self._plan.style.fast_math else _COMBINE
        return evaluate(self._vectors, formulas[self._plan.nest.fn or ""], [total, term])


def _offsets(chunk: Chunk, stride: int, first: int = 0) -> Offsets:
    return tuple(None if place is None else first + place * stride for place in chunk.positions())


def _moved(vectors: Vectors, at: Pointers, loop: Loop, turns: int) -> Pointers:
    return [vectors.address(p, turns * s) for p, s in zip(at, loop.strides, strict=True)]
