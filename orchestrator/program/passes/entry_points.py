"""Makes the calls of a program's functions: its own, and any `reset` and `pack`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orchestrator.ir.frames import Memory
from orchestrator.ir.strides import tight_strides
from orchestrator.program.buffers import Allocator, Argument, View, Weights
from orchestrator.program.graph import Graph
from orchestrator.program.model import Program
from orchestrator.program.passes.bufferization import bufferize, copy_call
from orchestrator.program.passes.fusion import Fused, fuse
from orchestrator.program.passes.partitioning import Partition
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.passes.state_updates import extension_of, with_update
from orchestrator.program.primitives import Constant, Value
from orchestrator.program.schedule import Arena, Body, Schedule
from orchestrator.program.stream.assembly import StreamAssembly


class FusedParts(NamedTuple):
    """Those of a `Partition`."""

    pack: Fused
    call: Fused
    frame: Fused | None
    reset: Fused

    @classmethod
    def of(cls, parts: Partition) -> "FusedParts":
        frame = fuse(parts.frame, for_frames=True) if parts.frame else None
        return cls(fuse(parts.pack), fuse(parts.call), frame, fuse(parts.reset))


def make_calls(program: Program, parts: FusedParts, lowered: Lowered) -> Schedule:
    """`lowered` is the whole from which the parts were taken."""
    graph, weights, state = program.graph, Allocator(Memory.WEIGHTS), Allocator(Memory.STATE)
    packed = [weights.place(each) for each in parts.pack.lowered.outputs]
    inputs = dict(zip(graph.inputs, lowered.inputs, strict=True))
    extensions = _extensions(graph, parts)
    held = {inputs[name]: each for name, each in extensions.items()}
    variables = {each: state.place(each, held.get(each)) for each in lowered.variables}
    # An initial value is only read, so it stays where it is until each assignment copies it.
    preparation, initial = bufferize(parts.reset, packed)
    assigned = [
        (each.silence_left, copy_call(value, variables[each.variable]))
        for each, value in zip(lowered.assignments, initial, strict=True)
    ]
    kept = {name: variables[inputs[name]] for name in graph.state}
    if parts.frame:
        stream = StreamAssembly(graph, parts.call, parts.frame, packed, variables.values(), state)
        body, reset = stream.call(), (*preparation, *stream.reset(assigned))
    else:
        body = _call_with_state(program, parts.call, packed, kept, extensions)
        reset = (*preparation, *(call for _, call in assigned))
    schedule = Schedule(
        program,
        body,
        reset=reset if program.has_state else None,
        state=Arena(state.size, state.alignment),
        state_offsets={name: view.address.offset for name, view in kept.items()},
    )
    if not graph.trained:
        return replace(schedule, baked=_baked(parts.pack, packed, weights.size))
    flat = View.of_whole(Argument(0), graph.flat_weights.dtype, graph.flat_weights.shape)
    pack, _ = bufferize(parts.pack, [flat], packed)
    return replace(schedule, pack=pack, weights=Arena(weights.size, weights.alignment))


def _extensions(graph: Graph, parts: FusedParts) -> dict[str, Value]:
    """For each state of a program that is no stream, the value that its memory holds."""
    if parts.frame:
        return {}
    call = parts.call.lowered
    inputs = dict(zip(graph.inputs, call.inputs, strict=False))
    return {name: extension_of(inputs[name], call) for name in graph.state}


def _call_with_state(
    program: Program,
    fused: Fused,
    packed: Sequence[View],
    state: Mapping[str, View],
    extensions: Mapping[str, Value],
) -> Body:
    graph = program.graph
    ports = [
        View.of_whole(Argument(position), port.tensor.dtype.in_memory, port.tensor.shape)
        for position, port in enumerate((*program.arguments, *program.results))
    ]
    inputs = dict(zip(graph.arguments, ports, strict=False)) | dict(state)
    results = ports[len(graph.arguments) :]
    sources = [*(inputs[name] for name in graph.inputs), *packed]
    rooms = {
        each: View(each.shape, tight_strides(each.shape), each.dtype, state[name].address)
        for name, each in extensions.items()
    }
    calls, outputs = bufferize(fused, sources, results, rooms)
    body: Body = calls
    for value, name in zip(outputs[len(results) :], state, strict=True):
        body = with_update(body, value, state[name], rooms[extensions[name]])
    return body


def _baked(pack: Fused, places: Sequence[View], size: int) -> Weights | None:
    """Without trained weights there are only constants to pack, which numpy can do."""
    content = np.zeros(size, np.uint8)
    for constant, place in zip(pack.lowered.outputs, places, strict=True):
        assert isinstance(constant, Constant)
        own = np.frombuffer(Weights.of(constant.name, constant.array).content(), np.uint8)
        content[place.address.offset :][: len(own)] = own
    return Weights.of("weights", content) if size else None
