"""Ops that only move elements."""

import math
import operator
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from orchestrator.dtypes import TENSOR_TYPES
from orchestrator.fields import Mistake, integer, listed
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program import primitives
from orchestrator.program.ops.base import (
    Axes,
    Axis,
    Indices,
    Op,
    Sizes,
    broadcast,
    broadcast_axes,
    resolve_axes,
)
from orchestrator.program.primitives import Constant, Range, Value
from orchestrator.reference.kernels import Array

MAX_CONCATENATED = 1024

_Size = Annotated[int, integer(-1, MAX_OPERAND_BYTES)]


class Movement(Op):
    types = TENSOR_TYPES
    only_moves = True

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        """Applying the op to the elements' numbers shows where each one goes."""
        arg = args[position]
        numbers = [np.zeros(each.shape, int) for each in args]
        numbers[position] = np.arange(1, arg.size + 1).reshape(arg.shape)
        totals = np.bincount(self.evaluate(numbers).ravel(), upstream.ravel(), arg.size + 1)
        return totals[1:].reshape(arg.shape).astype(upstream.dtype)


class Reshape(Movement):
    """numpy.reshape."""

    name = "reshape"
    shape: Annotated[tuple[_Size, ...], BeforeValidator(listed)] = Field(
        description="The new dimensions; one may be -1, for what is left."
    )

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        count = math.prod(shapes[0])
        if self.shape.count(-1) > 1:
            raise Mistake("expected -1 once at most", "write the other sizes out", "shape")
        rest = count // max(abs(math.prod(self.shape)), 1)
        shape = tuple(rest if size == -1 else size for size in self.shape)
        if math.prod(shape) != count:
            message = f"expected a shape of {count} elements, got {list(self.shape)}"
            raise Mistake(message, "one size may be -1, for what is left", "shape")
        return shape

    def evaluate(self, args: Sequence[Array]) -> Array:
        return args[0].reshape(self.shape)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return upstream.reshape(args[0].shape)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        old, new = shapes[0], self.result_shape(shapes)
        for source, size in enumerate(old):
            if size == new[axis] and math.prod(old[:source]) == math.prod(new[:axis]):
                return [source]
        return None

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.reshape(args[0], self.result_shape([args[0].shape]))


class Transpose(Movement):
    """numpy.transpose."""

    name = "transpose"
    axes: Axes = Field(None, description="The old axes in their new order. Default: reversed.")

    def _order(self, shape: Shape) -> tuple[int, ...]:
        axes = range(len(shape))[::-1] if self.axes is None else self.axes
        if len(axes) != len(shape):
            message = f"expected all {len(shape)} axes, got {list(axes)}"
            raise Mistake(message, "list the old axes in their new order", "axes")
        return resolve_axes(axes, shape, "axes")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return tuple(shapes[0][axis] for axis in self._order(shapes[0]))

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.transpose(args[0], self.axes)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None]:
        return [self._order(shapes[0])[axis]]

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.transpose(args[0], self._order(args[0].shape))


