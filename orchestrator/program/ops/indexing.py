"""Ops that pick elements by their indices, or find those."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from orchestrator.dtypes import TENSOR_TYPES, DType
from orchestrator.fields import Mistake, Switch, integer
from orchestrator.ir.expr import Expr, constant, convert, equal, is_nan, select
from orchestrator.ir.math.conversion import cast
from orchestrator.ir.math.ordering import at_least, at_most
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program import primitives
from orchestrator.program.ops.base import (
    INTEGERS,
    NUMBERS,
    Axis,
    Indices,
    Op,
    TensorType,
    broadcast,
    common_type,
    resolve_axes,
)
from orchestrator.program.ops.layout import Movement
from orchestrator.program.primitives import Constant, Range, Value, elementwise
from orchestrator.reference.kernels import Array

_MOST_RUNS = 16
"""Up to so many slices are copied one by one. More take a table of indices."""


class Take(Movement):
    """numpy.take, with indices that are known at build time."""

    name = "take"

    indices: Indices = Field(description="The positions to take, in order; -1 is the last.")
    axis: Axis | None = Field(None, description="The axis to take along. Default: x flattened.")

    def _source(self, shape: Shape) -> tuple[Shape, int]:
        if self.axis is None:
            return (math.prod(shape),), 0
        return shape, resolve_axes([self.axis], shape, "axis")[0]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape, axis = self._source(shapes[0])
        size = shape[axis]
        if outside := [index for index in self.indices if not -size <= index < size]:
            message = f"expected indices from {-size} to {size - 1}, got {outside[0]}"
            raise Mistake(message, "the first is 0", "indices")
        return (*shape[:axis], len(self.indices), *shape[axis + 1 :])

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.take(args[0], self.indices, self.axis))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if axis == self._source(shapes[0])[1] else [axis]

    def lower(self, args: Sequence[Value]) -> Value:
        shape, axis = self._source(args[0].shape)
        indices = [each % shape[axis] for each in self.indices]
        return take(primitives.reshape(args[0], shape), indices, axis)


def take(x: Value, indices: Sequence[int], axis: int) -> Value:
    """For indices that are known, and not negative."""
    if len(runs := _runs(indices)) > _MOST_RUNS:
        table = primitives.constant(indices, DType.I32, "indices")
        return primitives.gather(x, along(table, axis, len(x.shape)), axis)
    parts = [primitives.slice_axis(x, axis, start, length, step) for start, step, length in runs]
    return primitives.concat(parts, axis)


def along(vector: Value, axis: int, rank: int) -> Value:
    """All its elements along one axis of a tensor of this rank."""
    return primitives.reshape(
        vector, [math.prod(vector.shape) if each == axis else 1 for each in range(rank)]
    )


def _runs(indices: Sequence[int]) -> list[Range]:
    """Cuts the indices into runs that are evenly spaced, each of which is one slice."""
    runs: list[Range] = []
    for index in indices:
        start, step, length = runs[-1] if runs else (index, 1, 0)
        step = index - start if length == 1 else step
        if length and step and index == start + step * length:
            runs[-1] = Range(start, step, length + 1)
        else:
            runs.append(Range(index, 1, 1))
    return runs


class Gather(Op):
    """numpy.take, with a tensor of indices as the second arg. A negative one counts from the end,
    and one that is out of range takes the nearest element."""

    name = "gather"
    arity = (2, 2)
    keeps_integers = True
    keeps_finite = True
    hands_nan_on = False

    axis: Axis = Field(0, description="The axis to take along.")

    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        table = common_type(known[:1], TENSOR_TYPES, default)
        return [table, common_type(known[1:], INTEGERS, default, "indices")]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        table, indices = shapes
        (axis,) = resolve_axes([self.axis], table, "axis")
        return (*table[:axis], *indices, *table[axis + 1 :])

    def _pick(self, table: Array, positions: Array) -> Array:
        return np.asarray(np.take(table, positions, self.axis))

    def evaluate(self, args: Sequence[Array]) -> Array:
        table, indices = args
        size = table.shape[self.axis]
        return self._pick(table, np.clip(indices.astype(np.int64), -size, size - 1))

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        table, indices = marks
        if args is None:
            anywhere = np.asarray(table.any(self.axis, keepdims=True))
            picked = self._pick(anywhere, np.zeros(indices.shape, int))
        else:
            picked = self.evaluate([table, args[1]])
        # A marked index picks the true from a table of false and true.
        shape = list(table.shape)
        shape[self.axis] = 2
        return np.asarray(
            picked | self._pick(np.indices(shape)[self.axis] == 1, indices.astype(int))
        )

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        table, indices = args
        if position == 1:
            # A table of one axis stands for a function, such as a quantised model's tanh.
            if table.ndim > 1:
                return None
            ends = min(indices.min(), 0), np.iinfo(indices.dtype).max
            below, above = (np.clip(indices.astype(np.int64) + by, *ends) for by in (-1, 1))
            rise = self.evaluate([table.astype(float), above]) - self.evaluate([table, below])
            return np.asarray(upstream * rise / 2)
        numbers = self.evaluate([np.arange(table.size).reshape(table.shape), indices])
        return np.bincount(numbers.ravel(), upstream.ravel(), table.size).reshape(table.shape)

    def _positions(self, table: Value, indices: Value) -> Value:
        size = table.shape[self.axis]
        if indices.dtype is DType.U8 and size > DType.U8.limits[1]:
            return indices
        if indices.dtype is DType.I8 and size == 256 and not isinstance(indices, Constant):
            return indices

        def within_range(index: Expr) -> Expr:
            index = _widened(index)
            index = index + select(index < 0, size, 0)
            return convert(at_most(at_least(index, 0), size - 1), DType.I32)

        return elementwise(within_range, indices)

    def lower(self, args: Sequence[Value]) -> Value:
        (table, indices), rank = args, len(args[0].shape)
        positions = self._positions(table, indices)
        if rank == 1 and indices.shape and positions.dtype.size == 1:
            # A function of bytes. With their shape kept, it works in any order of the axes.
            spread = primitives.with_rank(table, len(indices.shape))
            return primitives.gather(spread, positions, len(indices.shape) - 1)
        positions = along(positions, self.axis % rank, rank)
        taken = primitives.gather(table, positions, self.axis % rank)
        return primitives.reshape(taken, self.result_shape([table.shape, indices.shape]))


class TakeAlongAxis(Gather):
    """numpy.take_along_axis. Indices count as in gather."""

    name = "take_along_axis"

    axis: Axis = Field(-1, description="The axis to take along.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        table, indices = shapes
        (axis,) = resolve_axes([self.axis], table, "axis")
        if len(indices) != len(table):
            message = f"expected indices with {len(table)} axes, got {len(indices)}"
            raise Mistake(message, "reshape them, or use op: gather")
        return broadcast([(*table[:axis], 1, *table[axis + 1 :]), indices])

    def _pick(self, table: Array, positions: Array) -> Array:
        return np.take_along_axis(table, positions, self.axis)

    def lower(self, args: Sequence[Value]) -> Value:
        table, indices = args
        return primitives.gather(
            table, self._positions(table, indices), self.axis % len(table.shape)
        )


class OneHot(Op):
    """1 at each index along a new axis, and 0 elsewhere. A negative index counts from the end,
    and one that is out of range gives only zeros."""

    name = "one_hot"
    types = INTEGERS
    hands_nan_on = False

    depth: Annotated[int, integer(1, MAX_OPERAND_BYTES)] = Field(
        description="The size of the new axis."
    )
    axis: Axis = Field(-1, description="Where the new axis is in the result.")
    dtype: TensorType = Field(DType.F32, description="The type of the result.")

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return self.dtype

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        (shape,) = shapes
        (axis,) = resolve_axes([self.axis], (*shape, self.depth), "axis")
        return (*shape[:axis], self.depth, *shape[axis:])

    def evaluate(self, args: Sequence[Array]) -> Array:
        indices, positions = args[0][..., None], np.arange(self.depth)
        is_hot = (indices == positions) | (indices == positions - self.depth)
        return np.asarray(np.moveaxis(is_hot, -1, self.axis), self.dtype.numpy_name)

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        return np.expand_dims(marks[0], self.axis).repeat(self.depth, self.axis)

    def lower(self, args: Sequence[Value]) -> Value:
        (x,), rank = args, len(args[0].shape) + 1
        axis, one = self.axis % rank, constant(1, self.dtype.in_memory)

        def position(index: Expr) -> Expr:
            index = _widened(index)
            index = index + select(index < 0, self.depth, 0)
            return convert(at_most(at_least(index, -1), self.depth), DType.I32)

        hot = primitives.reshape(elementwise(position, x), (*x.shape[:axis], 1, *x.shape[axis:]))
        every = along(primitives.constant(range(self.depth), DType.I32, "positions"), axis, rank)
        return elementwise(lambda hot, each: select(equal(hot, each), one, 0), hot, every)


def _widened(index: Expr) -> Expr:
    return index if index.dtype is DType.I64 else convert(index, DType.I32)


class Argmax(Op):
    """numpy.argmax, as i64. NaN beats every number."""

    name = "argmax"
    types = NUMBERS
    hands_nan_on = False
    fn: ClassVar[str] = "max"

    axis: Axis = Field(-1, description="The axis to search along.")
    keepdims: Switch = Field(False, description="Keep that axis, with length 1.")
    select_last_index: Switch = Field(False, description="Of equal elements take the last.")

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return DType.I64

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        (shape,) = shapes
        (axis,) = resolve_axes([self.axis], shape, "axis")
        return (*shape[:axis], *[1] * self.keepdims, *shape[axis + 1 :])

    def evaluate(self, args: Sequence[Array]) -> Array:
        x = np.flip(args[0], self.axis) if self.select_last_index else args[0]
        found = np.asarray(getattr(np, self.name)(x, self.axis, keepdims=self.keepdims), np.int64)
        return np.asarray(x.shape[self.axis] - 1 - found) if self.select_last_index else found

    def margin(self, args: Sequence[Array]) -> Array | None:
        """The winner's lead."""
        if args[0].shape[self.axis] == 1:
            return None
        ranked = np.sort(args[0] if self.fn == "min" else -args[0], self.axis)
        lead = np.diff(ranked.take([0, 1], self.axis), axis=self.axis)
        return lead if self.keepdims else lead.squeeze(self.axis)

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        return np.asarray(marks[0].any(self.axis, keepdims=self.keepdims))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        searched = self.axis % len(shapes[0])
        source = axis + (axis >= searched and not self.keepdims)
        return None if source == searched else [source]

    def lower(self, args: Sequence[Value]) -> Value:
        """The least or the greatest of the positions at which the winner stands."""
        (x,), rank = args, len(args[0].shape)
        axis, size = self.axis % rank, x.shape[self.axis]
        # In the elements' own type, if that holds them, the search is vector code of one type.
        dtype = x.dtype if x.dtype.is_float and size <= 1 << 24 else DType.I32
        fn, never = ("max", -1) if self.select_last_index else ("min", size)

        def if_winner(x: Expr, winner: Expr, position: Expr) -> Expr:
            otherwise = select(is_nan(x), position, never) if x.dtype.is_float else never
            return select(equal(x, winner), position, otherwise)

        positions = along(primitives.constant(range(size), dtype, "positions"), axis, rank)
        candidates = elementwise(if_winner, x, primitives.reduce(self.fn, x, [axis]), positions)
        found = primitives.reduce(fn, candidates, [axis])
        found = elementwise(lambda each: convert(cast(each, DType.I32), DType.I64), found)
        return primitives.reshape(found, self.result_shape([x.shape]))

    def flops(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[0])


class Argmin(Argmax):
    """numpy.argmin, as i64. NaN beats every number."""

    name = "argmin"
    fn = "min"


OPS: list[type[Op]] = [Take, Gather, TakeAlongAxis, OneHot, Argmax, Argmin]
