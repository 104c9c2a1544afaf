"""Finds the ranges to draw inputs from: around a user's samples, or where the program responds.

A program that standardises a pressure of 101325 +- 500 Pa is saturated by any ordinary random
number. But up to its first nonlinear steps it is an affine map. So least squares can find the
inputs that put those steps' arguments in the middle of their windows, and the map's Jacobian tells
how far to vary each input.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.program.reference.slabs import Slab
from orchestrator.program.trial_data import SPD, Domain, Samples
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.gates import after_matmuls, gated_arg, window_of
from orchestrator.verify.inputs.gradients import input_gradients

_MOST_LAYERS = 4
"""How many nonlinear layers before the first matmul are solved for, as in a clip and then a log."""
_NEWTON_STEPS, _SOLVER_STEPS, _HALVINGS, _PROBES = 16, 32, 8, 8
_SATURATED = 4
"""The search starts only if some argument is further than this from the middle of its window."""
_CENTRED = 0.5
"""The search ends once all arguments are this near."""
_MASKED = 1e8
"""An argument this far off has had a mask added to it, and the search ignores it."""
_DISTINCT = 16
"""Two ranges differ if their centres are this many scales apart, or their scales by this factor."""
_NUDGE = 1e-3
"""The step of a finite difference, in units of the inputs' scales."""


@dataclass(frozen=True)
class InputRange:
    """A centre and a scale for each input element. Inputs that are not listed have 0 and 1."""

    centres: Mapping[str, Array] = field(default_factory=dict)
    scales: Mapping[str, Array] = field(default_factory=dict)
    samples: Samples | None = None
    """If there are any, each draw takes one of them for its centre."""

    def of(self, name: str) -> tuple[Array | float, Array | float]:
        return self.centres.get(name, 0.0), self.scales.get(name, 1.0)

    def differs_from(self, other: "InputRange") -> bool:
        for name in self.centres:
            (centre, scale), (other_centre, other_scale) = self.of(name), other.of(name)
            wider, narrower = np.maximum(scale, other_scale), np.minimum(scale, other_scale)
            if (np.maximum(np.abs(centre - other_centre), wider) > _DISTINCT * narrower).any():
                return True
        return False


ORDINARY = InputRange()


def range_of_samples(samples: Samples) -> InputRange:
    centres, scales = {}, {}
    for name, array in samples.inputs.items():
        if array.dtype.kind != "f":
            continue
        finite = np.where(np.isfinite(array), array, 0)
        with np.errstate(all="ignore"):
            centre, spread = finite.mean(0), finite.std(0)
        # An element that is the same in all samples still has to vary, to test its weights.
        least = np.maximum(np.abs(centre), 1) / 100
        centres[name], scales[name] = centre, np.where(np.ptp(finite, 0) > 0, spread, least)
    return InputRange(centres, scales, samples)


def responsive_ranges(whole: Graph, slab: Slab, domains: Mapping[str, Domain]) -> list[InputRange]:
    """The ranges in which the program responds and which ordinary numbers would miss.

    The one for the deepest layer comes first. The search runs on `slab`, a part of the `whole`
    graph, and its result is tiled over the whole.
    """
    graph, found = slab.graph, [ORDINARY]
    free = [n for n, t in graph.inputs.items() if t.dtype.is_float and domains.get(n) != SPD]
    guess = {name: _first_guess(each, domains.get(name)) for name, each in graph.inputs.items()}
    point = guess
    scales = {name: np.ones(point[name].shape) for name in free}
    if not free:
        return []
    for targets in _layers(graph):
        with np.errstate(all="ignore"):
            searches = [_Search(graph, targets, start, free) for start in (point, guess)]
            point, scales = min(searches, key=_Search.first_distance).run(scales)
        candidate = InputRange({name: point[name] for name in free}, scales)
        if all(map(candidate.differs_from, found)):
            found.append(candidate)
    return [_repeated_over(whole, each) for each in reversed(found[1:])]


def _first_guess(tensor: Tensor, domain: Domain | None) -> Array:
    """The middle of the domain, or else ones. At zero, a log would have no gradient."""
    if domain == SPD:
        return np.broadcast_to(np.eye(tensor.shape[-1]), tensor.shape)
    middle = np.full(tensor.shape, sum(domain) / 2 if isinstance(domain, tuple) else 1.0)
    return middle if tensor.dtype.is_float else middle.astype(tensor.dtype.numpy_name)


def _repeated_over(graph: Graph, part: InputRange) -> InputRange:
    """Tiles a slab's range to the shapes of the whole graph's inputs."""

    def repeated(name: str, array: Array) -> Array:
        with np.errstate(over="ignore"):
            array = array.astype(graph.inputs[name].dtype.numpy_name)
        for axis, size in enumerate(graph.inputs[name].shape):
            array = np.take(array, np.arange(size), axis, mode="wrap")
        return array

    centres, scales = (
        {name: repeated(name, array) for name, array in arrays.items()}
        for arrays in (part.centres, part.scales)
    )
    return InputRange(centres, scales)


