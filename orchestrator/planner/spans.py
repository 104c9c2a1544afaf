"""Cuts an axis into pieces. Each span of equal pieces becomes one emitted loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from orchestrator.ir.sizes import RUNTIME, TYPICAL_COUNT

_REMAINDER_CHANCE = 0.3
"""How often the planner expects each remainder loop of a run-time length to run."""


@dataclass(frozen=True)
class Span:
    """`count` pieces of an axis, each `size` long."""

    size: int
    count: int | None
    """None on a run-time axis: as many pieces as still fit."""
    overlap: int = 0
    """How far the last piece steps back over the one before, so that it ends with the axis."""


def cut(length: int, size: int) -> list[Span]:
    """Whole pieces, then the remainder. A run-time length has one for each power of two."""
    if length == RUNTIME:
        powers = reversed(range((size - 1).bit_length()))
        return [Span(size, None), *(Span(1 << power, None) for power in powers)]
    return _without_empty([Span(size, length // size), Span(length % size, 1)])


def cut_evenly(length: int, size: int) -> list[Span]:
    """As few pieces of at most `size` as possible, whose lengths differ by one at most."""
    if length == RUNTIME:
        return cut(length, size)
    pieces = ceil(length / size)
    shorter, longer_pieces = divmod(length, pieces)
    return _without_empty([Span(shorter + 1, longer_pieces), Span(shorter, pieces - longer_pieces)])


def cut_with_overlap(length: int, size: int) -> list[Span]:
    """One loop with no remainder, in which the last piece computes some results again."""
    return [Span(size, ceil(length / size), -length % size)]


def trip_counts(spans: Sequence[Span]) -> list[float]:
    """How often each span's loop runs; on a run-time axis, an estimate."""
    if spans[0].count is None:
        return [TYPICAL_COUNT / spans[0].size, *(_REMAINDER_CHANCE for _ in spans[1:])]
    return [span.count or 0 for span in spans]


def _without_empty(spans: list[Span]) -> list[Span]:
    return [span for span in spans if span.size and span.count]
