"""Small blocks of a matrix in registers: loading, storing and transposing them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from orchestrator.codegen.builder.memory import Idle, Loader, Offsets, store_computed
from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.planner.vectors import GROUP_BYTES, cut_into_chunks

Index: TypeAlias = int | ir.Value
"""A row or a column. It is a value in the body of a loop, and a number where none is emitted."""
Cell = tuple[int, int]


class Run(NamedTuple):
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


Block = dict[Run, ir.Value]


def runs_of(rows: range, columns: range, width: int) -> list[Run]:
    """Whole vectors and then ever narrower ones, so that no lane is idle."""
    chunks = cut_into_chunks(len(columns), width, 1, may_overlap=False)
    return [Run(row, columns.start + each.start, each.width) for row in rows for each in chunks]


@dataclass(frozen=True)
class Corner:
    """A place in a matrix. Cells and runs count from it."""

    vectors: VectorBuilder
    pointer: ir.Value
    row_stride: int
    column_stride: int

    def at(self, row: Index, column: Index) -> "Corner":
        vectors, pointer, offset = self.vectors, self.pointer, 0
        for index, stride in ((row, self.row_stride), (column, self.column_stride)):
            if isinstance(index, int):
                offset += index * stride
            elif stride:
                distance = vectors.builder.mul(index, vectors.flow.index(stride))
                pointer = vectors.builder.gep(pointer, [distance], source_etype=vectors.element)
        return replace(self, pointer=vectors.address(pointer, offset))

    def transposed(self) -> "Corner":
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

    def load(self, runs: Sequence[Run]) -> Block:
        wanted = [self.offsets(run.cells) for run in runs]
        if self.rows_at_once == 1:
            loader = Loader(self.vectors, self.pointer, wanted, Idle.CHEAPEST)
            return dict(zip(runs, map(loader.load, wanted), strict=True))
        loader = Loader(self.vectors, self.pointer, wanted, Idle.UNDEFINED)
        block: Block = {}
        for square in _squares(self.vectors, runs):
            columns = [loader.load(self.offsets(cells)) for cells in _columns_of(square)]
            rows = _transposed_squares(self.vectors, columns, square[0].width)
            block |= zip(square, rows, strict=True)
        return {run: for_arithmetic(self.vectors, block[run]) for run in runs}

    def store(self, block: Block) -> None:
        results = [(self.offsets(run.cells), value) for run, value in block.items()]
        store_computed(self.vectors, self.pointer, results)

    def store_transposed(self, block: Block) -> None:
        for cells, value in mirrored(self.vectors, block):
            store_computed(self.vectors, self.pointer, [(self.offsets(cells), value)])


class Cells:
    """Takes any cells from a block."""

    def __init__(self, vectors: VectorBuilder, block: Block) -> None:
        self._vectors = vectors
        # Pinned, or LLVM would leave anything in the lanes that are not taken, and compute on it.
        self._block = {run: vectors.pin(value) for run, value in block.items()}
        self._holder = {cell: run for run in block for cell in run.cells}

    def take(self, cells: Sequence[Cell]) -> ir.Value:
        vectors, width, result = self._vectors, len(cells), None
        for run in dict.fromkeys(self._holder[cell] for cell in cells):
            picks = [cell[1] - run.start if self._holder[cell] == run else None for cell in cells]
            placed = vectors.shuffle(self._block[run], None, picks)
            blend = [lane if pick is None else width + lane for lane, pick in enumerate(picks)]
            result = placed if result is None else vectors.shuffle(result, placed, blend)
        return result

    def regrouped(self, runs: Sequence[Run]) -> Block:
        """The same cells in other vectors."""
        return {run: for_arithmetic(self._vectors, self.take(run.cells)) for run in runs}


def for_arithmetic(vectors: VectorBuilder, shuffled: ir.Value) -> ir.Value:
    """With real numbers in all the lanes that the CPU computes."""
    return vectors.pin(vectors.widen(shuffled))


def mirrored(vectors: VectorBuilder, block: Block) -> Iterator[tuple[list[Cell], ir.Value]]:
    """The block's transpose, as vectors and the cells in their lanes. Each group of lanes has
    neighbours in a row, but the groups of a vector lie in different rows."""
    for square in _squares(vectors, list(block)):
        if len(square) == 1:
            yield [(column, row) for row, column in square[0].cells], block[square[0]]
            continue
        values = _transposed_squares(
            vectors, [vectors.pin(block[run]) for run in square], square[0].width
        )
        for cells, value in zip(_columns_of(square), values, strict=True):
            yield [(column, row) for row, column in cells], for_arithmetic(vectors, value)


def _squares(vectors: VectorBuilder, runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Shuffles are cheap within 16 bytes. So this gathers as many runs below each other as those
    bytes have lanes; each group of lanes is then a square. A run that is left over comes alone."""
    left = dict.fromkeys(sorted(runs, key=lambda run: (run.start, run.row)))
    while left:
        first = next(iter(left))
        side = min(first.width, GROUP_BYTES // vectors.dtype.size)
        square = [first._replace(row=first.row + each) for each in range(side)]
        while not all(run in left for run in square):
            square = square[: len(square) // 2]
        for run in square:
            del left[run]
        yield square


def _columns_of(square: Sequence[Run]) -> list[list[Cell]]:
    """The cells that these runs' vectors hold once each of their squares is transposed."""
    side, (_, start, width) = len(square), square[0]
    starts = (range(start + first, start + width, side) for first in range(side))
    return [[(run.row, column) for column in columns for run in square] for columns in starts]


def _transposed_squares(vectors: VectorBuilder, rows: list[ir.Value], width: int) -> list[ir.Value]:
    """Each round interleaves the first half of the vectors with the second: x0 y0 x1 y1."""
    side = len(rows)
    low = [n - n % side + n % side // 2 + n % 2 * width_of(rows[0]) for n in range(width)]
    halves = low, [lane + side // 2 for lane in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [vectors.shuffle(x, y, lanes) for x, y in pairs for lanes in halves]
    return rows
