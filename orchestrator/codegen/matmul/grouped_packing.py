"""Copies one panel of an int8 B into groups of terms. `Groups` in ir/matmul.py has the layout."""

from collections.abc import Iterable

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Loader, Offsets, offsets_of, store_all
from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Axis, Groups, Matrix
from orchestrator.planner.spans import Span
from orchestrator.planner.tiles.base import row_lanes
from orchestrator.planner.vectors import Chunk, cut_into_chunks

_WORD_BYTES = 4


def in_group_row(columns: Iterable[int | None], size: int, start: int = 0) -> Offsets:
    """The bytes of these columns in a row of a panel, which has `size` bytes for each."""
    return tuple(None if n is None else start + n * size + i for n in columns for i in range(size))


class GroupCopier:
    """Rows of the source are widened and shifted into words, which needs no shuffle of bytes."""

    def __init__(self, vectors: VectorBuilder, source: Matrix, target: Matrix, width: int) -> None:
        assert target.groups
        self._bytes, self._words = vectors, vectors.of_type(DType.I32)
        self._source, self._target, self._groups = source, target, target.groups
        # A longer group has several words, so that the words of two columns are not neighbours.
        self._width = width if self._groups.terms <= _WORD_BYTES else 1

    def emit(self, start: Cursor, rows: int, columns: int) -> None:
        terms, panel = self._groups.terms, start[self._target]
        chunks = cut_into_chunks(columns, self._width, None, may_overlap=True)
        sums = []
        if self._groups.has_sums:
            sums = [self._words.constant(0, chunk.width) for chunk in chunks]
            groups = self._bytes.address(panel, Groups.SUM_BYTES * columns)
            start = Cursor(start.flow, {**start.pointers, self._target: groups})
        whole, rest = divmod(rows, terms)
        spans = [Span(terms, whole), *[Span(rest, 1)] * bool(rest)]
        for at, depth in start.pieces("pack.k", Axis.K, spans, sums):
            for index, chunk in enumerate(chunks):
                loaded = self._copy_groups(at, chunk, depth)
                for row in loaded if sums else ():
                    sums[index] = self._words.add(sums[index], self._bytes.convert(row, DType.I32))
        for total, chunk in zip(sums, chunks, strict=False):
            scaled = self._words.multiply(total, self._words.constant(128, chunk.width))
            self._store(panel, scaled, chunk, Groups.SUM_BYTES, 0)

    def _copy_groups(self, at: Cursor, chunk: Chunk, depth: int) -> list[ir.Value]:
        """Returns the rows that it loaded. Fewer than a group's are its last ones."""
        builder, terms, rows = self._bytes.builder, self._groups.terms, []
        size = min(terms, _WORD_BYTES)
        kind = vector_of(ir.IntType(8 * size), chunk.width)
        for first in range(0, terms, size):
            word = ir.Constant(kind, None)
            for byte in range(size):
                if (k := first + byte - (terms - depth)) >= 0:
                    rows.append(self._load_row(at, chunk, k))
                    places = ir.Constant(kind, 8 * byte)
                    word = builder.or_(word, builder.shl(builder.zext(rows[-1], kind), places))
            self._store(at[self._target], word, chunk, terms, first)
        return rows

    def _load_row(self, at: Cursor, chunk: Chunk, k: int) -> ir.Value:
        offsets = offsets_of(self._source, row_lanes(chunk, k=k))
        return Loader(self._bytes, at[self._source], [offsets], Idle.ZERO).load(offsets)

    def _store(
        self, pointer: ir.Value, words: ir.Value, chunk: Chunk, distance: int, first: int
    ) -> None:
        """The words of two columns lie `distance` bytes apart."""
        size = min(distance, _WORD_BYTES)
        if width_of(words) == 1:
            address = self._bytes.address(pointer, chunk.start * distance + first)
            self._bytes.builder.store(words, address, align=1)
            return
        offsets = in_group_row(chunk.positions(), size)
        as_bytes = self._bytes.builder.bitcast(words, vector_of(self._bytes.element, len(offsets)))
        store_all(self._bytes, pointer, [(offsets, as_bytes)])