def _layers(graph: Graph) -> Iterator[dict[str, Step | None]]:
    """The arguments of the nonlinear steps, by layer, up to the first layer after a matmul.

    Each argument's name maps to its step if that is a gate, and otherwise to None.
    """
    varying = graph.varying_names()
    depths, after_matmul = dict.fromkeys(graph.inputs, 0), after_matmuls(graph)
    layers: dict[int, dict[str, Step | None]] = defaultdict(dict)
    for step in graph.live_steps():
        names = [name for name in step.names if name in varying]
        if not names:
            continue
        depths[step.name] = depth = max(depths[name] for name in names)
        if not step.op.is_affine([arg in varying for arg in step.args]):
            depths[step.name] += 1
            gate = step if gated_arg(graph, step, varying) else None
            floats = [name for name in names if graph.tensors[name].dtype.is_float]
            layers[depth] |= dict.fromkeys(floats, gate)
    for depth in [each for each in sorted(layers) if layers[each]][:_MOST_LAYERS]:
        yield layers[depth]
        if after_matmul.issuperset(layers[depth]):
            return
    if outputs := [
        name
        for name in graph.outputs
        if name in after_matmul and graph.tensors[name].dtype.is_float
    ]:
        yield dict.fromkeys(outputs)


class _Search:
    """A Gauss-Newton search for inputs that put each target tensor in the middle of its window.

    The `free` inputs are joined into one vector, `x`. The residuals, here called distances, form
    another. A target that is not a gate's argument is moved to 0.
    """

    def __init__(
        self,
        graph: Graph,
        targets: Mapping[str, Step | None],
        start: Mapping[str, Array],
        free: Sequence[str],
    ) -> None:
        self._graph, self._targets, self._start, self._free = graph, targets, start, free
        gates = (step.name for step in targets.values() if step)
        self._wanted = graph.names_for([*targets, *gates])

    def first_distance(self) -> float:
        return _squared_norm(np.fmin(np.abs(self._distances(self._joined(self._start))), _MASKED))

    def run(self, scales: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
        """Returns the centres and the scales. An input that affects no target keeps its scale."""
        x, scale = self._joined(self._start), self._joined(scales)
        is_used = np.abs(self._distances(x)) < _MASKED

        def distances(x: Array) -> Array:
            return np.where(is_used, self._distances(x), 0)

        limit = float(_SATURATED)
        for _ in range(_NEWTON_STEPS):
            values, now = self._values(x), distances(x)
            scale = self._scale(values, is_used, scale)
            if not np.abs(now).max() > limit:
                break
            move = scale * self._solve(x, values, scale, distances)
            steps = (x + move / 2**halving for halving in range(_HALVINGS))
            nearer = (
                each for each in steps if _squared_norm(distances(each)) < 0.99 * _squared_norm(now)
            )
            further = next(nearer, None)
            if further is None:
                break
            x, limit = further, _CENTRED
        return {**self._start, **self._split(x, self._free)}, self._split(scale, self._free)

    def _scale(self, values: Mapping[str, Array], is_used: Array, before: Array) -> Array:
        """Scales with which all inputs contribute equally to a variation of about 1 in each target.

        The norms of the Jacobian's columns are estimated from its products with random signs.
        """
        random, squares = np.random.default_rng(0), np.zeros_like(before)
        for _ in range(_PROBES):
            squares += self._gradient(values, is_used * random.choice([-1.0, 1], len(is_used))) ** 2
        has_effect = np.isfinite(squares) & (squares > 0)
        share = is_used.sum() / max(has_effect.sum(), 1)
        return np.where(has_effect, np.sqrt(share * _PROBES / squares), before)

    def _solve(
        self,
        x: Array,
        values: Mapping[str, Array],
        scale: Array,
        distances: Callable[[Array], Array],
    ) -> Array:
        """Conjugate gradients on the normal equations, in units of `scale`."""
        here = distances(x)
        move, left = np.zeros_like(x), -here
        direction = gradient = scale * self._gradient(values, left)
        for _ in range(_SOLVER_STEPS):
            if np.abs(left).max() <= _CENTRED or not _squared_norm(gradient) > 0:
                break
            nudge = _NUDGE / np.abs(direction).max()
            image = (distances(x + scale * direction * nudge) - here) / nudge
            length = _squared_norm(gradient) / _squared_norm(image)
            if not np.isfinite(length):
                break
            move, left = move + length * direction, left - length * image
            earlier, gradient = gradient, scale * self._gradient(values, left)
            direction = gradient + _squared_norm(gradient) / _squared_norm(earlier) * direction
        return move

    def _values(self, x: Array) -> dict[str, Array]:
        return evaluate(self._graph, {**self._start, **self._split(x, self._free)}, self._wanted)

    def _distances(self, x: Array) -> Array:
        values, parts = self._values(x), []
        for name, gate in self._targets.items():
            bend = window_of(self._graph, gate, name, values).middle() if gate else 0
            parts.append(np.ravel(values[name] - bend))
        return np.concatenate(parts)

    def _gradient(self, values: Mapping[str, Array], weights: Array) -> Array:
        """The transposed Jacobian of the distances, times `weights`."""
        gradients = input_gradients(self._graph, values, self._split(weights, list(self._targets)))
        return self._joined(
            {n: gradients.get(n, np.zeros(a.shape)) for n, a in self._start.items()}
        )

    def _joined(self, arrays: Mapping[str, Array]) -> Array:
        return np.concatenate([arrays[name].ravel() for name in self._free], dtype=np.float64)

    def _split(self, vector: Array, names: Sequence[str]) -> dict[str, Array]:
        tensors = [self._graph.tensors[name] for name in names]
        parts = np.split(vector, list(accumulate(tensor.count for tensor in tensors))[:-1])
        return {n: p.reshape(t.shape) for n, p, t in zip(names, parts, tensors, strict=True)}


def _squared_norm(vector: Array) -> float:
    return np.float64(vector @ vector)
