"""Steers a network's inputs so that they activate its dead units.

Deep in a network, random inputs all give much the same activations. Some relu units never rise
above zero and some tanh units are always saturated, so an error in their weights changes no output.
Gradient steps on the inputs move those units into the window in which they respond.

A unit is one element of the argument of a gate; see gates.py.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.gates import Window, gated_arg, window_of
from orchestrator.verify.inputs.gradients import input_gradients
from orchestrator.verify.inputs.ranges import InputRange

_ENOUGH_ACTIVATIONS = 4
"""A unit counts as dead until it has been active, or steered for, this many times."""
_UNITS_PER_DRAW = 16
"""How many units one set of inputs is steered for. More would pull in too many directions."""
_GRADIENT_STEPS = 24
_STEP_SIZE = 0.25
"""As a fraction of the inputs' distance from the centre of their range."""
_MOST_ELEMENTS = 1 << 22
"""Larger graphs are not steered, because a gradient needs all their values in memory at once."""

_Inputs = Mapping[str, Array]


class DeadUnitSteering:
    def __init__(self, graph: Graph) -> None:
        self._graph, varying = graph, graph.varying_names()
        is_small = sum(graph.tensors[name].count for name in varying) <= _MOST_ELEMENTS
        steps = graph.live_steps() if is_small else []
        self._gates: list[tuple[Step, str]] = []
        for step in steps:
            if name := gated_arg(graph, step, varying):
                self._gates.append((step, name))
        sizes = [graph.tensors[name].count for _, name in self._gates]
        self._starts = np.cumsum([0, *sizes])
        self._activations = np.random.default_rng(0).random(self._starts[-1])
        """How often each unit was active or steered for. A random fraction breaks ties."""

    @property
    def has_dead_units(self) -> bool:
        return bool((self._activations < _ENOUGH_ACTIVATIONS).any())

    def record(self, inputs: _Inputs) -> None:
        """Counts the units that these inputs activate."""
        for _, units, x, window in self._at_gates(self._evaluate(inputs)):
            self._activations[units] += window.holds(x).ravel()

    def steer(
        self, inputs: _Inputs, around: InputRange, clamp: Callable[[str, Array, Array], Array]
    ) -> dict[str, Array]:
        """Moves the inputs to activate some of the least active units.

        The inputs keep their distance from the range's centre. `clamp` takes an input's name and
        its old and new values, and returns a value in the input's domain.
        """
        chosen = np.zeros(len(self._activations), bool)
        order = np.argpartition(self._activations, min(_UNITS_PER_DRAW, len(chosen) - 1))
        chosen[order[:_UNITS_PER_DRAW]] = True
        self._activations[chosen] += 1
        moved = dict(inputs)
        for _ in range(_GRADIENT_STEPS):
            values = self._evaluate(moved)
            gradients = input_gradients(self._graph, values, self._pulls(values, chosen))
            if not gradients:
                break
            for name, gradient in gradients.items():
                further = _move(moved[name], gradient, *around.of(name))
                moved[name] = clamp(name, moved[name], further)
        return moved

    def _evaluate(self, inputs: _Inputs) -> dict[str, Array]:
        wanted = self._graph.names_for(step.name for step, _ in self._gates)
        return evaluate(self._graph, inputs, wanted, is_wide=False)

    def _at_gates(self, values: _Inputs) -> Iterator[tuple[str, slice, Array, Window]]:
        """For each gate: its argument's name, its units' numbers and values, and its window."""
        for number, (step, name) in enumerate(self._gates):
            units = slice(self._starts[number], self._starts[number + 1])
            yield name, units, values[name], window_of(self._graph, step, name, values)

    def _pulls(self, values: _Inputs, chosen: Array) -> dict[str, Array]:
        """+1 or -1 for each chosen unit that must rise or fall to be well inside its window."""
        pulls: dict[str, Array] = {}
        for name, units, x, (low, high) in self._at_gates(values):
            with np.errstate(all="ignore"):
                # A unit that is barely active would pass on little of an error.
                margin = np.fmin(np.abs(x).mean() / 2, np.subtract(high, low) / 4)
                direction = (x <= low + margin).astype(x.dtype) - (x >= high - margin)
            pull = direction * chosen[units].reshape(x.shape)
            if pull.any():
                pulls[name] = pulls.get(name, 0) + pull
        return pulls


def _move(x: Array, gradient: Array, centre: Array | float, scale: Array | float) -> Array:
    """One step along the gradient, projected back to the same distance from the centre."""
    with np.errstate(all="ignore"):
        offset, gradient = (x - centre) / scale, gradient * scale
        length = np.linalg.norm(offset)
        offset = offset + gradient * (_STEP_SIZE * length / np.linalg.norm(gradient))
        moved = np.asarray(centre + scale * offset * (length / np.linalg.norm(offset)), x.dtype)
    return moved if np.isfinite(moved).all() else x
