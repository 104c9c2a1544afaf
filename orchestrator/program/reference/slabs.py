"""Cuts a large computation into parts that can be evaluated one after another.

The reference holds several float64 copies of each tensor. Working in parts bounds that memory,
however large the tensors are. A slab is a part of a whole graph, and a piece is a part of one step.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.layout import Reshape
from orchestrator.reference.kernels import Array

MOST_ELEMENTS = 1 << 18

Index = tuple[Any, ...]
_WHOLE: Index = (...,)


class Piece(NamedTuple):
    """A part of one step: an index into its result, and the index into each arg that this needs."""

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
        """This slab's part of a tensor, as a view."""
        return whole[self.index(name)]

    def label(self, name: str) -> str:
        """The name of this slab's part of a tensor, in numpy's notation: `y[:, 0:64]`."""
        if name not in self.cuts:
            return name
        *whole, span = self.cuts[name]
        return f"{name}[{':, ' * len(whole)}{span.start}:{span.stop}]"

    def inputs(self, whole: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self.part(name, whole[name]) for name in self.graph.inputs}


def pieces_of(op: Op, shapes: Sequence[Shape]) -> list[Piece]:
    """Splits a step so that its largest arg, such as a layer's weights, is cut. Returns no pieces
    if that arg is small or cannot be cut."""
    largest = max(range(len(shapes)), key=lambda position: math.prod(shapes[position]))
    if math.prod(shapes[largest]) <= MOST_ELEMENTS:
        return []
    shape = op.result_shape(shapes)
    for axis in _longest_first(shape):
        sources = op.source_axes(shapes, axis)
        if sources and sources[largest] is not None:
            return [
                Piece(_along(axis, span), [_along(source, span) for source in sources])
                for span in spans_along(shape[axis], math.prod(shapes[largest]))
            ]
    return []


def slabs_of(graph: Graph) -> list[Slab]:
    """Slabs that together compute every element of every output. A small graph is one slab."""
    if _largest(graph, graph.varying_names()) <= MOST_ELEMENTS:
        return [Slab(graph, {})]
    cut = {name: _slabs_of_output(graph.only((name,))) for name in graph.outputs}
    # Those that stay whole share one slab, so that their common steps are evaluated once.
    whole = tuple(name for name in cut if not cut[name])
    return [*chain(*cut.values()), *([Slab(graph.only(whole), {})] if whole else [])]


def spans_along(length: int, elements: int) -> list[slice]:
    """Cuts an axis of this length, in a tensor of this many elements, so that each part has at most
    MOST_ELEMENTS. A span is never shorter than 1."""
    step = max(length * MOST_ELEMENTS // elements, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _slabs_of_output(graph: Graph) -> list[Slab]:
    """Empty if it need not be cut, or cannot be."""
    shape, varying = graph.tensors[graph.outputs[0]].shape, graph.varying_names()
    for axis in _longest_first(shape):
        axes = _trace_axis(graph, axis) or {}
        size = _largest(graph, varying & axes.keys())
        # Every slab computes the other tensors again, such as all but a network's last layer.
        repeated = _largest(graph, varying - axes.keys() - graph.inputs.keys())
        if size > MOST_ELEMENTS and size >= repeated:
            return [_cut(graph, axes, span) for span in spans_along(shape[axis], size)]
    return []


def _trace_axis(graph: Graph, axis: int) -> dict[str, int] | None:
    """Each tensor's axis that runs along this one of the output. None if a step mixes the
    elements along it, or a tensor is needed in two ways, as the tokens of attention are."""
    axes: dict[str, int | None] = {graph.outputs[0]: axis}
    for step in reversed(graph.steps):
        shapes, own = [each.shape for each in graph.arg_tensors(step)], axes[step.name]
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
        tensors[name] = tensors[name].resized(axis, span.stop - span.start)

    def resized(step: Step) -> Step:
        if not isinstance(step.op, Reshape):
            return step
        return replace(step, op=step.op.model_copy(update={"shape": tensors[step.name].shape}))

    inputs = {name: tensors[name] for name in graph.inputs}
    constants = {name: array[cuts.get(name, _WHOLE)] for name, array in graph.constants.items()}
    steps = tuple(map(resized, graph.steps))
    return Slab(Graph(inputs, constants, steps, graph.outputs, tensors), cuts)


def _largest(graph: Graph, names: Iterable[str]) -> int:
    return max((graph.tensors[name].count for name in names), default=0)


def _longest_first(shape: Shape) -> list[int]:
    return sorted((a for a, size in enumerate(shape) if size > 1), key=lambda a: -shape[a])


def _along(axis: int | None, span: slice) -> Index:
    return _WHOLE if axis is None else (*[slice(None)] * axis, span)
