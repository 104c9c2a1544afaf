"""Chooses a program's trial inputs, aiming to check every output element and weight tensor."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle, islice
from typing import NamedTuple

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.ops.recurrent import Recurrent
from orchestrator.program.reference.slabs import Slab
from orchestrator.program.trial_data import TrialData
from orchestrator.verify.cases.operands import Placement
from orchestrator.verify.cases.program_calls import work_of
from orchestrator.verify.inputs.coverage import Coverage
from orchestrator.verify.inputs.dead_units import DeadUnitSteering
from orchestrator.verify.inputs.draws import DISTRIBUTIONS, AnyDraw, Draw, SampleDraw
from orchestrator.verify.inputs.implied_ranges import may_be_missing
from orchestrator.verify.inputs.matrices import square_shape
from orchestrator.verify.inputs.quantized import last_sums, responsive_draws
from orchestrator.verify.inputs.ranges import ORDINARY, range_of_samples, responsive_ranges

_FEWEST_DRAWS, _MOST_DRAWS = 4, 96
_ENOUGH_DRAWS = 48
"""Drawing stops here, unless some units are still dead."""
_FEWEST_QUANTIZED_DRAWS = 12
"""These run however slow the runner is. With outputs of a few bytes, any one may hide an error."""
_COST_OF_STEERING = 2
"""The factor by which the gradient steps make a quantised network's draw dearer."""
_MOST_ATTEMPTS = 160
_MOST_REDRAWS = 8
_WORK_FOR_ALL_DRAWS = 3 << 29
"""The budget, in multiply-adds, that sets how many draws a large program gets."""
_WORK_OF_A_STEP = 1 << 17
"""numpy's overhead for one step, in multiply-adds."""
_STEPS_IN_A_CELL = 8
"""numpy takes a recurrence frame by frame, and each costs as much as so many steps."""
_WORK_OF_AN_ELEMENT = 64
"""The cost of one element of a step's result. Its tolerance takes many passes to estimate."""


class ChosenDraw(NamedTuple):
    draw: AnyDraw
    is_exception_free: bool = False
    """Whether it is known to give no cause for a floating-point exception."""
    is_spare: bool = False
    """Whether the coverage is the same without it."""


class InputSelection(NamedTuple):
    chosen: list[ChosenDraw]
    gap: str | None
    """What these inputs leave unchecked, if anything."""


def choose_inputs(
    graph: Graph, slabs: Sequence[Slab], data: TrialData, symbol: str, fast_math: bool
) -> InputSelection:
    """The user's samples, followed by random draws that give finite results.

    Drawing goes on until there are enough and the coverage is complete, or the attempts run out.
    """
    has_stated_range = bool(data.samples) or data.domains.keys() == graph.inputs.keys()
    coverage = Coverage(graph, slabs, fast_math, has_stated_range)
    chosen = list(_samples(data, coverage))
    seed = zlib.crc32(symbol.encode())
    draws = _all_draws(graph, slabs[0], data, seed)
    if is_quantized := bool(last_sums(graph)):
        draws = responsive_draws(graph, draws)
    if not fast_math:
        draws = _some_incomplete(graph, draws)
    drawn = _useful_draws(graph, draws, coverage, is_quantized)
    if not drawn:
        # No draw gave a checkable result, but the code must still run once.
        drawn = [ChosenDraw(Draw(graph, data.domains, ORDINARY, seed, 0))]
    chosen += drawn
    if graph.inputs and not fast_math:
        draws_to_spoil = [each.draw for each in drawn if isinstance(each.draw, Draw)]
        # Bytes cannot hold a NaN, so a quantised network would only run the same draws again.
        if not is_quantized or any(each.dtype.size > 1 for each in graph.inputs.values()):
            chosen += _not_finite(draws_to_spoil)
        factored = (name for name in graph.inputs if square_shape(graph, name))
        chosen += (ChosenDraw(replace(draws_to_spoil[0], singular=name)) for name in factored)
    return InputSelection(chosen, coverage.gap())


