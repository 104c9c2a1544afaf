"""Approximate backpropagation, used to move trial inputs to where a program responds.

An inexact gradient can only cost coverage, never a wrong verdict, because any input is a valid
test.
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
"""The relative step of a finite difference."""


def input_gradients(
    graph: Graph, values: Mapping[str, Array], seeds: Mapping[str, Array]
) -> dict[str, Array]:
    """The gradient of sum(seed * tensor), summed over all seeds, with respect to the inputs.

    `values` must have every tensor that the seeded ones depend on. Inputs that they do not depend
    on are left out.
    """
    gradients, varying = dict(seeds), graph.varying_names()
    with np.errstate(all="ignore"):
        for step in reversed(graph.steps):
            if (gradient := gradients.pop(step.name, None)) is None:
                continue
            for name, share in _backpropagate(graph, step, values, gradient, varying):
                gradients[name] = gradients.get(name, 0) + _summed_to(values[name].shape, share)
    return gradients


def _backpropagate(
    graph: Graph, step: Step, values: Mapping[str, Array], gradient: Array, varying: set[str]
) -> Iterator[tuple[str, Array]]:
    """The step's contribution to the gradient of each argument that depends on an input."""
    op, args = step.op, args_of(graph, step, values)
    moved = _through_moves(op, args, gradient) if op.only_moves else []
    for position, name in enumerate(step.args):
        if not isinstance(name, str) or name not in varying:
            continue
        arg = args[position]
        if op.only_moves:
            yield name, moved[position]
        elif isinstance(op, Matmul):
            yield name, _through_product(args, position, gradient)
        elif isinstance(op, Elementwise):
            nudge = _NUDGE * (np.abs(arg) + _NUDGE)
            nudged = op.evaluate([*args[:position], arg + nudge, *args[position + 1 :]])
            yield name, gradient * (nudged.astype(gradient.dtype) - values[step.name]) / nudge
        elif isinstance(op, Reduce):
            kept = op.model_copy(update={"keepdims": True}).result_shape([arg.shape])
            weight = gradient.size / arg.size if op.fn != "sum" else 1
            yield name, np.broadcast_to(gradient.reshape(kept) * weight, arg.shape)
        elif position == 0:
            # Treat a normalisation, such as softmax, as the identity.
            yield name, gradient


def _through_moves(op: Op, args: Sequence[Array], gradient: Array) -> list[Array]:
    """Backpropagates through an op that only moves elements, such as a slice.

    Applying the op to the elements' indices shows where each one goes.
    """
    starts = [0, *accumulate(arg.size for arg in args)]
    numbers = [np.arange(arg.size).reshape(arg.shape) + starts[i] for i, arg in enumerate(args)]
    totals = np.bincount(op.evaluate(numbers).ravel(), gradient.ravel(), minlength=starts[-1])
    return [totals[each].astype(gradient.dtype) for each in numbers]


def _through_product(args: Sequence[Array], position: int, gradient: Array) -> Array:
    a, b = args
    # In the weights' own type, so that numpy does not make a wider copy of them.
    gradient = gradient.astype(args[1 - position].dtype, copy=False)
    if b.ndim == 1:
        gradient, b = gradient[..., None], b[:, None]
    if a.ndim == 1:
        gradient, a = gradient[..., None, :], a[None]
    share = a.swapaxes(-1, -2) @ gradient if position else gradient @ b.swapaxes(-1, -2)
    return _summed_to((a, b)[position].shape, share).reshape(args[position].shape)


def _summed_to(shape: Shape, array: Array) -> Array:
    """Sums over the axes along which an array of `shape` was broadcast."""
    array = np.asarray(np.sum(array, tuple(range(np.ndim(array) - len(shape)))))
    return np.asarray(array.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))
