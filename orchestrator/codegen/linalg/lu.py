"""PA = LU with partial pivoting, in place in a copy of A.

    for each strip of columns
        for each tile above the diagonal: solve for the tile of U, as a substitution does
        for each tile from the diagonal down: subtract its rows of L times the strip of U
        for each column of the strip
            find the largest element from the diagonal down, and swap its row with the diagonal's
            divide the column by that pivot, and eliminate it from the rest of the strip

The pivot's row is the only index that depends on the data. It is always one of the rows searched,
and no loop's length depends on it.
"""

from functools import partial

from llvmlite import ir

from orchestrator.codegen.linalg.blocks import Block, Index, Submatrix, for_arithmetic
from orchestrator.codegen.linalg.pivots import checked_pivot
from orchestrator.codegen.linalg.substitution import solve_tile
from orchestrator.codegen.linalg.tiles import Tiles
from orchestrator.ir.linalg import Diagonal, Factorization


def emit_lu(tiles: Tiles, work: Factorization, a: Submatrix, lu: Submatrix) -> None:
    size = work.size
    for row in tiles.loop("copy", 0, size):
        for first, columns in tiles.strips(size):
            lu.at(row, first).store(a.at(row, first).load(tiles.segments(1, columns)))
        lu.put(size, row, _as_float(tiles, row))
    for first, columns in tiles.strips(size):
        strip = lu.at(0, first)
        for top in tiles.loop("tile", 0, first, tiles.plan.rows):
            given = strip.at(top, 0).load(tiles.segments(tiles.plan.rows, columns))
            solve_tile(tiles, given, lu, strip, top, Diagonal.UNIT)
        if not isinstance(first, int) or first > 0:
            for top, rows in tiles.pieces("tile", first, size, tiles.plan.rows):
                given = strip.at(top, 0).load(tiles.segments(rows, columns))
                strip.at(top, 0).store(tiles.minus_product(given, lu.at(top, 0), strip, first))
        for column in tiles.loop("column", 0, columns):
            k = tiles.plus(first, column)
            _swap_rows(tiles, lu, k, _pivot_row(tiles, lu, k, size), size)
            pivot = _pivot(tiles, lu, k, size)
            of_pivot = _right_of(tiles, strip.at(k, 0).load(tiles.segments(1, columns)), column)
            for row in tiles.loop("eliminate", tiles.plus(k, 1), size):
                _eliminate(tiles, strip.at(row, 0), column, pivot, of_pivot)


def _pivot_row(tiles: Tiles, lu: Submatrix, k: Index, size: int) -> ir.Value:
    """The first of the largest."""
    vectors, builder = tiles.vectors, tiles.vectors.builder
    best = [vectors.call("fabs", lu.get(k, k)), tiles.value(k)]
    for row in tiles.loop("search", tiles.plus(k, 1), size, carried=best):
        own = [vectors.call("fabs", lu.get(row, k)), tiles.value(row)]
        is_larger = vectors.compare(">", own[0], best[0])
        best[:] = [builder.select(is_larger, *pair) for pair in zip(own, best, strict=True)]
    return best[1]


def _swap_rows(tiles: Tiles, lu: Submatrix, one: Index, other: Index, size: int) -> None:
    for first, columns in tiles.strips(size):
        places = lu.at(one, first), lu.at(other, first)
        rows = [each.load(tiles.segments(1, columns)) for each in places]
        for place, row in zip(places, reversed(rows), strict=True):
            place.store(row)
    permuted = lu.get(size, one), lu.get(size, other)
    lu.put(size, one, permuted[1])
    lu.put(size, other, permuted[0])


def _pivot(tiles: Tiles, lu: Submatrix, k: Index, size: int) -> ir.Value:
    """Tests it against its terms, as `least_pivot_share` counts them, and stores it."""
    vectors, found = tiles.vectors, lu.get(k, k)
    magnitude, zero = partial(vectors.call, "fabs"), vectors.constant(0, 1)
    # The terms in this column and in the one before, and then the last elements of U in both.
    carried = [magnitude(found), zero, zero, vectors.constant(1, 1)]
    for i in tiles.loop("terms", 0, k, carried=carried):
        of_l, of_u = magnitude(lu.get(k, i)), [magnitude(lu.at(i, k).get(0, j)) for j in (0, -1)]
        carried[:] = [*map(partial(vectors.multiply_add, of_l), of_u, carried), *of_u]
    own, before, above, pivot_before = carried
    terms = vectors.multiply_add(vectors.builder.fdiv(above, pivot_before), before, own)
    pivot = checked_pivot(vectors, found, magnitude(found), terms, size)
    lu.put(k, k, pivot)
    return pivot


def _right_of(tiles: Tiles, row: Block, column: Index) -> Block:
    """With zeros up to that column, so that eliminating leaves L as it is."""
    vectors, result = tiles.vectors, {}
    limits = tiles.repeated(_as_float(tiles, column), list(row))
    for (segment, value), limit in zip(row.items(), limits, strict=True):
        width = vectors.computed_width(segment.width)
        own = [vectors.element(segment.start + lane % segment.width) for lane in range(width)]
        columns = ir.Constant(value.type, own) if width > 1 else own[0]
        is_right = vectors.compare(">", columns, limit)
        kept = vectors.builder.select(is_right, value, vectors.constant(0, width))
        result[segment] = for_arithmetic(vectors, kept)
    return result


def _eliminate(
    tiles: Tiles, row: Submatrix, column: Index, pivot: ir.Value, of_pivot: Block
) -> None:
    vectors, segments = tiles.vectors, list(of_pivot)
    # With a true division, a row that equals the pivot's becomes exactly zero.
    ratio = vectors.builder.fdiv(row.get(0, column), pivot)
    old, factors = row.load(segments), tiles.repeated(ratio, segments)
    row.store(
        {
            segment: vectors.multiply_add(
                vectors.builder.fneg(factor), of_pivot[segment], old[segment]
            )
            for segment, factor in zip(segments, factors, strict=True)
        }
    )
    row.put(0, column, ratio)


def _as_float(tiles: Tiles, index: Index) -> ir.Value:
    vectors = tiles.vectors
    if isinstance(index, int):
        return vectors.constant(index, 1)
    return vectors.builder.sitofp(vectors.builder.trunc(index, ir.IntType(32)), vectors.element)
