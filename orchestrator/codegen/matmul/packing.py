"""Copies B into the order in which the tiles read it. ir/packing.py describes that layout."""

from functools import partial

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Loader, offsets_of, store_all
from orchestrator.codegen.builder.vectors import VectorBuilder, butterfly_pairs, width_of
from orchestrator.codegen.matmul.grouped_packing import GroupCopier
from orchestrator.ir.matmul import Axis, Matrix, Point
from orchestrator.ir.packing import Packing
from orchestrator.planner.spans import Span, cut
from orchestrator.planner.tiles.base import Lanes, row_lanes
from orchestrator.planner.vectors import Chunk, cut_into_chunks

_VECTORS_IN_A_ROW = 8


def emit_packing(
    vectors: VectorBuilder, source: ir.Value, target: ir.Value, packing: Packing
) -> None:
    vectors = vectors.of_type(packing.source.dtype)
    start = Cursor(vectors.flow, {packing.source: source, packing.target: target})
    panels = [Span(columns, number) for columns, number in packing.panels]
    for matrices in start.nested_loops("pack.batch", dict(enumerate(packing.batch))):
        for top, columns in matrices.pieces("pack.panel", Axis.N, panels):
            given, panel = packing.source, packing.target.within_panel(columns)
            rows = packing.k
            if panel.n != 1:
                # The copy stores along N, so for a panel that runs along K the axes swap.
                given, panel, rows, columns = _swapped(given), _swapped(panel), columns, rows
            at = Cursor(vectors.flow, {given: top[packing.source], panel: top[packing.target]})
            copier = GroupCopier if panel.groups else _PanelCopier
            copier(vectors, given, panel, packing.width).emit(at, rows, columns)


def _swapped(matrix: Matrix) -> Matrix:
    return matrix.with_strides(n=matrix.k, k=matrix.n)


class _PanelCopier:
    """The target is contiguous along N. A source that is contiguous along K is transposed in
    registers, one square at a time."""

    def __init__(self, vectors: VectorBuilder, source: Matrix, target: Matrix, width: int) -> None:
        self._vectors, self._source, self._target, self._width = vectors, source, target, width

    def emit(self, start: Cursor, rows: int, columns: int) -> None:
        width = self._width
        transposes = self._source.k == 1 and self._source.n != 1 and width > 1
        if transposes:
            most_rows, most_columns = width, width
        else:
            most_rows, most_columns = 1, width * _VECTORS_IN_A_ROW if width > 1 else 1
        for top, length in start.pieces("pack.n", Axis.N, cut(columns, most_columns)):
            for corner, depth in top.pieces("pack.k", Axis.K, cut(rows, most_rows)):
                chunks = cut_into_chunks(length, width, None, may_overlap=True)
                if transposes:
                    self._transpose_square(corner, chunks[0], depth)
                else:
                    self._copy_row(corner, chunks)

    def _copy_row(self, at: Cursor, chunks: tuple[Chunk, ...]) -> None:
        cells = [row_lanes(chunk) for chunk in chunks]
        self._store(at, cells, self._load(at, cells))

    def _transpose_square(self, at: Cursor, chunk: Chunk, depth: int) -> None:
        """Loads a vector for each column. `cells` goes through the same shuffles as the vectors,
        and so says in the end where each lane belongs."""
        vectors, width = self._vectors, self._width
        cells: list[Lanes] = [
            tuple(Point(0, n, k) if k < depth else None for k in range(width))
            for n in range(chunk.active)
        ]
        values = self._load(at, cells)
        missing_columns = chunk.width - chunk.active
        cells += [(None,) * width] * missing_columns
        values += [vectors.undefined(width)] * missing_columns
        for low, high, distance in butterfly_pairs(chunk.width):
            values[low], values[high] = vectors.butterfly(values[low], values[high], distance)
            both = cells[low] + cells[high]
            low_picks, high_picks = vectors.butterfly_lanes(width, distance)
            cells[low] = tuple(both[lane] for lane in low_picks)
            cells[high] = tuple(both[lane] for lane in high_picks)
        self._store(at, cells, values)

    def _load(self, at: Cursor, cells: list[Lanes]) -> list[ir.Value]:
        wanted = [offsets_of(self._source, lanes) for lanes in cells]
        loader = Loader(self._vectors, at[self._source], wanted, Idle.UNDEFINED)
        return [loader.load(offsets) for offsets in wanted]

    def _store(self, at: Cursor, cells: list[Lanes], values: list[ir.Value]) -> None:
        if self._target.dtype is not self._source.dtype:
            offset = partial(self._vectors.constant, -128)
            values = [self._vectors.add(each, offset(width_of(each))) for each in values]
        places = [offsets_of(self._target, lanes) for lanes in cells]
        store_all(self._vectors, at[self._target], list(zip(places, values, strict=True)))
