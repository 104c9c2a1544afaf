"""Moves vectors to and from memory, given the offset of each lane.

Only the elements that a tile uses are ever touched: no padding, and nothing past either end.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from enum import Enum, auto
from typing import NamedTuple

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Matrix
from orchestrator.ir.sizes import power_of_two_above, power_of_two_below
from orchestrator.planner.tiles.base import Lanes
from orchestrator.planner.vectors import SHUFFLE_LANES

Offsets = tuple[int | None, ...]
"""Where each lane of one vector lies, in elements from a pointer; None for an idle lane."""


class _Run(NamedTuple):
    """Neighbouring lanes that are neighbours in memory too."""

    lane: int
    start: int
    length: int


class _Window(NamedTuple):
    """The elements that one load instruction reads."""

    start: int
    size: int


def offsets_of(matrix: Matrix, lanes: Lanes) -> Offsets:
    return tuple(None if point is None else matrix.offset(point) for point in lanes)


def _used(vectors: Iterable[Offsets]) -> set[int]:
    return {offset for offsets in vectors for offset in offsets if offset is not None}


def _runs(offsets: Offsets) -> Iterator[_Run]:
    lane = 0
    while lane < len(offsets):
        start, length = offsets[lane], 1
        if start is not None:
            while lane + length < len(offsets) and offsets[lane + length] == start + length:
                length += 1
            yield _Run(lane, start, length)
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
    """The lane before the first idle one again. Any expression is as safe there as in it."""


class Loader:
    """Loads the vectors for one stretch of straight-line code, each of them once.

    It is told beforehand which vectors are `wanted`, and touches no element outside them. A vector
    that is not contiguous is shuffled together from as few loads as possible.
    """

    def __init__(
        self,
        vectors: VectorBuilder,
        pointer: ir.Value,
        wanted: Iterable[Offsets],
        idle: Idle,
        broadcast_loads: int = 1,
    ) -> None:
        """An element that is broadcast comes from a load of up to `broadcast_loads` elements."""
        self._vectors = vectors
        self._pointer = pointer
        self._readable = _used(wanted)
        self._broadcast_loads = broadcast_loads
        self._idle = idle if vectors.has_exceptions or idle is Idle.ZERO else Idle.UNDEFINED
        self._made: dict[Offsets, ir.Value] = {}
        self._windows: dict[_Window, ir.Value] = {}
        self._window_holding: dict[int, _Window] = {}
        self._bases = {0: pointer}

    def load(self, offsets: Offsets) -> ir.Value:
        """Unless idle lanes are undefined, the vector has its `computed_width`."""
        if offsets not in self._made:
            self._made[offsets] = self._for_arithmetic(self._make(offsets), offsets)
        return self._made[offsets]

    def load_as_integer(self, offsets: Offsets) -> ir.Value:
        """Neighbouring bytes as one number. Without a vector unit, LLVM would load them singly."""
        (run,) = _runs(offsets)
        self._vectors.flow.barrier()
        address = self._vectors.address(self._pointer, run.start)
        return self._vectors.builder.load(address, align=1, typ=ir.IntType(8 * run.length))

    def fork(self) -> "Loader":
        """A loader that starts with what this one has loaded. It is for the body of a loop, whose
        own loads must not be used after the loop, which may never run."""
        other = copy(self)
        other._made, other._windows = dict(self._made), dict(self._windows)
        other._window_holding, other._bases = dict(self._window_holding), dict(self._bases)
        return other

    def broadcast_by_shuffle(self, offsets: Offsets, index: int, width: int) -> ir.Value:
        """What `load` gives where each group of four lanes has one element, but with fewer loads.
        Each element is number `index` of four neighbours, which are loaded once into its group of
        a vector of `width`."""
        firsts = [offsets[lane % len(offsets)] for lane in range(0, width, SHUFFLE_LANES)]
        elements = [min(_used([offsets])) if first is None else first for first in firsts]
        # Near the end of what may be read, the four neighbours start earlier.
        for place in range(index, SHUFFLE_LANES):
            groups = [_Window(element - place, SHUFFLE_LANES) for element in elements]
            if all(map(self._can_read, groups)):
                break
        else:
            return self.load(offsets)
        broadcast = tuple(element for element in elements for _ in range(SHUFFLE_LANES))
        if broadcast not in self._made:
            picks = [lane - lane % SHUFFLE_LANES + place for lane in range(width)]
            self._made[broadcast] = self._vectors.shuffle(self._load_groups(groups), None, picks)
        lanes = range(self._vectors.computed_width(len(offsets)))
        return self._vectors.shuffle(self._made[broadcast], None, lanes)

    def broadcast_from_wider(self, offsets: Offsets, width: int) -> ir.Value:
        """What `load` gives for one element in every lane, as the first lanes of a vector of
        `width`. LLVM would load the narrowest one, and make the others from it by shuffles."""
        wide = (offsets[0],) * width
        if wide not in self._made:
            self._made[wide] = self._vectors.pin(self._make(wide))
        lanes = range(self._vectors.computed_width(len(offsets)))
        return self._vectors.shuffle(self._made[wide], None, lanes)

    def _load_groups(self, groups: list[_Window]) -> ir.Value:
        offsets = tuple(start + lane for start, size in groups for lane in range(size))
        if offsets not in self._made:
            first, last = groups[0], groups[-1]
            if first == last or last.start == first.start + first.size:
                loaded = self._make(offsets)
            else:
                halves = self._load_window(first), self._load_window(last)
                loaded = self._vectors.shuffle(*halves, range(len(offsets)))
            # If it saw the load, LLVM would turn each shuffle back into a load of its own.
            self._made[offsets] = self._vectors.opaque(loaded)
        return self._made[offsets]

    def _for_arithmetic(self, loaded: ir.Value, offsets: Offsets) -> ir.Value:
        """Widens a vector to what the CPU computes. One whose idle lanes were filled by a shuffle
        is pinned, or LLVM would compute on what was loaded, and shuffle afterwards."""
        vectors, width = self._vectors, len(offsets)
        is_wide_enough = vectors.computed_width(width) == width
        if self._idle is Idle.UNDEFINED or (is_wide_enough and isinstance(loaded, ir.LoadInstr)):
            return loaded
        if self._idle is Idle.REPEATED:
            return vectors.pin(vectors.widen(loaded))
        if self._is_broadcast(offsets):
            return vectors.widen(loaded)
        if is_wide_enough:
            was_filled = self._idle is Idle.CHEAPEST and None in offsets
            return vectors.pin(loaded) if was_filled else loaded
        if self._idle is Idle.CHEAPEST and vectors.facts.has_broadcast_load:
            return vectors.pin(vectors.widen(loaded))
        # This shuffle is free, since the load instruction itself clears the upper half.
        return vectors.shuffle(loaded, vectors.constant(0, width), range(2 * width))

    def _is_broadcast(self, offsets: Offsets) -> bool:
        return len(_used([offsets])) == 1 and not (self._idle is Idle.ZERO and None in offsets)

    def _make(self, offsets: Offsets) -> ir.Value:
        """By the cheapest way that applies: a broadcast, a plain load, a masked one, a gather."""
        vectors, width, runs = self._vectors, len(offsets), list(_runs(offsets))
        _, start, length = runs[0]
        must_zero = self._idle is Idle.ZERO and None in offsets
        must_repeat = self._idle is Idle.REPEATED and None in offsets
        if self._is_broadcast(offsets):
            window = self._choose_window([start], self._broadcast_loads, widest=True)
            return vectors.shuffle(self._load_window(window), None, [start - window.start] * width)
        if duplicated := self._duplicated_window(offsets):
            # A load that has no other use becomes one instruction with its shuffle.
            vectors.flow.barrier()
            picks = [offset - duplicated.start for offset in offsets if offset is not None]
            return vectors.shuffle(vectors.load(self._pointer, *duplicated), None, picks)
        if len(runs) == 1:
            if self._can_read(_Window(start, width)) and not must_zero and not must_repeat:
                return self._load_window(_Window(start, width))
            if vectors.facts.has_masks:
                others = vectors.constant(0, width)
                if must_repeat:
                    others = self._make((start + length - 1,) * width)
                return vectors.load_first(length, self._pointer, start, others)
        if must_repeat:
            last = offsets[offsets.index(None) - 1]
            offsets = tuple(last if offset is None else offset for offset in offsets)
        return self._gather(offsets, vectors.constant(0, width) if must_zero else None)

    def _duplicated_window(self, offsets: Offsets) -> _Window | None:
        """The window whose even or odd elements fill two lanes each, if one load does that."""
        vectors, first, width = self._vectors, offsets[0], len(offsets)
        if not vectors.facts.has_duplicating_loads or first is None:
            return None
        if offsets != tuple(first + lane - lane % 2 for lane in range(width)):
            return None
        # Only 4-byte elements have a load for the odd ones.
        start = first - first % 2
        if start != first and vectors.dtype.size != 4:
            return None
        window = _Window(start, width)
        return window if self._can_read(window) else None

    def _gather(self, offsets: Offsets, result: ir.Value | None) -> ir.Value:
        """Blends one window after another into `result`, from the lowest address up."""
        width, missing = len(offsets), sorted(_used([offsets]))
        while missing:
            window = self._choose_window(missing, width, widest=False)
            taken = {offset for offset in missing if offset < window.start + window.size}
            picks = [o - window.start if o is not None and o in taken else None for o in offsets]
            if self._idle is Idle.CHEAPEST and len(taken) == len(missing):
                _continue_into_idle_lanes(picks, offsets, window.size)
            placed = self._vectors.shuffle(self._load_window(window), None, picks)
            blend = [lane if pick is None else width + lane for lane, pick in enumerate(picks)]
            result = placed if result is None else self._vectors.shuffle(result, placed, blend)
            missing = missing[len(taken) :]
        return result

    def _choose_window(self, missing: list[int], width: int, widest: bool) -> _Window:
        """The load that holds the first missing element and most of the others. Among equals, one
        that is already loaded wins, and then the narrowest, or the `widest`."""
        first = missing[0]
        sizes = [1 << power for power in range(width.bit_length())]
        windows = [self._window_holding[first]] if first in self._window_holding else []
        for size in reversed(sizes) if widest else sizes:
            starts = [first] if widest else range(first, first - size, -1)
            readable = filter(self._can_read, (_Window(start, size) for start in starts))
            if window := next(readable, None):
                windows.append(window)

        def elements_held(window: _Window) -> int:
            return sum(offset < window.start + window.size for offset in missing)

        return max(windows, key=elements_held)

    def _can_read(self, window: _Window) -> bool:
        return self._readable.issuperset(range(window.start, window.start + window.size))

    def _load_window(self, window: _Window) -> ir.Value:
        if window not in self._windows:
            if not self._vectors.facts.by_lane_bytes:
                # LLVM would move neighbouring loads together, and spill what they displace. On
                # ARM it does not, and there the barrier would keep it from pairing them.
                self._vectors.flow.barrier()
            start, size = window
            base = self._base_for(start) if size == 1 else self._base_for_vector(start)
            self._windows[window] = self._vectors.load(self._bases[base], start - base, size)
            self._window_holding |= dict.fromkeys(range(start, start + size), window)
        return self._windows[window]

    def _base_for_vector(self, start: int) -> int:
        """The offset of an address from which the load of a vector of bytes reaches `start`."""
        vectors, reach = self._vectors, self._vectors.facts.byte_vector_reach
        if reach is None or vectors.dtype.size > 1:
            return 0
        base = next((each for each in reversed(self._bases) if abs(start - each) <= reach), None)
        if base is None:
            base = start + reach
            self._bases[base] = vectors.flow.opaque(vectors.address(self._pointer, base))
        return base

    def _base_for(self, element: int) -> int:
        """The offset of an address from which a broadcast load reaches the element. LLVM would
        compute one for each load that is too far from the pointer."""
        vectors, reach = self._vectors, self._vectors.facts.broadcast_reach
        if reach is None:
            return 0
        base = next((each for each in self._bases if 0 <= element - each < reach), None)
        if base is not None:
            return base
        if any(element + distance in self._readable for distance in range(1, reach)):
            self._bases[element] = vectors.flow.opaque(vectors.address(self._pointer, element))
            return element
        return 0


class WideningLoader(Loader):
    """Loads bytes, and gives int32. An element is widened before it is broadcast."""

    def load(self, offsets: Offsets) -> ir.Value:
        if offsets not in self._made:
            is_broadcast = self._is_broadcast(offsets)
            loaded = self._make((min(_used([offsets])),) if is_broadcast else offsets)
            is_near = offsets[0] in range(self._vectors.facts.byte_reach or 0)
            if is_near and self._vectors.dtype is DType.I8:
                # LLVM would keep the offsets in registers. An unsigned load and `sxtb` need none.
                unsigned = self._vectors.of_type(DType.U8).convert(loaded, DType.I32)
                loaded = self._vectors.builder.trunc(
                    self._vectors.flow.opaque(unsigned), loaded.type
                )
            wide = self._vectors.convert(loaded, DType.I32)
            if is_broadcast:
                wide = self._vectors.of_type(DType.I32).shuffle(wide, None, [0] * len(offsets))
            self._made[offsets] = wide
        return self._made[offsets]


def _continue_into_idle_lanes(picks: list[int | None], offsets: Offsets, size: int) -> None:
    """Each idle lane takes the window's next element, wrapping round at its end. If the active
    lanes are in order, that makes the shuffle a rotation or a broadcast, which are cheap."""
    previous = 0
    for lane, offset in enumerate(offsets):
        if offset is None:
            picks[lane] = (previous + 1) % size
        if (pick := picks[lane]) is not None:
            previous = pick


def store_computed(
    vectors: VectorBuilder, pointer: ir.Value, results: Iterable[tuple[Offsets, ir.Value]]
) -> None:
    """Like `store_all`, for the results of arithmetic. Those with idle lanes are pinned first."""
    pinned = []
    for offsets, value in results:
        has_idle_lanes = None in offsets or width_of(value) > len(offsets)
        pinned.append((offsets, vectors.pin(value) if has_idle_lanes else value))
    store_all(vectors, pointer, pinned)


def store_all(
    vectors: VectorBuilder, pointer: ir.Value, results: Sequence[tuple[Offsets, ir.Value]]
) -> None:
    """Stores in the order of addresses. A vector with idle lanes can then be stored whole
    wherever a later store overwrites what those lanes wrote."""
    runs = [(run, value) for offsets, value in results for run in _runs(offsets)]
    runs.sort(key=lambda item: item[0].start)
    written = _used(offsets for offsets, _ in results)
    for (lane, start, length), value in runs:
        whole = power_of_two_above(length)
        if lane + whole <= width_of(value) and written.issuperset(range(start, start + whole)):
            length = whole
        elif length != whole and lane == 0 and vectors.facts.has_masks:
            vectors.store_first(length, value, pointer, start)
            continue
        while length:
            size = power_of_two_below(length)
            vectors.store(vectors.shuffle(value, None, range(lane, lane + size)), pointer, start)
            lane, start, length = lane + size, start + size, length - size
