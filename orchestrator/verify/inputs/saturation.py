"""Checks that each input feature gets through a program's preprocessing without saturating.

If a feature is standardised and then clipped, its mean and deviation affect the output only while
it lies within the limits. sensitivity.py would miss a feature that is always clipped, because it
looks at whole tensors, and the other features make those affect the output.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.program.reference.slabs import Slab
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.gates import after_matmuls, gated_arg, window_of


class _Gate(NamedTuple):
    step: Step
    arg: str
    weights: list[str]
    """The weight tensors that its argument depends on."""
    was_open: Array
    """For each unit, whether it has been inside the window for any input so far."""
    shared_axes: tuple[int, ...]
    """The axes along which all units have the same weights, such as the batch axis."""

    def features_seen(self) -> Array:
        return np.asarray(self.was_open.any(self.shared_axes))


class Saturation:
    """Tracks the gates that come after any of `weights` and before any matmul."""

    def __init__(self, graph: Graph, weights: Collection[str]) -> None:
        self._gates = list(_gates_before_matmuls(graph, weights))

    @property
    def is_complete(self) -> bool:
        return not self._gates

    def add(self, slab: Slab, inputs: Mapping[str, Array]) -> bool:
        """Records the slab's inputs. Returns whether they get a new feature through a gate."""
        gates = [gate for gate in self._gates if gate.step.name in slab.graph.tensors]
        values = evaluate(slab.graph, inputs, {name for gate in gates for name in gate.step.names})
        adds_coverage = False
        for gate in gates:
            seen = gate.features_seen()
            window = window_of(slab.graph, gate.step, gate.arg, values)
            slab.part(gate.arg, gate.was_open)[...] |= window.holds(values[gate.arg])
            adds_coverage |= bool((gate.features_seen() & ~seen).any())
        self._gates = [gate for gate in self._gates if not gate.features_seen().all()]
        return adds_coverage

    def gap(self) -> str | None:
        if not self._gates:
            return None
        gate = self._gates[0]
        seen = gate.features_seen()
        return (
            f"the weights of {', '.join(gate.weights)} are partly unchecked, since {(~seen).sum()} "
            f"of {seen.size} features saturated the {gate.step.op} {gate.step.name} for every "
            "input that was tried"
        )


def _gates_before_matmuls(graph: Graph, weights: Collection[str]) -> Iterator[_Gate]:
    varying, after_matmul = graph.varying_names(), after_matmuls(graph)
    made_with = {name: {name} for name in weights}
    for step in graph.live_steps():
        if step.name in after_matmul:
            continue
        made_with[step.name] = {each for name in step.names for each in made_with.get(name, ())}
        arg = gated_arg(graph, step, varying)
        if arg and made_with.get(arg):
            names = sorted(made_with[arg])
            shape = graph.tensors[arg].shape
            shared = _shared_axes(shape, [graph.tensors[name].shape for name in names])
            yield _Gate(step, arg, names, np.zeros(shape, bool), shared)


def _shared_axes(shape: Shape, weight_shapes: list[Shape]) -> tuple[int, ...]:
    """The axes of `shape` along which all the weights are broadcast."""
    shared = set(range(-len(shape), 0))
    for weights in weight_shapes:
        own = {axis for axis in range(-len(weights), 0) if weights[axis] > 1}
        if any(-axis > len(shape) or shape[axis] != weights[axis] for axis in own):
            # The layout has changed on the way, so any unit may have weights of its own.
            return ()
        shared -= own
    return tuple(shared)
