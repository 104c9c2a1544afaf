"""Small blocks of a matrix in registers: loading, storing and transposing them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from orchestrator.codegen.builder.memory import Idle, Loader, Offsets, store_computed
from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.planner.vectors import GROUP_BYTES, cut_exactly

Index: TypeAlias = int | ir.Value
"""A row or a column. It is a value in the body of a loop, and a number where none is emitted."""
Cell = tuple[int, int]


class Segment(NamedTuple):
    """Neighbours in one row, which one vector holds."""

    row: int
    start: int
    width: int

    @property
    def end(self) -> int:
        return self.start + self.width

    @property
    def cells(self) -> list[Cell]:
        return [(self.row, column) for column in range(self.start, self.end)]


Block = dict[Segment, ir.Value]
_Columns = list[tuple[list[Cell], ir.Value]]
"""Vectors that run down a block, each with the cells in its lanes."""


def segments_of(rows: range, columns: range, width: int) -> list[Segment]:
    chunks = cut_exactly(len(columns), width)
    return [Segment(row, columns.start + each.start, each.width) for row in rows for each in chunks]


@dataclass(frozen=True)
class Submatrix:
    """A matrix from one of its elements on. Cells and segments count from there."""

    vectors: VectorBuilder
    pointer: ir.Value
    row_stride: int
    column_stride: int

    def at(self, row: Index, column: Index) -> "Submatrix":
        vectors, pointer, offset = self.vectors, self.pointer, 0
        for index, stride in ((row, self.row_stride), (column, self.column_stride)):
            if isinstance(index, int):
                offset += index * stride
            elif stride:
                distance = vectors.builder.mul(index, vectors.flow.index(stride))
                pointer = vectors.builder.gep(pointer, [distance], source_etype=vectors.element)
        return replace(self, pointer=vectors.address(pointer, offset))

    def transposed(self) -> "Submatrix":
        return replace(self, row_stride=self.column_stride, column_stride=self.row_stride)

    def offset(self, row: int, column: int) -> int:
        return row * self.row_stride + column * self.column_stride

    def offsets(self, cells: Iterable[Cell]) -> Offsets:
        return tuple(self.offset(*cell) for cell in cells)

    def get(self, row: Index, column: Index) -> ir.Value:
        return self.vectors.load(self.at(row, column).pointer, 0, 1)

    def put(self, row: Index, column: Index, scalar: ir.Value) -> None:
        self.vectors.store(scalar, self.at(row, column).pointer, 0)

    @property
    def rows_at_once(self) -> int:
        """So many rows are best loaded together."""
        has_columns = self.row_stride == 1 and self.column_stride != 1
        return GROUP_BYTES // self.vectors.dtype.size if has_columns else 1

    def load(self, segments: Sequence[Segment]) -> Block:
        wanted = [self.offsets(segment.cells) for segment in segments]
        if self.rows_at_once == 1:
            loader = Loader(self.vectors, self.pointer, wanted, Idle.CHEAPEST)
            return dict(zip(segments, map(loader.load, wanted), strict=True))
        loader = Loader(self.vectors, self.pointer, wanted, Idle.UNDEFINED)
        block: Block = {}
        for square in _squares(self.vectors, segments):
            columns = [loader.load(self.offsets(cells)) for cells in _columns_of(square)]
            rows = _transposed_squares(self.vectors, columns, square[0].width)
            block |= zip(square, rows, strict=True)
        return {segment: for_arithmetic(self.vectors, block[segment]) for segment in segments}

    def store(self, block: Block) -> None:
        results = [(self.offsets(segment.cells), value) for segment, value in block.items()]
        store_computed(self.vectors, self.pointer, results)

    def store_transposed(self, block: Block) -> None:
        for cells, value in mirrored(self.vectors, block):
            store_computed(self.vectors, self.pointer, [(self.offsets(cells), value)])


class Cells:
    """Takes any cells from a block."""

    def __init__(self, vectors: VectorBuilder, block: Block) -> None:
        self._vectors = vectors
        # Pinned, or LLVM would leave anything in the lanes that are not taken, and compute on it.
        self._block = {segment: vectors.pin(value) for segment, value in block.items()}
        self._holder = {cell: segment for segment in block for cell in segment.cells}

    def take(self, cells: Sequence[Cell]) -> ir.Value:
        vectors, width, result = self._vectors, len(cells), None
        for segment in dict.fromkeys(self._holder[cell] for cell in cells):
            picks = [
                cell[1] - segment.start if self._holder[cell] == segment else None for cell in cells
            ]
            placed = vectors.shuffle(self._block[segment], None, picks)
            blend = [lane if pick is None else width + lane for lane, pick in enumerate(picks)]
            result = placed if result is None else vectors.shuffle(result, placed, blend)
        return result

    def regrouped(self, segments: Sequence[Segment]) -> Block:
        """The same cells in other vectors."""
        return {
            segment: for_arithmetic(self._vectors, self.take(segment.cells)) for segment in segments
        }


def for_arithmetic(vectors: VectorBuilder, shuffled: ir.Value) -> ir.Value:
    """With real numbers in all the lanes that the CPU computes."""
    return vectors.pin(vectors.widen(shuffled))


def mirrored(vectors: VectorBuilder, block: Block) -> Iterator[tuple[list[Cell], ir.Value]]:
    """The block's transpose, as vectors and the cells in their lanes. Each group of lanes has
    neighbours in a row, but the groups of a vector may lie in different rows."""
    squares = {square[0]: square for square in _squares(vectors, list(block))}
    while squares:
        first = next(iter(squares))
        square = squares.pop(first)
        if len(square) == 1:
            yield [(column, row) for row, column in first.cells], block[first]
            continue
        columns = _transposed(vectors, block, square)
        below = first._replace(row=first.row + len(square))
        # Two squares on top of each other have whole columns, if a vector has just two groups.
        if len(squares.get(below, ())) == len(square) == first.width // 2:
            columns = _joined(vectors, columns, _transposed(vectors, block, squares.pop(below)))
        for cells, value in columns:
            yield [(column, row) for row, column in cells], for_arithmetic(vectors, value)


def _transposed(vectors: VectorBuilder, block: Block, square: list[Segment]) -> _Columns:
    rows = [vectors.pin(block[segment]) for segment in square]
    values = _transposed_squares(vectors, rows, square[0].width)
    return list(zip(_columns_of(square), values, strict=True))


def _joined(vectors: VectorBuilder, upper: _Columns, lower: _Columns) -> _Columns:
    """Vectors that hold halves of two columns become whole columns, which take half the stores."""
    joined = []
    for (above, x), (below, y) in zip(upper, lower, strict=True):
        x, y, side = vectors.pin(x), vectors.pin(y), len(above) // 2
        for half in (range(side), range(side, 2 * side)):
            cells = [each[lane] for each in (above, below) for lane in half]
            lanes = [*half, *(width_of(x) + lane for lane in half)]
            joined.append((cells, vectors.shuffle(x, y, lanes)))
    return joined


def _squares(vectors: VectorBuilder, segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Shuffles are cheap within 16 bytes. So this gathers as many segments below each other as
    those bytes have lanes, which makes each group of lanes a square. Leftovers come in smaller
    squares, or alone."""
    left = dict.fromkeys(sorted(segments, key=lambda segment: (segment.start, segment.row)))
    while left:
        first = next(iter(left))
        side = min(first.width, GROUP_BYTES // vectors.dtype.size)
        square = [first._replace(row=first.row + each) for each in range(side)]
        while not all(segment in left for segment in square):
            square = square[: len(square) // 2]
        for segment in square:
            del left[segment]
        yield square


def _columns_of(square: Sequence[Segment]) -> list[list[Cell]]:
    """The cells that these segments' vectors hold once each of their squares is transposed."""
    side, (_, start, width) = len(square), square[0]
    starts = (range(start + first, start + width, side) for first in range(side))
    return [
        [(segment.row, column) for column in columns for segment in square] for columns in starts
    ]


def _transposed_squares(vectors: VectorBuilder, rows: list[ir.Value], width: int) -> list[ir.Value]:
    """Each round interleaves the first half of the vectors with the second: x0 y0 x1 y1."""
    side, of_y = len(rows), width_of(rows[0])
    first_halves = (lane for lane in range(width) if lane % side < side // 2)
    low = [pick for lane in first_halves for pick in (lane, of_y + lane)]
    halves = low, [lane + side // 2 for lane in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [vectors.shuffle(x, y, lanes) for x, y in pairs for lanes in halves]
    return rows
