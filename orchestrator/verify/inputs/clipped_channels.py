"""Finds the channels of a quantised network that the inputs so far have seldom left unclipped.

An error in a filter's weights, bias or multiplier cannot show while `requantize` clips all of its
results, as it does those of a ReLU that stays below zero.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.quantized.scaling import Requantize
from orchestrator.program.ops.quantized.sums import ConvInteger, MatmulInteger
from orchestrator.program.reference.evaluation import args_of
from orchestrator.reference.kernels import Array

_ENOUGH_DRAWS = 4
"""A channel is left alone once so many draws have left it unclipped."""
_CHANNELS_PER_DRAW = 48
"""More would pull in too many directions."""
_MARGIN = 1 / 32
"""A result must be so far inside its limits, as a share of their distance. One that is barely
inside would pass on little of an error. Pulls aim twice as far."""


class _Layer(NamedTuple):
    step: Step
    op: Requantize
    axis: int
    channels: slice
    """Its part of the arrays that have a number for each channel of the network."""

    def inside(self, margin: float) -> tuple[float, float]:
        least, most = self.op.limits
        return least + margin * (most - least), most - margin * (most - least)

    def rows(self, array: Array) -> Array:
        """One for each channel."""
        return np.moveaxis(array, self.axis, 0).reshape(array.shape[self.axis], -1)


class ClippedChannels:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._layers, count = graph, list[_Layer](), 0
        for step, op, axis in _requantized_products(graph):
            size = graph.tensors[step.name].shape[axis]
            self._layers.append(_Layer(step, op, axis, slice(count, count + size)))
            count += size
        self.steps = [layer.step.name for layer in self._layers]
        self._unclipped = np.zeros(count, int)
        self._turns = np.random.default_rng(0).random(count)
        """How often each was chosen. The fraction breaks ties."""

    def unclipped(self, values: Mapping[str, Array]) -> Array:
        """A mask of the channels that have a result between their limits."""
        mask = np.zeros(len(self._turns), bool)
        for layer in self._layers:
            least, most = layer.inside(_MARGIN)
            rows = layer.rows(values[layer.step.name])
            mask[layer.channels] = ((rows > least) & (rows < most)).any(1)
        return mask

    def record(self, values: Mapping[str, Array]) -> None:
        self._unclipped += self.unclipped(values)

    def choose(self) -> Array:
        """A mask of the channels whose turn it is."""
        waiting = np.flatnonzero(self._unclipped < _ENOUGH_DRAWS)
        turns = (self._turns + 2 * self._unclipped)[waiting]
        chosen = np.zeros(len(self._turns), bool)
        chosen[waiting[np.argsort(turns)[:_CHANNELS_PER_DRAW]]] = True
        self._turns += chosen
        return chosen

    def pulls(self, values: Mapping[str, Array], chosen: Array) -> tuple[float, dict[str, Array]]:
        """How far the chosen channels' nearest results are from being well inside their limits, in
        all, and the gradient of that by the layers' sums."""
        distance, pulls = 0.0, {}
        for layer in (each for each in self._layers if chosen[each.channels].any()):
            sums, *factors = args_of(self._graph, layer.step, values)
            slopes = np.broadcast_to(layer.op.slope(*factors), sums.shape)
            unclipped = sums * slopes + layer.op.zero_point
            excess = layer.rows(unclipped - np.clip(unclipped, *layer.inside(2 * _MARGIN)))
            nearest = np.arange(len(excess)), np.abs(excess).argmin(1)
            signs = np.zeros(excess.shape)
            signs[nearest] = np.sign(excess[nearest]) * chosen[layer.channels]
            distance += np.vdot(signs, excess)
            signs = np.moveaxis(
                signs.reshape(np.moveaxis(sums, layer.axis, 0).shape), 0, layer.axis
            )
            if signs.any():
                pulls[str(layer.step.args[0])] = signs * slopes
        return distance, pulls


def _requantized_products(graph: Graph) -> Iterator[tuple[Step, Requantize, int]]:
    """Each with the axis that runs along the product's filters or columns."""
    varying, axes = graph.varying_names(), dict[str, int]()
    for step in graph.live_steps():
        op, rank = step.op, len(graph.tensors[step.name].shape)
        if isinstance(op, ConvInteger | MatmulInteger) and step.name in varying and rank:
            axes[step.name] = 1 if isinstance(op, ConvInteger) else rank - 1
        elif (source := axes.get(str(step.args[0]))) is None:
            continue
        elif isinstance(op, Requantize):
            if graph.tensors[step.name].shape == graph.tensors[str(step.args[0])].shape:
                yield step, op, source
        elif op.only_moves:
            shapes = [each.shape for each in graph.arg_tensors(step)]
            for axis in range(rank):
                if op.source_axes(shapes, axis) == [source]:
                    axes[step.name] = axis
