"""Builds the driver's case for one call of a program, and reads the outputs from its report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.manifest import PortRecord, ProgramRecord
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.stored import load_reference
from orchestrator.reference.kernels import Array
from orchestrator.verify.cases.counters import COUNTERS
from orchestrator.verify.cases.operands import POISON, Placement
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall, Report

_MAX_SCRATCH_ALIGNMENT = 64
_MAX_SCRATCH_BYTES = 1 << 34
_WORK_OF_A_CALL = 20_000
"""The driver's overhead for filling the stack and the pages around each buffer."""


def load_graph(program: ProgramRecord, files: Mapping[str, bytes]) -> Graph:
    """The program's stored graph. Raises a BuildError if it does not match the manifest."""

    def described(ports: Sequence[PortRecord]) -> list[tuple[str, Tensor]]:
        return [(port.name, Tensor(port.dtype, tuple(port.shape))) for port in ports]

    graph = load_reference(program.name, files)
    results = [(name, graph.tensors[name]) for name in graph.outputs]
    if (
        described(program.arguments) != list(graph.inputs.items())
        or described(program.results) != results
        or not 0 < program.scratch_alignment <= _MAX_SCRATCH_ALIGNMENT
        or program.scratch_bytes > _MAX_SCRATCH_BYTES
    ):
        raise BuildError("the manifest does not match its graph")
    return graph


def work_of(graph: Graph) -> int:
    """The cost of one call: its arithmetic, plus one for each element of every tensor."""
    return sum(map(graph.flops, graph.live_steps())) + sum(t.count for t in graph.tensors.values())


class Caller:
    def __init__(self, program: ProgramRecord, graph: Graph, function: int) -> None:
        self._program, self._graph, self._function = program, graph, function
        self._work = work_of(graph) + _WORK_OF_A_CALL

    def case(self, inputs: Mapping[str, Array], placement: Placement) -> Case:
        buffers = tuple(self._buffers(inputs, placement))
        call = DriverCall(self._function, tuple(buffer.name for buffer in buffers))
        return Case(buffers, (call,), self._work, self._program.stack_bytes)

    def outputs(self, report: Report) -> dict[str, Array]:
        return {name: self._content(report, "output", name) for name in self._graph.outputs}

    def inputs_afterwards(self, report: Report) -> dict[str, Array]:
        return {name: self._content(report, "input", name) for name in self._graph.inputs}

    def _content(self, report: Report, role: str, name: str) -> Array:
        tensor = self._graph.tensors[name]
        flat = np.frombuffer(report.contents[f"{role} {name}"], tensor.dtype.numpy_name)
        return flat.reshape(tensor.shape)

    def _buffers(self, inputs: Mapping[str, Array], placement: Placement) -> Iterator[DriverBuffer]:
        program, graph = self._program, self._graph
        for role, names in (("input", inputs), ("output", graph.outputs)):
            for name in names:
                tensor = graph.tensors[name]
                poison = POISON[tensor.dtype]
                content = inputs[name].tobytes() if role == "input" else poison * tensor.count
                yield DriverBuffer(f"{role} {name}", content, poison, placement.offset(len(poison)))
        poison = POISON[graph.dtype]
        size, alignment = program.scratch_bytes, program.scratch_alignment
        # Scratch can end at a guard page and be aligned only if the alignment divides its size.
        offset = placement.offset(alignment) if size % alignment == 0 else alignment
        elements = (size + len(poison) - 1) // len(poison)
        yield DriverBuffer("scratch", (poison * elements)[:size], poison, offset)
        if program.counters is not None:
            word = np.dtype(np.uint64).itemsize
            zeros, fill = bytes(word * len(program.counters)), (poison * 2)[:word]
            yield DriverBuffer(COUNTERS, zeros, fill, placement.offset(word))
