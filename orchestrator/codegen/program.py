"""Emits one of a program's public functions, which makes its calls one after the other."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.function import FunctionBuilder
from orchestrator.codegen.formats import format_of
from orchestrator.codegen.read_only_data import OffsetTable, ReadOnlyData
from orchestrator.codegen.stream.passes import PassEmitter, define_table, table_row
from orchestrator.codegen.stream.signals import TABLE_ENTRY
from orchestrator.ir.frames import Memory
from orchestrator.ir.matmul import Matmul
from orchestrator.names import PACK_SUFFIX
from orchestrator.planner import Plan, ProductPlan
from orchestrator.planner.frames import PassSizes
from orchestrator.program.buffers import Address, Argument, Buffer, Temporary, Weights
from orchestrator.program.profile import clock_symbol
from orchestrator.program.schedule import (
    Call,
    FrameCall,
    FrameLoop,
    RerolledLoop,
    ScanLoop,
    Schedule,
)
from orchestrator.target.model import Architecture, Target

TICKS = ir.IntType(64)

_BYTE = ir.IntType(8)


class Callee(NamedTuple):
    plan: Plan
    function: ir.Function


def read_clock(builder: ir.IRBuilder, target: Target, program_symbol: str) -> ir.Value:
    """LLVM's intrinsic traps in user code on ARMv7, and gives 0 on Cortex-M and wasm. There the
    user supplies the clock, as program/profile.py describes."""
    has_counter = target.architecture in (Architecture.X86_64, Architecture.AARCH64)
    name = "llvm.readcyclecounter" if has_counter else clock_symbol(program_symbol)
    return builder.call(llvm.intrinsic(builder.module, name, TICKS, []), [])


class ProgramEmitter:
    def __init__(
        self,
        module: ir.Module,
        schedule: Schedule,
        suffix: str,
        target: Target,
        callees: Mapping[str, Callee],
        data: ReadOnlyData,
    ) -> None:
        """`suffix` says which of the schedule's bodies."""
        program, is_pack = schedule.program, suffix == PACK_SUFFIX
        self._is_counted = schedule.counters is not None and not suffix
        names = ["flat", "weights"] if is_pack else program.memories
        if not suffix:
            ports = [port.identifier for port in (*program.arguments, *program.results)]
            names = [*ports, *["frames"] * program.is_stream, *names]
            names += ["counters"] * self._is_counted
        sizes = ["frames"] * program.is_stream
        self._function = FunctionBuilder(
            module, program.symbol + suffix, target, names, sizes=sizes, for_size=True
        )
        self._flow = self._function.flow
        self._builder = self._flow.builder
        self._arguments = list(self._function.arguments.values())
        self._memories = {
            memory: self._function.arguments[memory]
            for memory in program.memories
            if memory in names
        }
        self._temporaries = Memory.WEIGHTS if is_pack else Memory.SCRATCH
        """The memory that they lie in."""
        self._offsets = (schedule.weights if is_pack else schedule.scratch).offsets
        self._schedule, self._body = schedule, schedule.bodies[suffix]
        self._target = target
        self._callees = callees
        self._data = data
        self._loop_count = 0
        self._data_sizes: dict[str, int] = {}

    def emit(self) -> dict[str, int]:
        """Returns the bytes of each piece of read-only data that the function uses, by symbol."""
        for each in self._body:
            if isinstance(each, RerolledLoop):
                self._emit_layers(each)
            elif isinstance(each, ScanLoop):
                self._emit_recurrence(each)
            elif isinstance(each, FrameLoop):
                self._emit_passes(each)
            else:
                with self._counted(each):
                    self._emit_call(each)
        self._function.finish()
        return self._data_sizes

    def _emit_call(self, call: Call, iteration: ir.Value | None = None) -> None:
        # LLVM would otherwise keep every address that comes up twice in a register, and spill.
        self._memories = {name: self._flow.opaque(each) for name, each in self._memories.items()}
        pointers = []
        for address in self._packed_arguments(call):
            pointers.append(self._pointer(address))
            if address.stride:
                moved = self._builder.mul(iteration, self._flow.index(address.stride))
                pointers[-1] = self._builder.gep(pointers[-1], [moved], source_etype=_BYTE)
        self._builder.call(self._callee(call).function, pointers)

    @contextmanager
    def _counted(self, call: Call) -> Iterator[None]:
        if not self._is_counted or not call.steps:
            yield
            return
        builder, symbol = self._builder, self._schedule.program.symbol
        start = read_clock(builder, self._target, symbol)
        yield
        spent = builder.sub(read_clock(builder, self._target, symbol), start)
        counter = self._flow.advance(self._function.arguments["counters"], TICKS, call.steps[0])
        builder.store(builder.add(builder.load(counter, typ=TICKS), spent), counter)

    def _emit_recurrence(self, loop: ScanLoop) -> None:
        with self._flow.repeat("time", loop.count, []) as left:
            iteration = self._builder.sub(self._flow.index(loop.count), left)
            for call in loop.body:
                with self._counted(call):
                    self._emit_call(call, iteration)

    def _emit_passes(self, loop: FrameLoop) -> None:
        flow, module = self._flow, self._builder.module
        sizes = PassSizes.of(loop.lane_type, self._schedule.program.options, self._target.facts)
        frames = flow.index(loop.frames) if loop.frames else self._function.arguments["frames"]
        staged = [each for each in loop.body if isinstance(each, FrameCall)]
        entries = [entry for call in staged for entry in table_row(call, self._offset)]
        emitter, before = PassEmitter(flow, sizes, self._pointer), self._memories
        with emitter.passes(loop, frames, self._memory(Memory.STATE)) as count:
            row = [define_table(module, entries)] if entries else []
            for call, repeats in _runs(loop.body):
                with self._counted(call):
                    if not isinstance(call, FrameCall):
                        self._emit_call(call)
                        continue
                    with flow.repeat("pass.calls", repeats, row):
                        row[0] = flow.opaque(row[0])
                        arguments = [*row, *map(self._memory, Memory), count]
                        self._builder.call(self._callee(call).function, arguments)
                        width = len(table_row(call, self._offset))
                        row[0] = flow.advance(row[0], TABLE_ENTRY, width)
        self._memories = before  # The loop may never run, so nothing from its body is defined here.

    def _emit_layers(self, repeat: RerolledLoop) -> None:
        """The first iteration's calls, with each address but an argument's read from a table."""
        table = self._define_table(repeat)
        carried = [table]
        with self._flow.repeat("layer", len(repeat.iterations), carried):
            for call in repeat.iterations[0]:
                pointers = []
                for address in call.arguments:
                    if isinstance(address.buffer, Argument):
                        pointers.append(self._pointer(address))
                        continue
                    entry = self._builder.load(carried[0], typ=TABLE_ENTRY)
                    entry = self._builder.sext(entry, self._flow.index)
                    carried[0] = self._flow.advance(carried[0], TABLE_ENTRY, 1)
                    pointers.append(self._pointer_from_table(address, table, entry))
                self._builder.call(self._callee(call).function, pointers)

    def _define_table(self, repeat: RerolledLoop) -> ir.Value:
        entries: list[int | str] = []
        for call in repeat.calls():
            for buffer, offset, _ in self._packed_arguments(call):
                if isinstance(buffer, Temporary | Memory):
                    entries.append(self._offset(Address(buffer, offset)))
                elif isinstance(buffer, Weights):
                    entries.append(self._weights(buffer).name if buffer.size else 0)
        table = OffsetTable(tuple(entries))
        stem = f"{self._schedule.program.symbol}.table{self._loop_count}"
        self._loop_count += 1
        symbol = self._data.add_table(stem, table)
        self._data_sizes[symbol] = table.size
        return llvm.HiddenData(self._builder.module, symbol)

    def _pointer_from_table(self, address: Address, table: ir.Value, entry: ir.Value) -> ir.Value:
        if isinstance(address.buffer, Temporary | Memory):
            return self._builder.gep(self._start(address.buffer), [entry], source_etype=_BYTE)
        if format_of(self._target.triple).has_distances:
            weights = self._builder.gep(table, [entry], source_etype=_BYTE)
        else:
            weights = self._builder.inttoptr(entry, llvm.POINTER)
        return self._flow.advance(weights, _BYTE, address.offset)

    def _callee(self, call: Call) -> Callee:
        return self._callees[self._schedule.symbols[call.computation]]

    def _packed_arguments(self, call: Call) -> tuple[Address, ...]:
        """The call's arguments, with a matmul's weights in the layout that its plan reads."""
        plan = self._callee(call).plan
        if not isinstance(plan, ProductPlan) or not plan.packing:
            return call.arguments
        assert isinstance(call.computation, Matmul)
        arguments = dict(zip(call.computation.parameters, call.arguments, strict=True))
        weights, offset, _ = arguments[plan.packing.source.name]
        assert isinstance(weights, Weights)
        arguments[plan.packing.source.name] = Address(weights.packed(plan.packing), offset)
        return tuple(arguments.values())

    def _pointer(self, address: Address) -> ir.Value:
        return self._flow.advance(self._start(address.buffer), _BYTE, self._offset(address))

    def _offset(self, address: Address) -> int:
        """From the `_start` of its buffer."""
        buffer, offset, _ = address
        return offset + self._offsets[buffer] if isinstance(buffer, Temporary) else offset

    def _start(self, buffer: Buffer) -> ir.Value:
        if isinstance(buffer, Argument):
            return self._arguments[buffer.position]
        if isinstance(buffer, Weights):
            # Of a matrix of zeros and ones, nothing is left to store.
            return self._weights(buffer) if buffer.size else llvm.POINTER(None)
        return self._memory(buffer if isinstance(buffer, Memory) else self._temporaries)

    def _memory(self, memory: Memory) -> ir.Value:
        if memory in self._memories:
            return self._memories[memory]
        # A stream with baked weights has them in one block, if it has any.
        return self._weights(self._schedule.baked) if self._schedule.baked else llvm.POINTER(None)

    def _weights(self, weights: Weights) -> llvm.HiddenData:
        symbol = self._data.add_weights(f"{self._schedule.program.symbol}.data", weights)
        self._data_sizes[symbol] = weights.size
        module = self._builder.module
        return module.globals.get(symbol) or llvm.HiddenData(module, symbol)


def _runs(calls: Iterable[Call]) -> Iterator[tuple[Call, int]]:
    """Neighbouring calls that differ only in their rows of the table are one loop."""

    def key(call: Call) -> Hashable:
        return (call.computation, call.steps) if isinstance(call, FrameCall) else object()

    for _, (first, *others) in groupby(calls, key):
        yield first, 1 + len(others)
