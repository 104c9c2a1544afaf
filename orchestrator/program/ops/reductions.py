"""Ops that combine the elements along some axes."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orchestrator.dtypes import TENSOR_TYPES, DType
from orchestrator.fields import Mistake, Switch, one_of
from orchestrator.ir.expr import select
from orchestrator.ir.math.exponential import exp
from orchestrator.ir.math.logarithm import log1p
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import (
    FLOATS,
    NUMBERS,
    Axes,
    Axis,
    Op,
    common_type,
    resolve_axes,
    sum_rounding,
)
from orchestrator.program.primitives import Value, elementwise
from orchestrator.reference.kernels import ACTIVATION_ERROR, Array

FUNCTIONS = ("sum", "prod", "min", "max", "mean")


class Reduce(Op):
    """numpy's sum, prod, min, max or mean."""

    name = "reduce"
    fn: Annotated[Literal["sum", "prod", "min", "max", "mean"], one_of(*FUNCTIONS)] = Field(
        description="sum, prod, min, max or mean."
    )
    axes: Axes = Field(None, description="The axes to reduce; -1 is the last. Default: all.")
    axis: Axes = Field(None, description="The same as axes.")
    keepdims: Switch = Field(False, description="Keep the reduced axes, with length 1.")

    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        allowed = {"mean": FLOATS, "min": TENSOR_TYPES, "max": TENSOR_TYPES}.get(self.fn, NUMBERS)
        return [common_type(known, allowed, default)]

    def _axes(self, shape: Shape) -> tuple[int, ...]:
        if self.axis is None:
            every = range(len(shape))
            return resolve_axes(every if self.axes is None else self.axes, shape, "axes")
        if self.axes is not None:
            raise Mistake("expected axis or axes, but both are given", "remove one", "axis")
        return resolve_axes(self.axis, shape, "axis")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        (shape,) = shapes
        axes = self._axes(shape)
        if self.keepdims:
            return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        return tuple(size for axis, size in enumerate(shape) if axis not in axes)

    def _apply(self, fn: str, x: Array) -> Array:
        axes = self.axes if self.axis is None else self.axis
        return np.asarray(getattr(np, fn)(x, axis=axes, keepdims=self.keepdims))

    def evaluate(self, args: Sequence[Array]) -> Array:
        return self._apply(self.fn, args[0]).astype(args[0].dtype, copy=False)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        (x,) = args
        kept = [1 if axis in self._axes(x.shape) else n for axis, n in enumerate(x.shape)]
        result, upstream = result.reshape(kept), upstream.reshape(kept)
        if self.fn in ("min", "max"):
            # Ties share it, so that moving all elements alike moves the result as much.
            ties = (x == result).sum(self._axes(x.shape), x.dtype, keepdims=True)
            return np.where(x == result, upstream / ties, 0)
        if self.fn == "prod":
            return np.where(x == 0, 0, upstream * result / x)
        return np.broadcast_to(
            upstream * (result.size / x.size if self.fn == "mean" else 1), x.shape
        )

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        size, terms = np.abs(args[0]), args[0].size // result.size
        if self.fn in ("min", "max"):
            return None
        if self.fn != "prod":
            count = terms if self.fn == "mean" else 1
            return sum_rounding(result * count, self._apply("sum", size), terms) / count
        return np.asarray((1 + terms / 4) * np.abs(result))

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array | None:
        size = np.abs(args[0])
        if self.fn != "prod":
            return None if self.fn in ("min", "max") else self._apply("sum", finite_or_zero(size))
        # One order of the factors takes all the large ones first, and another all the small ones.
        # Infinity counts as 2 and zero as 0.5: all that matters is that both kinds are there.
        size = np.where(size == 0, 0.5, np.nan_to_num(size, nan=1, posinf=2))
        large, small = (self._apply("prod", np.maximum(each, 1)) for each in (size, 1 / size))
        # If the factors are all large or all small, every order overflows alike or not at all.
        return np.where((large > 1) & (small > 1), 8 * np.maximum(large, small), large)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        kept = [each for each in range(len(shapes[0])) if each not in self._axes(shapes[0])]
        if self.keepdims:
            return [axis] if axis in kept else None
        return [kept[axis]]

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        axes = self._axes(x.shape)
        reduced = mean_of(x, axes) if self.fn == "mean" else primitives.reduce(self.fn, x, axes)
        return primitives.reshape(reduced, self.result_shape([x.shape]))

    def flops(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[0])

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return self.fn in ("sum", "mean")


