"""The few kinds of value in which every op is written. The passes know these, and no op.

Nothing here checks shapes, since the op's shape rule has done that. Axes are never negative,
and a bool tensor is one of u8.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, argument
from orchestrator.ir.frames import Cell
from orchestrator.ir.linalg import Diagonal, Method
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.strides import Shape


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A tensor, compared by identity. One that is used twice is the same object."""

    dtype: DType
    shape: Shape
    operands: tuple["Value", ...]


@dataclass(frozen=True, eq=False, repr=False)
class Input(Value):
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Value):
    name: str
    """Of the constant, or of the step that was computed at build time."""
    array: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Map(Value):
    """`expr` for each element, where argument i is operand i. The operands broadcast."""

    expr: Expr

    @cached_property
    def function(self) -> ScalarFunction:
        return ScalarFunction.of(self.expr)

    @property
    def operation_count(self) -> int:
        """What fusion's limits count. A mere copy is one, so that a chain of those ends too."""
        return max(1, len(self.function.operations))


@dataclass(frozen=True, eq=False, repr=False)
class Expansion(Map):
    """Is computed in each call even from constants, which take less room than it does."""


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Value):
    fn: str
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Dot(Value):
    """The matrix product over the operands' last two axes. That of i8 operands is i32, and wraps
    around."""

    is_symmetric: bool = False
    """Its upper triangle is computed, and mirrored."""
    may_skip_zeros: bool = False
    """Those of a constant operand, whose terms are then 0 even beside an infinity."""


@dataclass(frozen=True, eq=False, repr=False)
class Convolution(Dot):
    """A product whose terms lie along several axes of its first operand.

    The result is [..., N], and the weights are [..., K, N]. The first operand is [..., N or 1]
    followed by the axes of a window, which has K elements. The leading axes broadcast.
    """


@dataclass(frozen=True, eq=False, repr=False)
class Factor(Value):
    """Of the square matrices in the operand's last two axes. Equal ones are computed once."""

    method: Method


@dataclass(frozen=True, eq=False, repr=False)
class Substitute(Value):
    """Solves with a triangle of the first operand. That is transposed here and not by a primitive,
    so that a factor of run-time weights is stored once for both of its uses."""

    is_transposed: bool
    is_upper: bool
    """After any transposition."""
    diagonal: Diagonal


@dataclass(frozen=True, eq=False, repr=False)
class Gather(Value):
    """numpy's take_along_axis of the first operand. The second is i32 or u8, and in range. Along
    256 elements it may be i8, since counting from the end is reading that as unsigned."""

    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Value):
    """The states of a recurrence, stacked along a new first axis.

    The operands are the state before the first step, then `sequence_count` that have a part for
    each step along their first axis, and then those that every step reads whole. `step` takes
    them in that order, and gives the next state.
    """

    step: Callable[..., Value]
    sequence_count: int


@dataclass(frozen=True, eq=False, repr=False)
class Stateful(Value):
    """In a stream, a value that depends on earlier frames. It is never folded."""


@dataclass(frozen=True, eq=False, repr=False)
class History(Stateful):
    """The operand's latest frames along `axis`, from the oldest to this one."""

    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class Recurrence(Stateful):
    """One frame of a recurrent layer. The operands are its input, its slots, which it updates, and
    its weights."""

    cell: Cell


@dataclass(frozen=True, eq=False, repr=False)
class Reshape(Value):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Transpose(Value):
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ChannelsFirst(Transpose):
    """Takes a result that is best computed channels last to the order that its op promises.
    passes/layouts.py puts it off for as long as it can."""


@dataclass(frozen=True, eq=False, repr=False)
class Restride(Value):
    """The operand's elements under other strides, which may repeat them, as a broadcast does."""

    moves: tuple[tuple[int, int, int], ...]
    """(axis, source, distance): a step along `axis` goes so far along the operand's `source`."""

    def strides(self, of_operand: Sequence[int]) -> tuple[int, ...]:
        strides = [0] * len(self.shape)
        for axis, source, distance in self.moves:
            strides[axis] += distance * of_operand[source]
        return tuple(strides)


