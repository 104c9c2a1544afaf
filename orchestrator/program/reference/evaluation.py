"""Evaluates a graph with numpy, without estimating rounding errors."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import Op
from orchestrator.program.reference.slabs import pieces_of
from orchestrator.reference.kernels import Array


def evaluate(
    graph: Graph, given: Mapping[str, Array], wanted: Collection[str], dtype: str = "float64"
) -> dict[str, Array]:
    """The `wanted` tensors, computed in `dtype`. `given` has the inputs that they depend on."""
    values = {**graph.constants, **given}
    for _ in evaluate_stepwise(graph, values, wanted, dtype):
        pass
    return {name: values[name] for name in wanted}


def evaluate_stepwise(
    graph: Graph, values: dict[str, Array], wanted: Collection[str], dtype: str = "float64"
) -> Iterator[Step]:
    """Puts each step's result in `values` and yields the step, so that the caller may change the
    result. What is neither wanted nor needed any more is dropped."""
    steps, kept = graph.steps_for(wanted), set(wanted)
    last_use = {name: step for step in steps for name in step.names}
    for step in steps:
        with np.errstate(all="ignore"):
            values[step.name] = _apply(step.op, args_of(graph, step, values), dtype)
        for name in step.names:
            if last_use[name] is step and name not in kept:
                values.pop(name, None)
        yield step


def args_of(graph: Graph, step: Step, values: Mapping[str, Array]) -> list[Array]:
    dtype = graph.dtype.numpy_name
    return [values[arg] if isinstance(arg, str) else np.array(arg, dtype) for arg in step.args]


def reached_outputs(graph: Graph, marks: Mapping[str, Array]) -> list[str]:
    """The outputs that depend on a marked element. `marks` has a boolean mask for some constants,
    or steps of constants.

    Every op propagates NaN, so the graph is evaluated with NaN for the marked elements and 0.5 for
    all others.
    """
    steps = graph.live_steps()
    last_use = {name: step for step in steps for name in step.names}
    traced = {name: each for name, each in marks.items() if each.any()}
    for step in steps:
        if step.name not in marks and traced.keys() & step.names:
            args = [
                np.where(traced[arg], np.float32("nan"), np.float32(0.5))
                if arg in traced
                else np.broadcast_to(np.float32(0.5), graph.tensor_of(arg).shape)
                for arg in step.args
            ]
            with np.errstate(all="ignore"):
                if (reached := np.isnan(_apply(step.op, args, "float64"))).any():
                    traced[step.name] = reached
        for name in step.names:
            if last_use[name] is step and name not in graph.outputs:
                traced.pop(name, None)
    return [name for name in graph.outputs if name in traced]


def _apply(op: Op, args: Sequence[Array], dtype: str) -> Array:
    if op.only_moves:
        return op.evaluate(args)
    shapes = [arg.shape for arg in args]
    if not (pieces := pieces_of(op, shapes)):
        result = op.evaluate([arg.astype(dtype, copy=False) for arg in args])
        return result.astype(dtype, copy=False)
    result = np.empty(op.result_shape(shapes), dtype)
    for piece in pieces:
        parts = (arg[index] for arg, index in zip(args, piece.args, strict=True))
        result[piece.result] = op.evaluate([part.astype(dtype, copy=False) for part in parts])
    return result
