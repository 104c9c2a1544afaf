"""Loads a few columns of several rows, each column into one vector.

Shuffles across the 16-byte groups of a wide vector are slow, but a load can put its bytes into any
group for next to nothing. So each group is given rows of its own, and is transposed by itself.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.dtypes import DType
from orchestrator.planner.vectors import GROUP_BYTES

_LONGEST_STRUCTURE = 4
"""The most columns that ARM's loads of interleaved data take apart."""


class Rows(NamedTuple):
    height: int
    stride: int
    columns: int
    """Those that are wanted."""
    before: int
    """The columns in front of those, which may be read too."""

    @property
    def is_dense(self) -> bool:
        return self.columns == self.stride <= _LONGEST_STRUCTURE


class _Piece(NamedTuple):
    """A vector, and the offset of each element in its first group. The others are alike."""

    value: ir.Value
    offsets: tuple[int, ...]


def can_transpose(rows: Rows, dtype: DType) -> bool:
    group = GROUP_BYTES // dtype.size
    fills_a_group = rows.is_dense or rows.before + rows.columns >= group
    return rows.stride > 1 and rows.height >= group and fills_a_group


def load_columns(vectors: VectorBuilder, pointer: ir.Value, rows: Rows) -> list[ir.Value]:
    group = GROUP_BYTES // vectors.dtype.size
    if rows.is_dense and (vectors.facts.multiplies_by_lane or rows.height > 2 * group):
        # LLVM knows this form: it becomes one `ld3` on ARM, and two-source permutes in AVX-512.
        size = rows.height * rows.stride
        whole = vectors.load(pointer, 0, size)
        return [
            vectors.shuffle(whole, None, range(column, size, rows.stride))
            for column in range(rows.columns)
        ]
    if rows.is_dense:
        starts = list(range(0, group * rows.stride, group))
    else:
        in_a_row = [min(start, rows.columns - group) for start in range(0, rows.columns, group)]
        starts = [row * rows.stride + start for row in range(group) for start in in_a_row]
    loaded = []
    for start in starts:
        firsts = range(start, start + rows.height * rows.stride, group * rows.stride)
        value = side_by_side(vectors, [vectors.load(pointer, first, group) for first in firsts])
        loaded.append(_Piece(value, tuple(range(start, start + group))))
    columns = [
        tuple(row * rows.stride + column for row in range(group)) for column in range(rows.columns)
    ]
    pieces = loaded if group == 2 else [*loaded, *_pairs_brought_together(vectors, loaded, columns)]
    return [_shuffled(vectors, pieces, column).value for column in columns]


def side_by_side(vectors: VectorBuilder, parts: Sequence[ir.Value]) -> ir.Value:
    """One vector of all the parts, whose number is a power of two."""
    while len(parts) > 1:
        lanes = range(2 * width_of(parts[0]))
        parts = [vectors.shuffle(x, y, lanes) for x, y in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _pairs_brought_together(
    vectors: VectorBuilder, loaded: Sequence[_Piece], columns: Sequence[tuple[int, ...]]
) -> list[_Piece]:
    """A shuffle takes each half of its result from one vector. Where the two elements of a half
    lie in different ones, they are put into one first, with those of a neighbouring column."""
    apart = defaultdict(list)
    for column in columns:
        for pair in (column[:2], column[2:]):
            sources = tuple(_holder(loaded, [offset]).offsets for offset in pair)
            if sources[0] != sources[1]:
                apart[sources].append(pair)
    together = []
    for pairs in apart.values():
        for one, other in zip(pairs[::2], [*pairs[1::2], pairs[-1]], strict=False):
            together.append(_shuffled(vectors, loaded, (one[0], other[0], one[1], other[1])))
    return together


def _holder(pieces: Sequence[_Piece], offsets: Sequence[int]) -> _Piece:
    return next(piece for piece in pieces if set(offsets) <= set(piece.offsets))


def _shuffled(vectors: VectorBuilder, pieces: Sequence[_Piece], offsets: tuple[int, ...]) -> _Piece:
    group, half = len(offsets), len(offsets) // 2
    x, y = _holder(pieces, offsets[:half]), _holder(pieces, offsets[half:])
    width = width_of(x.value)
    picks = [x.offsets.index(offset) for offset in offsets[:half]]
    picks += [width + y.offsets.index(offset) for offset in offsets[half:]]
    lanes = [first + pick for first in range(0, width, group) for pick in picks]
    return _Piece(vectors.shuffle(x.value, y.value, lanes), offsets)
