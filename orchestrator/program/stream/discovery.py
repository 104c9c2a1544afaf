"""Finds the time axes of a graph, and makes its steps right for a signal of any length.

An importer needs whole shapes, so it is given a long signal of an odd length, the *probe*. Near
that length, a number in a step counts from the signal's end; far below it, from the start. A
second probe, a little longer, shows whether that is true.
"""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step
from orchestrator.program.inference import infer
from orchestrator.program.ops.base import resolve_axes
from orchestrator.program.ops.layout import BroadcastTo, Concat, Reshape, Slice, Tile
from orchestrator.program.ops.padding import Pad
from orchestrator.program.ops.recurrent import Recurrent
from orchestrator.program.stream.carried_state import without_carried_state
from orchestrator.program.stream.timing import (
    FIX_THE_LENGTH,
    MAX_HISTORY,
    CannotStream,
    Timeline,
    window_of,
)

LONG_PROBE, SHORT_PROBE = 4 * MAX_HISTORY + 29, 2053
"""The long one has room for any history, and the short one for large frames."""
_ANY_LENGTH = 10**8
"""An end of a slice from here on is an exporter's way to say that there is none."""
TO_THE_END = 2**63 - 1
_SEE_THE_LIST = f"docs/streams.md lists what can stream; or {FIX_THE_LENGTH}"


def as_stream(probe: Graph, input_axes: Mapping[str, int], is_literal: bool = False) -> Graph:
    """`probe` is the graph for a signal of a probe's length. If it `is_literal`, none of its slices
    has been computed from that length. Raises a Mistake."""
    graph, carriers = without_carried_state(probe)
    axes, steps = dict(input_axes), []
    graph = replace(graph, time_axes=axes)
    for step in graph.live_steps():
        step = _concat_as_pad(graph, _tile_as_broadcast(graph, step))
        if (axis := _time_axis(graph, step)) is not None:
            axes[step.name] = axis
            step = _with_relative_bounds(graph, step, is_literal)
        steps.append(step)
    if strays := [name for name in carriers if axes.get(name) != 0]:
        raise CannotStream(graph, strays[0], "keeps state, but not along time", _SEE_THE_LIST)
    kept = {*graph.inputs, *graph.constants, *(step.name for step in steps)}
    tensors = {name: tensor for name, tensor in graph.tensors.items() if name in kept}
    graph = replace(graph, steps=tuple(steps), tensors=tensors)
    timeline = Timeline(graph)
    return at_length(graph, timeline.lead + timeline.fewest_frames)


def at_length(graph: Graph, length: int) -> Graph:
    """The same stream, for a whole signal of so many frames, which include the lead."""
    axes, tensors = graph.time_axes, dict(graph.tensors)
    first = graph.signals[0]
    growth = length - tensors[first].shape[axes[first]]
    for name, axis in axes.items():
        tensors[name] = tensors[name].resized(axis, tensors[name].shape[axis] + growth)
    steps = []
    for step in graph.steps:
        if step.name in axes and isinstance(step.op, Reshape | BroadcastTo):
            step = replace(step, op=step.op.model_copy(update={"shape": tensors[step.name].shape}))
        if infer(step, tensors, graph.dtype) != tensors[step.name]:
            raise CannotStream(graph, step.name, "depends on the signal's length", _SEE_THE_LIST)
        steps.append(step)
    inputs = {name: tensors[name] for name in graph.inputs}
    return replace(graph, inputs=inputs, steps=tuple(steps), tensors=tensors)


def check_same(stream: Graph, other: Graph) -> None:
    """The two come from probes of different lengths. Raises a Mistake if that still shows."""
    for step, twin in zip(stream.steps, other.steps, strict=False):
        constants = [name for name in step.names if name in stream.constants]
        if (
            step != twin
            or stream.tensors[step.name] != other.tensors[twin.name]
            or any(stream.constants[n].tobytes() != other.constants[n].tobytes() for n in constants)
        ):
            raise CannotStream(stream, step.name, "depends on the signal's length", _SEE_THE_LIST)


