"""A product whose upper triangle is computed, and mirrored while it is still in registers.

Both halves then go through the addends and the epilogue, each with its own elements of those.
"""

from collections.abc import Iterable, Iterator

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.linalg.blocks import (
    Cell,
    Cells,
    Index,
    Submatrix,
    for_arithmetic,
    mirrored,
    segments_of,
)
from orchestrator.codegen.linalg.tiles import Tiles
from orchestrator.codegen.matmul.epilogue import finish_sums
from orchestrator.ir.matmul import Matmul, Point
from orchestrator.planner.triangular import TILE_ROWS


def emit_symmetric(tiles: Tiles, matmul: Matmul, start: Cursor, buffer: ir.Value | None) -> None:
    """`buffer` has room for a strip of B, if the plan copies those."""
    vectors = tiles.vectors
    a = Submatrix(vectors, start[matmul.a], matmul.a.m, matmul.a.k)
    b = Submatrix(vectors, start[matmul.b], matmul.b.k, matmul.b.n)
    like_c = {each: Submatrix(vectors, start[each], each.m, each.n) for each in matmul.matrices[2:]}

    def finish(sums: Iterable[tuple[list[Cell], ir.Value]], row: Index, column: Index) -> None:
        corner = Cursor(vectors.flow, {m: c.at(row, column).pointer for m, c in like_c.items()})
        for cells, value in sums:
            lanes = tuple(Point(*cell) for cell in cells)
            finish_sums(vectors, corner, matmul, [lanes], [value], free_registers=0)

    for first, columns in tiles.strips(matmul.n):
        strip = b.at(0, first)
        if buffer is not None:
            given, strip = strip, Submatrix(vectors, buffer, columns, 1)
            for k, count in tiles.pieces("copy", 0, matmul.k, given.rows_at_once):
                strip.at(k, 0).store(given.at(k, 0).load(tiles.segments(count, columns)))
        for top in tiles.loop("tile", 0, first, TILE_ROWS):
            sums = tiles.product(tiles.segments(TILE_ROWS, columns), a.at(top, 0), strip, matmul.k)
            finish(mirrored(vectors, sums), first, top)
            finish(((segment.cells, value) for segment, value in sums.items()), top, first)
        for tops in _sharing_a_loop(tiles, columns):
            segments = [
                segment for top in tops for segment in tiles.diagonal_segments(top, columns)
            ]
            cells = Cells(vectors, tiles.product(segments, a.at(first, 0), strip, matmul.k))
            for top in tops:
                rows = range(top, min(top + TILE_ROWS, columns))
                beside = segments_of(rows, range(rows.stop, columns), tiles.plan.width)
                finish(mirrored(vectors, cells.regrouped(beside)), first, first)
                for segment in segments_of(rows, range(top, columns), tiles.plan.width):
                    upper = cells.take([(min(cell), max(cell)) for cell in segment.cells])
                    finish([(segment.cells, for_arithmetic(vectors, upper))], first, first)


def _sharing_a_loop(tiles: Tiles, columns: int) -> Iterator[list[int]]:
    """The first rows of the tiles on the diagonal, in groups that fit the registers. Alone, a small
    tile would have too few sums to keep the multipliers busy."""
    group, sums = list[int](), 0
    for top in range(0, columns, TILE_ROWS):
        own = len(tiles.diagonal_segments(top, columns))
        if group and sums + own > tiles.plan.most_sums:
            yield group
            group, sums = [], 0
        group, sums = [*group, top], sums + own
    yield group
