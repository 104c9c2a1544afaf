"""The straight-line code in a tile's loop along K.

A step is one multiply-add for each accumulator. The tile says which (m, n, k) each of its lanes
works on. That gives each lane's offset in A and in B, and the `Loader` finds the loads, broadcasts
and shuffles that bring those elements there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import chain

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.dot_products import accumulate_widened
from orchestrator.codegen.builder.lane_reduction import combine_pairs, reduce_lanes
from orchestrator.codegen.builder.memory import Idle, Loader, WideningLoader, offsets_of
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import power_of_two_above
from orchestrator.planner.tiles.base import Lanes, Tile
from orchestrator.planner.vectors import SHUFFLE_LANES

Accumulators = list[ir.Value | None]
"""The sets of a split K follow each other. None has had no term yet."""
_Loaders = Callable[[Lanes], Loader]


def load_kept_b(vectors: VectorBuilder, top: Cursor, matmul: Matmul, tile: Tile) -> Loader:
    """Loads all of the B that a tile keeps in registers, ahead of the loop over rows."""
    b = matmul.b.within_panel(tile.columns)
    wanted = [offsets_of(b, lanes) for step in tile.steps(matmul.k) for lanes in step]
    loader = _loader_type(matmul)(
        vectors.of_type(b.dtype), top[matmul.b], wanted, _idle_lanes(tile)
    )
    for offsets in wanted:
        loader.load(offsets)
    return loader


class Steps:
    def __init__(
        self, vectors: VectorBuilder, matmul: Matmul, tile: Tile, kept_b: Loader | None
    ) -> None:
        self.a, self.b = matmul.a, matmul.b.within_panel(tile.columns)
        self._vectors, self._matmul, self._tile, self._kept_b = vectors, matmul, tile, kept_b
        self._loader = _loader_type(matmul)

    def begin(self, start: Cursor, addend: list[ir.Value] | None) -> tuple[Cursor, Accumulators]:
        """Where the first step reads, and what it adds to. A loop cannot carry a None."""
        tile, run = self._tile, self._tile.run(self._matmul)
        terms_before, iterations, _ = tile.k_loop(run)
        empty: Accumulators = [None] * tile.accumulators
        if (iterations or run < self._matmul.k) and not terms_before:
            widths = [self._vectors.computed_width(len(lanes)) for lanes in next(tile.steps(1))]
            empty = [self._vectors.empty_sum(width) for width in widths]
        return start, [*(addend or empty), *empty * (tile.k_split - 1)]

    def results(self, accumulators: Accumulators) -> list[ir.Value]:
        """After the last step: one vector for each of `tile.results()`."""
        totals = self._totals(accumulators)
        return (
            totals if self._tile.k_lanes == 1 else _add_up_lanes(self._vectors, self._tile, totals)
        )

    def emit(self, at: Cursor, terms: int, accumulators: Accumulators) -> None:
        """Straight-line code that adds so many terms to each sum, and replaces `accumulators`."""
        list(self.emit_lazily(at, terms, accumulators))

    def emit_lazily(self, at: Cursor, terms: int, accumulators: Accumulators) -> Iterator[ir.Value]:
        """Like `emit`, but pauses after each multiply-add of the last step, and yields its sum."""
        tile, steps = self._tile, list(self._tile.steps(terms))
        all_lanes = [lanes for step in steps for lanes in step]
        # Overlapping windows have elements in common, which one loader would keep in registers.
        splits_a = self.a.window and not tile.shares_windows
        splits_b = self.b.window and not self._kept_b
        a_loaders = _loaders(partial(self._a_loader, at), all_lanes, "m" if splits_a else None)
        b_loaders = _loaders(partial(self._b_loader, at), all_lanes, "k" if splits_b else None)

        for step, index in tile.order(self._matmul, steps):
            if tile.loads_ahead and index == 0:
                self._load_ahead(a_loaders, b_loaders, steps, step)
            lanes = steps[step][index]
            from_a, from_b = a_loaders(lanes), b_loaders(lanes)
            # A loader emits each load once, at its first use. So the vectors of B are loaded for
            # the first row and reused by the others.
            b = from_b.load(offsets_of(self.b, lanes))
            in_a = offsets_of(self.a, lanes)
            if tile.shuffles_a(lanes, step, terms):
                a = from_a.broadcast_by_shuffle(in_a, step % SHUFFLE_LANES, tile.width)
            elif tile.shares_broadcasts(self._matmul, self._vectors.facts):
                a = from_a.broadcast_from_wider(in_a, tile.width)
            else:
                a = from_a.load(in_a)
            accumulator_set = step % tile.k_split
            slot = accumulator_set * tile.accumulators + index
            if self._matmul.widens:
                accumulators[slot] = accumulate_widened(self._vectors, accumulators[slot], a, b)
            else:
                accumulators[slot] = self._vectors.accumulate(b, a, accumulators[slot])
            if step == len(steps) - 1:
                yield accumulators[slot]

    def _totals(self, accumulators: Accumulators) -> list[ir.Value]:
        """Adds up the sets of a split K."""
        count = self._tile.accumulators
        of_each_set = (accumulators[index::count] for index in range(count))
        return [
            reduce(self._vectors.add, [x for x in each if x is not None]) for each in of_each_set
        ]

    def _load_ahead(
        self, a_loaders: _Loaders, b_loaders: _Loaders, steps: list[list[Lanes]], step: int
    ) -> None:
        """In the order of their use, so that the first have arrived when the last is issued."""
        count = self._tile.loads_ahead
        if step % count or step + count > len(steps):
            count = 1  # The last few steps take A in several narrow loads, and so more registers.
        for lanes in chain.from_iterable(steps[step : step + count]):
            b_loaders(lanes).load(offsets_of(self.b, lanes))
            a_loaders(lanes).load(offsets_of(self.a, lanes))

    def _a_loader(self, at: Cursor, all_lanes: list[Lanes]) -> Loader:
        tile, vectors = self._tile, self._vectors.of_type(self.a.dtype)
        elements_in_a_load = 1
        if tile.multiplies_by_lane(self._matmul, vectors.facts):
            elements_in_a_load = min(tile.width, vectors.facts.lanes(vectors.dtype))
        wanted = [offsets_of(self.a, lanes) for lanes in all_lanes]
        return self._loader(vectors, at[self.a], wanted, _idle_lanes(tile), elements_in_a_load)

    def _b_loader(self, at: Cursor, all_lanes: list[Lanes]) -> Loader:
        if self._kept_b:
            return self._kept_b.fork()
        vectors = self._vectors.of_type(self.b.dtype)
        wanted = [offsets_of(self.b, lanes) for lanes in all_lanes]
        return self._loader(vectors, at[self.b], wanted, _idle_lanes(self._tile))


def _loader_type(matmul: Matmul) -> type[Loader]:
    return WideningLoader if matmul.widens else Loader


def _loaders(
    make: Callable[[list[Lanes]], Loader], all_lanes: list[Lanes], axis: str | None
) -> _Loaders:
    """One for all the vectors, or one for those that start at each place along the axis."""

    def place(lanes: Lanes) -> int:
        return getattr(lanes[0], axis) if axis else 0

    groups = defaultdict(list)
    for lanes in all_lanes:
        groups[place(lanes)].append(lanes)
    loaders = {key: make(group) for key, group in groups.items()}
    return lambda lanes: loaders[place(lanes)]


def _idle_lanes(tile: Tile) -> Idle:
    """Where lanes are added up in the end, idle ones must add nothing."""
    return Idle.ZERO if tile.k_lanes > 1 else Idle.CHEAPEST


def _add_up_lanes(vectors: VectorBuilder, tile: Tile, totals: list[ir.Value]) -> list[ir.Value]:
    """Each element's `k_lanes` lanes become one, so `k_lanes` accumulators become one vector."""
    k_lanes, results = tile.k_lanes, []
    elements = [len({(p.m, p.n) for p in lanes if p}) for lanes in next(tile.steps(1))]
    for first in range(0, len(totals), k_lanes):
        group = totals[first : first + k_lanes]
        if k_lanes == tile.width:
            results.append(reduce_lanes(vectors, group, k_lanes, vectors.add))
            continue
        for power in range(k_lanes.bit_length() - 1):
            group = combine_pairs(vectors, group, 1 << power, vectors.add)
        # Element e of the group's accumulator i has ended up in lane e * k_lanes + i.
        counts = elements[first : first + k_lanes]
        picks = [e * k_lanes + i for i, count in enumerate(counts) for e in range(count)]
        filler = picks[-1] if vectors.has_exceptions else None
        idle = [filler] * (power_of_two_above(len(picks)) - len(picks))
        in_order = vectors.shuffle(vectors.pin(group[0]), None, [*picks, *idle])
        results.append(vectors.widen(in_order))
    return results
