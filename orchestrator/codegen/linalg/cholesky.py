"""Cholesky's A = LL', and its form without roots, A = LDL'.

Both compute the upper factor U, which is L' or DL', since its rows are vectors.

    for each strip of columns
        for each tile above the diagonal
            solve for the tile of U, as a substitution does, and store the tile of L that mirrors it
        for each tile on the diagonal
            subtract the product of the rows above
            factor the square on the diagonal in scalars, and solve for the rest of the tile
        for Cholesky's form, clear the strip of U

The strip of U lies in the upper triangle of the result, so no other memory is needed.
"""

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.expr import evaluate
from orchestrator.codegen.linalg.blocks import Block, Cell, Cells, Index, Segment, Submatrix
from orchestrator.codegen.linalg.pivots import checked_pivot
from orchestrator.codegen.linalg.substitution import solve_tile
from orchestrator.codegen.linalg.tiles import Tiles
from orchestrator.ir.expr import argument, sqrt
from orchestrator.ir.linalg import Diagonal, Factorization, Method
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.planner.triangular import TILE_ROWS


def emit_cholesky(tiles: Tiles, work: Factorization, a: Submatrix, result: Submatrix) -> None:
    upper = a.transposed()
    for first, columns in tiles.strips(work.size):
        u, whole = result.at(0, first), tiles.segments(TILE_ROWS, columns)
        for top in tiles.loop("tile", 0, first, TILE_ROWS):
            given = upper.at(top, first).load(whole)
            solved = solve_tile(tiles, given, result, u, top, _diagonal_of_l(work))
            of_l = _columns_of_l(tiles, work, solved, result.at(top, top))
            result.at(first, top).store_transposed(of_l)
        for start in range(0, columns, TILE_ROWS):
            _diagonal_tile(tiles, work, upper, result, tiles.plus(first, start), columns - start)
        if work.method is Method.CHOLESKY:
            for top in tiles.loop("clear", 0, first, TILE_ROWS):
                _clear(u.at(top, 0), whole)
            for row in range(columns):
                _clear(u.at(first, 0).at(row, 0), tiles.segments(1, columns, first_column=row + 1))


def _diagonal_of_l(work: Factorization) -> Diagonal:
    return Diagonal.UNIT if work.method is Method.LDL else Diagonal.PLAIN


def _columns_of_l(tiles: Tiles, work: Factorization, of_u: Block, square: Submatrix) -> Block:
    """`square` is on the diagonal, in the same rows of U."""
    if work.method is Method.CHOLESKY:
        return of_u
    scaled: Block = {}
    for row in sorted({segment.row for segment in of_u}):
        scaled |= tiles.scaled_row(of_u, row, square.get(row, row))
    return scaled


def _diagonal_tile(
    tiles: Tiles, work: Factorization, upper: Submatrix, result: Submatrix, top: Index, columns: int
) -> None:
    """It has so many `columns` from the diagonal on."""
    given, corner, rows = upper.at(top, top), result.at(top, top), min(TILE_ROWS, columns)
    square = [(i, j) for i in range(rows) for j in range(i, rows)]
    segments = tiles.diagonal_segments(0, columns)
    beside = tiles.segments(rows, columns, first_column=rows)
    if isinstance(top, int) and top == 0:
        # Nothing is subtracted, so the square's scalars come straight from memory.
        segments = [Segment(i, j, 1) for i, j in square] + beside
    terms_before = _terms_of_the_column_before(tiles, work, given, corner, top)
    rest = tiles.minus_product(given.load(segments), result.at(top, 0), result.at(0, top), top)
    cells = Cells(tiles.vectors, rest)
    lower = {(j, i): cells.take([(i, j)]) for i, j in square}
    diagonal = [given.get(i, i) for i in range(rows)]
    for (i, j), value in _factored(tiles.vectors, work, lower, diagonal, terms_before).items():
        corner.put(i, j, value)
    solved = tiles.substituted(cells.regrouped(beside), corner, _diagonal_of_l(work))
    corner.store(solved)
    corner.store_transposed(_columns_of_l(tiles, work, solved, corner))


def _terms_of_the_column_before(
    tiles: Tiles, work: Factorization, given: Submatrix, corner: Submatrix, top: Index
) -> ir.Value:
    """As `least_pivot_share` counts them for a tile's first pivot."""
    vectors, terms = tiles.vectors, [tiles.vectors.constant(0, 1)]
    if isinstance(top, int) and top == 0:
        return terms[0]
    is_not_first = vectors.builder.icmp_unsigned("!=", tiles.value(top), tiles.value(0))
    with vectors.flow.when("before", is_not_first, terms):
        ratio = corner.get(0, -1)
        if work.method is Method.CHOLESKY:
            ratio = vectors.builder.fdiv(ratio, corner.get(-1, -1))
        terms[0] = vectors.multiply(vectors.multiply(ratio, given.get(-1, -1)), ratio)
    return terms[0]


def _factored(
    vectors: VectorBuilder,
    work: Factorization,
    lower: dict[Cell, ir.Value],
    diagonal: list[ir.Value],
    terms_before: ir.Value,
) -> dict[Cell, ir.Value]:
    """The factors of a square. `diagonal` is its diagonal as it is in A.

    Each pivot waits for the one before. Eliminating as for LDL' keeps any square roots and the
    tests out of that chain, which leaves one division for each.
    """
    builder, square, rows = vectors.builder, dict(lower), len(diagonal)
    root = ScalarFunction.of(sqrt(argument(0, vectors.dtype)))
    for j in range(rows):
        pivot = square[j, j]
        inverse = builder.fdiv(vectors.constant(1, 1), pivot)
        ratios = {i: vectors.multiply(square[i, j], inverse) for i in range(j + 1, rows)}
        for i, ratio in ratios.items():
            for k in range(j + 1, i + 1):
                square[i, k] = vectors.multiply_add(builder.fneg(ratio), square[k, j], square[i, k])
        wanted = inverse if work.method is Method.LDL else pivot
        terms = vectors.add(diagonal[j], terms_before)
        square[j, j] = checked = checked_pivot(vectors, wanted, pivot, terms, work.size)
        if work.method is Method.LDL:
            square |= {(j, i): square[i, j] for i in ratios}
            square |= {(i, j): ratio for i, ratio in ratios.items()}
        else:
            square[j, j] = evaluate(vectors, root, [checked])
            square |= {(i, j): vectors.multiply(ratio, square[j, j]) for i, ratio in ratios.items()}
        if j + 1 < rows:
            # The NaN of a pivot that fails goes on with these terms, and fails the next one.
            has_failed = builder.fcmp_unordered("uno", checked, checked)
            terms = builder.select(has_failed, checked, diagonal[j])
            terms_before = vectors.multiply(vectors.multiply(ratios[j + 1], terms), ratios[j + 1])
    return square


def _clear(corner: Submatrix, segments: list[Segment]) -> None:
    vectors = corner.vectors
    for row, start, width in segments:
        vectors.store(vectors.constant(0, width), corner.pointer, corner.offset(row, start))
