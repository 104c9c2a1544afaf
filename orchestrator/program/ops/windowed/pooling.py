"""Pooling. Global pooling is a `reduce`."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Switch
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import NUMBERS, Op, Sizes, sum_rounding
from orchestrator.program.ops.windowed.numeric import each_tap, padded, unpadded
from orchestrator.program.ops.windowed.windows import Slide, Windowed, windows_of
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array


class _Pool(Windowed):
    kernel_shape: Sizes = Field(description="The window's taps on each axis of places.")
    ceil_mode: Switch = Field(False, description="Also take a last window that is not whole.")

    def _slides(self, shape: Shape) -> list[Slide]:
        kernel = self.per_axis("kernel_shape", max(len(shape) - 2, 1), 1)
        return self.slides(shape, kernel, self.ceil_mode and not self.auto_pad)

    def slides_for(self, shapes: Sequence[Shape]) -> list[Slide]:
        return self._slides(shapes[0])

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        (shape,) = shapes
        slides = self._slides(shape)
        if not all(each.counts_within(0, each.size).all() for each in slides):
            raise Mistake(
                "expected an element in each window, but one has only padding", "pad less"
            )
        return (*shape[:2], *(each.places for each in slides))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return [axis] if axis < 2 else None

    def _windows(self, x: Value, fill: float) -> Value:
        slides = [each.without_idle_taps()[1] for each in self._slides(x.shape)]
        return windows_of(primitives.channels_last(x), slides, fill)

    @staticmethod
    def _reduced(fn: str, windows: Value) -> Value:
        """With the channels last."""
        rank = len(windows.shape) // 2 - 1
        reduced = primitives.reduce(fn, windows, range(1 + rank, 1 + 2 * rank))
        return primitives.reshape(reduced, (*windows.shape[: 1 + rank], windows.shape[-1]))

    def flops(self, shapes: Sequence[Shape]) -> int:
        taps = math.prod(each.taps for each in self._slides(shapes[0]))
        return taps * math.prod(self.result_shape(shapes))


class MaxPool(_Pool):
    """The largest element in each window. The padding takes no part."""

    name = "max_pool"
    types = NUMBERS

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        slides = self._slides(x.shape)
        whole = padded(x, slides, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
        return np.asarray(reduce(np.maximum, (whole[index] for index in each_tap(slides))))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        slides = self._slides(args[0].shape)
        whole = padded(args[0].astype(np.result_type(args[0], np.float32)), slides, -np.inf)
        total, left = np.zeros(whole.shape, upstream.dtype), upstream
        for index in each_tap(slides):
            share = np.where(whole[index] == result, left, 0)
            total[index] += share
            left = left - share
        return unpadded(total, slides)

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        return primitives.channels_first(self._reduced("max", self._windows(x, x.dtype.limits[0])))


class SummingPool(_Pool):
    """Adds up each window, with zeros for the padding."""

    def evaluate(self, args: Sequence[Array]) -> Array:
        slides = self._slides(args[0].shape)
        whole = padded(args[0], slides)
        return np.asarray(sum(whole[index] for index in each_tap(slides)))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        slides = self._slides(args[0].shape)
        total = padded(np.zeros(args[0].shape), slides)
        for index in each_tap(slides):
            total[index] += upstream
        return unpadded(total, slides)

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


class AveragePool(SummingPool):
    """The mean of each window."""

    name = "average_pool"

    count_include_pad: Switch = Field(False, description="The padding counts, as zeros.")

    def counts(self, shape: Shape) -> Array:
        """What each window's sum is divided by. An axis along which it is the same has size 1."""
        counts = np.ones(())
        slides = self._slides(shape)
        for axis, slide in enumerate(slides):
            start, end = 0, slide.size
            if self.count_include_pad:
                # What a window of `ceil_mode` has beyond the pads never counts.
                _, after = self.padding(axis, len(slides), slide.before + max(slide.after, 0))
                start, end = -slide.before, slide.size + after
            own = slide.counts_within(start, end)
            counts = np.multiply.outer(counts, own if np.ptp(own) else own[:1])
        return counts

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(super().evaluate(args) / self.counts(args[0].shape))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        taps = math.prod(each.taps for each in self._slides(args[0].shape))
        return sum_rounding(result, self.evaluate([np.abs(args[0])]), taps)

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        size = np.where(np.isfinite(args[0]), np.abs(args[0]), 0)
        return np.asarray(self.evaluate([size]) * self.counts(size.shape))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return super().gradient(position, args, result, upstream / self.counts(args[0].shape))

    def lower(self, args: Sequence[Value]) -> Value:
        (x,) = args
        counts = primitives.constant(self.counts(x.shape)[..., None], x.dtype, "counts")
        sums = self._reduced("sum", self._windows(x, 0))
        return primitives.channels_first(primitives.elementwise(operator.truediv, sums, counts))


OPS: list[type[Op]] = [MaxPool, AveragePool]
