"""Finds layers that repeat, so that they can be one loop over a table of addresses."""

from collections.abc import Hashable, Iterator, Sequence

from orchestrator.program.buffers import Parameter
from orchestrator.program.passes.calls import Call

_LONGEST_LAYER = 32
_FEWEST_TURNS = 4
"""Fewer take less code when they are written out."""

Turns = list[Sequence[Call]]
"""The calls of each turn of a loop. They differ only in their temporaries and constants."""


def find_repeats(calls: Sequence[Call]) -> Iterator[Turns]:
    """All calls in order; one that is in no loop comes as a single turn."""
    numbers: dict[Hashable, int] = {}
    kinds = [numbers.setdefault(_kind(call), len(numbers)) for call in calls]
    start = 0
    while start < len(calls):
        found = ((length, _count(kinds, start, length)) for length in range(1, _LONGEST_LAYER + 1))
        length, count = next((each for each in found if each[1] >= _FEWEST_TURNS), (1, 1))
        end = start + length * count
        yield [calls[first : first + length] for first in range(start, end, length)]
        start = end


def _kind(call: Call) -> Hashable:
    places = (
        p if isinstance(p.buffer, Parameter) else type(p.buffer).__name__ for p in call.places
    )
    return call.work, call.loops, *places


def _count(kinds: list[int], start: int, length: int) -> int:
    end = start + length
    while end < len(kinds) and kinds[end] == kinds[end - length]:
        end += 1
    return (end - start) // length