def _time_axis(graph: Graph, step: Step) -> int | None:
    op, shape = step.op, graph.tensors[step.name].shape
    shapes = [each.shape for each in graph.arg_tensors(step)]
    arg_axes = [graph.time_axes.get(arg) if isinstance(arg, str) else None for arg in step.args]
    first, *others = arg_axes
    if isinstance(op, BroadcastTo):
        return _broadcast_axis(graph, step, first)
    if all(axis is None for axis in arg_axes):
        return None
    is_recurrence = isinstance(op, Recurrent) and first == 0
    if all(axis is None for axis in others) and (is_recurrence or window_of(graph, step)):
        return first
    for axis in range(len(shape)):
        if shape[axis] > 1 and op.source_axes(shapes, axis) == arg_axes:
            return axis
    if isinstance(op, Reshape):
        hint = "keep time apart; with a batch of 1, the batch and time may be joined"
        raise CannotStream(graph, step.name, "joins time with another axis, or splits it", hint)
    raise CannotStream(graph, step.name, "does not treat each frame by itself", _SEE_THE_LIST)


def _broadcast_axis(graph: Graph, step: Step, of_arg: int | None) -> int | None:
    """A tensor without frames gets them if it is stretched to the length of one that has them."""
    shape, old = graph.tensors[step.name].shape, graph.arg_tensors(step)[0].shape
    old = (1,) * (added := len(shape) - len(old)) + old
    if of_arg is not None:
        return of_arg + added
    lengths = {graph.tensors[name].shape[axis] for name, axis in graph.time_axes.items()}
    return next((a for a, size in enumerate(shape) if size in lengths and old[a] == 1), None)


def _tile_as_broadcast(graph: Graph, step: Step) -> Step:
    """PyTorch's `repeat` is the usual way to give a knob to every frame."""
    if isinstance(step.op, Tile):
        pairs = zip(step.op.repeats, graph.arg_tensors(step)[0].shape, strict=True)
        if all(1 in pair for pair in pairs):
            return replace(step, op=BroadcastTo(shape=graph.tensors[step.name].shape))
    return step


def _concat_as_pad(graph: Graph, step: Step) -> Step:
    """Causal padding is often written as zeros, joined with the signal."""
    if not isinstance(step.op, Concat) or len(step.names) != 2:
        return step
    (first, signal), rank = step.names, len(graph.tensors[step.name].shape)
    axis = step.op.axis % rank
    is_baked = first in graph.constants and first not in graph.trained
    if graph.time_axes.get(signal) != axis or not is_baked or graph.constants[first].any():
        return step
    pads = [0] * (2 * rank)
    pads[axis] = graph.tensors[first].shape[axis]
    return Step(step.name, Pad(pads=tuple(pads), mode="constant"), (signal,))


def _with_relative_bounds(graph: Graph, step: Step, is_literal: bool) -> Step:
    """A slice along time then counts its start from the start, and its end from the end."""
    op = step.op
    if not isinstance(op, Slice) or not (window := window_of(graph, step)):
        return step
    shape, axis = graph.arg_tensors(step)[0].shape, graph.time_axes[step.name]
    if window.after == 0 and window.before == 1 - shape[axis]:
        hint = (
            "compute with every frame's result; "
            "if this is a layer's last state, list it under state or leave it out of outputs"
        )
        raise CannotStream(graph, step.name, "gives only its last frame", hint)
    start, end = _bounds(op, shape, axis)
    # An end that a model has computed from the length lies within the signal.
    least_fixed_end = 0 if is_literal else shape[axis] + 1
    is_fixed = least_fixed_end <= end < _ANY_LENGTH or (is_literal and start < 0)
    if is_fixed or -window.before - window.after > shape[axis] // 2:
        raise CannotStream(graph, step.name, "takes a fixed part of the signal", _SEE_THE_LIST)
    return replace(
        step, op=with_bounds(op, shape, axis, -window.before, window.after or TO_THE_END)
    )


def _axes_of(op: Slice, shape: Shape) -> tuple[int, ...]:
    count = len(op.axes or op.starts or op.ends or op.steps or ())
    return resolve_axes(op.axes or range(count), shape, "axes")


def _bounds(op: Slice, shape: Shape, axis: int) -> tuple[int, int]:
    starts, ends = (
        dict(zip(_axes_of(op, shape), each or (), strict=False)) for each in (op.starts, op.ends)
    )
    return starts.get(axis, 0), ends.get(axis, TO_THE_END)


def with_bounds(op: Slice, shape: Shape, axis: int, start: int, end: int) -> Slice:
    """The slice with other bounds along one axis, wherever it has any there."""
    axes = _axes_of(op, shape)
    changed = {
        key: tuple(new if each == axis else old for each, old in zip(axes, given, strict=True))
        for key, given, new in (("starts", op.starts, start), ("ends", op.ends, end))
        if given
    }
    return op.model_copy(update=changed)
