"""Emits a `FrameRecurrence`.

    for each frame                                  cell.frame
      for each phase, and each chunk of units       cell.units
        gates = bias + weights * input + weights * source
        apply the phase's updates
      copy the result to its rows                   cell.result

Each frame waits for the one before it. The products with the input do not, so they come first,
and the CPU works on them while it waits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.expr import evaluate_each
from orchestrator.codegen.stream.signals import RowPointer, Table
from orchestrator.ir.frames import Form, Phase
from orchestrator.planner.frames import RecurrencePlan

_Vectors = list[ir.Value]
"""One value of a chunk of units."""


class RecurrenceEmitter:
    def __init__(self, vectors: VectorBuilder, table: Table, plan: RecurrencePlan) -> None:
        self._vectors, self._flow, self._builder = vectors, vectors.flow, vectors.builder
        self._table, self._plan, self._work = table, plan, plan.recurrence
        self._cell, self._lanes = plan.recurrence.cell, plan.lanes
        self._held: list[ir.Value] = []
        """The slots, if they stay in registers."""

    def emit(self) -> None:
        flow, cell = self._flow, self._cell
        if self._plan.stays_in_registers:
            self._held = [self._slot(n, 0).load(0, self._lanes) for n in range(cell.slots)]
        left, carried = [self._table.frames], [flow.index(0), *self._held]
        with flow.until_zero("cell.frame", left, carried):
            frame, *self._held = carried
            for number, phase in enumerate(cell.phases):
                self._emit_phase(number, phase, frame)
            for slot in range(cell.results):
                self._emit_result(slot, frame)
            left[0] = self._builder.sub(left[0], flow.index(1))
            carried[:] = [self._builder.add(frame, flow.index(1)), *self._held]
        self._fill_idle_lanes()

    def _emit_phase(self, number: int, phase: Phase, frame: ir.Value) -> None:
        plan, flow, size = self._plan, self._flow, self._plan.lanes * self._plan.vectors
        source = self._slot(phase.source, 0)
        if plan.chunks > 1:  # The first chunks would overwrite what the later ones still need.
            source = self._copied(source)
        unit = [flow.index(0)]
        with flow.repeat("cell.units", plan.chunks, unit):
            first = unit[0] if plan.chunks > 1 else 0
            self._update(phase, first, self._gates(number, phase, first, frame, source))
            unit[0] = self._builder.add(unit[0], flow.index(size))

    def _gates(
        self, number: int, phase: Phase, first: ir.Value | int, frame: ir.Value, source: RowPointer
    ) -> list[_Vectors]:
        bias, of_input, of_source = map(self._table.start, self._work.weights_of(number))
        every = range(len(phase.gates))
        bias = self._in_panels(bias, first, len(every))
        gates = [self._load_weights(bias, gate, len(every)) for gate in every]
        x = self._table.first_frame(self._work.input)
        if self._work.input.form is not Form.UNIFORM:
            x = x.along(frame)
        chosen = [gates[n] for n in every if phase.gates[n].reads_input]
        terms = self._work.input_size
        self._add_products(chosen, of_input, first, terms, x, self._work.input.strides[0])
        chosen = [gates[n] for n in every if phase.gates[n].reads_source]
        held = self._held[phase.source] if self._held else None
        self._add_products(chosen, of_source, first, self._cell.size, held or source, 1)
        return gates

    def _add_products(
        self,
        gates: Sequence[_Vectors],
        weights: RowPointer,
        first: ir.Value | int,
        terms: int,
        factors: RowPointer | ir.Value,
        stride: int,
    ) -> None:
        """Updates `gates`. `factors` has one number for each term, in memory or in its lanes."""
        vectors, count, steps = self._vectors, len(gates), self._plan.steps
        weights = self._in_panels(weights, first, terms * count)

        def add_term(factor: ir.Value) -> None:
            nonlocal weights
            for number, totals in enumerate(gates):
                for vector in range(len(totals)):
                    weight = weights.load(self._place(number, vector, terms * count), self._lanes)
                    totals[vector] = vectors.multiply_add(factor, weight, totals[vector])
            weights = weights.along(count * self._cell.panel)

        if not isinstance(factors, RowPointer):
            for term in range(terms):
                add_term(vectors.shuffle(factors, None, [term] * self._lanes))
            return

        def add_terms(pointer: RowPointer, times: int) -> RowPointer:
            for _ in range(times):
                add_term(pointer.broadcast(0, self._lanes))
                pointer = pointer.down(stride)
            return pointer

        if terms >= 2 * steps:
            carried = [weights.pointer, factors.pointer, *(v for each in gates for v in each)]
            with self._flow.repeat("cell.k", terms // steps, carried):
                values = iter(carried)
                weights, factors = (replace(p, pointer=next(values)) for p in (weights, factors))
                for totals in gates:
                    totals[:] = [next(values) for _ in totals]
                factors = add_terms(factors, steps)
                carried[:] = [
                    weights.pointer,
                    factors.pointer,
                    *(v for each in gates for v in each),
                ]
            add_terms(factors, terms % steps)
        else:
            add_terms(factors, terms)

    def _update(self, phase: Phase, first: ir.Value | int, gates: Sequence[_Vectors]) -> None:
        slots, lanes, numbers = self._cell.slots, self._lanes, range(self._plan.vectors)
        values = dict(enumerate(gates, slots)) | {n: [held] for n, held in enumerate(self._held)}

        def value(index: int, vector: int) -> ir.Value:
            if index in values:
                return values[index][vector]
            return self._slot(index, first).load(vector * lanes, lanes)

        for function, same in groupby(phase.updates, lambda update: update.function):
            updates = list(same)
            arguments = ([value(s, n) for s in each.sources] for each in updates for n in numbers)
            results = iter(
                evaluate_each(self._vectors, function, arguments, self._plan.interleaved)
            )
            values |= {each.target: [next(results) for _ in numbers] for each in updates}
        for slot in sorted({each.target for each in phase.updates if each.target < slots}):
            for vector in numbers:
                self._slot(slot, first).store(values[slot][vector], vector * lanes)
        self._held = [values[slot][0] for slot in range(len(self._held))]

    def _emit_result(self, slot: int, frame: ir.Value) -> None:
        source, size = self._slot(slot, 0), self._cell.size
        target = self._table.start(self._work.result).down(slot * size).along(frame)
        self._for_each(
            "cell.result", size, source, target, 1, lambda s, t: t.store(s.load(0, 1), 0)
        )

    def _fill_idle_lanes(self) -> None:
        if (lanes := self._plan.frame_lanes) == 1:
            return
        table, rows = self._table, self._cell.results * self._cell.size

        def fill(row: RowPointer, _: RowPointer) -> None:
            row.store(table.with_real_frames(row.load(0, lanes)), 0)

        is_short = self._builder.icmp_unsigned("<", table.frames, self._flow.index(lanes))
        with self._flow.when("cell.idle", is_short, []):
            result = table.start(self._work.result)
            self._for_each("cell.fill", rows, result, result, 1, fill)

    def _copied(self, slot: RowPointer) -> RowPointer:
        copy, lanes = replace(self._table.start(self._work.spare), pitch=1), self._lanes
        count = -(-self._cell.size // lanes)
        self._for_each(
            "cell.copy", count, slot, copy, lanes, lambda s, t: t.store(s.load(0, lanes), 0)
        )
        return copy

    def _for_each(
        self,
        name: str,
        count: int,
        source: RowPointer,
        target: RowPointer,
        rows: int,
        body: Callable[[RowPointer, RowPointer], None],
    ) -> None:
        """Both pointers go down by so many rows each time."""
        carried = [source.pointer, target.pointer]
        with self._flow.repeat(name, count, carried):
            source, target = (
                replace(source, pointer=carried[0]),
                replace(target, pointer=carried[1]),
            )
            body(source, target)
            carried[:] = [source.down(rows).pointer, target.down(rows).pointer]

    def _slot(self, number: int, first: ir.Value | int) -> RowPointer:
        return (
            self._table.start(self._work.slots).along(first).along(number * self._cell.padded_size)
        )

    def _in_panels(self, weights: RowPointer, first: ir.Value | int, rows: int) -> RowPointer:
        """Moves to this unit's place in its panel, which has so many rows."""
        if isinstance(first, int):
            return weights
        builder, index = self._builder, self._flow.index
        within = builder.and_(first, index(self._cell.panel - 1))
        return weights.along(
            builder.add(builder.mul(builder.sub(first, within), index(rows)), within)
        )

    def _place(self, gate: int, vector: int, rows: int) -> int:
        """Of a vector of weights, from that of its term's first."""
        panel, within = divmod(vector * self._lanes, self._cell.panel)
        return (panel * rows + gate) * self._cell.panel + within

    def _load_weights(self, weights: RowPointer, gate: int, rows: int) -> _Vectors:
        places = (self._place(gate, vector, rows) for vector in range(self._plan.vectors))
        return [weights.load(place, self._lanes) for place in places]
