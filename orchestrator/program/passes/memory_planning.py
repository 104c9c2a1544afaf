"""Gives each temporary an offset in the scratch memory.

Bytes that are never live together may share a place. So a border that is filled late, or read for
the last time early, may lie under a neighbour. An elementwise call may also write over an input
that dies with it. Each temporary takes the lowest place that is left, in the best of a few orders.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.routine import Computation
from orchestrator.ir.sizes import round_up
from orchestrator.program.buffers import Buffer, Temporary, alignment_for
from orchestrator.program.passes.liveness import (
    Phase,
    live_phases,
    moments_of,
    moved,
    shared,
    used_by,
    used_whole,
)
from orchestrator.program.schedule import Arena, Body, Call, Schedule, with_each_call

_Overwrites = Mapping[tuple[Temporary, Temporary], int]
"""For a result and an input, the most by which the result's offset may exceed the input's."""


def plan_memory(schedule: Schedule) -> Schedule:
    phases = live_phases(moments_of((*schedule.body, *(schedule.reset or ()))))
    overwrites = dict(_possible_overwrites(schedule.body, phases))
    # A call in place may have a slower plan, so that has to save something.
    choices = [{}, overwrites] if overwrites else [{}]
    scratch = min((_best_arena(phases, each) for each in choices), key=lambda each: each.size)
    body = _marked_in_place(schedule.body, scratch.offsets)
    weights = _with_temporaries(schedule.weights, schedule.pack or ())
    return replace(schedule, body=body, scratch=scratch, weights=weights)


def _with_temporaries(packed: Arena, pack: Body) -> Arena:
    """`pack` has no scratch memory, so its temporaries follow the packed weights."""
    own = _best_arena(live_phases(moments_of(pack)), {})
    start, alignment = round_up(packed.size, own.alignment), max(packed.alignment, own.alignment)
    offsets = {each: start + offset for each, offset in own.offsets.items()}
    return Arena(round_up(start + own.size, alignment), alignment, offsets)


def assign_offsets(moments: Iterable[Iterable[Buffer]]) -> Arena:
    """Each moment has the buffers that are used together, and as a whole."""
    return _best_arena(live_phases(map(used_whole, moments)), {})


def _possible_overwrites(
    body: Body, phases: Mapping[Temporary, Sequence[Phase]]
) -> Iterator[tuple[tuple[Temporary, Temporary], int]]:
    for moment, call in enumerate(body):
        if not isinstance(call, Call) or not isinstance(nest := call.computation, LoopNest):
            continue
        *inputs, (result, written_at, _) = call.arguments
        if not isinstance(result, Temporary) or phases[result][0].first != moment:
            continue
        for (source, read_at, _), access in zip(inputs, nest.accesses, strict=False):
            is_read_once = [each.buffer for each in call.arguments].count(source) == 1
            dies = isinstance(source, Temporary) and phases[source][-1].last == moment
            if is_read_once and dies and (lag := nest.least_lag(access)) is not None:
                assert isinstance(source, Temporary)
                yield (result, source), read_at - lag - written_at


def _best_arena(phases: Mapping[Temporary, Sequence[Phase]], overwrites: _Overwrites) -> Arena:
    by_birth = list(phases)
    by_size = sorted(by_birth, key=lambda each: -each.size)
    orders = by_size, by_birth, by_birth[::-1]
    return min((_arena(each, phases, overwrites) for each in orders), key=lambda each: each.size)


def _arena(
    order: Sequence[Temporary],
    phases: Mapping[Temporary, Sequence[Phase]],
    overwrites: _Overwrites,
) -> Arena:
    # Arrays with an element for each phase, since each of thousands meets all before it.
    numbers = {each: number for number, each in enumerate(order)}
    rows = [(numbers[t], *p[:2], p.live.start, p.live.stop) for t in order for p in phases[t]]
    owners, firsts, lasts, lows, highs = np.array(rows, np.int64).reshape(-1, 5).T
    places = np.zeros(len(order), np.int64)
    # For each temporary, the others that it may lie over, and the distances from them that allows.
    at_most, at_least = defaultdict(list), defaultdict(list)
    for (result, source), most in overwrites.items():
        at_most[result].append((numbers[source], most))
        at_least[source].append((numbers[result], -most))
    for number, temporary in enumerate(order):
        barred = []
        for first, last, live in phases[temporary]:
            meets = (owners < number) & (firsts <= last) & (first <= lasts)
            others = owners[meets]
            # The distances from the others' offsets at which live bytes would collide.
            starts, stops = lows[meets] - live.stop + 1, highs[meets] - live.start
            for other, most in at_most[temporary]:
                np.maximum(starts, most + 1, out=starts, where=others == other)
            for other, least in at_least[temporary]:
                np.minimum(stops, least, out=stops, where=others == other)
            barred.append(places[others] + [starts, stops])
        places[number] = _lowest_outside(np.hstack(barred), alignment_for(temporary.size))
    offsets: dict[Temporary, int] = dict(zip(order, places.tolist(), strict=True))
    alignment = max((alignment_for(each.size) for each in offsets), default=1)
    size = max((offset + each.size for each, offset in offsets.items()), default=0)
    return Arena(round_up(size, alignment), alignment, offsets)


def _lowest_outside(barred: NDArray[np.int64], alignment: int) -> int:
    """`barred` has a row of starts and a row of stops."""
    starts, stops = barred[:, np.argsort(barred[0])]
    candidates = np.maximum.accumulate(np.append(0, stops + -stops % alignment))
    return int(candidates[np.argmax(np.append(candidates[:-1] < starts, True))])


def _marked_in_place(body: Body, offsets: Mapping[Temporary, int]) -> Body:
    """All calls of a nest are marked if one is in place, so that they still share a function."""
    nests: dict[Computation, Computation] = {}
    for call in body:
        if not isinstance(call, Call) or not isinstance(nest := call.computation, LoopNest):
            continue
        if isinstance(result := call.arguments[-1].buffer, Temporary):
            *read, (_, written) = ((t, moved(part, offsets[t])) for t, part in used_by(call))
            if any(each is not result and shared(part, written) for each, part in read):
                nests[call.computation] = replace(nest, is_in_place=True)
    return with_each_call(
        body, lambda call: replace(call, computation=nests.get(call.computation, call.computation))
    )
