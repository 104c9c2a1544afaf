"""Puts a stream's call and its reset together, around the calls of one pass."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.frames import RING_MARGIN, SPAN, Memory
from orchestrator.program.buffers import (
    Address,
    Allocator,
    Argument,
    Buffer,
    Temporary,
    View,
    Weights,
    temporary_for,
)
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.passes.bufferization import bufferize, copy_call
from orchestrator.program.passes.fusion import Fused
from orchestrator.program.primitives import Map
from orchestrator.program.schedule import Body, Call, FrameLoop, RingPlace, Transfer
from orchestrator.program.stream.staging import Staging


class StreamAssembly:
    def __init__(
        self,
        graph: Graph,
        per_call: Fused,
        per_frame: Fused,
        packed: Sequence[View],
        variables: Iterable[View],
        state: Allocator,
    ) -> None:
        """It adds the rings to `state`."""
        self._graph, self._per_call, self._packed, self._state = graph, per_call, packed, state
        self._handed_on = list(map(temporary_for, per_call.lowered.outputs))
        inputs = [_temporary(graph.in_one_frame(name)) for name in graph.signals]
        outputs = list(map(temporary_for, per_frame.lowered.outputs))
        calls, _ = bufferize(per_frame, [*inputs, *variables, *packed, *self._handed_on], outputs)
        self._lane_type = _lane_type(per_frame)
        staging = Staging(self._lane_type, calls, inputs, outputs, self._handed_on, state)
        self._pass, self._rings = staging.calls, staging.rings
        self._inputs, self._outputs = (list(map(staging.rows_of, v)) for v in (inputs, outputs))

    def call(self) -> Body:
        graph = self._graph
        positions = {name: position for position, name in enumerate(graph.inputs)}
        knobs = [_view(Argument(positions[name]), graph.inputs[name]) for name in graph.knobs]
        reads = [
            self._transfer(name, positions[name], rows)
            for name, rows in zip(graph.signals, self._inputs, strict=True)
        ]
        writes = [
            self._transfer(name, position, rows)
            for position, (name, rows) in enumerate(
                zip(graph.outputs, self._outputs, strict=True), len(graph.inputs)
            )
        ]
        loop = FrameLoop(self._lane_type, None, self._pass, self._rings, (*reads,), (*writes,))
        return (*self._prologue(knobs), loop)

    def reset(self, assignments: Sequence[tuple[float, Call]]) -> Body:
        """`assignments` has each one's call, after the frames of silence that must follow it.

        Under endless silence each tensor has one value, so a single frame fills all rings. Only
        what has a start of its own within the lead, such as an LSTM, needs real frames.
        """
        whole = View.of_whole(Memory.STATE, DType.U8, (self._state.size,))
        if self._state.alignment >= DType.I32.size:
            whole = View.of_whole(Memory.STATE, DType.I32, (whole.extent // DType.I32.size,))
        body = [_zeros_to(whole)] if self._state.size else []
        body += [call for left, call in assignments if left == math.inf]
        starts = sorted({int(left) for left, _ in assignments if left < math.inf} | {0})[::-1]
        frames: list[Call | FrameLoop] = []
        silence = tuple(map(_zeros_to, self._inputs))
        if self._rings:
            frames.append(FrameLoop(self._lane_type, 1, (*silence, *self._pass_that_fills_rings())))
        for start, next_start in pairwise([*starts, 0]):
            frames += [call for left, call in assignments if left == start]
            if count := start - next_start:
                frames.append(FrameLoop(self._lane_type, count, silence + self._pass, self._rings))
        if not self._rings and starts == [0]:
            return tuple(body)
        zeros = [_temporary(self._graph.inputs[name]) for name in self._graph.knobs]
        return (*body, *map(_zeros_to, zeros), *self._prologue(zeros), *frames)

    def _prologue(self, knobs: Sequence[View]) -> Body:
        return bufferize(self._per_call, [*knobs, *self._packed], self._handed_on)[0]

    def _transfer(self, name: str, position: int, rows: View) -> Transfer:
        shape, axis = self._graph.tensors[name].shape, self._graph.time_axes[name]
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        return Transfer(position, rows.address, rows.dtype, outer, inner)

    def _pass_that_fills_rings(self) -> Iterator[Call]:
        written = (call.rings[-1] for call in self._pass)
        last_writers = {access.ring: index for index, access in enumerate(written) if access}
        filled_after = {index: ring for ring, index in last_writers.items()}
        for index, call in enumerate(self._pass):
            yield call
            if index in filled_after:
                yield _fill(filled_after[index])


def _view(buffer: Buffer, tensor: Tensor) -> View:
    return View.of_whole(buffer, tensor.dtype.in_memory, tensor.shape)


def _temporary(tensor: Tensor) -> View:
    return _view(Temporary(tensor.bytes), tensor)


def _fill(ring: RingPlace) -> Call:
    """Copies the first frame of each row to all the others, and to the mirror."""
    pitch, shape = ring.length + RING_MARGIN, (ring.rows, ring.length + SPAN - 1)
    first, second = (Address(Memory.STATE, ring.offset + n * ring.dtype.size) for n in (0, 1))
    return copy_call(
        View(shape, (pitch, 0), ring.dtype, first), View(shape, (pitch, 1), ring.dtype, second)
    )


def _zeros_to(target: View) -> Call:
    zero = Weights.of("0", np.zeros((), target.dtype.numpy_name))
    return copy_call(View.of_whole(zero, target.dtype, ()), target)


def _lane_type(per_frame: Fused) -> DType | None:
    """Vectors of two kinds of float would leave lanes idle in the narrower one."""
    values = per_frame.lowered.values
    floats = {each.dtype for each in values if each.dtype.is_float}
    floats.update(*(each.function.float_types for each in values if isinstance(each, Map)))
    return None if len(floats) > 1 else next(iter(floats), DType.I32)
