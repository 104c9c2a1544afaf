"""Ops that only move elements."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from orchestrator.fields import Mistake, integer, listed
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program import primitives
from orchestrator.program.ops.base import Axes, Axis, Op, resolve_axes
from orchestrator.program.primitives import Range, Value
from orchestrator.reference.kernels import Array

MAX_CONCATENATED = 1024

_Index = Annotated[int, integer(-(2**63), 2**63 - 1)]
_Indices = Annotated[tuple[_Index, ...] | None, BeforeValidator(listed)]
_Size = Annotated[int, integer(-1, MAX_OPERAND_BYTES)]


class _Movement(Op):
    only_moves = True


class Reshape(_Movement):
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

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        old, new = shapes[0], self.result_shape(shapes)
        for source, size in enumerate(old):
            if size == new[axis] and math.prod(old[:source]) == math.prod(new[:axis]):
                return [source]
        return None

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.reshape(args[0], self.result_shape([args[0].shape]))


class Transpose(_Movement):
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


class Concat(_Movement):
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

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if axis == self.axis % len(shapes[0]) else [axis] * len(shapes)

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.concat(args, self.axis % len(args[0].shape))


class Slice(_Movement):
    """x[start:end:step] along some axes, with Python's rules for negative and distant bounds."""

    name = "slice"
    starts: _Indices = Field(None, description="The first index on each axis. Default: the edge.")
    ends: _Indices = Field(None, description="The index to stop before. Default: the edge.")
    axes: Axes = Field(None, description="The axes that are cut. Default: the first ones.")
    steps: _Indices = Field(None, description="The step on each axis. Default: 1.")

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

    def _ranges(self, shape: Shape) -> list[range]:
        return [range(size)[cut] for size, cut in zip(shape, self._slices(shape), strict=True)]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape = tuple(map(len, self._ranges(shapes[0])))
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
        ranges = self._ranges(args[0].shape)
        # A step that is never taken may be too large for an address.
        taken = [Range(each.start, each.step if len(each) > 1 else 1, len(each)) for each in ranges]
        return primitives.slice(args[0], taken)


class Take(_Movement):
    """numpy.take, with indices that are known at build time."""

    name = "take"
    indices: Annotated[tuple[_Index, ...], BeforeValidator(listed)] = Field(
        description="The positions to take, in order; -1 is the last."
    )
    axis: Axis | None = Field(None, description="The axis to take along. Default: x flattened.")

    def _source(self, shape: Shape) -> tuple[Shape, int]:
        if self.axis is None:
            return (math.prod(shape),), 0
        return shape, resolve_axes([self.axis], shape, "axis")[0]

    def _runs(self, size: int) -> list[Range]:
        """Cuts the indices into runs that are evenly spaced, each of which is one slice."""
        runs: list[Range] = []
        for index in (each % size for each in self.indices):
            start, step, length = runs[-1] if runs else (index, 1, 0)
            step = index - start if length == 1 else step
            if length and step and index == start + step * length:
                runs[-1] = Range(start, step, length + 1)
            else:
                runs.append(Range(index, 1, 1))
        return runs

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape, axis = self._source(shapes[0])
        size = shape[axis]
        if outside := [index for index in self.indices if not -size <= index < size]:
            message = f"expected indices from {-size} to {size - 1}, got {outside[0]}"
            raise Mistake(message, "the first is 0", "indices")
        if (count := len(self._runs(size))) > MAX_CONCATENATED:
            message = f"expected at most {MAX_CONCATENATED} runs of evenly spaced indices"
            raise Mistake(f"{message}, got {count}", "take them in several steps", "indices")
        return (*shape[:axis], len(self.indices), *shape[axis + 1 :])

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.take(args[0], self.indices, self.axis))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if axis == self._source(shapes[0])[1] else [axis]

    def lower(self, args: Sequence[Value]) -> Value:
        shape, axis = self._source(args[0].shape)
        x, whole = primitives.reshape(args[0], shape), [Range(0, 1, size) for size in shape]
        cuts = ([*whole[:axis], run, *whole[axis + 1 :]] for run in self._runs(shape[axis]))
        return primitives.concat([primitives.slice(x, cut) for cut in cuts], axis)


OPS: list[type[Op]] = [Reshape, Transpose, Concat, Slice, Take]