def _not_finite(draws: Sequence[Draw]) -> Iterator[ChosenDraw]:
    """Copies of the draws with NaN or infinity planted in them.

    One NaN makes all of a layer's units NaN. Two opposite infinities affect only the units in which
    they cancel, so they reveal a NaN that leaks into another vector lane.
    """
    plants = [(np.nan,), (np.inf,), (-np.inf,), *[(np.inf, -np.inf)] * (len(draws) // 3)]
    for number, (draw, each) in enumerate(zip(cycle(draws), plants)):
        yield ChosenDraw(replace(draw, planted=each), is_spare=number >= 3)


def _samples(data: TrialData, coverage: Coverage) -> Iterator[ChosenDraw]:
    """All of the user's samples. Only the first few, and any that coverage needs, are analysed."""
    if not data.samples:
        return
    for number in range(len(data.samples)):
        draw = SampleDraw(data.samples, number)
        if number < _FEWEST_DRAWS or not coverage.is_complete:
            yield ChosenDraw(draw, coverage.add(draw.inputs()).is_exception_free)
        else:
            yield ChosenDraw(draw)


def _all_draws(graph: Graph, slab: Slab, data: TrialData, seed: int) -> Iterator[Draw]:
    """An endless series of draws, from each range in turn."""
    ranges = [range_of_samples(data.samples)] if data.samples else []
    ranges += [*responsive_ranges(graph, slab, data.domains), ORDINARY]
    return (Draw(graph, data.domains, each, seed, number) for number in count() for each in ranges)


def _some_incomplete(graph: Graph, draws: Iterator[Draw]) -> Iterator[Draw]:
    """Gives one draw in four missing values, in the inputs where the program looks for them."""
    names = tuple(name for name in graph.inputs if may_be_missing(graph, name))
    return (replace(draw, incomplete=names) if draw.number % 4 == 2 else draw for draw in draws)


def _useful_draws(
    graph: Graph, draws: Iterator[Draw], coverage: Coverage, is_quantized: bool
) -> list[ChosenDraw]:
    """The draws worth running."""
    elements = sum(graph.tensors[name].count for name in graph.varying_names())
    recurrences = (step.name for step in graph.steps if isinstance(step.op, Recurrent))
    frames = sum(graph.tensors[name].shape[0] for name in recurrences)
    steps = len(graph.steps) + _STEPS_IN_A_CELL * frames
    cost = work_of(graph) + _WORK_OF_A_STEP * steps + _WORK_OF_AN_ELEMENT * elements
    fewest, essential = _FEWEST_DRAWS, len(Placement)
    if is_quantized:
        fewest = essential = _FEWEST_QUANTIZED_DRAWS
        cost *= _COST_OF_STEERING
    wanted = min(max(_WORK_FOR_ALL_DRAWS // cost, fewest), _MOST_DRAWS)
    attempts = min(max(4 * wanted, 2 * len(DISTRIBUTIONS)), _MOST_ATTEMPTS)
    useful: list[ChosenDraw] = []
    checked: dict[Draw, int] = {}
    steering = DeadUnitSteering(graph)
    for attempt, draw in enumerate(islice(draws, attempts)):
        is_early = attempt < len(DISTRIBUTIONS)
        # Once each distribution has had a turn, three draws in four are steered.
        if steering.has_dead_units and not is_early and draw.number % 4 != 0:
            draw = replace(draw, steered=steering.steer(draw.inputs(), draw.around, draw.clamp))
        inputs, adds_coverage, is_exception_free = draw.inputs(), False, False
        if is_early or not coverage.is_complete:
            checked[draw], adds_coverage, is_exception_free = coverage.add(inputs)
            is_useful = adds_coverage or (checked[draw] > 0 and len(useful) < wanted)
        else:
            is_useful = bool(draw.steered) or coverage.gives_numbers(inputs)
        if is_useful:
            is_spare = not adds_coverage and len(useful) >= essential
            useful.append(ChosenDraw(draw, is_exception_free, is_spare))
            if steering.has_dead_units:
                steering.record(inputs)
        enough = wanted if steering.has_dead_units else min(wanted, _ENOUGH_DRAWS)
        if len(useful) >= enough and coverage.is_complete:
            break
    if checked:
        useful += _more_like(max(checked, key=checked.__getitem__), coverage)
    return useful


def _more_like(best: Draw, coverage: Coverage) -> Iterator[ChosenDraw]:
    """Draws from the distribution that checked the most, for as long as they add coverage. Most
    others may saturate an output, as noise does a segmentation mask."""
    for number in range(1, 1 + _MOST_REDRAWS):
        if coverage.is_complete:
            return
        draw = replace(best, seed=best.seed + number, steered=None)
        gain = coverage.add(draw.inputs())
        if not gain.adds_coverage:
            return
        yield ChosenDraw(draw, gain.is_exception_free)
