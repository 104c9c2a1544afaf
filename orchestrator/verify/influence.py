"""Whether each weight tensor has mattered: whether the trials would see it changed by a quarter."""

import zlib
from collections.abc import Mapping

import numpy as np

from orchestrator.kernels.reference import Array, Expectation
from orchestrator.program.evaluation import evaluate, reached_outputs
from orchestrator.program.graph import Graph

_CHANGE = 0.25
"""On average, of a weight's size."""
_NUDGE = 0.01
"""What is really applied. The whole change could wake units that the trial itself does not."""
_LEAST_ADDEND = 0.04
"""An addend that is smaller counts as this large: next to nothing is right for many a bias."""
_MARGIN = 4
"""The tolerances here are early estimates, which later ones may exceed."""
_MASKED = 1e15
_LEAST_SHIFT, _EVEN = 1e-6, 1e-4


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


def can_matter(graph: Graph, name: str) -> bool:
    """Not if it is all sliced away, whatever the inputs."""
    return bool(reached_outputs(graph, {name: np.ones(graph.tensors[name].shape, bool)}))


def shown_weights(
    graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Expectation], names: list[str]
) -> list[str]:
    """Those of `names` that matter with these inputs, for which `outputs` are expected."""
    shifts = {
        arg: axes
        for step in graph.live_steps()
        if isinstance(arg := step.args[0], str)
        and (axes := step.op.shift_axes(graph.tensors[arg].shape))
    }
    before = evaluate(graph, inputs, [*outputs, *shifts])

    def matters(name: str) -> bool:
        weights = graph.constants[name]
        is_addend = _is_only_added(graph, name) or not np.any(weights, where=np.isfinite(weights))
        nudged = _nudged(weights, name, _LEAST_ADDEND if is_addend else 0)
        after = evaluate(graph, {**inputs, name: nudged}, before)
        with np.errstate(all="ignore"):
            return any(_is_noticed(after[n] - before[n], outputs[n]) for n in outputs) or any(
                _is_shifted(before[each], after[each], axes) for each, axes in shifts.items()
            )

    return [name for name in names if name in graph.constants and matters(name)]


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


def _nudged(weights: Array, name: str, least: float) -> Array:
    """Away from zero, so that a variance stays positive."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    nudged = weights.copy()
    flat, chunk = nudged.reshape(-1), 1 << 18
    for part in (flat[start : start + chunk] for start in range(0, len(flat), chunk)):
        size = np.maximum(np.abs(part), least) * random.uniform(0, 2 * _NUDGE, len(part))
        with np.errstate(all="ignore"):
            part += np.copysign(size, part)
    return nudged


def _is_noticed(moved: Array, expected: Expectation) -> bool:
    change = np.abs(moved) * (_CHANGE / _NUDGE)
    return bool((np.isfinite(change) & (change > _MARGIN * expected.tolerance)).any())


def _is_shifted(before: Array, after: Array, axes: tuple[int, ...]) -> bool:
    """Whether the change is the same all along a softmax's axis, like that of the keys' bias in
    attention. No input could make such a weight matter, so it need not."""
    is_real = np.abs(before) < _MASKED
    change = np.where(is_real, after - before, np.nan)
    unevenness = np.fmax.reduce(change, axes) - np.fmin.reduce(change, axes)
    size = np.fmax.reduce(np.abs(change), None)
    return bool(size > _LEAST_SHIFT and not (unevenness > _EVEN * size).any())
