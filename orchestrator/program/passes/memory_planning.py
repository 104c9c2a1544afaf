"""Gives each temporary an offset in the scratch memory.

A temporary is live from the first call that uses it to the last. Those that are never live
together may overlap. The largest are placed first, each in the lowest gap that holds it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from orchestrator.program.buffers import Buffer, Temporary, alignment_for
from orchestrator.program.schedule import Arena, Body, FrameLoop, Schedule, calls_of


def plan_memory(schedule: Schedule) -> Schedule:
    scratch = assign_offsets(_moments((*schedule.body, *(schedule.reset or ()))))
    packed, for_pack = schedule.weights, assign_offsets(_moments(schedule.pack or ()))
    start, alignment = _round_up(packed.size, for_pack.alignment), packed.alignment
    alignment = max(alignment, for_pack.alignment)
    offsets = {each: start + offset for each, offset in for_pack.offsets.items()}
    weights = Arena(_round_up(start + for_pack.size, alignment), alignment, offsets)
    return replace(schedule, scratch=scratch, weights=weights)


def assign_offsets(moments: Iterable[Iterable[Buffer]]) -> Arena:
    """Each moment has the buffers that are used together."""
    first_use: dict[Temporary, int] = {}
    last_use: dict[Temporary, int] = {}
    for index, buffers in enumerate(moments):
        for buffer in buffers:
            if isinstance(buffer, Temporary):
                first_use.setdefault(buffer, index)
                last_use[buffer] = index
    order = sorted(first_use, key=lambda each: -each.size)
    # As arrays, since each of thousands of temporaries is compared with all before it.
    firsts = np.array([first_use[each] for each in order])
    lasts = np.array([last_use[each] for each in order])
    offsets: dict[Temporary, int] = {}
    for placed, temporary in enumerate(order):
        is_live_with_it = (firsts[:placed] <= lasts[placed]) & (firsts[placed] <= lasts[:placed])
        others = [order[index] for index in np.flatnonzero(is_live_with_it)]
        offsets[temporary] = _lowest_gap(temporary, [(offsets[each], each.size) for each in others])
    alignment = max((alignment_for(each.size) for each in offsets), default=1)
    size = max((offset + each.size for each, offset in offsets.items()), default=0)
    return Arena(_round_up(size, alignment), alignment, offsets)


def _moments(body: Body) -> Iterator[list[Buffer]]:
    """A loop counts as one moment, since each iteration needs what the ones before have read."""
    for each in body:
        addresses = [address for call in calls_of((each,)) for address in call.arguments]
        if isinstance(each, FrameLoop):
            addresses += [transfer.rows for transfer in (*each.inputs, *each.outputs)]
        yield [address.buffer for address in addresses]


def _lowest_gap(temporary: Temporary, taken: list[tuple[int, int]]) -> int:
    """`taken` has the start and the size of each range that it must avoid."""
    offset = 0
    for start, size in sorted(taken):
        if offset + temporary.size <= start:
            break
        offset = _round_up(max(offset, start + size), alignment_for(temporary.size))
    return offset


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
