"""Chooses inputs that make a program show what it computes."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from typing import NamedTuple

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.reference.slabs import Slab
from orchestrator.program.trial_data import TrialData
from orchestrator.verify.cases.program_calls import work_of
from orchestrator.verify.inputs.coverage import Coverage
from orchestrator.verify.inputs.dead_units import DeadUnitSteering
from orchestrator.verify.inputs.draws import DISTRIBUTIONS, Draw, SampleDraw
from orchestrator.verify.inputs.ranges import ORDINARY, range_of_samples, responsive_ranges

_FEWEST_DRAWS, _MOST_DRAWS = 4, 96
_ENOUGH_DRAWS = 48
"""Unless units are left to wake."""
_MOST_ATTEMPTS = 160
_WORK_FOR_ALL_DRAWS = 3 << 29
_WORK_OF_A_STEP = 1 << 17
"""What numpy's call overhead is worth."""
_WORK_OF_AN_ELEMENT = 64
"""Of a step's result, whose tolerance takes many passes over it."""


class ChosenDraw(NamedTuple):
    draw: Draw | SampleDraw
    is_exception_free: bool = False
    """Whether it is known to give no cause for a floating-point exception."""


class InputSelection(NamedTuple):
    chosen: list[ChosenDraw]
    gap: str | None
    """What none of them shows."""


def choose_inputs(
    graph: Graph, slabs: Sequence[Slab], data: TrialData, symbol: str, fast_math: bool
) -> InputSelection:
    """The user's samples, and then draws that give numbers, until there are enough of those, each
    output element has been one and each weight tensor has mattered."""
    has_stated_range = bool(data.samples) or data.domains.keys() == graph.inputs.keys()
    coverage = Coverage(graph, slabs, fast_math, has_stated_range)
    chosen = list(_samples(data, coverage))
    seed = zlib.crc32(symbol.encode())
    drawn = _useful_draws(graph, _all_draws(graph, slabs[0], data, seed), coverage)
    drawn = drawn or {Draw(graph, data.domains, ORDINARY, seed, 0): False}
    chosen += [ChosenDraw(*each) for each in drawn.items()]
    if graph.inputs and not fast_math:
        chosen += map(ChosenDraw, _not_finite(list(drawn)))
    return InputSelection(chosen, coverage.gap())


def _not_finite(draws: Sequence[Draw]) -> Iterator[Draw]:
    """One NaN spoils all of a layer's units. Two infinities spoil only those in which they cancel,
    and so show a NaN that strays into another lane."""
    plants = [(np.nan,), (np.inf,), (-np.inf,), *[(np.inf, -np.inf)] * (len(draws) // 3)]
    return (replace(draw, planted=each) for draw, each in zip(cycle(draws), plants))


def _samples(data: TrialData, coverage: Coverage) -> Iterator[ChosenDraw]:
    for number in range(len(data.samples or ())):
        assert data.samples
        draw = SampleDraw(data.samples, number)
        is_examined = number < _FEWEST_DRAWS or not coverage.is_complete
        yield ChosenDraw(draw, is_examined and coverage.add(draw.inputs()).is_exception_free)


def _all_draws(graph: Graph, slab: Slab, data: TrialData, seed: int) -> Iterator[Draw]:
    """The ranges take turns."""
    ranges = [range_of_samples(data.samples)] if data.samples else []
    ranges += [*responsive_ranges(graph, slab, data.domains), ORDINARY]
    return (Draw(graph, data.domains, each, seed, number) for number in count() for each in ranges)


def _useful_draws(graph: Graph, draws: Iterator[Draw], coverage: Coverage) -> dict[Draw, bool]:
    """Each with whether it is quiet."""
    elements = sum(graph.tensors[name].count for name in graph.varying_names())
    cost = work_of(graph) + _WORK_OF_A_STEP * len(graph.steps) + _WORK_OF_AN_ELEMENT * elements
    wanted = min(max(_WORK_FOR_ALL_DRAWS // cost, _FEWEST_DRAWS), _MOST_DRAWS)
    attempts = min(max(4 * wanted, 2 * len(DISTRIBUTIONS)), _MOST_ATTEMPTS)
    useful: dict[Draw, bool] = {}
    steering = DeadUnitSteering(graph)
    for attempt, draw in enumerate(islice(draws, attempts)):
        is_early = attempt < len(DISTRIBUTIONS)
        if steering.has_dead_units and not is_early and draw.number % 4:
            draw = replace(draw, steered=steering.steer(draw.inputs(), draw.around, draw.clamp))
        inputs, is_exception_free = draw.inputs(), False
        if is_early or not coverage.is_complete:
            checks_outputs, adds_coverage, is_exception_free = coverage.add(inputs)
            is_useful = adds_coverage or (checks_outputs and len(useful) < wanted)
        else:
            is_useful = bool(draw.steered) or coverage.gives_numbers(inputs)
        if is_useful:
            useful[draw] = is_exception_free
            if steering.has_dead_units:
                steering.record(inputs)
        enough = wanted if steering.has_dead_units else min(wanted, _ENOUGH_DRAWS)
        if len(useful) >= enough and coverage.is_complete:
            break
    return useful
