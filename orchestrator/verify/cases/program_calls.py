"""Builds the driver's case for calls of a program, and reads their results from its report."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.manifest import CallerMemory, PortRecord, ProgramRecord
from orchestrator.names import PACK_SUFFIX, RESET_SUFFIX
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.stored import load_reference
from orchestrator.program.stream.timing import Timeline
from orchestrator.reference.kernels import Array
from orchestrator.verify.cases import operands
from orchestrator.verify.cases.counters import COUNTERS
from orchestrator.verify.cases.operands import POISON, Placement
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall, Report, Within, copy
from orchestrator.verify.inputs.matrices import made_solvable

Arrays = Mapping[str, Array]

_MAX_ALIGNMENT = 64
_MAX_MEMORY_BYTES = 1 << 34
_WORK_OF_A_CALL = 20_000
"""The driver's overhead for filling the stack and the pages around each buffer."""
_LEAST_FRAMES_OF_WORK = 16
"""A call of fewer frames costs a whole vector of them."""


def load_graph(program: ProgramRecord, files: Mapping[str, bytes]) -> Graph:
    """The program's stored graph. Raises a BuildError if it does not match the manifest."""
    graph = load_reference(program.name, files)
    described = [
        [(p.name, Tensor(p.dtype, tuple(p.shape)), p.time_axis) for p in ports]
        for ports in (program.arguments, program.results)
    ]
    ports = [
        [(name, graph.in_one_frame(name), graph.time_axes.get(name)) for name in names]
        for names in (graph.arguments, graph.results)
    ]
    every = [*program.arguments, *program.results]
    scales = [(p.scale, p.zero_point) for p in every]
    state = {part.name: Tensor(part.dtype, tuple(part.shape)) for part in program.state or ()}
    flat = [(p.name, tuple(p.shape), p.dtype, p.offset_bytes) for p in program.weights or ()]
    dtype, starts = graph.flat_weights.dtype, graph.flat_starts
    if (
        described != ports
        or scales != [graph.quantization.get(p.name, (None, None)) for p in every]
        or (program.state is not None) != bool(graph.state or graph.time_axes)
        or state != {name: graph.inputs[name] for name in graph.state}
        or any(
            p.offset_bytes + state[p.name].bytes > program.state_bytes for p in program.state or ()
        )
        or flat != [(n, graph.tensors[n].shape, dtype, starts[n] * dtype.size) for n in starts]
        or (program.weights is not None) != bool(graph.trained)
        or not all(0 < each.alignment <= _MAX_ALIGNMENT for each in program.memories)
        or any(each.size > _MAX_MEMORY_BYTES for each in program.memories)
    ):
        raise BuildError("the manifest does not match its graph")
    return graph


def work_of(graph: Graph) -> int:
    """The cost of one call, or of one frame: its arithmetic, plus one for each element of every
    tensor. A stream reads its weights once for many frames."""
    names = graph.time_axes or graph.tensors
    flops = sum(map(graph.flops_in_one_frame, graph.live_steps()))
    return flops + sum(graph.in_one_frame(name).count for name in names)


