"""Gives each temporary an offset in the scratch memory.

A temporary is live from the first call that uses it to the last. Those that are never live
together may overlap. The largest are placed first, each in the lowest gap that holds it.
Nothing about a target comes in, so that one header suits them all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from orchestrator.ir.sizes import power_of_two_above
from orchestrator.program.buffers import Temporary
from orchestrator.program.schedule import Call, Schedule, Scratch

_WIDEST_VECTOR_BYTES = 64


def plan_memory(schedule: Schedule) -> Schedule:
    first_use: dict[Temporary, int] = {}
    last_use: dict[Temporary, int] = {}
    for index, calls in enumerate(_moments(schedule)):
        for buffer, *_ in (address for call in calls for address in call.arguments):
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
    alignment = max(map(_alignment, offsets), default=1)
    size = max((offset + each.size for each, offset in offsets.items()), default=0)
    return replace(schedule, scratch=Scratch(_round_up(size, alignment), alignment, offsets))


def _moments(schedule: Schedule) -> Iterator[Iterable[Call]]:
    """A loop counts as one moment, since each iteration needs what the ones before have read."""
    for each in schedule.body:
        yield [each] if isinstance(each, Call) else each.calls()


def _lowest_gap(temporary: Temporary, taken: list[tuple[int, int]]) -> int:
    """`taken` has the start and the size of each range that it must avoid."""
    offset = 0
    for start, size in sorted(taken):
        if offset + temporary.size <= start:
            break
        offset = _round_up(max(offset, start + size), _alignment(temporary))
    return offset


def _alignment(temporary: Temporary) -> int:
    return min(_WIDEST_VECTOR_BYTES, power_of_two_above(temporary.size))


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
