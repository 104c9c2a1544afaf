"""Moves vectors to and from memory, given the offset of each lane.

Only the elements that a tile uses are ever touched: no padding, and nothing past either end.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from enum import Enum, auto

from llvmlite import ir

from orchestrator.codegen.builder.vectors import Vectors, width_of
from orchestrator.ir.matmul import Matrix
from orchestrator.planner.tiles import SHUFFLE_LANES, Lanes, power_of_two_above, power_of_two_below

Offsets = tuple[int | None, ...]


def offsets_of(matrix: Matrix, lanes: Lanes) -> Offsets:
    return tuple(None if point is None else matrix.offset(point) for point in lanes)


def _used(vectors: Iterable[Offsets]) -> set[int]:
    return {offset for offsets in vectors for offset in offsets if offset is not None}


def _runs(offsets: Offsets) -> Iterator[tuple[int, int, int]]:
    """The first lane, first offset and length of each stretch that is contiguous in memory."""
    lane = 0
    while lane < len(offsets):
        start, length = offsets[lane], 1
        if start is not None:
            while offsets[lane + length : lane + length + 1] == (start + length,):
                length += 1
            yield lane, start, length
        lane += length


class Idle(Enum):
    """What a load puts in the lanes that have no offset."""

    UNDEFINED = auto()
    """For vectors that are only moved."""
    ZERO = auto()
    """For terms of a sum that takes in every lane."""
    CHEAPEST = auto()
    """Zero or another of the wanted elements, whichever costs less: for multiplying and adding."""
    REPEATED = auto()
    """The last active lane again, so that a formula computes nothing new there."""


class Reader:
    """Loads the vectors of one stretch of straight-line code, each of them once."""

    def __init__(
        self,
        vectors: Vectors,
        pointer: ir.Value,
        wanted: Iterable[Offsets],
        idle: Idle,
        by_lane: int = 0,
    ) -> None:
        """With `by_lane`, single elements come from loads of up to that many."""
        self._vectors = vectors
        self._pointer = pointer
        self._readable = _used(wanted)
        self._by_lane = by_lane
        self._idle = idle if vectors.has_exceptions or idle is Idle.ZERO else Idle.UNDEFINED
        self._made: dict[Offsets, ir.Value] = {}
        self._windows: dict[tuple[int, int], ir.Value] = {}
        self._window_holding: dict[int, tuple[int, int]] = {}

    def load(self, offsets: Offsets) -> ir.Value:
        """Unless idle lanes are undefined, the vector has the width that arithmetic computes."""
        if offsets not in self._made:
            self._made[offsets] = self._for_arithmetic(self._make(offsets), offsets)
        return self._made[offsets]

    def branch(self) -> "Reader":
        """A reader with all that this one has loaded, for code that may not run: what it adds
        stays with it."""
        other = copy(self)
        other._made, other._windows = dict(self._made), dict(self._windows)
        other._window_holding = dict(self._window_holding)
        return other

    def spread(self, offsets: Offsets, index: int, width: int) -> ir.Value:
        """What `load` gives for one element in every lane. It is number `index` of a contiguous
        group, and all of those share one load, into a vector of `width`."""
        (offset,) = _used([offsets])
        start = offset - index
        group = tuple(start + lane % SHUFFLE_LANES for lane in range(width))
        if group not in self._made:
            # LLVM would turn each shuffle back into a load.
            self._made[group] = self._vectors.opaque(self._make(group))
        element = (offset,) * width
        if element not in self._made:
            picks = [lane - lane % SHUFFLE_LANES + index for lane in range(width)]
            self._made[element] = self._vectors.shuffle(self._made[group], None, picks)
        lanes = range(self._vectors.computed_width(len(offsets)))
        return self._vectors.shuffle(self._made[element], None, lanes)

    def _for_arithmetic(self, loaded: ir.Value, offsets: Offsets) -> ir.Value:
        """Where lanes are shuffled into place, the result is pinned: LLVM would otherwise compute
        on what was loaded, and shuffle afterwards."""
        vectors, width = self._vectors, len(offsets)
        is_whole = vectors.computed_width(width) == width
        if self._idle is Idle.UNDEFINED or (is_whole and isinstance(loaded, ir.LoadInstr)):
            return loaded
        if self._idle is Idle.REPEATED:
            return vectors.pin(vectors.widen(loaded))
        if self._is_broadcast(offsets):
            return vectors.widen(loaded)
        if is_whole:
            is_filled = self._idle is Idle.CHEAPEST and None in offsets
            return vectors.pin(loaded) if is_filled else loaded
        if self._idle is Idle.CHEAPEST and vectors.facts.has_broadcast_load:
            return vectors.pin(vectors.widen(loaded))
        # The load itself clears the upper half.
        return vectors.shuffle(loaded, vectors.constant(0, width), range(2 * width))

    def _is_broadcast(self, offsets: Offsets) -> bool:
        return len(_used([offsets])) == 1 and not (self._idle is Idle.ZERO and None in offsets)

    def _make(self, offsets: Offsets) -> ir.Value:
        width, runs = len(offsets), list(_runs(offsets))
        _, start, length = runs[0]
        must_zero = self._idle is Idle.ZERO and None in offsets
        must_repeat = self._idle is Idle.REPEATED and None in offsets
        if self._is_broadcast(offsets):
            first, size = self._choose_window([start], self._by_lane or 1, widest=True)
            return self._vectors.shuffle(self._window(first, size), None, [start - first] * width)
        if len(runs) == 1:
            if self._can_read(start, width) and not must_zero and not must_repeat:
                return self._window(start, width)
            if self._vectors.facts.has_masks:
                others = self._vectors.constant(0, width)
                if must_repeat:
                    others = self._make((start + length - 1,) * width)
                return self._vectors.load_first(length, self._pointer, start, others)
        if must_repeat:
            last = offsets[offsets.index(None) - 1]
            offsets = tuple(last if offset is None else offset for offset in offsets)
        return self._gather(offsets, self._vectors.constant(0, width) if must_zero else None)

    def _gather(self, offsets: Offsets, result: ir.Value | None) -> ir.Value:
        width, missing = len(offsets), sorted(_used([offsets]))
        while missing:
            start, size = self._choose_window(missing, width, widest=False)
            taken = {offset for offset in missing if offset < start + size}
            picks = [o - start if o is not None and o in taken else None for o in offsets]
            if self._idle is Idle.CHEAPEST and len(taken) == len(missing):
                _continue_into_idle_lanes(picks, offsets, size)
            placed = self._vectors.shuffle(self._window(start, size), None, picks)
            blend = [lane if pick is None else width + lane for lane, pick in enumerate(picks)]
            result = placed if result is None else self._vectors.shuffle(result, placed, blend)
            missing = missing[len(taken) :]
        return result

    def _choose_window(self, missing: list[int], width: int, widest: bool) -> tuple[int, int]:
        """The load that holds the first missing element and most of the others."""

        def holds(window: tuple[int, int]) -> int:
            return sum(offset < sum(window) for offset in missing)

        first = missing[0]
        sizes = [1 << power for power in range(width.bit_length())]
        windows = [self._window_holding[first]] if first in self._window_holding else []
        for size in reversed(sizes) if widest else sizes:
            starts = [first] if widest else range(first, first - size, -1)
            readable = (start for start in starts if self._can_read(start, size))
            if (start := next(readable, None)) is not None:
                windows.append((start, size))
        return max(windows, key=holds)

    def _can_read(self, start: int, size: int) -> bool:
        return self._readable.issuperset(range(start, start + size))

    def _window(self, start: int, size: int) -> ir.Value:
        if (start, size) not in self._windows:
            if not self._vectors.facts.multiplies_by_lane:
                # LLVM would gather neighbouring loads, and spill what they displace. Where lanes
                # multiply it does not, and pairs them instead.
                self._vectors.flow.barrier()
            self._windows[start, size] = self._vectors.load(self._pointer, start, size)
            self._window_holding |= dict.fromkeys(range(start, start + size), (start, size))
        return self._windows[start, size]


def _continue_into_idle_lanes(picks: list[int | None], offsets: Offsets, size: int) -> None:
    """Idle lanes go on through the window and round again, which is a rotation or a broadcast
    wherever the active lanes are in order."""
    pick = 0
    for lane, offset in enumerate(offsets):
        if offset is None:
            picks[lane] = (pick + 1) % size
        pick = pick if (chosen := picks[lane]) is None else chosen


def store_computed(
    vectors: Vectors, pointer: ir.Value, results: Iterable[tuple[Offsets, ir.Value]]
) -> None:
    """Like `store_all`, for the results of arithmetic."""
    pinned = [
        (
            offsets,
            vectors.pin(value) if None in offsets or width_of(value) > len(offsets) else value,
        )
        for offsets, value in results
    ]
    store_all(vectors, pointer, pinned)


def store_all(
    vectors: Vectors, pointer: ir.Value, results: Sequence[tuple[Offsets, ir.Value]]
) -> None:
    """Stores in the order of addresses, so that a ragged vector can be stored whole wherever a
    later store mends what its idle lanes spoil."""
    runs = [(run, value) for offsets, value in results for run in _runs(offsets)]
    runs.sort(key=lambda item: item[0][1])
    pending = _used(offsets for offsets, _ in results)
    for (lane, start, length), value in runs:
        whole = power_of_two_above(length)
        if lane + whole <= width_of(value) and pending.issuperset(range(start, start + whole)):
            length = whole
        elif length != whole and lane == 0 and vectors.facts.has_masks:
            vectors.store_first(length, value, pointer, start)
            continue
        while length:
            size = power_of_two_below(length)
            vectors.store(vectors.shuffle(value, None, range(lane, lane + size)), pointer, start)
            lane, start, length = lane + size, start + size, length - size
