"""Turns layers that repeat into a loop, which reads each iteration's addresses from a table."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from orchestrator.ir.frames import Memory
from orchestrator.program.buffers import Address, Argument, Weights
from orchestrator.program.schedule import Call, FrameLoop, RerolledLoop, ScanLoop, Schedule

_MOST_CALLS_IN_A_LAYER = 32
_FEWEST_ITERATIONS = 4
"""Fewer take less code when they are written out."""
_LARGEST_TABLE_ENTRY = 2**31 - 1


def reroll(schedule: Schedule) -> Schedule:
    # With a profile, each call has its own counter.
    largest = max(each.size for each in (schedule.scratch, schedule.state, schedule.weights))
    if schedule.counters is not None or largest > _LARGEST_TABLE_ENTRY:
        return schedule
    body: list[Call | ScanLoop | RerolledLoop | FrameLoop] = []
    for _, run in groupby(schedule.body, type):
        entries = list(run)
        calls = [each for each in entries if isinstance(each, Call)]
        body += _with_repeats(calls) if calls else entries
    return replace(schedule, body=tuple(body))


def _with_repeats(calls: Sequence[Call]) -> Iterator[Call | RerolledLoop]:
    numbers: dict[Hashable, int] = {}
    patterns = [numbers.setdefault(_pattern(call), len(numbers)) for call in calls]
    start = 0
    while start < len(calls):
        length, count = _shortest_repeat(patterns, start)
        end = start + length * count
        layers = tuple(tuple(calls[first : first + length]) for first in range(start, end, length))
        yield RerolledLoop(layers) if count > 1 else calls[start]
        start = end


def _pattern(call: Call) -> Hashable:
    """What must be the same in each iteration. The table can vary all but an argument's address,
    and the offset into weights."""

    def fixed(address: Address) -> Hashable:
        if isinstance(address.buffer, Argument):
            return address
        if isinstance(address.buffer, Weights):
            return "weights", address.offset
        return (
            address.buffer if isinstance(address.buffer, Memory) else type(address.buffer).__name__
        )

    return call.computation, *map(fixed, call.arguments)


def _shortest_repeat(patterns: list[int], start: int) -> tuple[int, int]:
    """The calls in a layer that repeats from `start` on, and how often it does; or 1 and 1."""
    for length in range(1, _MOST_CALLS_IN_A_LAYER + 1):
        end = start + length
        while end < len(patterns) and patterns[end] == patterns[end - length]:
            end += 1
        if (count := (end - start) // length) >= _FEWEST_ITERATIONS:
            return length, count
    return 1, 1
