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

from orchestrator.codegen.cursor import walk
from orchestrator.codegen.formula import evaluate
from orchestrator.codegen.memory import Offsets, Reader, store_all
from orchestrator.codegen.vectors import Vectors, width_of
from orchestrator.kernels.formula import argument, at_least, at_most, maximum, minimum
from orchestrator.kernels.nest import Loop, NestPlan
from orchestrator.kernels.plan import Span, spans
from orchestrator.kernels.product import Axis, Matrix
from orchestrator.kernels.tiles import Chunk, cover

Pointers = Sequence[ir.Value]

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
    loops = list(plan.nest.loops)
    across = Loop(1, (0,) * len(start)) if plan.across is None else loops.pop(plan.across)
    emitter = _Emitter(vectors, plan, across, [loop for loop in loops if loop.reduces])
    for at in through(vectors, start, [loop for loop in loops if not loop.reduces]):
        if plan.is_horizontal:
            emitter.one_result(at)
        else:
            emitter.row_of_results(at)


class _Emitter:
    def __init__(self, vectors: Vectors, plan: NestPlan, across: Loop, reduced: list[Loop]) -> None:
        self._vectors = vectors
        self._plan = plan
        self._across = across
        self._reduced = reduced
        self._piece = plan.vectors * plan.width

    def row_of_results(self, start: Pointers) -> None:
        plan, length, piece = self._plan, self._across.size, self._piece
        pieces = spans(length, piece, even=False)
        if plan.style.small and not plan.min_width:
            # No result is also an input, so the last piece may repeat part of the one before.
            pieces = [Span(piece, math.ceil(length / piece), -length % piece)]
        for at, size in along(self._vectors, start, self._across, pieces):
            chunks = cover(size, plan.width, plan.min_width, overlap=True)
            values = self._totals(at, chunks) if self._reduced else self._terms(at, chunks)
            places = [_offsets(chunk, self._across.strides[-1]) for chunk in chunks]
            store_all(self._vectors, at[-1], list(zip(places, values, strict=True)))

    def one_result(self, start: Pointers) -> None:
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
        self._vectors.store(self._fold(totals), start[-1], 0)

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
            map(Reader(self._vectors, pointer, offsets).load, offsets)
            for pointer, offsets in zip(at, wanted, strict=False)
        ]
        formula = self._plan.nest.formula
        return [evaluate(self._vectors, formula, each) for each in zip(*loads, strict=True)]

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

    def _fold(self, totals: list[ir.Value]) -> ir.Value:
        """Halves the widest until one number is left; narrower totals join on the way."""
        width, halves = self._plan.width, list[ir.Value]()
        while True:
            level = [*halves, *(total for total in totals if width_of(total) == width)]
            while len(level) > 1:
                level = [*level[2:], self._combine(*level[:2])]
            if width == 1:
                return level[0]
            width //= 2
            lanes = (range(width), range(width, 2 * width))
            halves = [self._vectors.shuffle(each, None, half) for each in level for half in lanes]

    def _identities(self, chunks: Sequence[Chunk]) -> list[ir.Value]:
        low, high = (-math.inf, math.inf) if self._vectors.dtype.is_float else (-(2**31), 2**31 - 1)
        identity = {"sum": 0, "prod": 1, "min": high, "max": low}[self._plan.nest.fn or ""]
        return [self._vectors.constant(identity, chunk.width) for chunk in chunks]

    def _combine(self, total: ir.Value, term: ir.Value) -> ir.Value:
        formulas = _WITHOUT_NAN if self._plan.style.fast_math else _COMBINE
        return evaluate(self._vectors, formulas[self._plan.nest.fn or ""], [total, term])


def _offsets(chunk: Chunk, stride: int, first: int = 0) -> Offsets:
    return tuple(None if place is None else first + place * stride for place in chunk.positions())


def _moved(vectors: Vectors, at: Pointers, loop: Loop, turns: int) -> Pointers:
    return [vectors.address(p, turns * s) for p, s in zip(at, loop.strides, strict=True)]
