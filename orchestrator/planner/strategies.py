"""The ways to compute a matmul. Each cuts N into strips, picks a kind of tile, and yields plans."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import ceil, gcd

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import RUNTIME, power_of_two_below
from orchestrator.planner import cost, instruction_count
from orchestrator.planner.constraints import Constraints
from orchestrator.planner.plan import Band, MatmulPlan, Strip
from orchestrator.planner.spans import Span, cut, cut_evenly, cut_with_overlap, trip_counts
from orchestrator.planner.tiles.depthwise import DepthwiseTile
from orchestrator.planner.tiles.dot import DotTile
from orchestrator.planner.tiles.flat import FlatTile
from orchestrator.planner.tiles.outer import OuterTile
from orchestrator.planner.tiles.paired import PairedTile
from orchestrator.planner.tiling import CostedStrip, fill_strip, plans_from
from orchestrator.planner.vectors import SHUFFLE_LANES, cut_into_chunks

_MOST_VECTORS_IN_A_ROW = 16
_LONGEST_NARROW_K = 16


def outer_products(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """Register-tiled GEBP, with each number of vectors in a row that fits the registers."""

    @cache
    def choices(columns: Span) -> list[CostedStrip]:
        rows = [
            *outer_rows(matmul, columns.size, constraints),
            *_interleaved_rows(matmul, columns.size, constraints),
        ]
        return [each for row in rows for each in fill_strip(matmul, columns, row, constraints)]

    for strips in _column_cuts(matmul, constraints):
        yield from plans_from(matmul, [choices(columns) for columns in strips])


def narrow_rows(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """Several rows of C in each vector, where they are short and follow each other in memory."""
    n, width = matmul.n, constraints.width
    if not (1 < n < width and matmul.m > 1 and matmul.c.m == n) or matmul.window:
        return
    if constraints.min_width or matmul.widens or not 0 < matmul.k <= _LONGEST_NARROW_K:
        return
    # A vector is filled to its last lane, or with whole rows only.
    for filled in sorted({width, width - width % n} - {n}):
        row = FlatTile(rows=1, columns=n, width=width, filled=filled)
        row_multiple = filled // gcd(filled, n)
        choices = fill_strip(matmul, Span(n, 1), row, constraints, row_multiple)
        yield from plans_from(matmul, [choices])
    is_contiguous = matmul.a.k == 1 and matmul.b.is_contiguous_along_n
    fills_halves = width == 2 * SHUFFLE_LANES and 2 < n <= SHUFFLE_LANES
    has_slow_crossing = constraints.facts.crossing_shuffle_cost > 1
    if is_contiguous and fills_halves and has_slow_crossing and matmul.accumulator.is_float:
        paired = PairedTile(rows=1, columns=n, width=width)
        yield from plans_from(matmul, [fill_strip(matmul, Span(n, 1), paired, constraints, 2)])


def dot_products(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """Vectors along K, where both A and B are contiguous that way."""
    if constraints.keeps_order or matmul.run < 2 or matmul.a.k != 1 or matmul.b.k != 1:
        return
    if matmul.is_depthwise:
        return
    min_width = constraints.min_width
    width = max(min(constraints.width, power_of_two_below(matmul.run)), min_width or 1)
    if width == 1:
        return

    def choices(columns: Span) -> list[CostedStrip]:
        row = DotTile(rows=1, columns=columns.size, width=width, terms=width, min_width=min_width)
        return fill_strip(matmul, columns, row, constraints)

    for size in (1, 2, 4):
        if size <= matmul.n:
            yield from plans_from(matmul, [choices(columns) for columns in cut(matmul.n, size)])


def smallest_code(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """For `optimize_for_size`: a tile of one row and one vector, unless an option sets another,
    and as few remainder loops as possible."""
    k_steps = max(1, min(constraints.k_steps or 1, matmul.run))

    def only_choice(columns: Span) -> list[CostedStrip]:
        row, rows = (
            outer_rows(matmul, columns.size, constraints)[0],
            cut(matmul.m, constraints.rows or 1),
        )
        bands = tuple(Band(span, replace(row, rows=span.size, k_steps=k_steps)) for span in rows)
        cycles = sum(
            n * cost.tile_cycles(band.tile, matmul, constraints.facts)
            for n, band in zip(trip_counts(rows), bands, strict=True)
        )
        return [CostedStrip(Strip(columns, bands), cycles)]

    return plans_from(matmul, [only_choice(each) for each in _fewest_strips(matmul, constraints)])


def outer_rows(matmul: Matmul, columns: int, constraints: Constraints) -> list[OuterTile]:
    """The ways to lay one row of a GEBP tile into vectors."""
    width, min_width = constraints.width, constraints.min_width
    cuts = [cut_into_chunks(columns, width, min_width, may_overlap=True)]
    if 2 < columns < width and not min_width:
        # Two narrower vectors that overlap, in the place of one with idle lanes.
        cuts.append(cut_into_chunks(columns, power_of_two_below(columns), None, may_overlap=True))
    kind = DepthwiseTile if matmul.is_depthwise else OuterTile
    rows = [
        kind(rows=1, columns=columns, width=chunks[0].width, chunks=chunks)
        for chunks in dict.fromkeys(cuts)
    ]
    if instruction_count.applies(matmul, constraints.facts):
        rows += [replace(row, reloads_a=True) for row in rows if isinstance(row, DepthwiseTile)]
    return rows


def _interleaved_rows(matmul: Matmul, columns: int, constraints: Constraints) -> Iterator[DotTile]:
    """The ways to fill the lanes that too few columns leave idle with further terms of the sums."""
    facts, width = constraints.facts, constraints.width
    if constraints.keeps_order or constraints.min_width or matmul.is_depthwise or matmul.widens:
        return
    if not facts.has_broadcast_load or facts.multiplies_by_lane or matmul.a.k != 1 or matmul.m < 2:
        return
    for terms in (2, 4):
        vectors = ceil(columns * terms / width)
        if vectors < terms <= min(width, matmul.run // 2):
            yield DotTile(rows=1, columns=columns, width=width, terms=terms)


def _column_cuts(matmul: Matmul, constraints: Constraints) -> Iterator[list[Span]]:
    """The ways to cut N into strips for GEBP."""
    n, width = matmul.n, constraints.width
    if constraints.columns:
        yield cut(n, constraints.columns)
        return
    for vectors in range(1, min(ceil(n / width), _MOST_VECTORS_IN_A_ROW) + 1):
        row = outer_rows(matmul, vectors * width, constraints)[0]
        if vectors > 1 and not row.fits(matmul, constraints.facts):
            return
        yield cut(n, vectors * width)
        if n != RUNTIME:
            yield from _even_column_cuts(n, vectors, width)


def _even_column_cuts(n: int, vectors: int, width: int) -> Iterator[list[Span]]:
    """Strips that differ by one vector at most. Columns that fill no whole vector get a strip of
    their own, or else join the last one."""

    def strips_of(total_vectors: int) -> list[Span]:
        return [Span(span.size * width, span.count) for span in cut_evenly(total_vectors, vectors)]

    whole_vectors, rest = divmod(n, width)
    if not rest:
        yield strips_of(whole_vectors)
        return
    if whole_vectors:
        yield [*strips_of(whole_vectors), Span(rest, 1)]
    *strips, last = strips_of(whole_vectors + 1)
    if last.count and last.count > 1:
        strips.append(Span(last.size, last.count - 1))
    yield [*strips, Span(last.size - width + rest, 1)]


def _fewest_strips(matmul: Matmul, constraints: Constraints) -> list[Span]:
    n, least = matmul.n, constraints.min_width or 1
    # Computing some of C twice is harmless unless the old C is an input.
    may_overlap = not any(addend.may_be_c for addend in matmul.addends)
    if constraints.columns:
        size = constraints.columns
    else:
        size = constraints.width if matmul.b.n == 1 and matmul.c.n == 1 else least
        # Narrower vectors, until no remainder loop is needed.
        while size > least and n != RUNTIME and n % size and not (may_overlap and n > size):
            size //= 2
    if n == RUNTIME:
        return [Span(each, None) for each in sorted({size, 1}, reverse=True)]
    if may_overlap and n > size and not constraints.min_width:
        return cut_with_overlap(n, size)
    return cut(n, size)
