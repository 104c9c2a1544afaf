"""The few values in which every op is written, and which the compiler knows.

Nothing here checks shapes: an op's shape rule has done that. Axes are never negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Formula, argument, constant, substitute
from orchestrator.ir.math.functions import ACTIVATIONS
from orchestrator.program.graph import Shape


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A tensor. One that is used twice is the same object."""

    dtype: DType
    shape: Shape
    operands: tuple["Value", ...]


@dataclass(frozen=True, eq=False, repr=False)
class Input(Value):
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Value):
    array: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Value):
    formula: Formula
    activation: str | None = None
    """The formula's name, where it is one that a matrix product can end with."""


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Value):
    fn: str
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Matmul(Value):
    pass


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


def elementwise(formula: Formula, *values: Value | float) -> Value:
    """`argument(i)` in the formula is `values[i]`. They broadcast as in numpy; one at least is
    a tensor."""
    tensors = tuple(value for value in values if isinstance(value, Value))
    positions = iter(range(len(tensors)))
    terms = [argument(next(positions)) if isinstance(v, Value) else constant(v) for v in values]
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return Elementwise(tensors[0].dtype, shape, tensors, substitute(formula, terms))


def activation(name: str, value: Value) -> Value:
    """One of `ACTIVATIONS`. Written so, it can become part of a matrix product."""
    formula = ACTIVATIONS[name](argument(0), value.dtype)
    return Elementwise(value.dtype, value.shape, (value,), formula, name)


def reduce(fn: str, value: Value, axes: Sequence[int]) -> Value:
    """`fn` is sum, prod, min or max. The axes stay, with length 1."""
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(value.shape))
    if shape == value.shape:
        return value
    return Reduction(value.dtype, shape, (value,), fn, tuple(sorted(axes)))


def matmul(a: Value, b: Value) -> Value:
    """Both have two axes or more; those before the last two broadcast."""
    if len(a.shape) == len(b.shape) == 2 and b.shape[1] == 1 < a.shape[0]:
        # As a row, the result can take a bias, and the matrix is the operand that gets packed.
        row = matmul(reshape(b, b.shape[::-1]), transpose(a, (1, 0)))
        return reshape(row, row.shape[::-1])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return Matmul(a.dtype, (*batch, a.shape[-2], b.shape[-1]), (a, b))


def reshape(value: Value, shape: Sequence[int]) -> Value:
    if isinstance(value, Reshape):
        value = value.operands[0]
    return value if tuple(shape) == value.shape else Reshape(value.dtype, tuple(shape), (value,))


def transpose(value: Value, axes: Sequence[int]) -> Value:
    if list(axes) == sorted(axes):
        return value
    return Transpose(value.dtype, tuple(value.shape[a] for a in axes), (value,), tuple(axes))


def slice(value: Value, ranges: Sequence[tuple[int, int, int]]) -> Value:
    """A start, a step and a length of at least 1 for each axis."""
    taken = tuple(Range(*each) for each in ranges)
    return Slice(value.dtype, tuple(each.length for each in taken), (value,), taken)


def concat(values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    if len(values) == 1:
        return first
    length = sum(value.shape[axis] for value in values)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return Concat(first.dtype, shape, tuple(values), axis)
