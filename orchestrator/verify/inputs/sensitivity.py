"""Whether each weight tensor has mattered: whether the trials would see it changed by a quarter."""

import zlib
from collections.abc import Mapping

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.ops.reductions import Softmax
from orchestrator.program.reference.evaluation import evaluate_stepwise, reached_outputs
from orchestrator.reference.blocks import blocks
from orchestrator.reference.kernels import Array, Expectation

_CHANGE = 0.25
"""On average, of a weight's size."""
_NUDGE = 0.01
"""What is really applied. The whole change could wake units that the trial itself does not."""
_LEAST_ADDEND = 0.04
"""An addend that is smaller counts as this large: next to nothing is right for many a bias."""
_MARGIN = 4
"""The tolerances here are early estimates, which later ones may exceed."""
_UNEVENNESS = 0.25


def weight_tensors(graph: Graph, has_stated_range: bool) -> list[str]:
    """The constants that must matter. A lone number, such as an epsilon, is no weight tensor. Nor
    is a limit that the user's own range of inputs may never reach."""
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
    """Not if it is all sliced away or ends in a softmax of one number, whatever the inputs."""
    marks = {name: np.ones(graph.tensors[name].shape, bool)}
    for step in graph.steps:
        if isinstance(step.op, Softmax) and graph.tensors[step.name].shape[step.op.axis] == 1:
            marks[step.name] = np.zeros((), bool)
    return bool(reached_outputs(graph, marks))


def sensitive_weights(
    graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Expectation], names: list[str]
) -> list[str]:
    """Those of `names` that matter with these inputs, for which `outputs` are expected."""
    return [
        name
        for name in names
        if name in graph.constants and _is_sensitive_to(graph, inputs, outputs, name)
    ]


def _is_sensitive_to(
    graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Expectation], name: str
) -> bool:
    """Evaluates the graph with and without a nudge to these weights, side by side.

    Some weights cancel for every input: the keys' bias in attention, or a bias before a
    normalisation. Wrong code would not cancel, so each sum hands the change on unevenly.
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
    """A factor, however small, may meet a large input, and so must show at its own size."""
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
    """Away from zero, so that a variance stays positive."""
    nudged = weights.copy()
    flat = nudged.reshape(-1)
    for part in (flat[block] for block in blocks(flat.shape)):
        size = np.maximum(np.abs(part), least) * random.uniform(0, 2 * _NUDGE, len(part))
        with np.errstate(all="ignore"):
            part += np.copysign(size, part)
    return nudged


def _exceeds_tolerance(moved: Array, expected: Expectation) -> bool:
    change = np.abs(moved) * (_CHANGE / _NUDGE)
    return bool((np.isfinite(change) & (change > _MARGIN * expected.tolerance)).any())
