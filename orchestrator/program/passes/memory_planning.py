"""Gives each temporary an offset in the scratch memory.

Bytes that are never live together may share a place. So a border that is filled late, or read for
the last time early, may lie under a neighbour. An elementwise call may also write over an input
that dies with it. Each temporary takes the lowest place that is left, in the best of a few orders.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.routine import Computation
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
    packed, for_pack = (
        schedule.weights,
        _best_arena(live_phases(moments_of(schedule.pack or ())), {}),
    )
    start, alignment = _round_up(packed.size, for_pack.alignment), packed.alignment
    alignment = max(alignment, for_pack.alignment)
    offsets = {each: start + offset for each, offset in for_pack.offsets.items()}
    weights = Arena(_round_up(start + for_pack.size, alignment), alignment, offsets)
    body = _marked_in_place(schedule.body, scratch.offsets)
    return replace(schedule, body=body, scratch=scratch, weights=weights)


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
    order: list[Temporary],
    phases: Mapping[Temporary, Sequence[Phase]],
    overwrites: _Overwrites,
) -> Arena:
    # As arrays, since each of thousands of temporaries is compared with all before it.
    firsts = np.array([phases[each][0].first for each in order])
    lasts = np.array([phases[each][-1].last for each in order])
    offsets: dict[Temporary, int] = {}
    for placed, temporary in enumerate(order):
        is_live_with_it = (firsts[:placed] <= lasts[placed]) & (firsts[placed] <= lasts[:placed])
        barred = []
        for other in (order[index] for index in np.flatnonzero(is_live_with_it)):
            for distances in _collisions(phases[temporary], phases[other]):
                start, stop = distances.start, distances.stop
                if (most := overwrites.get((temporary, other))) is not None:
                    start = max(start, most + 1)
                if (most := overwrites.get((other, temporary))) is not None:
                    stop = min(stop, -most)
                barred.append((offsets[other] + start, offsets[other] + stop))
        offsets[temporary] = _lowest_outside(barred, alignment_for(temporary.size))
    alignment = max((alignment_for(each.size) for each in offsets), default=1)
    size = max((offset + each.size for each, offset in offsets.items()), default=0)
    return Arena(_round_up(size, alignment), alignment, offsets)


def _collisions(own: Sequence[Phase], others: Sequence[Phase]) -> Iterator[range]:
    """The distances from the other's offset at which live bytes would meet."""
    for a in own:
        for b in others:
            if a.first <= b.last and b.first <= a.last:
                yield range(b.live.start - a.live.stop + 1, b.live.stop - a.live.start)


def _lowest_outside(barred: Iterable[tuple[int, int]], alignment: int) -> int:
    offset = 0
    for start, stop in sorted(barred):
        if offset < start:
            break
        offset = _round_up(max(offset, stop), alignment)
    return offset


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


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