class Concat(Movement):
    """numpy.concatenate."""

    name = "concat"
    arity = (1, MAX_CONCATENATED)
    axis: Axis = Field(0, description="The axis along which the args are joined.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        first = shapes[0]
        (axis,) = resolve_axes([self.axis], first, "axis")
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            message = f"expected shapes that differ only along axis {self.axis}"
            raise Mistake(message, "choose the axis with the key axis; the default is 0")
        return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.concatenate(args, self.axis)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        start = sum(each.shape[self.axis] for each in args[:position])
        return upstream.take(range(start, start + args[position].shape[self.axis]), self.axis)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if axis == self.axis % len(shapes[0]) else [axis] * len(shapes)

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.concat(args, self.axis % len(args[0].shape))


class Stack(Movement):
    """numpy.stack, but an arg of one element is broadcast to the shape of the others."""

    name = "stack"
    arity = (1, MAX_CONCATENATED)
    axis: Axis = Field(0, description="The place of the new axis in the result.")

    def _layer_shape(self, shapes: Sequence[Shape]) -> Shape:
        layer = max(shapes, key=lambda shape: (math.prod(shape), len(shape)))
        for shape in shapes:
            if shape != layer and (math.prod(shape) > 1 or len(shape) > len(layer)):
                message = f"expected args of one shape, got {list(layer)} and {list(shape)}"
                hint = "only an arg of one element, and with no more axes, is broadcast"
                raise Mistake(message, hint)
        return layer

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        layer = self._layer_shape(shapes)
        if not -len(layer) - 1 <= self.axis <= len(layer):
            message = f"expected a place for a new axis in {list(layer)}, got {self.axis}"
            raise Mistake(message, f"use {-len(layer) - 1} to {len(layer)}", "axis")
        axis = self.axis % (len(layer) + 1)
        return (*layer[:axis], len(shapes), *layer[axis:])

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.stack(np.broadcast_arrays(*args), self.axis)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(upstream.take(position, self.axis))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        rank = max(map(len, shapes))
        new = self.axis % (rank + 1)
        return None if axis == new else broadcast_axes(shapes, axis - (axis > new) - rank)

    def lower(self, args: Sequence[Value]) -> Value:
        layer = self._layer_shape([each.shape for each in args])
        axis = self.axis % (len(layer) + 1)
        shape = (*layer[:axis], 1, *layer[axis:])
        parts: list[Value] = []
        for is_constant, run in groupby(args, lambda each: isinstance(each, Constant)):
            layers = [primitives.reshape(primitives.broadcast(each, layer), shape) for each in run]
            # A concat of constants alone is folded, so that they take one copy and not one each.
            parts += [primitives.concat(layers, axis)] if is_constant else layers
        return primitives.concat(parts, axis)


class Slice(Movement):
    """x[start:end:step] along some axes, with Python's rules for negative and distant bounds."""

    name = "slice"
    starts: Indices | None = Field(
        None, description="The first index on each axis. Default: the edge."
    )
    ends: Indices | None = Field(None, description="The index to stop before. Default: the edge.")
    axes: Axes = Field(None, description="The axes that are cut. Default: the first ones.")
    steps: Indices | None = Field(None, description="The step on each axis. Default: 1.")

    def _slices(self, shape: Shape) -> tuple[slice, ...]:
        given = self.model_dump(exclude_none=True)
        if len(lengths := {len(each) for each in given.values()}) != 1:
            found = ", ".join(f"{len(each)} in {key}" for key, each in given.items()) or "none"
            message = f"expected starts and ends with one number for each axis, got {found}"
            raise Mistake(message, "write it like starts: [0], ends: [4], axes: [1]")
        if 0 in (self.steps or ()):
            raise Mistake("expected steps other than 0", "1 takes every element", "steps")
        (count,) = lengths
        bounds = (each or [None] * count for each in (self.starts, self.ends, self.steps))
        axes = resolve_axes(self.axes or range(count), shape, "axes")
        cuts = dict(zip(axes, map(slice, *bounds), strict=True))
        return tuple(cuts.get(axis, slice(None)) for axis in range(len(shape)))

    def ranges(self, shape: Shape) -> list[range]:
        return [range(size)[cut] for size, cut in zip(shape, self._slices(shape), strict=True)]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape = tuple(map(len, self.ranges(shapes[0])))
        if 0 in shape:
            message = f"expected at least one element, but the slice is {list(shape)}"
            raise Mistake(message, "an end is the index to stop before")
        return shape

    def evaluate(self, args: Sequence[Array]) -> Array:
        # This does not use `_slices`, or a bug there would be in the code and the reference alike.
        (x,), given = args, (self.starts, self.ends, self.steps)
        for position in range(len(self.axes or next(filter(None, given), ()))):
            axis = self.axes[position] if self.axes else position
            cut = slice(*(each[position] if each else None for each in given))
            x = np.moveaxis(np.moveaxis(x, axis, 0)[cut], 0, axis)
        return x

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return [axis] if self._slices(shapes[0])[axis] == slice(None) else None

    def lower(self, args: Sequence[Value]) -> Value:
        ranges = self.ranges(args[0].shape)
        # A step that is never taken may be too large for an address.
        taken = [Range(each.start, each.step if len(each) > 1 else 1, len(each)) for each in ranges]
        return primitives.slice(args[0], taken)


class BroadcastTo(Movement):
    """numpy.broadcast_to."""

    name = "broadcast_to"

    shape: Sizes = Field(description="The new dimensions.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        if broadcast([shapes[0], self.shape]) != self.shape:
            message = f"expected a shape that it broadcasts to, got {list(self.shape)}"
            raise Mistake(message, "only new axes and those of size 1 may grow", "shape")
        return self.shape

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.broadcast_to(args[0], self.shape)

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.broadcast(args[0], self.shape)


class Tile(Movement):
    """numpy.tile."""

    name = "tile"

    repeats: Sizes = Field(description="How often it is repeated along each axis.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        if len(self.repeats) != len(shapes[0]):
            message = (
                f"expected a number for each of {len(shapes[0])} axes, got {len(self.repeats)}"
            )
            raise Mistake(message, "1 leaves an axis as it is", "repeats")
        return tuple(map(operator.mul, self.repeats, shapes[0]))

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.tile(args[0], self.repeats)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return [axis] if self.repeats[axis] == 1 else None

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        spaced = primitives.reshape(x, [each for size in x.shape for each in (1, size)])
        copies = [each for pair in zip(self.repeats, x.shape, strict=True) for each in pair]
        return primitives.reshape(
            primitives.broadcast(spaced, copies), self.result_shape([x.shape])
        )


OPS: list[type[Op]] = [Reshape, Transpose, Concat, Stack, Slice, BroadcastTo, Tile]
