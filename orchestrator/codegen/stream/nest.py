"""Emits a `FrameNest`.

    for the size of pass that this is               a branch on `frames`
      for each tile of rows                         frames.rows
        totals = the bias
        for each tap, from the oldest               frames.tap
          for each term                             frames.k
            totals += broadcast weights * vectors of frames
        store function(totals, inputs)

The newest tap comes last, since the layer before has only just written it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from llvmlite import ir

from orchestrator.codegen.builder.memory import Idle, Loader
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.expr import evaluate, evaluate_lazily
from orchestrator.codegen.stream.signals import RowPointer, Table
from orchestrator.ir.frames import Form, Signal
from orchestrator.planner.frames import FrameNestPlan
from orchestrator.planner.loop_nest import most_interleaved

_Reader = Callable[[int, int], ir.Value]
"""Gives a signal's vector for a row of the tile and a number of vector, and loads it only once."""


def emit_frame_nest(vectors: VectorBuilder, table: Table, plan: FrameNestPlan) -> None:
    flow, builder, lanes = vectors.flow, vectors.builder, plan.sizes.lanes
    for count, bands in zip(plan.sizes.vectors, plan.bands, strict=True):
        frames = flow.index(count * lanes)
        is_this_size = builder.icmp_unsigned("<=" if count == 1 else "==", table.frames, frames)
        with flow.when(f"frames.{count * lanes}", is_this_size, []):
            first = 0
            for number, rows in bands:
                row = [flow.index(first)]
                with flow.repeat("frames.rows", number, row):
                    _Tile(vectors, table, plan, row[0] if number > 1 else first, rows, count).emit()
                    row[0] = builder.add(row[0], flow.index(rows))
                first += number * rows


