"""Resizing, one axis after the other."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from orchestrator.dtypes import TENSOR_TYPES, DType
from orchestrator.fields import Mistake, Number, listed, one_of
from orchestrator.ir.expr import multiply_add
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import FLOATS, Op, Sizes, common_type
from orchestrator.program.ops.indexing import along, take
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

_Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
]
_Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_HALF = Fraction(1, 2)
_LONGEST_AXIS = 1 << 20


class _Sources(NamedTuple):
    """Along one axis, result i is `low[i]` and `high[i]`, mixed by the latter's `share[i]`."""

    low: list[int]
    high: list[int]
    share: Array


class Resize(Op):
    """ONNX's Resize, to the nearest element or by linear interpolation."""

    name = "resize"

    sizes: Sizes = Field(description="The new size of every axis.")
    scales: Annotated[tuple[Number, ...], BeforeValidator(listed)] | None = Field(
        None, description="The factor for each axis, if it is not the new size over the old."
    )
    mode: Annotated[Literal["nearest", "linear"], one_of("nearest", "linear")] = Field(
        "nearest", description="nearest or linear."
    )
    coordinate_transformation_mode: Annotated[_Coordinates, one_of(*get_args(_Coordinates))] = (
        Field("half_pixel", description="Where in x a result lies, as in ONNX.")
    )
    nearest_mode: Annotated[_Rounding, one_of(*get_args(_Rounding))] = Field(
        "round_prefer_floor", description="How that place is rounded, as in ONNX."
    )

    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        return [common_type(known, TENSOR_TYPES if self.mode == "nearest" else FLOATS, default)]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        for key, numbers in (("sizes", self.sizes), ("scales", self.scales or self.sizes)):
            if len(numbers) != len(shapes[0]) or min(numbers, default=1) <= 0:
                message = f"expected a number above 0 for each of {len(shapes[0])} axes"
                raise Mistake(message, "list the batch and the channels too", key)
        if max(self.sizes, default=1) > _LONGEST_AXIS:
            raise Mistake(
                f"expected sizes of at most {_LONGEST_AXIS}", "resize it in parts", "sizes"
            )
        return self.sizes

    def _first_place_and_step(self, size: int, axis: int) -> tuple[Fraction, Fraction]:
        """In fractions, so that a place exactly between two elements is known to be there."""
        count, mode = self.sizes[axis], self.coordinate_transformation_mode
        scale = Fraction(self.scales[axis]) if self.scales else Fraction(count, size)
        if mode == "align_corners":
            gaps = scale * size - 1
            return Fraction(0), (size - 1) / gaps if gaps else Fraction(0)
        if mode == "asymmetric" or (mode == "pytorch_half_pixel" and count == 1):
            return Fraction(0), 1 / scale
        first = _HALF / scale - (0 if mode == "tf_half_pixel_for_nn" else _HALF)
        if mode == "half_pixel_symmetric":
            first += (size - count / scale) / 2
        return first, 1 / scale

    @lru_cache(maxsize=256)  # noqa: B019  (an op is a small value, and the verifier asks often)
    def _sources(self, size: int, axis: int) -> _Sources:
        first, step = self._first_place_and_step(size, axis)
        places = [
            min(max(first + i * step, Fraction(0)), Fraction(size - 1))
            for i in range(self.sizes[axis])
        ]
        if self.mode == "nearest":
            nearest = list(map(self._rounded, places))
            return _Sources(nearest, nearest, np.zeros(len(places)))
        # On an element, both halves are that element: a share of 0 would turn infinity into NaN.
        share = np.array([float(place % 1) or 0.5 for place in places])
        return _Sources(list(map(math.floor, places)), list(map(math.ceil, places)), share)

    def _rounded(self, place: Fraction) -> int:
        if self.nearest_mode in ("floor", "ceil"):
            return math.floor(place) if self.nearest_mode == "floor" else math.ceil(place)
        prefers_floor = self.nearest_mode == "round_prefer_floor"
        return math.ceil(place - _HALF) if prefers_floor else math.floor(place + _HALF)

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        for axis, size in enumerate(x.shape):
            low, high, share = self._sources(size, axis)
            if low != high:
                share = share.reshape(-1, *[1] * (x.ndim - axis - 1))
                x = x.take(low, axis) * (1 - share) + x.take(high, axis) * share
            elif low != list(range(size)):
                x = x.take(low, axis)
        return x

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        return 3 * self.evaluate([np.abs(args[0])]) if self.mode == "linear" else None

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        for axis, size in enumerate(args[0].shape):
            low, high, share = self._sources(size, axis)
            moved = np.moveaxis(upstream, axis, -1)
            total = np.zeros((*moved.shape[:-1], size))
            np.add.at(total.T, low, (moved * (1 - share)).T)
            np.add.at(total.T, high, (moved * share).T)
            upstream = np.moveaxis(total, -1, axis)
        return upstream

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        sources = [self._sources(size, axis) for axis, size in enumerate(x.shape)]
        is_image = (
            len(x.shape) > 3 and x.shape[:2] == self.sizes[:2] and x.shape[-1] != self.sizes[-1]
        )
        if is_image:
            x, sources = primitives.channels_last(x), [sources[0], *sources[2:], sources[1]]
        x = _repeated(x, sources) or _interpolated(x, sources)
        return primitives.channels_first(x) if is_image else x

    def flops(self, shapes: Sequence[Shape]) -> int:
        return 3 * math.prod(self.sizes) if self.mode == "linear" else 0

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


def _repeated(x: Value, sources: Sequence[_Sources]) -> Value | None:
    """As one copy, if each element only stands a whole number of times."""
    factors = [len(each.low) // size for each, size in zip(sources, x.shape, strict=True)]
    for (low, high, _), size, factor in zip(sources, x.shape, factors, strict=True):
        if not low == high == np.arange(size).repeat(factor).tolist():
            return None
    spaced = primitives.reshape(x, [each for size in x.shape for each in (size, 1)])
    copies = [each for pair in zip(x.shape, factors, strict=True) for each in pair]
    shape = [len(each.low) for each in sources]
    return primitives.reshape(primitives.broadcast(spaced, copies), shape)


def _interpolated(x: Value, sources: Sequence[_Sources]) -> Value:
    # From the last axis, whose pieces are the shortest, while the tensor is the smallest.
    for axis, (low, high, share) in reversed(list(enumerate(sources))):
        if low == high:
            x = take(x, low, axis)
            continue
        shares = [
            along(primitives.constant(each, x.dtype, "shares"), axis, len(x.shape))
            for each in (1 - share, share)
        ]
        x = primitives.elementwise(
            lambda low, high, of_low, of_high: multiply_add(low, of_low, high * of_high),
            *(take(x, low, axis), take(x, high, axis), *shares),
        )
    return x


OPS: list[type[Op]] = [Resize]
