"""Copies B into the order in which the tiles read it."""

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor, each, walk
from orchestrator.codegen.builder.memory import Idle, Offsets, Reader, offsets_of, store_all
from orchestrator.codegen.builder.vectors import Vectors
from orchestrator.ir.matmul import Axis, Matrix
from orchestrator.planner.plan import Packing, Span, spans
from orchestrator.planner.tiles import Chunk, Lanes, cover

_VECTORS_IN_A_ROW = 8


def emit_packing(vectors: Vectors, start: Cursor, packing: Packing) -> None:
    source, target = packing.source, packing.target
    panels = [(span, span.size) for span in packing.panels]
    for batch in each(vectors, start, Axis.BATCH, Span(1, packing.batch)):
        for top, columns in walk(vectors, batch, Axis.N, panels):
            panel = target.within_tile(columns)
            if panel.n == 1:
                ends = [(source, top[source]), (panel, top[target])]
                _copy(vectors, dict(ends), columns, packing.k, packing.width)
            else:
                ends = [(_turned(source), top[source]), (_turned(panel), top[target])]
                _copy(vectors, dict(ends), packing.k, columns, packing.width)


def _turned(matrix: Matrix) -> Matrix:
    return matrix._replace(n=matrix.k, k=matrix.n)


def _copy(vectors: Vectors, at: Cursor, n: int, k: int, width: int) -> None:
    """From the cursor's first matrix to its second, which runs along N."""
    source, _ = at
    transposes = source.k == 1 and source.n != 1 and width > 1
    copy_piece = _transpose_piece if transposes else _copy_piece
    piece = (width, width) if transposes else (width * _VECTORS_IN_A_ROW if width > 1 else 1, 1)
    across = [(span, span.size) for span in spans(n, piece[0], even=False)]
    down = [(span, span.size) for span in spans(k, piece[1], even=False)]
    for top, columns in walk(vectors, at, Axis.N, across):
        for corner, depth in walk(vectors, top, Axis.K, down):
            copy_piece(vectors, corner, cover(columns, width, None, overlap=True), depth, width)


def _copy_piece(
    vectors: Vectors, at: Cursor, chunks: tuple[Chunk, ...], depth: int, _: int
) -> None:
    cells = [
        tuple(None if n is None else (0, n, k) for n in chunk.positions())
        for k in range(depth)
        for chunk in chunks
    ]
    _store(vectors, at, cells, _load(vectors, at, cells))


def _transpose_piece(
    vectors: Vectors, at: Cursor, chunks: tuple[Chunk, ...], depth: int, width: int
) -> None:
    (chunk,) = chunks
    cells: list[Lanes] = [
        tuple((0, n, k) if k < depth else None for k in range(width)) for n in range(chunk.active)
    ]
    values = _load(vectors, at, cells)
    cells += [(None,) * width] * (chunk.width - chunk.active)
    values += [vectors.undefined(width)] * (chunk.width - chunk.active)
    for power in range(chunk.width.bit_length() - 1):
        distance = 1 << power
        for low in (index for index in range(chunk.width) if not index & distance):
            high = low + distance
            values[low], values[high] = vectors.butterfly(values[low], values[high], distance)
            both = cells[low] + cells[high]
            cells[low], cells[high] = (
                tuple(both[lane] for lane in lanes)
                for lanes in vectors.butterfly_lanes(width, distance)
            )
    _store(vectors, at, cells, values)


def _load(vectors: Vectors, at: Cursor, cells: list[Lanes]) -> list[ir.Value]:
    source, _ = at
    wanted = [offsets_of(source, lanes) for lanes in cells]
    return list(map(Reader(vectors, at[source], wanted, Idle.UNDEFINED).load, wanted))


def _store(vectors: Vectors, at: Cursor, cells: list[Lanes], values: list[ir.Value]) -> None:
    _, target = at
    places: list[Offsets] = [offsets_of(target, lanes) for lanes in cells]
    store_all(vectors, at[target], list(zip(places, values, strict=True)))
