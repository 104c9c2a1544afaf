"""Finds the values that an input is meant to have, from the steps that use it."""

from collections.abc import Iterator

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.comparisons import Comparison, IsNan
from orchestrator.program.ops.indexing import Gather, OneHot
from orchestrator.program.ops.quantized.scaling import Quantize


def implied_range(graph: Graph, name: str) -> tuple[float, float] | None:
    """The least and the greatest: the indices of a table, what a `quantize` can hold, or the
    constants that it is compared with. None if nothing tells."""
    ends = [end for step, copies in _uses(graph, name) for end in _ends(graph, step, copies)]
    return (min(ends), max(ends)) if ends else None


def may_be_missing(graph: Graph, name: str) -> bool:
    """Whether the program looks for NaN in this input, as one that fills in missing values does."""
    is_tested = any(isinstance(step.op, IsNan) for step, _ in _uses(graph, name))
    return is_tested and graph.inputs[name].dtype.is_float


def _uses(graph: Graph, name: str) -> Iterator[tuple[Step, set[str]]]:
    """Each step that takes the input's values as they are, with the tensors that hold those."""
    copies = {name}
    for step in graph.steps:
        if copies.intersection(step.names):
            yield step, copies
            is_copy = step.op.only_moves or step.op.name in ("cast", "clip", "where")
            if is_copy or (isinstance(step.op, Gather) and step.args[0] in copies):
                copies.add(step.name)


def _ends(graph: Graph, step: Step, copies: set[str]) -> Iterator[float]:
    op = step.op
    if isinstance(op, Gather) and step.args[1] in copies:
        yield from (0, graph.arg_tensors(step)[0].shape[op.axis] - 1)
    elif isinstance(op, OneHot):
        yield from (0, op.depth - 1)
    elif isinstance(op, Quantize) and step.args[0] in copies:
        scale = graph.constants.get(str(step.args[1]), graph.numbers(step).get(1))
        if scale is not None and np.isfinite(scale).all():
            yield from ((end - op.zero_point) * float(scale.max()) for end in op.dtype.limits)
    elif isinstance(op, Comparison):
        constants = (graph.constants[name] for name in step.names if name in graph.constants)
        for array in (*constants, *graph.numbers(step).values()):
            if (finite := array[np.isfinite(array)]).size:
                least, most = finite.min().item(), finite.max().item()
                # Around a single threshold, so that values fall on both sides of it.
                margin = 0 if least < most else max(abs(most) / 8, 1)
                yield from (least - margin, most + margin)
