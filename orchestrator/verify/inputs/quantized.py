"""Makes inputs to which a quantised network responds.

Noise saturates such a network: a classifier is sure of one label, to the last bit of its output,
and then no error inside shows. So gradient steps, taken as if nothing rounded, first free channels
that are seldom unclipped, and then bring the network's last sums near 0. A softmax or a logistic
function is steepest there, and a label is in doubt. One wrong byte in an early layer then tips
roundings in each later one, and reaches the output.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph
from orchestrator.program.ops.quantized.scaling import Dequantize, Requantize
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.clipped_channels import ClippedChannels
from orchestrator.verify.inputs.draws import Draw
from orchestrator.verify.inputs.gradients import gradients
from orchestrator.verify.inputs.implied_ranges import implied_range

_GRADIENT_STEPS = 12
_LONGEST_STEP = 1 / 8
"""The root mean square of a step, as a share of the inputs' ranges."""
_NEAR_ENOUGH = 1 / 8
"""Steering ends when the last sums are down to this share of what they were."""
_AMPLITUDES = (1 / 4, 1 / 2, 1 / 16, 1 / 8, 1)
"""Standard deviations that draws take in turn, as shares of an input's range."""
_MOST_ELEMENTS = 1 << 25
"""Larger graphs are not steered, because a gradient needs all their values in memory at once."""

_Arrays = Mapping[str, Array]
_Ranges = Mapping[str, tuple[float, float]]


def last_sums(graph: Graph) -> list[str]:
    """The integer products that depend on an input, and on which no other depends."""
    varying = graph.varying_names()
    steps = [step for step in graph.integer_products() if step.name in varying]
    earlier = graph.names_for(name for step in steps for name in step.names)
    return [step.name for step in steps if step.name not in earlier]


def responsive_draws(graph: Graph, draws: Iterator[Draw]) -> Iterator[Draw]:
    """Three in four of the draws are changed. The others stay, and try the saturation."""
    steering = _Steering(graph)
    for number, draw in enumerate(draws):
        if number % 4 == 3:
            yield draw
            continue
        ranges = {name: ends for name in graph.inputs if (ends := _range_of(draw, name))}
        inputs, random = draw.inputs(), np.random.default_rng([draw.seed, number])
        if not draw.around.samples:
            amplitude = _AMPLITUDES[number % len(_AMPLITUDES)]
            for name, (low, high) in ranges.items():
                texture = _texture(inputs[name].shape, random)
                shares = np.clip(random.uniform(0.25, 0.75) + amplitude * texture, 0, 1)
                inputs[name] = _like(inputs[name], low + (high - low) * shares)
        yield replace(draw, steered=steering.steer(inputs, ranges))


class _Miss(NamedTuple):
    """How far some values are from a goal."""

    score: float
    """From 0 to about 1, so that those of several goals can be added."""
    distance: float
    seeds: _Arrays
    """The gradient of the distance, by some tensors."""


