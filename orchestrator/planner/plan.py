"""How a product is computed. A kernel's code depends on its plan and its target alone."""

import hashlib
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from orchestrator.ir.matmul import RUNTIME, Addend, Matrix, Product
from orchestrator.options import Options
from orchestrator.planner.tiles import DotTile, FlatTile, Tile


@dataclass(frozen=True)
class Span:
    """`count` pieces of an axis, each `size` long; with no count, as many as still fit."""

    size: int
    count: int | None
    overlap: int = 0
    """How far the last piece steps back over the one before, so as to end with the axis."""


def spans(length: int, size: int, even: bool) -> list[Span]:
    """Pieces of at most `size`: all within one of each other if `even`, else a remainder last."""
    if length == RUNTIME:
        halves = (1 << power for power in reversed(range((size - 1).bit_length())))
        return [Span(size, None), *(Span(half, None) for half in halves)]
    if even:
        pieces = ceil(length / size)
        small, larger = divmod(length, pieces)
        found = [Span(small + 1, larger), Span(small, pieces - larger)]
    else:
        found = [Span(size, length // size), Span(length % size, 1)]
    return [span for span in found if span.size and span.count]


class Band(NamedTuple):
    """Tiles of one shape, one below the other."""

    rows: Span
    tile: Tile


class Strip(NamedTuple):
    """Columns that are finished from top to bottom, `panels` tiles wide."""

    columns: Span
    panels: int
    bands: tuple[Band, ...]

    @property
    def panel_width(self) -> int:
        return self.columns.size // self.panels


class Packing(NamedTuple):
    """A copy of B, one panel of columns after the other, in vectors of `width`."""

    source: Matrix
    target: Matrix
    k: int
    batch: int
    panels: tuple[Span, ...]
    width: int


class Style(NamedTuple):
    """What the options ask of every instruction."""

    fuses: bool = True
    fast_math: bool = False
    small: bool = False

    @classmethod
    def of(cls, options: Options) -> "Style":
        return cls(not options.bit_exact, options.fast_math, options.optimize_for_size)


@dataclass(frozen=True)
class Plan:
    parameters: tuple[str, ...]
    """The names of the pointers, in the order of the C signature."""
    product: Product
    strips: tuple[Strip, ...]
    style: Style
    k_block: int | None = None
    """In a blocked plan, the terms that are summed in one pass over C."""
    packs_b: bool = False
    """Each strip's B is first copied into panels on the stack."""
    packing: Packing | None = None
    """With `packed_b`, what the pack function does."""

    @property
    def takes_count(self) -> bool:
        return RUNTIME in (self.product.m, self.product.n, self.product.batch)

    @property
    def count_span(self) -> int | None:
        """How much of the count one turn of the main loop takes."""
        if self.product.m == RUNTIME:
            return max(band.rows.size for strip in self.strips for band in strip.bands)
        if self.product.n == RUNTIME:
            return max(strip.columns.size for strip in self.strips)
        return 1 if self.takes_count else None

    @property
    def pass_count(self) -> int:
        return ceil(self.product.k / self.k_block) if self.k_block else 1

    @property
    def buffer_bytes(self) -> int:
        columns = max(strip.columns.size for strip in self.strips)
        return (self.k_block or 0) * columns * self.product.dtype.size

    @property
    def prefetches(self) -> bool:
        """C has left the cache by the time that the next pass adds to it."""
        return self.k_block is not None and self.k_block < self.product.k

    def passes(self, whole: Product) -> list[tuple[Span, Product]]:
        """The first pass takes the addends, the others add to C, and the last one activates."""
        depth = self.k_block or whole.k
        if depth == whole.k:
            return [(Span(depth, 1), whole)]
        between = ceil(whole.k / depth) - 2
        first = replace(whole, k=depth, activation=None)
        middle = replace(first, addends=(Addend(1.0, whole.c),))
        last = replace(middle, k=whole.k - (between + 1) * depth, activation=whole.activation)
        counted = [(first, 1), (middle, between), (last, 1)]
        if middle == last:
            counted = [(first, 1), (middle, between + 1)]
        return [(Span(part.k, count), part) for part, count in counted if count]

    @property
    def main_tile(self) -> Tile:
        return self.strips[0].bands[0].tile

    @property
    def strategy(self) -> str:
        if isinstance(self.main_tile, DotTile):
            return "dot"
        if isinstance(self.main_tile, FlatTile):
            return "narrow"
        if self.k_block:
            return "blocked"
        return "split-k" if self.main_tile.k_split > 1 else "gebp"

    @property
    def tile(self) -> str:
        tile = self.main_tile
        return f"{tile.rows}x{tile.columns} k{tile.k_steps * tile.k_lanes}"

    @property
    def preferred_alignment(self) -> int:
        return self.main_tile.width * self.product.dtype.size

    @property
    def cache_key(self) -> str:
        product = self.product
        sizes = (product.m, product.k, product.n)
        shape = "x".join("R" if size == RUNTIME else str(size) for size in sizes)
        return plan_key(self, self.strategy, product.dtype.name, shape)


def plan_key(plan: object, *readable: str) -> str:
    """Readable, then a digest of the whole plan, so that no field can be left out."""
    return "_".join([*readable, hashlib.sha256(repr(plan).encode()).hexdigest()[:16]])
