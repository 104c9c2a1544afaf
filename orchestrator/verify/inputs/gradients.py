"""Rough gradients of a graph, for moving trial inputs to where a program responds.

Roughness costs nothing but coverage: any input is a valid one.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.program.ops.matmul import Matmul
from orchestrator.program.ops.reductions import Reduce
from orchestrator.program.reference.evaluation import args_of
from orchestrator.reference.kernels import Array

_NUDGE = 1 / 256


def input_slopes(
    graph: Graph, values: Mapping[str, Array], seeds: Mapping[str, Array]
) -> dict[str, Array]:
    """The gradient of the sum of each seed times its tensor, for the inputs that have any.
    `values` has all that the seeds' tensors depend on."""
    slopes, varying = dict(seeds), graph.varying_names()
    with np.errstate(all="ignore"):
        for step in reversed(graph.steps):
            if (slope := slopes.pop(step.name, None)) is None:
                continue
            for name, share in _shares(graph, step, values, slope, varying):
                slopes[name] = slopes.get(name, 0) + _summed_to(values[name].shape, share)
    return slopes


def _shares(
    graph: Graph, step: Step, values: Mapping[str, Array], slope: Array, varying: set[str]
) -> Iterator[tuple[str, Array]]:
    op, args = step.op, args_of(graph, step, values)
    moved = _through_moves(op, args, slope) if op.only_moves else []
    for position, name in enumerate(step.args):
        if not isinstance(name, str) or name not in varying:
            continue
        arg = args[position]
        if op.only_moves:
            yield name, moved[position]
        elif isinstance(op, Matmul):
            yield name, _through_product(args, position, slope)
        elif isinstance(op, Elementwise):
            nudge = _NUDGE * (np.abs(arg) + _NUDGE)
            nudged = op.evaluate([*args[:position], arg + nudge, *args[position + 1 :]])
            yield name, slope * (nudged.astype(slope.dtype) - values[step.name]) / nudge
        elif isinstance(op, Reduce):
            kept = op.model_copy(update={"keepdims": True}).result_shape([arg.shape])
            weight = slope.size / arg.size if op.fn != "sum" else 1
            yield name, np.broadcast_to(slope.reshape(kept) * weight, arg.shape)
        elif position == 0:
            # Near enough for a normalisation.
            yield name, slope


def _through_moves(op: Op, args: Sequence[Array], slope: Array) -> list[Array]:
    """Applied to the elements' numbers, the op itself tells where each one went."""
    starts = [0, *accumulate(arg.size for arg in args)]
    numbers = [np.arange(arg.size).reshape(arg.shape) + starts[i] for i, arg in enumerate(args)]
    totals = np.bincount(op.evaluate(numbers).ravel(), slope.ravel(), minlength=starts[-1])
    return [totals[each].astype(slope.dtype) for each in numbers]


def _through_product(args: Sequence[Array], position: int, slope: Array) -> Array:
    a, b = args
    # In the weights' own type, so that numpy does not make a wider copy of them.
    slope = slope.astype(args[1 - position].dtype, copy=False)
    slope, b = (slope[..., None], b[:, None]) if b.ndim == 1 else (slope, b)
    slope, a = (slope[..., None, :], a[None]) if a.ndim == 1 else (slope, a)
    share = a.swapaxes(-1, -2) @ slope if position else slope @ b.swapaxes(-1, -2)
    return _summed_to((a, b)[position].shape, share).reshape(args[position].shape)


def _summed_to(shape: Shape, array: Array) -> Array:
    """Undoes broadcasting."""
    array = np.asarray(np.sum(array, tuple(range(np.ndim(array) - len(shape)))))
    return np.asarray(array.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))