class _Steering:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._channels = graph, ClippedChannels(graph)
        self._squashed = [name for name in last_sums(graph) if _is_squashed(graph, name)]
        self._wanted = graph.names_for([*self._squashed, *self._channels.steps])

    def steer(self, inputs: _Arrays, ranges: _Ranges) -> _Arrays:
        if sum(self._graph.tensors[name].count for name in self._wanted) > _MOST_ELEMENTS:
            return inputs
        values, chosen = self._evaluate(inputs), self._channels.choose()
        values = self._descend(values, ranges, partial(self._still_clipped, chosen))
        if first := self._off_centre(1, values).distance:
            # The others may be clipped for any input, and would only disturb.
            kept = partial(self._still_clipped, chosen & self._channels.unclipped(values))
            values = self._descend(values, ranges, partial(self._off_centre, first), kept)
        self._channels.record(values)
        return {name: values[name] for name in inputs}

    def _evaluate(self, inputs: _Arrays) -> _Arrays:
        return {**inputs, **evaluate(self._graph, inputs, self._wanted, is_wide=False)}

    def _still_clipped(self, chosen: Array, values: _Arrays) -> _Miss:
        """One such channel is not near enough, and all count for less than a saturated output."""
        clipped = chosen & ~self._channels.unclipped(values)
        score = 2 * _NEAR_ENOUGH * clipped.sum() / (clipped.sum() + 1)
        return _Miss(score, *self._channels.pulls(values, chosen))

    def _off_centre(self, at_first: float, values: _Arrays) -> _Miss:
        sums = {name: values[name].astype(float) for name in self._squashed}
        distance = _norm(sums)
        seeds = {name: each / (distance or 1) for name, each in sums.items()}
        return _Miss(distance / at_first, distance, seeds)

    def _descend(
        self, values: _Arrays, ranges: _Ranges, *goals: Callable[[_Arrays], _Miss]
    ) -> _Arrays:
        """The best values on the way."""
        inputs = {name: values[name] for name in self._graph.inputs}
        unrounded = {name: inputs[name].astype(float) for name in ranges}
        best, least = values, math.inf
        for steps_left in reversed(range(_GRADIENT_STEPS + 1)):
            misses = [goal(values) for goal in goals]
            if (score := sum(each.score for each in misses)) < least:
                best, least = values, score
            if least < _NEAR_ENOUGH or not steps_left:
                break
            moves = [move for each in misses for move in self._moves(values, ranges, each)]
            if not moves:
                break
            for name, move in moves:
                unrounded[name] = np.clip(unrounded[name] + move, *ranges[name])
                inputs[name] = _like(inputs[name], unrounded[name])
            values = self._evaluate(inputs)
        return best

    def _moves(self, values: _Arrays, ranges: _Ranges, miss: _Miss) -> Iterator[tuple[str, Array]]:
        """Newton's step for each input, which would reach the goal if the network were linear."""
        found = gradients(self._graph, values, miss.seeds, ranges, through_integers=True)
        slopes = {}
        for name, slope in found:
            low, high = ranges[name]
            has_room = np.where(slope > 0, values[name] > low, values[name] < high)
            slopes[name] = np.nan_to_num(slope) * has_room * (high - low)
        if 0 < (steepness := _norm(slopes)) < math.inf:
            longest = _LONGEST_STEP * math.sqrt(sum(each.size for each in slopes.values()))
            length = min(miss.distance / steepness, longest)
            for name, slope in slopes.items():
                yield name, slope * (-length / steepness * np.ptp(ranges[name]))


def _is_squashed(graph: Graph, sums: str) -> bool:
    """Whether more happens to them than a change of scale, such as a softmax."""
    later = graph.names_from([sums]) - {sums}
    ops = (step.op for step in graph.live_steps() if step.name in later)
    return not all(op.only_moves or isinstance(op, Requantize | Dequantize) for op in ops)


def _norm(arrays: _Arrays) -> float:
    return math.sqrt(sum(np.sum(np.square(each)) for each in arrays.values()))


def _range_of(draw: Draw, name: str) -> tuple[float, float] | None:
    """None for an input that is left as it is drawn, such as an index."""
    dtype = draw.graph.inputs[name].dtype
    if domain := draw.domains.get(name):
        return domain if isinstance(domain, tuple) else None
    if dtype.is_float:
        return implied_range(draw.graph, name)
    return dtype.limits if dtype.size == 1 else None


def _texture(shape: Shape, random: np.random.Generator) -> Array:
    """Noise with patches of several sizes. Filters that look for edges and areas stay quiet in
    white noise."""
    layers = []
    for _ in range(3):
        patch = [int(size ** random.random()) for size in shape]
        coarse = random.standard_normal([-(-n // p) for n, p in zip(shape, patch, strict=True)])
        places = np.ix_(*(np.arange(n) // p for n, p in zip(shape, patch, strict=True)))
        layers.append(coarse[places])
    return np.asarray((sum(layers) + random.standard_normal(shape) * random.random()) / 2)


def _like(model: Array, values: Array) -> Array:
    return np.asarray(values if model.dtype.kind == "f" else np.rint(values), model.dtype)
