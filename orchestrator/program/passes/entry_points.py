"""Makes the calls of a program's functions: its own, and any `reset` and `pack`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orchestrator.ir.frames import Memory
from orchestrator.program.buffers import Allocator, Argument, View, Weights
from orchestrator.program.model import Program
from orchestrator.program.passes.bufferization import bufferize, copy_call
from orchestrator.program.passes.fusion import Fused, fuse
from orchestrator.program.passes.partitioning import Partition
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Constant
from orchestrator.program.schedule import Arena, Body, Call, Schedule, calls_of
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
    variables = {each: state.place(each) for each in lowered.variables}
    # An initial value is only read, so it stays where it is until each assignment copies it.
    preparation, initial = bufferize(parts.reset, packed)
    assigned = [
        (each.silence_left, copy_call(value, variables[each.variable]))
        for each, value in zip(lowered.assignments, initial, strict=True)
    ]
    inputs = dict(zip(graph.inputs, lowered.inputs, strict=True))
    kept = {name: variables[inputs[name]] for name in graph.state}
    if parts.frame:
        stream = StreamAssembly(graph, parts.call, parts.frame, packed, variables.values(), state)
        body, reset = stream.call(), (*preparation, *stream.reset(assigned))
    else:
        body = _call_with_state(program, parts.call, packed, kept)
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


def _call_with_state(
    program: Program, fused: Fused, packed: Sequence[View], state: dict[str, View]
) -> Body:
    """A state's next value is computed in its place if nothing needs the old one by then. Otherwise
    it is copied there last."""
    graph = program.graph
    ports = [
        View.of_whole(Argument(position), port.tensor.dtype.in_memory, port.tensor.shape)
        for position, port in enumerate((*program.arguments, *program.results))
    ]
    inputs = dict(zip(graph.arguments, ports, strict=False)) | state
    results = ports[len(graph.arguments) :]
    sources = [*(inputs[name] for name in graph.inputs), *packed]
    calls, outputs = bufferize(fused, sources, results)
    body: Body = calls
    for value, place in zip(outputs[len(results) :], state.values(), strict=True):
        body = _written_in_place(body, value, place) or (*body, copy_call(value, place))
    return body


def _written_in_place(body: Body, value: View, place: View) -> Body | None:
    """The body in which the call that computes `value` writes to `place` instead. No call reads
    that value. None if it has another layout, or if the old state is still needed by then."""
    if value.strides != place.strides:
        return None
    start, size = place.address.offset, place.extent * place.dtype.size
    for position, each in reversed(list(enumerate(body))):
        addresses = [address for call in calls_of((each,)) for address in call.arguments]
        if any(a.buffer is Memory.STATE and 0 <= a.offset - start < size for a in addresses):
            break
        if isinstance(each, Call) and each.arguments[-1] == value.address:
            moved = replace(each, arguments=(*each.arguments[:-1], place.address))
            return (*body[:position], moved, *body[position + 1 :])
    return None


def _baked(pack: Fused, places: Sequence[View], size: int) -> Weights | None:
    """Without trained weights there are only constants to pack, which numpy can do."""
    content = np.zeros(size, np.uint8)
    for constant, place in zip(pack.lowered.outputs, places, strict=True):
        assert isinstance(constant, Constant)
        own = np.frombuffer(Weights.of(constant.name, constant.array).content(), np.uint8)
        content[place.address.offset :][: len(own)] = own
    return Weights.of("weights", content) if size else None
