"""Backpropagation, from each op's own `gradient`."""

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import summed_to
from orchestrator.program.reference.evaluation import args_of
from orchestrator.reference.kernels import Array


def input_gradients(
    graph: Graph, values: Mapping[str, Array], seeds: Mapping[str, Array]
) -> dict[str, Array]:
    """By the inputs that are floats, and that a seeded tensor depends on."""
    return dict(gradients(graph, values, seeds, graph.inputs))


def gradients(
    graph: Graph,
    values: Mapping[str, Array],
    seeds: Mapping[str, Array],
    sources: Collection[str],
    at_result: Callable[[Step, Array], Array] = lambda step, gradient: gradient,
    through_integers: bool = False,
) -> Iterator[tuple[str, Array]]:
    """The gradient of sum(seed * tensor), summed over all seeds, by each of the `sources` that
    has one. Each comes as soon as it is complete, so that they need not all be in memory.

    `values` must have every tensor that the seeded ones depend on. `at_result` may change the
    gradient by a step's result. Integers end a gradient's way, unless it goes `through_integers`
    as if they were not rounded.
    """
    kinds = "fiu" if through_integers else "f"
    first_use: dict[str, Step] = {}
    affected = {name for name in sources if name in graph.tensors}
    for step in graph.steps:
        for name in affected.intersection(step.names):
            first_use.setdefault(name, step)
            affected.add(step.name)
    pending = {name: seed for name, seed in seeds.items() if name in affected}
    for step in reversed(graph.steps):
        if (upstream := pending.pop(step.name, None)) is not None:
            with np.errstate(all="ignore"):
                for name, share in _shares(
                    graph, step, values, at_result(step, upstream), affected, kinds
                ):
                    pending[name] = pending.get(name, 0) + share
        for name in dict.fromkeys(step.names):
            if name in sources and first_use[name] is step and name in pending:
                yield name, pending.pop(name)
    yield from pending.items()


def _shares(
    graph: Graph,
    step: Step,
    values: Mapping[str, Array],
    upstream: Array,
    affected: set[str],
    kinds: str,
) -> Iterator[tuple[str, Array]]:
    args, result = args_of(graph, step, values), values[step.name]
    for position, name in enumerate(step.args):
        if name in affected and args[position].dtype.kind in kinds and result.dtype.kind in kinds:
            share = step.op.gradient(position, args, result, upstream)
            if share is not None:
                yield str(name), summed_to(args[position].shape, share)