@dataclass(frozen=True, eq=False, repr=False)
class Windows(Restride):
    """The sliding windows of a convolution or a pooling, which read each element many times."""


@dataclass(frozen=True, eq=False, repr=False)
class Pad(Value):
    """The first operand, surrounded by the second, which is one number."""

    widths: tuple[tuple[int, int], ...]
    """Before and after, for each axis."""


class Range(NamedTuple):
    start: int
    step: int
    """May be negative."""
    length: int


@dataclass(frozen=True, eq=False, repr=False)
class Slice(Value):
    ranges: tuple[Range, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Concat(Value):
    axis: int


def constant(values: ArrayLike, dtype: DType, name: str) -> Constant:
    array = np.asarray(values, dtype.numpy_name).view(dtype.in_memory.numpy_name)
    return Constant(dtype.in_memory, array.shape, (), name, array)


def elementwise(function: Callable[..., Expr], *values: Value) -> Value:
    """`function` is called once, with an expression for an element of each value."""
    expr = function(*(argument(position, each.dtype) for position, each in enumerate(values)))
    shape = np.broadcast_shapes(*(each.shape for each in values))
    return Map(expr.dtype, shape, values, expr)


def reduce(fn: str, value: Value, axes: Sequence[int]) -> Value:
    """`fn` is sum, prod, min or max. The axes stay, with length 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(value.shape))
    if shape == value.shape:
        return value
    return Reduction(value.dtype, shape, (value,), fn, tuple(sorted(axes)))


def dot(a: Value, b: Value, is_symmetric: bool = False, may_skip_zeros: bool = False) -> Value:
    """Both have two axes or more; those before the last two broadcast."""
    if len(a.shape) == len(b.shape) == 2 and b.shape[1] == 1 and a.shape[0] > 1:
        # A matrix times a column is computed as a row times the transposed matrix. The result
        # can then take a bias, and the matrix is the operand that gets packed.
        row = dot(reshape(b, b.shape[::-1]), transpose(a, (1, 0)), may_skip_zeros=may_skip_zeros)
        return reshape(row, row.shape[::-1])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    return Dot(_sum_type(a), shape, (a, b), is_symmetric and shape[-1] > 1, may_skip_zeros)


def _sum_type(factor: Value) -> DType:
    return factor.dtype if factor.dtype.is_float else DType.I32


def factor(a: Value, method: Method) -> Value:
    *batch, rows, columns = a.shape
    return Factor(a.dtype, (*batch, rows + (method is Method.LU), columns), (a,), method)


def substitute(
    triangle: Value,
    b: Value,
    *,
    is_transposed: bool = False,
    is_upper: bool = False,
    diagonal: Diagonal = Diagonal.PLAIN,
) -> Value:
    shape = (*np.broadcast_shapes(triangle.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    return Substitute(b.dtype, shape, (triangle, b), is_transposed, is_upper, diagonal)


def reshape(value: Value, shape: Sequence[int]) -> Value:
    if isinstance(value, Reshape):
        value = value.operands[0]
    return value if tuple(shape) == value.shape else Reshape(value.dtype, tuple(shape), (value,))


def transpose(value: Value, axes: Sequence[int]) -> Value:
    """One that moves only axes of length 1 is a reshape, which fusion can see through."""
    kind = Transpose
    if isinstance(value, Transpose):
        kind, axes, value = type(value), [value.axes[axis] for axis in axes], value.operands[0]
    shape = tuple(value.shape[axis] for axis in axes)
    long_axes = [axis for axis in axes if value.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return reshape(value, shape)
    return kind(value.dtype, shape, (value,), tuple(axes))


def swap_last_axes(value: Value) -> Value:
    *others, rows, columns = range(len(value.shape))
    return transpose(value, (*others, columns, rows))


def inverse_order(axes: Sequence[int]) -> tuple[int, ...]:
    """The axes of the transpose that undoes this one."""
    return tuple(map(list(axes).index, range(len(axes))))


def channels_last(value: Value) -> Value:
    return transpose(value, (0, *range(2, len(value.shape)), 1))


def channels_first(value: Value) -> Value:
    last = len(value.shape) - 1
    axes = (0, last, *range(1, last))
    return ChannelsFirst(value.dtype, tuple(value.shape[axis] for axis in axes), (value,), axes)


def with_rank(value: Value, rank: int) -> Value:
    return reshape(value, (1,) * (rank - len(value.shape)) + value.shape)


def broadcast(value: Value, shape: Sequence[int]) -> Value:
    value = with_rank(value, len(shape))
    moves = tuple((axis, axis, 1) for axis, size in enumerate(value.shape) if size > 1)
    if value.shape == tuple(shape):
        return value
    return Restride(value.dtype, tuple(shape), (value,), moves)


def slice(value: Value, ranges: Sequence[Range]) -> Value:
    """One range for each axis, and none empty."""
    if list(ranges) == [Range(0, 1, size) for size in value.shape]:
        return value
    return Slice(value.dtype, tuple(each.length for each in ranges), (value,), tuple(ranges))


def slice_axis(value: Value, axis: int, start: int, length: int, step: int = 1) -> Value:
    return slice(value, ranges_along(value.shape, axis, Range(start, step, length)))


def ranges_along(shape: Shape, axis: int, taken: Range) -> list[Range]:
    """Those of a slice that takes this range of one axis, and all of the others."""
    ranges = [Range(0, 1, size) for size in shape]
    ranges[axis] = taken
    return ranges


def pad(value: Value, widths: Sequence[tuple[int, int]], fill: Value) -> Value:
    """A negative width takes elements away. Padding with the same number twice is one padding."""
    for axis, (before, after) in enumerate(widths):
        start = max(-before, 0)
        value = slice_axis(value, axis, start, value.shape[axis] - start - max(-after, 0))
    padded = value.operands[0] if value.operands else None
    if isinstance(value, Transpose) and isinstance(padded, Pad):
        inner, old_fill = padded.operands
        moved = [padded.widths[axis] for axis in value.axes]
        value = pad(transpose(inner, value.axes), moved, old_fill)
    added = np.maximum(np.reshape(widths, (-1, 2)), 0)
    if not added.any():
        return value
    if isinstance(value, Pad) and _is_same_number(value.operands[1], fill):
        added, value = added + value.widths, value.operands[0]
    shape = tuple((added.sum(1) + value.shape).tolist())
    return Pad(value.dtype, shape, (value, reshape(fill, ())), tuple(map(tuple, added.tolist())))


def _is_same_number(a: Value, b: Value) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.array.tobytes() == b.array.tobytes()
    return False


def gather(table: Value, indices: Value, axis: int) -> Value:
    others = (*table.shape[:axis], 1, *table.shape[axis + 1 :])
    return Gather(table.dtype, np.broadcast_shapes(others, indices.shape), (table, indices), axis)


def convolution(windows: Value, weights: Value) -> Value:
    *leading, _, columns = weights.shape
    shape = np.broadcast_shapes(windows.shape[: len(leading) + 1], (*leading, columns))
    return Convolution(_sum_type(weights), shape, (windows, weights))


def scan(
    step: Callable[..., Value],
    initial: Value,
    sequences: Sequence[Value],
    invariants: Sequence[Value] = (),
) -> Value:
    shape = (sequences[0].shape[0], *initial.shape)
    return Scan(initial.dtype, shape, (initial, *sequences, *invariants), step, len(sequences))


def history(value: Value, axis: int, frames: int) -> Value:
    shape = (*value.shape[:axis], frames, *value.shape[axis + 1 :])
    return History(value.dtype, shape, (value,), axis)


def concat(values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    if len(values) == 1:
        return first
    length = sum(value.shape[axis] for value in values)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return Concat(first.dtype, shape, tuple(values), axis)
