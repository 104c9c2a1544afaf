"""A program with state, or a stream, as a pure graph that can be judged like any other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from orchestrator.dtypes import TENSOR_TYPES
from orchestrator.ir.expr import Expr
from orchestrator.ir.math.decay import least_recurrent_state, least_state
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.importers.naming import FreshNames
from orchestrator.program.inference import infer
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.program.ops.layout import Slice
from orchestrator.program.ops.padding import Pad
from orchestrator.program.stream.discovery import at_length
from orchestrator.program.stream.timing import Timeline, runs_along_time
from orchestrator.reference.kernels import Array


class _CutOff(Elementwise):
    """Its arg, of which the code may have cut off so much. No recipe can name this op."""

    name = "cut_off"
    types = TENSOR_TYPES
    keeps_finite = True
    eps_lost: float

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0]

    def evaluate(self, args: Sequence[Array]) -> Array:
        return args[0]

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        return np.where(result == 0, 0, self.eps_lost)

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


def _cut_off(name: str, source: str, tensor: Tensor, lost: float) -> Step:
    eps = float(np.finfo(tensor.dtype.numpy_name).eps) if lost else 1
    return Step(name, _CutOff(eps_lost=lost / eps), (source,))


def states_afterwards(graph: Graph) -> dict[str, str]:
    """The name of each state's output in `one_call`."""
    fresh_name = FreshNames(graph.tensors)
    return {name: fresh_name(f"state {name}") for name in graph.state}


def one_call(graph: Graph) -> Graph:
    """Its outputs are the results, and then the state after the call."""
    tensors, steps, afterwards = dict(graph.tensors), list(graph.steps), states_afterwards(graph)
    for name, own in afterwards.items():
        tensors[own] = tensor = graph.inputs[name]
        lost = least_state(tensor.dtype) if tensor.dtype.is_float else 0
        steps.append(_cut_off(own, graph.state[name].next, tensor, lost))
    if model := graph.model:
        models_names = dict(zip(graph.outputs, model.outputs, strict=True))
        sources = [*graph.results, *(each.next for each in graph.state.values())]
        model = replace(model, outputs=tuple(models_names[name] for name in sources))
    outputs = (*graph.results, *afterwards.values())
    return Graph(graph.inputs, graph.constants, tuple(steps), outputs, tensors, model)


def whole_signal(stream: Graph, frames: int) -> Graph:
    """From so many frames after a reset to as many frames of each output, all at once."""
    timeline = Timeline(stream)
    lead, computed = timeline.lead, max(frames, timeline.fewest_frames)
    graph = at_length(stream, lead + computed)
    fresh_name, steps = FreshNames(graph.tensors), list[Step]()
    signals = graph.signals
    inner = {name: fresh_name(f"all of {name}") for name in (*signals, *graph.outputs)}
    inputs = dict(graph.inputs)
    for name in signals:
        axis, rank = graph.time_axes[name], len(inputs[name].shape)
        pads = [0] * (2 * rank)
        pads[axis], pads[rank + axis] = lead, computed - frames
        steps.append(Step(inner[name], Pad(pads=tuple(pads), mode="constant"), (name,)))
        inputs[name] = inputs[name].resized(axis, frames)
    for step in graph.steps:
        own = replace(step, name=inner.get(step.name, step.name), args=_renamed(step, inner))
        if runs_along_time(graph, step):
            # A cell that forgets nothing adds up all that was cut off.
            tensor, exact = graph.tensors[step.name], fresh_name(f"exact {step.name}")
            lost = least_recurrent_state(tensor.dtype) * tensor.shape[0]
            steps += [replace(own, name=exact), _cut_off(own.name, exact, tensor, lost)]
        else:
            steps.append(own)
    for name in (each for each in graph.outputs if each not in inputs):
        axis = graph.time_axes[name]
        start = graph.tensors[name].shape[axis] - computed
        last = Slice(starts=(start,), ends=(start + frames,), axes=(axis,), steps=None)
        steps.append(Step(name, last, (inner[name],)))
    tensors = inputs | {name: graph.tensors[name] for name in graph.constants}
    for step in steps:
        tensors[step.name] = infer(step, tensors, graph.dtype)
    return replace(graph, inputs=inputs, steps=tuple(steps), tensors=tensors, time_axes={})


def _renamed(step: Step, names: Mapping[str, str]) -> tuple[str | float, ...]:
    return tuple(names.get(arg, arg) if isinstance(arg, str) else arg for arg in step.args)
