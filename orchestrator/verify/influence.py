"""Whether each weight tensor has mattered: whether the trials would see it changed by 1%."""

import zlib
from collections.abc import Mapping

import numpy as np

from orchestrator.kernels.reference import Array, Expectation
from orchestrator.program.evaluation import evaluate, reached_outputs
from orchestrator.program.graph import Graph

_CHANGE = 0.01
"""On average, of a weight's size, or of 1 if it is smaller."""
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
    before = evaluate(graph, inputs, shifts)

    def matters(name: str) -> bool:
        changed = {**inputs, name: _changed(graph.constants[name], name)}
        after = evaluate(graph, changed, [*outputs, *shifts])
        with np.errstate(all="ignore"):
            return any(_is_noticed(after[each], outputs[each]) for each in outputs) or any(
                _is_shifted(before[each], after[each], axes) for each, axes in shifts.items()
            )

    return [name for name in names if name in graph.constants and matters(name)]


def _changed(weights: Array, name: str) -> Array:
    """Away from zero, so that a variance stays positive."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    changed = weights.copy()
    flat, chunk = changed.reshape(-1), 1 << 18
    for part in (flat[start : start + chunk] for start in range(0, len(flat), chunk)):
        size = np.maximum(np.abs(part), 1) * random.uniform(0, 2 * _CHANGE, len(part))
        with np.errstate(all="ignore"):
            part += np.copysign(size, part)
    return changed


def _is_noticed(changed: Array, expected: Expectation) -> bool:
    difference = np.abs(changed - expected.value)
    return bool((np.isfinite(difference) & (difference > _MARGIN * expected.tolerance)).any())


def _is_shifted(before: Array, after: Array, axes: tuple[int, ...]) -> bool:
    """Whether the change is the same all along a softmax's axis, like that of the keys' bias in
    attention. No input could make such a weight matter, so it need not."""
    is_real = np.abs(before) < _MASKED
    change = np.where(is_real, after - before, np.nan)
    unevenness = np.fmax.reduce(change, axes) - np.fmin.reduce(change, axes)
    size = np.fmax.reduce(np.abs(change), None)
    return bool(size > _LEAST_SHIFT and not (unevenness > _EVEN * size).any())
