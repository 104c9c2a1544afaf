"""A product whose upper triangle is computed, and mirrored while it is still in registers.

Both halves then go through the addends and the epilogue, each with its own elements of those.
"""

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.linalg.blocks import (
    Block,
    Cells,
    Corner,
    Index,
    for_arithmetic,
    runs_of,
)
from orchestrator.codegen.linalg.tiles import Tiles
from orchestrator.codegen.matmul.epilogue import finish_sums
from orchestrator.ir.matmul import Matmul, Point
from orchestrator.planner.triangular import TILE_ROWS


def emit_symmetric(tiles: Tiles, matmul: Matmul, start: Cursor) -> None:
    vectors, width = tiles.vectors, tiles.plan.width
    a = Corner(vectors, start[matmul.a], matmul.a.m, matmul.a.k)
    b = Corner(vectors, start[matmul.b], matmul.b.k, matmul.b.n)
    like_c = {each: Corner(vectors, start[each], each.m, each.n) for each in matmul.matrices[2:]}

    def finish(sums: Block, row: Index, column: Index) -> None:
        corner = Cursor(vectors.flow, {m: c.at(row, column).pointer for m, c in like_c.items()})
        for run, value in sums.items():
            lanes = tuple(Point(*cell) for cell in run.cells)
            finish_sums(vectors, corner, matmul, [lanes], [value], free_registers=0)

    def finish_both(sums: Block, top: Index, first: Index, mirrored_from: int) -> None:
        """One vector's columns at a time, which frees its registers for the next."""
        for start, end in dict.fromkeys((run.start, run.end) for run in sorted(sums)):
            own = {run: value for run, value in sums.items() if run.start == start}
            if end > mirrored_from:
                runs = runs_of(range(max(start, mirrored_from), end), range(TILE_ROWS), width)
                finish(Cells(vectors, own).transposed(runs), first, top)
            finish(own, top, first)

    for first, columns in tiles.strips(matmul.n):
        for top in tiles.loop("tile", 0, first, TILE_ROWS):
            runs = tiles.runs(TILE_ROWS, columns)
            finish_both(tiles.product(runs, a.at(top, 0), b.at(0, first), matmul.k), top, first, 0)
        for offset, rows, runs in tiles.diagonal_tiles(columns):
            top = tiles.plus(first, offset)
            sums = tiles.product(runs, a.at(top, 0), b.at(0, top), matmul.k)
            cells = Cells(vectors, sums)
            for run in tiles.runs(rows, columns - offset):
                if run.start < run.row:
                    upper = [(min(cell), max(cell)) for cell in run.cells]
                    sums[run] = for_arithmetic(vectors, cells.take(upper))
            finish_both(sums, top, top, mirrored_from=rows)
