"""Solves TX = B for a lower triangle T, with the columns of B in the lanes.

for each strip of columns
    for each tile of rows, from the top
        load the tile of B
        subtract its rows of T times the rows of X above it
        solve with the triangle of T beside it, and store
"""

from orchestrator.codegen.linalg.blocks import Block, Index, Submatrix
from orchestrator.codegen.linalg.tiles import Tiles
from orchestrator.ir.linalg import Diagonal, Substitution


def emit_substitution(
    tiles: Tiles, work: Substitution, t: Submatrix, b: Submatrix, x: Submatrix
) -> None:
    for first, columns in tiles.strips(work.columns):
        own_b, own_x = b.at(0, first), x.at(0, first)
        for top, rows in tiles.pieces("tile", 0, work.size, tiles.plan.rows):
            given = own_b.at(top, 0).load(tiles.segments(rows, columns))
            solve_tile(tiles, given, t, own_x, top, work.diagonal)


def solve_tile(
    tiles: Tiles, given: Block, t: Submatrix, x: Submatrix, top: Index, diagonal: Diagonal
) -> Block:
    """Stores the tile of X that starts at the row `top`, and returns it. `x` is a strip's top."""
    rest = tiles.minus_product(given, t.at(top, 0), x, top)
    solved = tiles.substituted(rest, t.at(top, top), diagonal)
    x.at(top, 0).store(solved)
    return solved
