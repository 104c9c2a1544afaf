"""Cuts a large computation into parts that can be evaluated one after another.

The reference holds several float64 copies of each tensor. In parts, those take the same memory
however large the tensors are.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.layout import Reshape
from orchestrator.reference.kernels import Array

MOST_ELEMENTS = 1 << 18

Index = tuple[Any, ...]
_WHOLE: Index = (...,)


class Piece(NamedTuple):
    """Of one step: where in its result, and what that needs of each arg."""

    result: Index
    args: list[Index]


@dataclass(frozen=True)
class Slab:
    """A graph that computes a part of another's outputs from a part of its inputs."""

    graph: Graph
    cuts: Mapping[str, Index]

    def index(self, name: str) -> Index:
        return self.cuts.get(name, _WHOLE)

    def part(self, name: str, whole: Array) -> Array:
        """A view."""
        return whole[self.index(name)]

    def label(self, name: str) -> str:
        """Of its part of a tensor, as numpy writes it."""
        if name not in self.cuts:
            return name
        *whole, span = self.cuts[name]
        return f"{name}[{':, ' * len(whole)}{span.start}:{span.stop}]"

    def inputs(self, whole: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self.part(name, whole[name]) for name in self.graph.inputs}


def pieces_of(op: Op, shapes: Sequence[Shape]) -> list[Piece]:
    """They cut the largest arg, such as a layer's weights. Empty if it is small or cannot be."""
    largest = max(range(len(shapes)), key=lambda position: math.prod(shapes[position]))
    if math.prod(shapes[largest]) <= MOST_ELEMENTS:
        return []
    shape = op.result_shape(shapes)
    for axis in _longest_first(shape):
        sources = op.source_axes(shapes, axis)
        if sources and sources[largest] is not None:
            return [
                Piece(_along(axis, span), [_along(source, span) for source in sources])
                for span in _spans(shape[axis], math.prod(shapes[largest]))
            ]
    return []


def slabs_of(graph: Graph) -> list[Slab]:
    """Together they give every element of every output."""
    if _largest_varying(graph) <= MOST_ELEMENTS:
        return [Slab(graph, {})]
    return [slab for name in graph.outputs for slab in _slabs_of_output(graph.only((name,)))]


def _slabs_of_output(graph: Graph) -> Iterator[Slab]:
    shape, size = graph.tensors[graph.outputs[0]].shape, _largest_varying(graph)
    for axis in _longest_first(shape) if size > MOST_ELEMENTS else ():
        if axes := _trace_axis(graph, axis):
            yield from (_cut(graph, axes, span) for span in _spans(shape[axis], size))
            return
    yield Slab(graph, {})


def _trace_axis(graph: Graph, axis: int) -> dict[str, int] | None:
    """Each tensor's axis that runs along this one of the output. None if a step mixes the
    elements along it, or a tensor is needed in two ways, as the tokens of attention are."""
    axes: dict[str, int | None] = {graph.outputs[0]: axis}
    for step in reversed(graph.steps):
        shapes, own = [graph.tensor_of(arg).shape for arg in step.args], axes[step.name]
        sources = [None] * len(shapes) if own is None else step.op.source_axes(shapes, own)
        if sources is None:
            return None
        for arg, source in zip(step.args, sources, strict=True):
            if isinstance(arg, str) and axes.setdefault(arg, source) != source:
                return None
    return {name: each for name, each in axes.items() if each is not None}


def _cut(graph: Graph, axes: Mapping[str, int], span: slice) -> Slab:
    cuts = {name: _along(axis, span) for name, axis in axes.items()}
    tensors = dict(graph.tensors)
    for name, axis in axes.items():
        shape = list(tensors[name].shape)
        shape[axis] = span.stop - span.start
        tensors[name] = Tensor(graph.dtype, tuple(shape))

    def resized(step: Step) -> Step:
        if not isinstance(step.op, Reshape):
            return step
        return replace(step, op=step.op.model_copy(update={"shape": tensors[step.name].shape}))

    inputs = {name: tensors[name] for name in graph.inputs}
    constants = {name: array[cuts.get(name, _WHOLE)] for name, array in graph.constants.items()}
    steps = tuple(map(resized, graph.steps))
    return Slab(Graph(inputs, constants, steps, graph.outputs, tensors), cuts)


def _largest_varying(graph: Graph) -> int:
    return max((graph.tensors[name].count for name in graph.varying_names()), default=0)


def _longest_first(shape: Shape) -> list[int]:
    return sorted((a for a, size in enumerate(shape) if size > 1), key=lambda a: -shape[a])


def _spans(length: int, elements: int) -> list[slice]:
    """Of an axis of this length, in a tensor of so many elements."""
    step = max(length * MOST_ELEMENTS // elements, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _along(axis: int | None, span: slice) -> Index:
    return _WHOLE if axis is None else (*[slice(None)] * axis, span)
