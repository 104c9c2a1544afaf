"""Makes inputs to which a quantised network responds.

Noise saturates such a network: a classifier is sure of one label, to the last bit of its output,
and then no error inside shows. So gradient steps, taken as if nothing rounded, bring the network's
last sums near 0. A softmax or a logistic function is steepest there, and a label is in doubt. One
wrong byte in an early layer then tips roundings in each later one, and reaches the output.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.bad_sums import integer_products
from orchestrator.program.graph import Graph
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.draws import Draw
from orchestrator.verify.inputs.gradients import gradients
from orchestrator.verify.inputs.implied_ranges import implied_range

_GRADIENT_STEPS = 12
_LONGEST_STEP = 1 / 8
"""The root mean square of a step, as a share of the inputs' ranges."""
_NEAR_ENOUGH = 1 / 8
"""Steering ends when the sums are down to this share of what they were."""
_AMPLITUDES = (1 / 4, 1 / 2, 1 / 16, 1 / 8, 1)
"""Standard deviations that draws take in turn, as shares of an input's range."""
_MOST_ELEMENTS = 1 << 25
"""Larger graphs are not steered, because a gradient needs all their values in memory at once."""


def last_sums(graph: Graph) -> list[str]:
    """The integer products that depend on an input, and on which no other depends."""
    varying = graph.varying_names()
    steps = [step for step, _ in integer_products(graph) if step.name in varying]
    earlier = {each.name for each in graph.steps_for(n for step in steps for n in step.names)}
    return [step.name for step in steps if step.name not in earlier]


def responsive_draws(graph: Graph, draws: Iterator[Draw]) -> Iterator[Draw]:
    """Three in four of the draws are changed. The others stay, and try the saturation."""
    sums = last_sums(graph)
    is_small = sum(graph.tensors[name].count for name in graph.varying_names()) <= _MOST_ELEMENTS
    for number, draw in enumerate(draws):
        if number % 4 == 3:
            yield draw
            continue
        ranges = {name: ends for name in graph.inputs if (ends := _range_of(draw, name))}
        inputs, random = draw.inputs(), np.random.default_rng([draw.seed, number])
        if not draw.around.samples:
            amplitude = _AMPLITUDES[number % len(_AMPLITUDES)]
            for name, (low, high) in ranges.items():
                shares = random.uniform(0.25, 0.75) + amplitude * _texture(
                    inputs[name].shape, random
                )
                inputs[name] = _like(inputs[name], low + (high - low) * np.clip(shares, 0, 1))
        yield replace(draw, steered=_steered(graph, sums, inputs, ranges) if is_small else inputs)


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


def _steered(
    graph: Graph,
    sums: list[str],
    start: Mapping[str, Array],
    ranges: Mapping[str, tuple[float, float]],
) -> dict[str, Array]:
    """The best inputs on the way down the sum of the squares of `sums`."""
    wanted = {name for step in graph.steps_for(sums) for name in (step.name, *step.names)}
    unrounded = {name: start[name].astype(float) for name in ranges}
    tried: list[tuple[float, dict[str, Array]]] = []
    while len(tried) <= _GRADIENT_STEPS:
        inputs = {**start, **{name: _like(start[name], x) for name, x in unrounded.items()}}
        values = evaluate(graph, inputs, wanted, is_wide=False)
        seeds = {name: values[name].astype(float) for name in sums}
        tried.append((squares := sum(np.sum(each**2) for each in seeds.values()), inputs))
        if squares <= _NEAR_ENOUGH**2 * tried[0][0]:
            break
        found = gradients(graph, values, seeds, ranges, through_integers=True)
        slopes = {name: np.nan_to_num(each) * np.ptp(ranges[name]) for name, each in found}
        if not 0 < (steepness := sum(np.sum(each**2) for each in slopes.values())) < np.inf:
            break
        # Newton's step, which would reach 0 if the network were linear.
        count = sum(each.size for each in slopes.values())
        length = min(squares / steepness, _LONGEST_STEP * np.sqrt(count / steepness))
        for name, slope in slopes.items():
            moved = unrounded[name] - length * slope * np.ptp(ranges[name])
            unrounded[name] = np.clip(moved, *ranges[name])
    return min(tried, key=lambda each: each[0])[1]


def _like(model: Array, values: Array) -> Array:
    return np.asarray(values if model.dtype.kind == "f" else np.rint(values), model.dtype)
