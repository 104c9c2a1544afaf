"""Finds the weight tensors that a set of inputs can check.

A tensor is checked if changing it by about a quarter would move some output beyond its tolerance.
"""

import zlib
from collections.abc import Mapping

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.ops.reductions import Softmax
from orchestrator.program.reference.evaluation import evaluate_stepwise, reached_outputs
from orchestrator.reference.blocks import blocks
from orchestrator.reference.kernels import Array, Expectation

_CHANGE = 0.25
"""The average relative change in the weights that the trials must be able to detect."""
_NUDGE = 0.01
"""The change that is really applied; its effect is then scaled up to `_CHANGE`.

The full change could activate units that the trial itself leaves dead.
"""
_LEAST_ADDEND = 0.04
"""A smaller bias is treated as this large, because a bias may rightly be almost zero."""
_MARGIN = 4
"""A safety factor on the tolerances, which are early estimates and may still grow."""
_UNEVENNESS = 0.25
"""How much the change is varied after each sum, so that it cannot cancel."""


def weight_tensors(graph: Graph, has_stated_range: bool) -> list[str]:
    """The constants that the trials must check.

    Scalars, such as an epsilon, are left out. So are the limits of clip, min and max if the user
    has stated the inputs' range, since that range may never reach them.
    """
    steps = graph.live_steps()
    if has_stated_range:
        steps = [step for step in steps if step.op.name not in ("clip", "min", "max")]
    used = {name for step in steps for name in step.names}
    return [
        name
        for name, array in graph.constants.items()
        if name in used and array.size > 1 and np.isfinite(array).any()
    ]


def can_affect_outputs(graph: Graph, name: str) -> bool:
    """False if the tensor is all sliced away, or only feeds a softmax of one element."""
    marks = {name: np.ones(graph.tensors[name].shape, bool)}
    for step in graph.steps:
        if isinstance(step.op, Softmax) and graph.tensors[step.name].shape[step.op.axis] == 1:
            marks[step.name] = np.zeros((), bool)
    return bool(reached_outputs(graph, marks))


def sensitive_weights(
    graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Expectation], names: list[str]
) -> list[str]:
    """Those of `names` that these inputs check. `outputs` are the results expected for them."""
    return [
        name
        for name in names
        if name in graph.constants and _is_sensitive_to(graph, inputs, outputs, name)
    ]


def _is_sensitive_to(
    graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Expectation], name: str
) -> bool:
    """Evaluates the graph with and without a nudge to these weights, in lockstep.

    Some weights cancel for every input, such as the keys' bias in attention or a bias before a
    normalisation. In wrong code they would not cancel, so the change is varied at random after each
    sum.
    """
    random, weights = np.random.default_rng(zlib.crc32(name.encode())), graph.constants[name]
    is_addend = _is_only_added(graph, name) or not np.any(weights, where=np.isfinite(weights))
    before = {**graph.constants, **inputs}
    after = before | {name: _nudged(weights, _LEAST_ADDEND if is_addend else 0, random)}
    runs = (evaluate_stepwise(graph, values, outputs) for values in (before, after))
    with np.errstate(all="ignore"):
        for step, _ in zip(*runs, strict=True):
            if step.op.name in ("add", "sub", "layer_norm"):
                change = np.nan_to_num(after[step.name] - before[step.name], posinf=0, neginf=0)
                after[step.name] += change * random.uniform(-_UNEVENNESS, _UNEVENNESS, change.shape)
        return any(_exceeds_tolerance(after[n] - before[n], outputs[n]) for n in outputs)


def _is_only_added(graph: Graph, name: str) -> bool:
    """Whether the tensor is used only as a bias.

    `_LEAST_ADDEND` must not apply to a factor: however small it is, it may multiply a large input.
    """
    copies = {name}
    for step in graph.live_steps():
        if not copies.intersection(step.names):
            continue
        is_bias = step.op.name == "layer_norm" and not copies.intersection(step.args[:2])
        if step.op.only_moves:
            copies.add(step.name)
        elif step.op.name not in ("add", "sub") and not is_bias:
            return False
    return True


def _nudged(weights: Array, least: float, random: np.random.Generator) -> Array:
    """A copy with each weight moved slightly away from zero, so that a variance stays positive."""
    nudged = weights.copy()
    flat = nudged.reshape(-1)
    for block in blocks(flat.shape):
        part = flat[block]
        size = np.maximum(np.abs(part), least) * random.uniform(0, 2 * _NUDGE, len(part))
        with np.errstate(all="ignore"):
            part += np.copysign(size, part)
    return nudged


def _exceeds_tolerance(moved: Array, expected: Expectation) -> bool:
    change = np.abs(moved) * (_CHANGE / _NUDGE)
    return bool((np.isfinite(change) & (change > _MARGIN * expected.tolerance)).any())
