"""The ways to compute a product. Each offers its candidates, and the cost model prices them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import ceil, gcd
from typing import NamedTuple

from orchestrator.ir.matmul import RUNTIME, Product
from orchestrator.planner import registers
from orchestrator.planner.plan import Band, Span, Strip, spans
from orchestrator.planner.tiles import DotTile, FlatTile, OuterTile, cover, power_of_two_below
from orchestrator.planner.tiling import Priced, Rules, best_strip, repeats

MAX_TILE_VECTORS = 16


class Candidate(NamedTuple):
    cycles: float
    product: Product
    strips: tuple[Strip, ...]
    k_block: int | None = None
    packs_b: bool = False


def outer_products(product: Product, rules: Rules) -> Iterator[Candidate]:
    """Register-tiled GEBP. Small tiles split K."""
    vectors = rules.vectors

    @cache
    def strips(columns: Span) -> list[Priced]:
        rows = [*outer_rows(columns.size, rules), *_interleaved_rows(product, columns.size, rules)]
        return [best_strip(product, columns, row, rules) for row in rows]

    most = min(ceil(product.n / rules.width), MAX_TILE_VECTORS)
    for count in [vectors] if vectors else range(1, most + 1):
        if count > 1 and not vectors and not _fits_one_row(product, count, rules):
            break
        for found in _column_spans(product.n, count, rules, exact=bool(vectors)):
            yield joined(product, [min(strips(span), key=_cycles) for span in found])


def narrow(product: Product, rules: Rules) -> Iterator[Candidate]:
    """Several rows of C in each vector."""
    n, width = product.n, rules.width
    if not (1 < n < width and product.m > 1 and product.c.m == n and product.k <= 16):
        return
    if rules.min_width or product.k == 0:
        return
    for filled in sorted({width, width - width % n} - {n}):
        row = FlatTile(rows=1, columns=n, width=width, filled=filled)
        unit = filled // gcd(filled, n)
        yield joined(product, [best_strip(product, Span(n, 1), row, rules, unit)])


def dot_products(product: Product, rules: Rules) -> Iterator[Candidate]:
    """Vectors along K, where both A and B run that way."""
    if rules.keeps_order or product.k < 2 or product.a.k != 1 or product.b.k != 1:
        return
    width = max(min(rules.width, power_of_two_below(product.k)), rules.min_width or 1)
    if width == 1:
        return

    def strip(columns: Span) -> Priced:
        row = DotTile(
            rows=1, columns=columns.size, width=width, terms=width, min_width=rules.min_width
        )
        return best_strip(product, columns, row, rules)

    for columns in (1, 2, 4):
        if columns <= product.n:
            yield joined(product, [strip(span) for span in spans(product.n, columns, even=False)])


def compact(product: Product, rules: Rules) -> Candidate:
    """The least code: one tile, one vector of one row unless an option says otherwise."""
    vectors = rules.vectors
    width = rules.width if product.b.n == 1 and product.c.n == 1 else rules.min_width or 1
    may_repeat = not any(addend.may_be_c for addend in product.addends)
    while width > (rules.min_width or 1) and not vectors and product.n != RUNTIME:
        if product.n % width == 0 or (may_repeat and product.n > width):
            break
        width //= 2
    size = (vectors or 1) * (rules.width if vectors else width)
    if product.n == RUNTIME:
        found = [Span(each, None) for each in sorted({size, 1}, reverse=True)]
    elif may_repeat and product.n > size and not rules.min_width:
        found = [Span(size, ceil(product.n / size), -product.n % size)]
    else:
        found = spans(product.n, size, even=False)

    def strip(columns: Span) -> Strip:
        row = outer_rows(columns.size, rules)[0]
        k_steps = max(1, min(rules.k_steps or 1, product.k))
        bands = [
            Band(rows, replace(row, rows=rows.size, k_steps=k_steps))
            for rows in spans(product.m, rules.rows or 1, even=False)
        ]
        return Strip(columns, 1, tuple(bands))

    return Candidate(0, product, tuple(strip(span) for span in found))


def outer_rows(columns: int, rules: Rules) -> list[OuterTile]:
    """The ways to lay one row of a tile into vectors."""
    covers = [cover(columns, rules.width, rules.min_width, overlap=True)]
    if 2 < columns < rules.width and not rules.min_width:
        covers.append(cover(columns, power_of_two_below(columns), None, overlap=True))
    return [
        OuterTile(rows=1, columns=columns, width=chunks[0].width, chunks=chunks)
        for chunks in dict.fromkeys(covers)
    ]


def _interleaved_rows(product: Product, columns: int, rules: Rules) -> Iterator[DotTile]:
    """The ways to fill, with further terms, the lanes that too few columns leave idle."""
    if rules.keeps_order or rules.min_width or not rules.facts.has_broadcast_load:
        return
    if product.a.k != 1 or product.m < 2 or rules.facts.multiplies_by_lane:
        return
    for terms in (2, 4):
        vectors = ceil(columns * terms / rules.width)
        if vectors < terms <= min(rules.width, product.k // 2):
            yield DotTile(rows=1, columns=columns, width=rules.width, terms=terms)


def _fits_one_row(product: Product, vectors: int, rules: Rules) -> bool:
    return registers.fits(outer_rows(vectors * rules.width, rules)[0], product, rules.facts)


def _column_spans(n: int, vectors: int, rules: Rules, exact: bool) -> Iterator[list[Span]]:
    yield spans(n, vectors * rules.width, even=False)
    if n != RUNTIME and not exact:
        whole, rest = divmod(n, rules.width)
        if whole and rest:
            main = spans(whole, vectors, even=True)
            yield [*(Span(span.size * rules.width, span.count) for span in main), Span(rest, 1)]
        *wide, last = spans(ceil(n / rules.width), vectors, even=True)
        found = [Span(span.size * rules.width, span.count) for span in (*wide, last)]
        if short := -n % rules.width:
            size, count = found[-1].size, (last.count or 1) - 1
            found[-1:] = [*[Span(size, count)] * (count > 0), Span(size - short, 1)]
        yield found


def _cycles(priced: Priced) -> float:
    return priced.cycles


def joined(product: Product, strips: list[Priced]) -> Candidate:
    times = repeats([priced.strip.columns for priced in strips])
    cycles = sum(n * priced.cycles for n, priced in zip(times, strips, strict=True))
    return Candidate(cycles, product, tuple(priced.strip for priced in strips))
