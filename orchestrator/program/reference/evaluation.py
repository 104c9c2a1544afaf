"""Evaluates a graph with numpy, without estimating rounding errors."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import Op
from orchestrator.program.reference.slabs import pieces_of
from orchestrator.reference.kernels import Array


def evaluate(
    graph: Graph, given: Mapping[str, Array], wanted: Collection[str], is_wide: bool = True
) -> dict[str, Array]:
    """The `wanted` tensors. `given` has the inputs that they depend on. Floats are computed in
    float64 if it `is_wide`, and otherwise in their own types."""
    values = {**graph.constants, **given}
    for _ in evaluate_stepwise(graph, values, wanted, is_wide):
        pass
    return {name: values[name] for name in wanted}


def evaluate_stepwise(
    graph: Graph, values: dict[str, Array], wanted: Collection[str], is_wide: bool = True
) -> Iterator[Step]:
    """Puts each step's result in `values` and yields the step, so that the caller may change the
    result. What is neither wanted nor needed any more is dropped."""
    steps, kept = graph.steps_for(wanted), set(wanted)
    last_use = {name: step for step in steps for name in step.names}
    for step in steps:
        with np.errstate(all="ignore"):
            values[step.name] = apply_step(graph, step, args_of(graph, step, values), is_wide)
        for name in step.names:
            if last_use[name] is step and name not in kept:
                values.pop(name, None)
        yield step


def args_of(graph: Graph, step: Step, values: Mapping[str, Array]) -> list[Array]:
    numbers = graph.numbers(step)
    return [values[arg] if isinstance(arg, str) else numbers[i] for i, arg in enumerate(step.args)]


def widened(array: Array) -> Array:
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def reached_outputs(graph: Graph, marks: Mapping[str, Array], as_nan: bool = False) -> list[str]:
    """The outputs that may depend on a marked element or, `as_nan`, that a NaN there spoils for
    every input. `marks` has a boolean mask for some constants, or steps of constants."""
    steps = graph.live_steps()
    last_use = {name: step for step in steps for name in step.names}
    traced = {name: each for name, each in marks.items() if each.any()}
    for step in steps:
        is_traced = step.name not in marks and traced.keys() & step.names
        if is_traced and (step.op.hands_nan_on or not as_nan):
            masks = [
                traced[arg] if arg in traced else np.broadcast_to(False, tensor.shape)
                for arg, tensor in zip(step.args, graph.arg_tensors(step), strict=True)
            ]
            with np.errstate(all="ignore"):
                reached = _in_pieces(step.op, masks, partial(step.op.dependents, args=None), bool)
            if reached.any():
                traced[step.name] = reached
        for name in step.names:
            if last_use[name] is step and name not in graph.outputs:
                traced.pop(name, None)
    return [name for name in graph.outputs if name in traced]


def apply_step(graph: Graph, step: Step, args: Sequence[Array], is_wide: bool = True) -> Array:
    op, dtype = step.op, graph.tensors[step.name].dtype
    if op.only_moves:
        return op.evaluate(args)

    def compute(parts: Sequence[Array]) -> Array:
        return op.evaluate(list(map(widened, parts)) if is_wide else parts)

    return _in_pieces(op, args, compute, float if is_wide and dtype.is_float else dtype.numpy_name)


def _in_pieces(
    op: Op, args: Sequence[Array], compute: Callable[[Sequence[Array]], Array], dtype: DTypeLike
) -> Array:
    shapes = [arg.shape for arg in args]
    if op.only_moves or not (pieces := pieces_of(op, shapes)):
        return np.asarray(compute(args), dtype)
    result = np.empty(op.result_shape(shapes), dtype)
    for piece in pieces:
        result[piece.result] = compute(
            [a[index] for a, index in zip(args, piece.args, strict=True)]
        )
    return result
