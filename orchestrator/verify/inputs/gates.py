"""Finds a graph's gates: the steps that can saturate, such as relu, tanh and clip.

A gate's *window* is the interval in which its result responds to its argument. Outside the window,
an error in the argument does not reach the output.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.activations import Clip
from orchestrator.program.reference.evaluation import args_of
from orchestrator.reference.kernels import Array


class Window(NamedTuple):
    low: Array | float
    high: Array | float

    def holds(self, x: Array) -> Array:
        return np.asarray((x > self.low) & (x < self.high))

    def middle(self) -> Array:
        """The midpoint; or the finite end if there is only one; or else 0."""
        low, high = (np.where(np.isfinite(end), end, np.nan) for end in self)
        ends = np.fmin(low, high) / 2 + np.fmax(low, high) / 2
        return np.nan_to_num(ends)


def after_matmuls(graph: Graph) -> set[str]:
    """The names of the products that depend on an input, and of all steps that depend on those."""
    varying, found = graph.varying_names(), set[str]()
    for step in graph.live_steps():
        if found.intersection(step.names) or (step.op.factors and step.name in varying):
            found.add(step.name)
    return found


def gated_arg(graph: Graph, step: Step, varying: Collection[str]) -> str | None:
    """If the step is a gate, the name of the argument that must lie in its window."""
    if not step.op.responsive_interval() and step.op.name not in ("clip", "min", "max"):
        return None
    if not graph.tensors[step.name].dtype.is_float:
        return None
    candidates = step.args if step.op.name in ("min", "max") else step.args[:1]
    names = [arg for arg in step.names if arg in varying]
    if len(names) != 1 or names[0] not in candidates:
        return None
    return names[0] if graph.tensors[names[0]] == graph.tensors[step.name] else None


def window_of(graph: Graph, step: Step, gated: str, values: Mapping[str, Array]) -> Window:
    """The gate's window. Its limits may be other tensors, which `values` must then have."""
    op = step.op
    if interval := op.responsive_interval():
        return Window(*interval)
    bounds = args_of(graph, step, values)
    del bounds[step.args.index(gated)]
    if not isinstance(op, Clip):
        return Window(bounds[0], np.inf) if op.name == "max" else Window(-np.inf, bounds[0])
    if bounds:
        return Window(*bounds)
    return Window(-np.inf if op.min is None else op.min, np.inf if op.max is None else op.max)
