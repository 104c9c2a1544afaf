"""Lays temporaries out in the scratch memory, each for as long as calls use it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.planner.tiles import power_of_two_above
from orchestrator.program.buffers import Temporary
from orchestrator.program.passes.calls import Call

_WIDEST_VECTOR = 64


class Scratch(NamedTuple):
    size: int
    alignment: int
    offsets: dict[Temporary, int]
    """In bytes."""


def lay_out(calls: Sequence[Call]) -> Scratch:
    """The largest come first, and the smaller fill the gaps. No fact of a target comes in, so that
    one header suits them all."""
    lives: dict[Temporary, tuple[int, int]] = {}
    for index, call in enumerate(calls):
        for buffer, _ in call.places:
            if isinstance(buffer, Temporary):
                lives[buffer] = (lives.get(buffer, (index,))[0], index)
    order = sorted(lives, key=lambda each: -each.size)
    firsts, lasts = (np.array([lives[each][end] for each in order]) for end in (0, 1))
    offsets: dict[Temporary, int] = {}
    for placed, temporary in enumerate(order):
        first, last = lives[temporary]
        meeting = np.flatnonzero((firsts[:placed] <= last) & (first <= lasts[:placed]))
        taken = sorted((offsets[order[index]], order[index].size) for index in meeting)
        offsets[temporary] = _first_gap(temporary, taken)
    alignment = max(map(_alignment, offsets), default=1)
    size = max((offset + each.size for each, offset in offsets.items()), default=0)
    return Scratch(size + -size % alignment, alignment, offsets)


def _first_gap(temporary: Temporary, taken: list[tuple[int, int]]) -> int:
    """`taken` has starts and sizes, in order."""
    offset = 0
    for start, size in taken:
        if offset + temporary.size <= start:
            break
        offset = max(offset, start + size)
        offset += -offset % _alignment(temporary)
    return offset


def _alignment(temporary: Temporary) -> int:
    return min(_WIDEST_VECTOR, power_of_two_above(temporary.size))
