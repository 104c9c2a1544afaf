"""A program's own function: the calls of its schedule, one after the other."""

from collections.abc import Mapping

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.function import Body
from orchestrator.codegen.builder.vectors import Vectors
from orchestrator.codegen.clock import TICKS, read_clock
from orchestrator.codegen.formats import format_of
from orchestrator.codegen.loop_nest import through
from orchestrator.planner.loop_nest import NestPlan
from orchestrator.planner.plan import Plan
from orchestrator.program.buffers import Parameter, Temporary
from orchestrator.program.passes.calls import Call, Place
from orchestrator.program.passes.rerolling import Turns, find_repeats
from orchestrator.program.schedule import Schedule
from orchestrator.program.weights import Blob, OffsetTable, data_symbol
from orchestrator.target.model import Target

_BYTE = ir.IntType(8)
_ENTRY = ir.IntType(32)
_LARGEST_ENTRY = 2**31 - 1


class ProgramEmitter:
    def __init__(
        self,
        module: ir.Module,
        schedule: Schedule,
        target: Target,
        callees: Mapping[str, tuple[Plan | NestPlan, ir.Function]],
        blobs: dict[Blob, str],
    ) -> None:
        """`blobs` has the symbols of the build's read-only data, and gains this program's."""
        program = schedule.program
        names = [port.identifier for port in (*program.arguments, *program.results)]
        names += ["scratch", *["counters"] * (schedule.counters is not None)]
        self._body = Body(module, program.symbol, target, names, False, small=True)
        self._flow = self._body.flow
        self._vectors = Vectors(self._flow, program.graph.dtype, target.facts, False, False)
        self._builder = self._flow.builder
        self._parameters = list(self._body.arguments.values())
        self._scratch = self._body.arguments["scratch"]
        self._schedule = schedule
        self._target = target
        self._callees = callees
        self._blobs = blobs
        self.constants: dict[str, int] = {}
        """The size of each blob and table that it uses, by symbol."""
        self.tables: dict[str, OffsetTable] = {}

    def emit(self) -> None:
        if self._schedule.counters is not None or self._schedule.scratch.size > _LARGEST_ENTRY:
            for call in self._schedule.calls:
                self._counted_call(call)
        else:
            for turns in find_repeats(self._schedule.calls):
                if turns[1:]:
                    self._loop(turns)
                else:
                    self._call(turns[0][0])
        self._body.close()

    def _counted_call(self, call: Call) -> None:
        if self._schedule.counters is None or call.step is None:
            self._call(call)
            return
        builder, symbol = self._builder, self._schedule.program.symbol
        start = read_clock(builder, self._target, symbol)
        self._call(call)
        spent = builder.sub(read_clock(builder, self._target, symbol), start)
        counter = self._flow.advance(self._body.arguments["counters"], TICKS, call.step)
        builder.store(builder.add(builder.load(counter, typ=TICKS), spent), counter)

    def _call(self, call: Call) -> None:
        # LLVM would otherwise keep every address that comes up twice, and spill them.
        self._scratch = self._flow.opaque(self._scratch)
        self._invoke(call, list(map(self._address, self._places(call))))

    def _invoke(self, call: Call, start: list[ir.Value]) -> None:
        _, function = self._callees[self._schedule.symbols[call.work]]
        for pointers in through(self._vectors, start, call.loops):
            self._builder.call(function, pointers)

    def _loop(self, turns: Turns) -> None:
        places = [place for turn in turns for call in turn for place in self._places(call)]
        entries = [self._entry(p) for p in places if not isinstance(p.buffer, Parameter)]
        offsets = OffsetTable(tuple(e if isinstance(e, int) else e.name for e in entries))
        symbol = data_symbol(f"{self._schedule.program.symbol}.table{len(self.tables)}", offsets)
        self.tables[symbol] = offsets
        self.constants[symbol] = offsets.size
        table = llvm.HiddenData(self._builder.module, symbol)
        cursor = [table]

        def next_address(place: Place) -> ir.Value:
            if isinstance(place.buffer, Parameter):
                return self._address(place)
            entry = self._builder.sext(self._builder.load(cursor[0], typ=_ENTRY), self._flow.index)
            cursor[0] = self._flow.advance(cursor[0], _ENTRY, 1)
            if not isinstance(place.buffer, Blob):
                return self._builder.gep(self._scratch, [entry], source_etype=_BYTE)
            if format_of(self._target.triple).has_distances:
                return self._builder.gep(table, [entry], source_etype=_BYTE)
            return self._builder.inttoptr(entry, llvm.POINTER)

        with self._flow.repeat(len(turns), cursor):
            for call in turns[0]:
                self._invoke(call, list(map(next_address, call.places)))

    def _places(self, call: Call) -> list[Place]:
        """A constant b lies as its plan wants it."""
        plan, _ = self._callees[self._schedule.symbols[call.work]]
        places = list(call.places)
        if isinstance(plan, Plan) and isinstance(b := places[1].buffer, Blob):
            places[1] = places[1]._replace(buffer=b.packed(plan.packing))
        return places

    def _address(self, place: Place) -> ir.Value:
        if isinstance(place.buffer, Parameter):
            return self._vectors.address(self._parameters[place.buffer.position], place.offset)
        entry = self._entry(place)
        return self._flow.advance(self._scratch, _BYTE, entry) if isinstance(entry, int) else entry

    def _entry(self, place: Place) -> int | llvm.HiddenData:
        """The bytes from the scratch's start, or a constant. Views of constants are folded, so a
        constant is always used from its start."""
        buffer, offset = place
        if isinstance(buffer, Temporary):
            return self._schedule.scratch.offsets[buffer] + offset * self._vectors.dtype.size
        assert isinstance(buffer, Blob) and offset == 0
        return self._constant(buffer)

    def _constant(self, blob: Blob) -> llvm.HiddenData:
        fresh = data_symbol(f"{self._schedule.program.symbol}.data", blob)
        symbol = self._blobs.setdefault(blob, fresh)
        self.constants[symbol] = blob.size
        module = self._builder.module
        return module.globals.get(symbol) or llvm.HiddenData(module, symbol)