class Softmax(Op):
    """exp(x) over its sum along an axis. The maximum is taken off first, so nothing overflows."""

    name = "softmax"
    axis: Axis = Field(-1, description="The axis that sums to 1.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        resolve_axes([self.axis], shapes[0], "axis")
        return shapes[0]

    def _shifted(self, x: Array) -> Array:
        return np.asarray(x - x.max(self.axis, keepdims=True))

    def evaluate(self, args: Sequence[Array]) -> Array:
        powers = np.exp(self._shifted(args[0]))
        return np.asarray(powers / powers.sum(self.axis, keepdims=True))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(result * (upstream - (upstream * result).sum(self.axis, keepdims=True)))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        one = np.ones(())
        shared = 2 * ACTIVATION_ERROR + sum_rounding(one, one, result.shape[self.axis])
        return np.asarray(result * (shared - finite_or_zero(self._shifted(args[0]))))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if axis == self.axis % len(shapes[0]) else [axis]

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        axes = resolve_axes([self.axis], x.shape, "axis")
        largest = primitives.reduce("max", x, axes)
        powers = elementwise(lambda x, top: exp(x - top), x, largest)
        scale = elementwise(lambda total: 1 / total, primitives.reduce("sum", powers, axes))
        return elementwise(operator.mul, powers, scale)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return 5 * math.prod(shapes[0])


class LogSoftmax(Softmax):
    """The logarithm of softmax, also where softmax rounds to 0 or to 1."""

    name = "log_softmax"
    keeps_finite = True

    def evaluate(self, args: Sequence[Array]) -> Array:
        shifted = self._shifted(args[0])
        is_below = shifted < 0
        below = np.where(is_below, np.exp(shifted), 0).sum(self.axis, keepdims=True)
        ties = (~is_below).sum(self.axis, keepdims=True) - 1
        return np.asarray(shifted - np.log1p(below + ties))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(upstream - np.exp(result) * upstream.sum(self.axis, keepdims=True))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        one, terms = np.ones(()), result.shape[self.axis]
        of_sum = ACTIVATION_ERROR + sum_rounding(one, one, terms) if terms > 1 else 0
        return np.asarray(of_sum + ACTIVATION_ERROR * np.abs(result))

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        axes = resolve_axes([self.axis], x.shape, "axis")
        largest = primitives.reduce("max", x, axes)
        # The largest element's term is 1, which would round the small terms away. So the elements
        # that equal it are counted apart, and one of them becomes the 1 of log1p.
        small = elementwise(lambda x, top: select(x < top, exp(x - top), 0), x, largest)
        ties = elementwise(lambda x, top: select(x < top, 0, 1), x, largest)
        sums = (primitives.reduce("sum", each, axes) for each in (small, ties))
        logarithm = elementwise(lambda small, ties: log1p(small + (ties - 1)), *sums)
        return elementwise(lambda x, top, logarithm: x - top - logarithm, x, largest, logarithm)


class Cumsum(Op):
    """numpy.cumsum."""

    name = "cumsum"
    types = NUMBERS

    axis: Axis = Field(-1, description="The axis to sum along.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        resolve_axes([self.axis], shapes[0], "axis")
        return shapes[0]

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.cumsum(args[0], self.axis, args[0].dtype)

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        return sum_rounding(result, self.evaluate([np.abs(args[0])]), result.shape[self.axis])

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.flip(self.evaluate([np.flip(upstream, self.axis)]), self.axis)

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        axis = self.axis % len(x.shape)
        order = [axis, *(each for each in range(len(x.shape)) if each != axis)]
        terms = primitives.transpose(x, order)
        zeros = primitives.broadcast(primitives.constant(0, x.dtype, "0"), terms.shape[1:])
        sums = primitives.scan(partial(elementwise, operator.add), zeros, [terms])
        return primitives.transpose(sums, primitives.inverse_order(order))

    def flops(self, shapes: Sequence[Shape]) -> int:
        return math.prod(shapes[0])

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


def mean_of(x: Value, axes: Sequence[int]) -> Value:
    count = math.prod(x.shape[axis] for axis in axes)
    return elementwise(lambda total: total / count, primitives.reduce("sum", x, axes))


def finite_or_zero(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0)


OPS: list[type[Op]] = [Softmax, LogSoftmax, Reduce, Cumsum]
