"""Lays temporaries out in the scratch memory, each for as long as calls use it."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.kernels.tiles import power_of_two_above
from orchestrator.program.calls import Call
from orchestrator.program.views import Temporary

_WIDEST_VECTOR = 64


class Scratch(NamedTuple):
    size: int
    alignment: int
    offsets: dict[Temporary, int]
    """In bytes."""


def lay_out(calls: Sequence[Call]) -> Scratch:
    """No fact of a target comes in, so that one header suits them all."""
    uses = [[p.buffer for p in call.places if isinstance(p.buffer, Temporary)] for call in calls]
    last_use = {temporary: index for index, used in enumerate(uses) for temporary in used}
    offsets, gaps = dict[Temporary, int](), _Gaps()
    for index, used in enumerate(uses):
        for temporary in used:
            if temporary not in offsets:
                offsets[temporary] = gaps.take(temporary.size, _alignment(temporary))
        for temporary in dict.fromkeys(used):
            if last_use[temporary] == index:
                gaps.give_back(offsets[temporary], offsets[temporary] + temporary.size)
    alignment = max(map(_alignment, offsets), default=1)
    size = max((offset + each.size for each, offset in offsets.items()), default=0)
    return Scratch(size + -size % alignment, alignment, offsets)


def _alignment(temporary: Temporary) -> int:
    return min(_WIDEST_VECTOR, power_of_two_above(temporary.size))


class _Gaps:
    def __init__(self) -> None:
        self._free = [(0, 1 << 64)]
        """Starts and ends, in order; no two touch."""

    def take(self, size: int, alignment: int) -> int:
        """From the first gap that has room."""
        for index, (start, end) in enumerate(self._free):
            if (taken := start + -start % alignment) + size <= end:
                left = [(start, taken), (taken + size, end)]
                self._free[index : index + 1] = [gap for gap in left if gap[0] < gap[1]]
                break
        return taken

    def give_back(self, start: int, end: int) -> None:
        index = bisect_left(self._free, (start, end))
        if self._free[index][0] == end:
            end = self._free.pop(index)[1]
        if index and self._free[index - 1][1] == start:
            index -= 1
            start = self._free.pop(index)[0]
        self._free.insert(index, (start, end))
