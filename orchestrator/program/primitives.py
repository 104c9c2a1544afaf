"""The few kinds of value in which every op is written. The passes know these, and no op.

Nothing here checks shapes, since the op's shape rule has done that. Axes are never negative.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, argument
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
    def operation_count(self) -> int:
        """What fusion's limits count. A mere copy is one, so that a chain of those ends too."""
        return max(1, len(ScalarFunction.of(self.expr).operations))


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Value):
    fn: str
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Dot(Value):
    """The matrix product over the operands' last two axes."""


@dataclass(frozen=True, eq=False, repr=False)
class Reshape(Value):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class Transpose(Value):
    axes: tuple[int, ...]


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


def dot(a: Value, b: Value) -> Value:
    """Both have two axes or more; those before the last two broadcast."""
    if len(a.shape) == len(b.shape) == 2 and b.shape[1] == 1 and a.shape[0] > 1:
        # A matrix times a column is computed as a row times the transposed matrix. The result
        # can then take a bias, and the matrix is the operand that gets packed.
        row = dot(reshape(b, b.shape[::-1]), transpose(a, (1, 0)))
        return reshape(row, row.shape[::-1])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return Dot(a.dtype, (*batch, a.shape[-2], b.shape[-1]), (a, b))


def reshape(value: Value, shape: Sequence[int]) -> Value:
    if isinstance(value, Reshape):
        value = value.operands[0]
    return value if tuple(shape) == value.shape else Reshape(value.dtype, tuple(shape), (value,))


def transpose(value: Value, axes: Sequence[int]) -> Value:
    """One that moves only axes of length 1 is a reshape, which fusion can see through."""
    shape = tuple(value.shape[axis] for axis in axes)
    long_axes = [axis for axis in axes if value.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return reshape(value, shape)
    return Transpose(value.dtype, shape, (value,), tuple(axes))


def slice(value: Value, ranges: Sequence[Range]) -> Value:
    """One range for each axis, and none empty."""
    return Slice(value.dtype, tuple(each.length for each in ranges), (value,), tuple(ranges))


def concat(values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    if len(values) == 1:
        return first
    length = sum(value.shape[axis] for value in values)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return Concat(first.dtype, shape, tuple(values), axis)