class Calls:
    """Successive calls of a program, after any pack and reset, as one case for the driver.

    Each port has one buffer, in which the calls' tensors lie side by side. The last call's is the
    one at the guard page. Unless that is at the end they run backwards, so that a call that writes
    too far spoils the results of the one before it.
    """

    def __init__(
        self,
        program: ProgramRecord,
        graph: Graph,
        function: int,
        inputs: Sequence[Arrays],
        placement: Placement,
        *,
        state: Arrays | None = None,
        records_state: bool = False,
        restored_at: int | None = None,
    ) -> None:
        """`function` is the number of the first of the program's entries.

        A `state` takes the place of the reset. With `records_state`, the state is kept after the
        reset and each call. Before call `restored_at`, a copy of the state is made elsewhere; the
        original takes one more call, and all later calls use the copy.
        """
        self._program, self._graph, self._inputs = program, graph, inputs
        self._placement, self._poison = placement, POISON[graph.dtype]
        self._functions = {
            symbol: number for number, symbol in enumerate(program.entries, function)
        }
        self._frames = [self._frames_of(each) for each in inputs]
        self.frame_count = sum(self._frames)
        self._ports = {f"input {p.name}": p for p in program.arguments}
        self._ports |= {f"output {p.name}": p for p in program.results}
        self._offsets = {name: self._lay_out(port) for name, port in self._ports.items()}
        calls = (*self._preparation(state is None), *self._sequence(records_state, restored_at))
        copies = [CallerMemory("weights as packed", program.weights_bytes, 1)] * bool(graph.trained)
        if records_state:
            copies.append(CallerMemory("states", (len(inputs) + 1) * program.state_bytes, 1))
        if restored_at is not None:
            copies.append(
                CallerMemory("restored state", program.state_bytes, program.state_alignment)
            )
            copies.append(CallerMemory("poison", program.scratch_bytes, 1))
        ports = map(self._port_buffer, self._ports)
        buffers = (*ports, *self._other_buffers(state), *map(self._memory, copies))
        work = self._work() + _WORK_OF_A_CALL * len(calls)
        self.case = Case(buffers, calls, work, program.stack_bytes, bounds_all=True)

    def results(self, report: Report) -> list[dict[str, Array]]:
        """Of each call."""
        return [
            {p.name: self._tensor(report, f"output {p.name}", n) for p in self._program.results}
            for n in range(len(self._inputs))
        ]

    def states(self, report: Report) -> list[dict[str, Array]]:
        """Each that was recorded; or else the one at the end."""
        size, content = self._program.state_bytes, report.contents.get("state", b"")
        content = report.contents.get("states", content)
        return [
            {
                part.name: np.ndarray(
                    part.shape, part.dtype.numpy_name, content, at + part.offset_bytes
                )
                for part in self._program.state or ()
            }
            for at in (range(0, len(content), size) if size else [0])
        ]

    def changed_input(self, report: Report) -> str | None:
        for buffer in self.case.buffers:
            if buffer.name.startswith("input ") or buffer.name == "flat":
                before, after = (
                    np.frombuffer(each, f"u{len(buffer.fill)}")
                    for each in (buffer.content, report.contents[buffer.name])
                )
                if (changed := before != after).any():
                    return operands.describe_change(buffer.name, int(changed.argmax()), False)
        if report.contents.get("weights") != report.contents.get("weights as packed"):
            return "changed the packed weights"
        return None

    def _preparation(self, is_reset: bool) -> Iterator[DriverCall]:
        program = self._program
        if program.weights is not None:
            yield DriverCall(self._functions[program.symbol + PACK_SUFFIX], ("flat", "weights"))
            yield copy("weights as packed", "weights", program.weights_bytes)
        if program.state is not None and is_reset:
            memories = tuple(each.name for each in program.memories)
            # A stream's reset computes with silence, whatever the trial's data.
            yield DriverCall(
                self._functions[program.symbol + RESET_SUFFIX], memories, may_raise=True
            )

    def _sequence(self, records_state: bool, restored_at: int | None) -> Iterator[DriverCall]:
        state, size = "state", self._program.state_bytes
        for number in range(len(self._inputs)):
            if records_state:
                yield copy(Within("states", number * size), state, size)
            if number == restored_at:
                yield copy("restored state", state, size)
                yield self._call(number, state)
                # A call must need nothing but the state.
                yield copy("scratch", "poison", self._program.scratch_bytes)
                state = "restored state"
            yield self._call(number, state)
        if records_state:
            yield copy(Within("states", len(self._inputs) * size), state, size)

    def _call(self, number: int, state: str) -> DriverCall:
        program = self._program
        arguments: tuple[str | Within | int, ...] = (
            *(Within(name, offsets[number]) for name, offsets in self._offsets.items()),
            *[self._frames[number]] * program.is_stream,
            *(state if each.name == "state" else each.name for each in program.memories),
            *[COUNTERS] * (program.counters is not None),
        )
        return DriverCall(self._functions[program.symbol], arguments)

    def _frames_of(self, inputs: Arrays) -> int:
        ports = self._program.arguments
        return next(
            (inputs[p.name].shape[p.time_axis] for p in ports if p.time_axis is not None), 1
        )

    def _shape(self, port: PortRecord, number: int) -> list[int]:
        return [
            self._frames[number] if a == port.time_axis else n for a, n in enumerate(port.shape)
        ]

    def _sizes(self, port: PortRecord) -> list[int]:
        return [port.size_bytes * (1 if port.time_axis is None else n) for n in self._frames]

    def _lay_out(self, port: PortRecord) -> list[int]:
        """The offset of each call's tensor."""
        ends = list(accumulate(self._sizes(port), initial=0))
        return ends[:-1] if self._placement is Placement.END else [ends[-1] - e for e in ends[1:]]

    def _port_buffer(self, name: str) -> DriverBuffer:
        port = self._ports[name]
        poison = POISON[port.dtype]
        if name.startswith("input "):
            order = 1 if self._placement is Placement.END else -1
            content = b"".join(each[port.name].tobytes() for each in self._inputs[::order])
        else:
            content = poison * (sum(self._sizes(port)) // len(poison))
        return DriverBuffer(name, content, poison, self._placement.offset(len(poison)))

    def _tensor(self, report: Report, name: str, number: int) -> Array:
        port, offset = self._ports[name], self._offsets[name][number]
        return np.ndarray(
            self._shape(port, number), port.dtype.numpy_name, report.contents[name], offset
        )

    def _other_buffers(self, state: Arrays | None) -> Iterator[DriverBuffer]:
        program, graph = self._program, self._graph
        for memory in program.memories:
            yield self._memory(memory, state if memory.name == "state" else None)
        if graph.trained:
            poison = POISON[graph.flat_weights.dtype]
            offset = self._placement.offset(len(poison))
            yield DriverBuffer("flat", graph.joined_weights().tobytes(), poison, offset)
        if program.counters is not None:
            word = np.dtype(np.uint64).itemsize
            zeros, fill = bytes(word * len(program.counters)), (self._poison * 2)[:word]
            yield DriverBuffer(COUNTERS, zeros, fill, self._placement.offset(word))

    def _memory(self, memory: CallerMemory, state: Arrays | None = None) -> DriverBuffer:
        name, size, alignment = memory
        content = (self._poison * -(-size // len(self._poison)))[:size]
        if state:
            filled = bytearray(content)
            for part in self._program.state or ():
                own = state[part.name].tobytes()
                filled[part.offset_bytes : part.offset_bytes + len(own)] = own
            content = bytes(filled)
        # It can end at a guard page and be aligned only if the alignment divides its size.
        offset = self._placement.offset(alignment) if size % alignment == 0 else alignment
        return DriverBuffer(name, content, self._poison, offset)

    def _work(self) -> int:
        graph, program = self._graph, self._program
        times = len(self._frames)
        if program.is_stream:
            times = Timeline(graph).most_silence + 2 * max(self._frames)
            times += sum(max(each, _LEAST_FRAMES_OF_WORK) for each in self._frames)
        return work_of(graph) * times + program.state_bytes + program.weights_bytes


def typical_call(program: ProgramRecord, graph: Graph, function: int, frames: int) -> Calls:
    """One call on seeded inputs, with so many frames if it is a stream."""
    random, inputs = np.random.default_rng(0), {}
    for port in program.arguments:
        shape = [frames if axis == port.time_axis else n for axis, n in enumerate(port.shape)]
        inputs[port.name] = random.uniform(-1, 1, shape).astype(port.dtype.numpy_name)
    return Calls(program, graph, function, [made_solvable(graph, inputs)], Placement.START)