class _Tile:
    def __init__(
        self,
        vectors: VectorBuilder,
        table: Table,
        plan: FrameNestPlan,
        first_row: ir.Value | int,
        rows: int,
        count: int,
    ) -> None:
        self._vectors, self._flow, self._table = vectors, vectors.flow, table
        self._plan, self._nest, self._lanes = plan, plan.nest, plan.sizes.lanes
        self._first_row, self._rows = first_row, rows
        self._may_have_idle_lanes = count == 1
        # The shorter side changes fastest, so that only its loads have to wait in registers.
        self._places = list(product(range(rows), range(count)))
        self._is_row_by_row = rows >= count
        if not self._is_row_by_row:
            self._places.sort(key=lambda place: place[::-1])

    def emit(self) -> None:
        nest, table, totals = self._nest, self._table, []
        if nest.terms:
            starts = (table.start(s) if s.tap_loop else table.first_frame(s) for s in nest.terms)
            pointers = list(map(self._at_first_row, nest.terms, starts))
            totals = self._reduce(0, pointers, self._first_totals())
            if self._may_have_idle_lanes and any(each.form is Form.RING for each in nest.terms):
                totals = list(map(table.with_real_frames, totals))
        targets = [self._at_first_row(nest.result, p) for p in table.destinations(nest.result)]
        for (row, vector), value in zip(self._places, self._results(totals), strict=True):
            for target in targets:
                target.down(row * nest.result.strides[0]).store(value, vector * self._lanes)

    def _first_totals(self) -> list[ir.Value]:
        bias = self._nest.bias
        if isinstance(bias, Signal):
            read = self._reader(bias, self._own_rows(bias))
            return [read(*place) for place in self._places]
        if bias is None:
            return [self._vectors.empty_sum(self._lanes)] * len(self._places)
        return [self._vectors.constant(bias, self._lanes)] * len(self._places)

    def _reduce(
        self, loop: int, pointers: list[RowPointer], totals: list[ir.Value]
    ) -> list[ir.Value]:
        """The reduced loops from this one inwards. A term's pointer stays at position 0 of its ring
        until its loop over taps, which adds the tap's place."""
        nest, table = self._nest, self._table
        if loop == len(nest.reduced):
            return self._step(pointers, totals)
        tapped = [number for number, each in enumerate(nest.terms) if each.tap_loop == loop + 1]
        size, is_innermost = nest.reduced[loop], loop == len(nest.reduced) - 1
        steps = self._plan.steps if is_innermost and not tapped else 1
        places = {number: table.oldest_tap(nest.terms[number]) for number in tapped}

        def iterate(times: int) -> None:
            nonlocal totals
            for _ in range(times):
                at = [p.along(places[n]) if n in places else p for n, p in enumerate(pointers)]
                totals = self._reduce(loop + 1, at, totals)
                for number, signal in enumerate(nest.terms):
                    pointers[number] = pointers[number].down(signal.strides[loop + 1])
                    if number in places:
                        places[number] = table.next_tap(signal, places[number])

        def carried_values() -> list[ir.Value]:
            return [*(each.pointer for each in pointers), *places.values(), *totals]

        carried, pointers = carried_values(), list(pointers)
        if size >= 2 * steps:
            with self._flow.repeat("frames.tap" if tapped else "frames.k", size // steps, carried):
                values = iter(carried)
                pointers = [replace(each, pointer=next(values)) for each in pointers]
                places = {number: next(values) for number in places}
                totals = list(values)
                iterate(steps)
                carried[:] = carried_values()
            size %= steps
        iterate(size)
        return totals

    def _step(self, pointers: Sequence[RowPointer], totals: Sequence[ir.Value]) -> list[ir.Value]:
        nest, vectors = self._nest, self._vectors
        readers = list(map(self._reader, nest.terms, pointers))
        updated = []
        for place, total in zip(self._places, totals, strict=True):
            terms = [read(*place) for read in readers]
            if nest.fold:
                updated.append(evaluate(vectors, nest.fold, [total, *terms]))
            else:
                # `accumulate` protects its second factor, which should be the one just loaded.
                is_in_order = self._is_row_by_row == bool(nest.terms[1].strides[0])
                x, y = terms if is_in_order else terms[::-1]
                updated.append(vectors.accumulate(x, y, total))
        return updated

    def _results(self, totals: Sequence[ir.Value]) -> Iterator[ir.Value]:
        nest, table = self._nest, self._table
        pointers = list(map(self._own_rows, nest.inputs))

        def arguments(number: int) -> list[ir.Value]:
            values = list(totals[number : number + 1])
            for signal, pointer in zip(nest.inputs, pointers, strict=True):
                values.append(self._reader(signal, pointer)(*self._places[number]))
                if self._may_have_idle_lanes and signal.form is Form.RING:
                    values[-1] = table.with_real_frames(values[-1])
            # A function takes the width of its vectors from its first argument.
            return values or [self._vectors.undefined(self._lanes)]

        done = 0
        while done < len(self._places):
            # Each total that is stored frees a register, so later groups may be larger.
            waiting = max(len(totals) - done - 1, 0)
            together = most_interleaved(nest.function, self._plan.registers - waiting)
            group = map(arguments, range(len(self._places))[done : done + together])
            yield from evaluate_lazily(self._vectors, nest.function, group, together)
            done += together

    def _reader(self, signal: Signal, pointer: RowPointer) -> _Reader:
        stride, lanes, facts = signal.strides[0], self._lanes, self._vectors.facts
        if signal.form is Form.UNIFORM:
            wanted = [(row * stride,) * lanes for row in range(self._rows)]
            by_lane = lanes if facts.multiplies_by_lane else 1
            loader = Loader(pointer.vectors, pointer.pointer, wanted, Idle.UNDEFINED, by_lane)
            return lambda row, _: loader.load(wanted[row])
        load = cache(lambda rows, vector: pointer.down(rows).load(vector * lanes, lanes))
        return lambda row, vector: load(row * stride, vector)

    def _own_rows(self, signal: Signal) -> RowPointer:
        return self._at_first_row(signal, self._table.first_frame(signal))

    def _at_first_row(self, signal: Signal, pointer: RowPointer) -> RowPointer:
        row, stride = self._first_row, signal.strides[0]
        if not stride:
            return pointer
        if isinstance(row, int):
            return pointer.down(row * stride)
        return pointer.down(self._vectors.builder.mul(row, self._flow.index(stride)))
