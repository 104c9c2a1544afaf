"""Steers a network's inputs towards the units that sleep.

Deep in a network, random inputs all give much the same activations, and some units never pass
zero. No weight that leads to or from those can show. So inputs climb the gradient of the sleepers'
arguments. The gradient is rough, which costs nothing but coverage: any input is a valid one.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orchestrator.kernels.reference import Array
from orchestrator.program.graph import Graph, Shape, Step
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.program.ops.products import Matmul

_GATES = ("relu", "gelu")
_SELDOM = 4
_SLEEPERS = 16
"""For one set of inputs. More would pull in too many directions."""
_MOVES = 24
_STRIDE = 0.25
"""Of the inputs' own length."""
_NUDGE = 1 / 256


class Waker:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._steps = graph, graph.live_steps()
        self._varying = set(graph.inputs)
        for step in self._steps:
            if self._varying.intersection(step.names):
                self._varying.add(step.name)
        gated = (s for s in self._steps if s.op.name in _GATES and s.name in self._varying)
        sizes = {step.names[0]: graph.tensors[step.name].count for step in gated}
        ends = np.cumsum([0, *sizes.values()])
        self._units = {name: slice(*ends[i : i + 2]) for i, name in enumerate(sizes)}
        self._turns = np.random.default_rng(0).random(ends[-1])
        """How often each unit was awake or steered for; the fraction breaks ties."""

    @property
    def has_sleepers(self) -> bool:
        return bool((self._turns < _SELDOM).any())

    def note(self, inputs: Mapping[str, Array]) -> None:
        """Counts the units that these inputs wake."""
        values = self._evaluate(inputs)
        for name, units in self._units.items():
            self._turns[units] += values[name].ravel() > 0

    def steer(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Inputs of the same length, moved to wake some of the units that were awake least."""
        chosen = np.zeros(len(self._turns), bool)
        chosen[np.argpartition(self._turns, min(_SLEEPERS, len(chosen) - 1))[:_SLEEPERS]] = True
        self._turns[chosen] += 1
        moved = dict(inputs)
        for _ in range(_MOVES):
            with np.errstate(all="ignore"):
                if not (slopes := self._slopes(self._evaluate(moved), chosen)):
                    break
                moved = {name: _move(x, slopes.get(name)) for name, x in moved.items()}
        return moved

    def _evaluate(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        values = {**self._graph.constants, **inputs}
        with np.errstate(all="ignore"):
            for step in self._steps:
                result = step.op.evaluate(self._args(step, values))
                values[step.name] = result.astype(self._graph.dtype.numpy_name, copy=False)
        return values

    def _args(self, step: Step, values: Mapping[str, Array]) -> list[Array]:
        dtype = self._graph.dtype.numpy_name
        return [values[arg] if isinstance(arg, str) else np.array(arg, dtype) for arg in step.args]

    def _slopes(self, values: Mapping[str, Array], chosen: Array) -> dict[str, Array]:
        slopes = {}
        for name, units in self._units.items():
            x = values[name]
            # A unit that is barely awake would show little.
            if (low := chosen[units].reshape(x.shape) & (x <= np.abs(x).mean() / 2)).any():
                slopes[name] = low.astype(x.dtype)
        for step in reversed(self._steps):
            if (slope := slopes.pop(step.name, None)) is not None:
                for name, share in self._shares(step, values, slope):
                    slopes[name] = slopes.get(name, 0) + _summed_to(values[name].shape, share)
        return slopes

    def _shares(
        self, step: Step, values: Mapping[str, Array], slope: Array
    ) -> Iterator[tuple[str, Array]]:
        args = self._args(step, values)
        for position, name in enumerate(step.args):
            if not isinstance(name, str) or name not in self._varying:
                continue
            if isinstance(step.op, Matmul):
                yield name, _through_product(args, position, slope)
            elif isinstance(step.op, Elementwise):
                nudge = _NUDGE * (np.abs(args[position]) + _NUDGE)
                nudged = [*args[:position], args[position] + nudge, *args[position + 1 :]]
                change = step.op.evaluate(nudged).astype(slope.dtype) - values[step.name]
                yield name, slope * change / nudge
            elif args[position].size == slope.size:
                # Right for a reshape, and near enough for a normalisation.
                yield name, slope.reshape(args[position].shape)


def _through_product(args: Sequence[Array], position: int, slope: Array) -> Array:
    a, b = args
    slope, b = (slope[..., None], b[:, None]) if b.ndim == 1 else (slope, b)
    slope, a = (slope[..., None, :], a[None]) if a.ndim == 1 else (slope, a)
    share = a.swapaxes(-1, -2) @ slope if position else slope @ b.swapaxes(-1, -2)
    return _summed_to((a, b)[position].shape, share).reshape(args[position].shape)


def _summed_to(shape: Shape, array: Array) -> Array:
    """Undoes broadcasting."""
    array = np.asarray(np.sum(array, tuple(range(array.ndim - len(shape)))))
    return np.asarray(array.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True))


def _move(x: Array, slope: Array | None) -> Array:
    if slope is None:
        return x
    length = np.linalg.norm(x)
    moved = x + slope * (_STRIDE * length / np.linalg.norm(slope))
    moved = np.asarray(moved * (length / np.linalg.norm(moved)), x.dtype)
    return moved if np.isfinite(moved).all() else x
