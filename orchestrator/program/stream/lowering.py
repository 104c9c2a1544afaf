"""Lowers a stream's steps to the primitives for one frame.

Most ops lower as ever, with 1 for the length of time. One that looks back is given its window of
a `History`. Padding before the signal becomes a *mask*, which holds a tensor at the padding's
value until its first frame. A mask is a variable that is 0 at first, and that the reset sets to 1.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from orchestrator.dtypes import DType
from orchestrator.ir.expr import select
from orchestrator.program import primitives
from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.layout import BroadcastTo, Reshape, Slice
from orchestrator.program.ops.padding import Pad
from orchestrator.program.ops.recurrent import Recurrent
from orchestrator.program.ops.windowed.pooling import MaxPool
from orchestrator.program.passes.rewriting import Assignment
from orchestrator.program.primitives import Constant, Input, Value
from orchestrator.program.stream.cells import lower_cell
from orchestrator.program.stream.discovery import TO_THE_END, with_bounds
from orchestrator.program.stream.timing import (
    SLIDING,
    Timeline,
    TimeWindow,
    runs_along_time,
    window_of,
)


class FrameLowering:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._timeline = graph, Timeline(graph)
        self.assignments: list[tuple[Assignment, Value, Step]] = []
        """What a reset puts in each variable so far, and the step that needs it."""
        self._histories: dict[Hashable, Value] = {}
        self._masks: dict[tuple[int, DType], Value] = {}
        self._frames_kept: dict[Hashable, int] = {}
        for step in graph.live_steps():
            if history := self._timeline.history_of(step):
                key = self._ring_key(step)
                self._frames_kept[key] = max(self._frames_kept.get(key, 0), history + 1)

    def lower(self, step: Step, args: Sequence[Value]) -> Value:
        graph, op = self._graph, step.op
        if step.name not in graph.time_axes:
            return op.lower(args)
        if isinstance(op, Recurrent) and runs_along_time(graph, step):
            return self._recurrence(step, op, args)
        if window := window_of(graph, step):
            return self._for_one_frame(step).lower([self._taps(step, window, args), *args[1:]])
        if isinstance(op, Reshape | BroadcastTo):
            op = op.model_copy(update={"shape": graph.in_one_frame(step.name).shape})
        return op.lower(args)

    def _for_one_frame(self, step: Step) -> Op:
        """The op as it applies to the taps of one window."""
        op, axis = step.op, self._graph.time_axes[step.name]
        shapes = [each.shape for each in self._graph.arg_tensors(step)]
        if isinstance(op, Slice):
            return with_bounds(op, shapes[0], axis, 0, TO_THE_END)
        if isinstance(op, Pad):
            return op.model_copy(update={"pads": _without_axis(op.pads, axis)})
        assert isinstance(op, SLIDING)
        slides = op.slides_for(shapes)
        pads = op.per_axis("pads", len(slides), 0)
        keys: dict[str, Any] = {"auto_pad": None}
        if op.auto_pad:
            pads = (*(each.before for each in slides), *(max(each.after, 0) for each in slides))
            keys |= {"ceil_mode": False} if "ceil_mode" in dict(op) else {}
        dilations = tuple(1 if at == axis else s.dilation for at, s in enumerate(slides, 2))
        keys |= {"pads": _without_axis(pads, axis - 2), "dilations": dilations}
        return op.model_copy(update=keys)

    def _taps(self, step: Step, window: TimeWindow, args: Sequence[Value]) -> Value:
        if not (history := self._timeline.history_of(step)):
            return self._padded(step, window, args)
        key, axis = self._ring_key(step), self._graph.time_axes[step.name]
        if key not in self._histories:
            x = self._padded(step, window, args)
            self._histories[key] = _history(x, axis, self._frames_kept[key])
        oldest = self._frames_kept[key] - 1 - history
        step_size = window.dilation if window.taps > 1 else 1
        return primitives.slice_axis(self._histories[key], axis, oldest, window.taps, step_size)

    def _ring_key(self, step: Step) -> Hashable:
        """Steps share a ring if they read the same tensor, with the same padding before it."""
        window = window_of(self._graph, step)
        return step.args[0], _fill(step) if window and window.before > 0 else None

    def _padded(self, step: Step, window: TimeWindow, args: Sequence[Value]) -> Value:
        x, fill = args[0], _fill(step)
        # Before the signal, an input is silent anyway.
        if window.before <= 0 or (fill == 0 and step.args[0] in self._graph.inputs):
            return x
        if isinstance(fill, str):
            value = primitives.reshape(args[1], ())
        else:
            value = primitives.constant(max(fill, x.dtype.limits[0]), x.dtype, str(fill))
        return primitives.elementwise(
            lambda mask, x, fill: select(mask > 0, x, fill), self._mask(step, x.dtype), x, value
        )

    def _mask(self, step: Step, dtype: DType) -> Value:
        silence = self._timeline.silence_before(step)
        if (silence, dtype) not in self._masks:
            mask: Value = Input(dtype, (1,), (), f"mask {len(self._masks)}")
            one = primitives.constant(1, dtype, "1")
            self.assignments.append((Assignment(mask, max(silence, 0)), one, step))
            if silence < 0:  # The tensor starts after the reset, so the mask is delayed.
                mask = primitives.slice_axis(primitives.history(mask, 0, 1 - silence), 0, 0, 1)
            self._masks[silence, dtype] = primitives.reshape(mask, ())
        return self._masks[silence, dtype]

    def _recurrence(self, step: Step, op: Recurrent, args: Sequence[Value]) -> Value:
        x, (cell, weights, first_slots) = args[0], lower_cell(op, args)
        results: list[Value] = []
        for row, first in enumerate(first_slots):
            slots = Input(x.dtype, first.shape, (), f"state of {step.name}")
            for when in (math.inf, self._timeline.silence_before(step)):
                self.assignments.append((Assignment(slots, when), first, step))
            own = primitives.reshape(primitives.slice_axis(x, 1, row, 1), x.shape[2:])
            shape = (1, 1, cell.results * cell.size)
            results.append(primitives.Recurrence(x.dtype, shape, (own, slots, *weights), cell))
        return primitives.concat(results, 1)


def without_gather(value: Value, new: Mapping[Value, Value]) -> Value | None:
    """A rule for `rewrite`. With time in the lanes, a gather by known indices copies whole rows."""
    if not isinstance(value, primitives.Gather):
        return None
    table, indices = (new[each] for each in value.operands)
    if not isinstance(indices, Constant) or indices.array.size != indices.shape[value.axis]:
        return None
    rows = [primitives.slice_axis(table, value.axis, int(each), 1) for each in indices.array.flat]
    return primitives.broadcast(primitives.concat(rows, value.axis), value.shape)


def _history(x: Value, axis: int, frames: int) -> Value:
    if len(x.shape) < 4:
        return primitives.history(x, axis, frames)
    # A convolution over further axes reads its windows channels last.
    order = (0, *range(2, len(x.shape)), 1)
    kept = primitives.history(primitives.transpose(x, order), order.index(axis), frames)
    return primitives.transpose(kept, primitives.inverse_order(order))


def _fill(step: Step) -> str | float:
    """What the step pads with: a number, or the name of a tensor."""
    if isinstance(step.op, Pad) and len(step.args) > 1:
        return step.args[1]
    return -math.inf if isinstance(step.op, MaxPool) else 0


def _without_axis(pads: Sequence[int], axis: int) -> tuple[int, ...]:
    return tuple(0 if at % (len(pads) // 2) == axis else each for at, each in enumerate(pads))
