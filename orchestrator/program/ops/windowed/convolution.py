"""Convolutions. As in every framework, they are really correlations: the filter is not flipped."""

import math
import operator
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from orchestrator.fields import Mistake, integer
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, sum_rounding
from orchestrator.program.ops.windowed import numeric
from orchestrator.program.ops.windowed.windows import Slide, Windowed, windows_of
from orchestrator.program.primitives import Constant, Value, reshape, transpose
from orchestrator.reference.kernels import Array


class ConvBase(Windowed):
    arity = (2, 3)
    factors = (0, 1)
    addends = (2,)

    group: Annotated[int, integer(1, MAX_OPERAND_BYTES)] = Field(
        1, description="Channels are cut into so many groups, each with filters of its own."
    )

    def _check_channels(self, shapes: Sequence[Shape], taken: int, made: int, order: str) -> None:
        x, w, *bias = shapes
        if x[1] != taken or w[0] % self.group:
            message = f"expected weights for {x[1]} channels in {self.group} groups"
            raise Mistake(message, f"the weights are {order}")
        if bias and bias[0] != (made,):
            raise Mistake(f"expected a bias of the shape [{made}]", "the order is x, weights, bias")

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        terms = args[1].size // result.shape[1]
        return sum_rounding(result, self.evaluate([np.abs(each) for each in args]), terms)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return [0, None, None][: len(shapes)] if axis == 0 else None


class Conv(ConvBase):
    """The args are x [batch, channels, places...], weights [filters, channels / group, taps...]
    and perhaps a bias."""

    name = "conv"

    def slides_for(self, shapes: Sequence[Shape]) -> list[Slide]:
        return self.slides(shapes[0], shapes[1][2:])

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, w = shapes[:2]
        slides = self.slides_for(shapes)
        self._check_channels(
            shapes, w[1] * self.group, w[0], "[filters, channels / group, taps...]"
        )
        return (x[0], w[0], *(each.places for each in slides))

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, w, *bias = args
        return numeric.with_bias(
            numeric.correlate(x, w, self.slides(x.shape, w.shape[2:]), self.group), bias
        )

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        x, w = args[:2]
        slides = self.slides(x.shape, w.shape[2:])
        if position == 0:
            return numeric.scatter(upstream, w, slides, self.group)
        if position == 1:
            return numeric.weight_gradient(x, upstream, slides, self.group)
        return numeric.bias_gradient(upstream)

    def lower(self, args: Sequence[Value]) -> Value:
        x, w, *bias = args
        return self._convolved(x, *self._without_idle_taps(x.shape, w), bias, 0)

    def _without_idle_taps(self, shape: Shape, w: Value) -> tuple[Value, list[Slide]]:
        slides = self.slides(shape, w.shape[2:])
        if isinstance(w, Constant):
            for axis, slide in enumerate(slides):
                first, slides[axis] = slide.without_idle_taps()
                w = primitives.slice_axis(w, 2 + axis, first, slides[axis].taps)
        return w, slides

    def _convolved(
        self, x: Value, w: Value, slides: Sequence[Slide], bias: Sequence[Value], padding: int
    ) -> Value:
        rank, filters = len(slides), w.shape[0]
        windows = windows_of(primitives.channels_last(x), slides, padding)
        w = reshape(w, (self.group, filters // self.group, *w.shape[1:]))
        y = grouped_product(windows, transpose(w, (0, *range(3, 3 + rank), 2, 1)), rank)
        y = reshape(y, (*y.shape[: 1 + rank], filters))
        return primitives.channels_first(
            primitives.elementwise(operator.add, y, *bias) if bias else y
        )

    def flops(self, shapes: Sequence[Shape]) -> int:
        return 2 * math.prod(shapes[1][1:]) * math.prod(self.result_shape(shapes))


def grouped_product(windows: Value, weights: Value, rank: int) -> Value:
    """[places..., taps..., channels] times [phases..., groups, taps..., channels, filters], where
    the last two are those of one group. The phases broadcast against the places, and the result is
    [places..., groups, filters]. Either has `rank` axes of taps."""
    *places, _ = windows.shape[:-rank]
    taps = windows.shape[len(places) : -1]
    *phases, groups = weights.shape[: -rank - 2]
    channels, filters = weights.shape[-2:]
    first_tap, group_axis = len(places), len(places) + rank
    windows = reshape(windows, (*places, *taps, groups, channels))
    order = (*range(first_tap), group_axis, *range(first_tap, group_axis), group_axis + 1)
    windows = transpose(windows, order)
    weights = reshape(weights, (*phases, groups, math.prod(taps) * channels, filters))
    if groups > 1 and filters == 1:
        # Depthwise: with one filter in each group, the groups are what fills the lanes.
        weights = transpose(
            weights, (*range(len(phases)), len(phases) + 2, len(phases) + 1, len(phases))
        )
        weights = reshape(weights, (*phases, *weights.shape[-2:]))
    else:
        windows = reshape(windows, (*places, groups, 1, *taps, channels))
    weights = primitives.with_rank(weights, len(windows.shape) - rank)
    y = primitives.convolution(windows, weights)
    return reshape(y, (*y.shape[: len(places)], groups, filters))


OPS: list[type[Op]] = [Conv]
