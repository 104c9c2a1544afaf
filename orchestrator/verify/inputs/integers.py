"""Finds the values that an integer input is meant to have, from the steps that use it."""

from collections.abc import Iterator

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.indexing import Gather, OneHot


def integer_range(graph: Graph, name: str) -> tuple[int, int] | None:
    """The least and the greatest: the indices of a table, or the constants that it is compared
    with. None if nothing tells."""
    copies, ends = {name}, list[int]()
    for step in graph.steps:
        if copies.intersection(step.names):
            ends += _ends(graph, step, copies)
            is_copy = step.op.only_moves or step.op.name in ("cast", "clip", "where")
            if is_copy or (isinstance(step.op, Gather) and step.args[0] in copies):
                copies.add(step.name)
    return (min(ends), max(ends)) if ends else None


def _ends(graph: Graph, step: Step, copies: set[str]) -> Iterator[int]:
    op = step.op
    if isinstance(op, Gather) and step.args[1] in copies:
        yield from (0, graph.arg_tensors(step)[0].shape[op.axis] - 1)
    elif isinstance(op, OneHot):
        yield from (0, op.depth - 1)
    elif op.name in ("equal", "not_equal"):
        constants = (graph.constants[name] for name in step.names if name in graph.constants)
        for array in (*constants, *graph.numbers(step).values()):
            if array.dtype.kind != "f":
                # One more, so that they are not always equal.
                yield from (int(array.min()), int(array.max()) + 1)
