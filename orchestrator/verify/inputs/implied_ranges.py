"""Finds the values that an input is meant to have, from the steps that use it."""

from collections.abc import Iterator

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.comparisons import Comparison
from orchestrator.program.ops.indexing import Gather, OneHot


def implied_range(graph: Graph, name: str) -> tuple[float, float] | None:
    """The least and the greatest: the indices of a table, or the constants that it is compared
    with. None if nothing tells."""
    copies, ends = {name}, list[float]()
    for step in graph.steps:
        if copies.intersection(step.names):
            ends += _ends(graph, step, copies)
            is_copy = step.op.only_moves or step.op.name in ("cast", "clip", "where")
            if is_copy or (isinstance(step.op, Gather) and step.args[0] in copies):
                copies.add(step.name)
    return (min(ends), max(ends)) if ends else None


def _ends(graph: Graph, step: Step, copies: set[str]) -> Iterator[float]:
    op = step.op
    if isinstance(op, Gather) and step.args[1] in copies:
        yield from (0, graph.arg_tensors(step)[0].shape[op.axis] - 1)
    elif isinstance(op, OneHot):
        yield from (0, op.depth - 1)
    elif isinstance(op, Comparison):
        constants = (graph.constants[name] for name in step.names if name in graph.constants)
        for array in (*constants, *graph.numbers(step).values()):
            if (finite := array[np.isfinite(array)]).size:
                least, most = finite.min().item(), finite.max().item()
                # Around a single threshold, so that values fall on both sides of it.
                margin = 0 if least < most else max(abs(most) / 8, 1)
                yield from (least - margin, most + margin)
