"""Transposed convolutions, as one ordinary convolution for each phase of the stride."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.windowed import numeric
from orchestrator.program.ops.windowed.convolution import ConvBase, grouped_product
from orchestrator.program.ops.windowed.windows import (
    Slide,
    Widths,
    windows_of,
)
from orchestrator.program.primitives import Value, reshape, transpose
from orchestrator.reference.kernels import Array


class _Phases(NamedTuple):
    """Consecutive phases along one axis of a transposed convolution, where a result's phase is its
    position modulo the stride. Together they are an ordinary convolution of the input."""

    number: int
    first_tap: int
    """Of the first phase. Each further phase has the taps after those of the one before."""
    tap_step: int
    slide: Slide


class ConvTranspose(ConvBase):
    """The args are x [batch, channels, places...], weights [channels, filters / group, taps...]
    and perhaps a bias. The pads are taken off the result."""

    name = "conv_transpose"

    output_padding: Widths | None = Field(
        None, description="Further results at the end of each axis. Default: none."
    )

    def _backward_slides(self, x: Shape, kernel: Shape) -> list[Slide]:
        """Those of the convolution that leads from its result to x."""
        slides = []
        for axis, slide in enumerate(self.axes(x, kernel)):
            extra = self.per_axis("output_padding", len(kernel), 0)[axis]
            whole = (slide.size - 1) * slide.stride + slide.reach + extra
            surplus = whole - slide.size * slide.stride
            before, after = self.padding(axis, len(kernel), max(surplus, 0))
            size = (
                slide.size * slide.stride
                if self.auto_pad in ("same_upper", "same_lower")
                else whole - before - after
            )
            slides.append(slide._replace(size=size, before=before, places=slide.size))
        return slides

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, w = shapes[:2]
        slides, filters = self._backward_slides(x, w[2:]), math.prod(w[1:2]) * self.group
        self._check_channels(shapes, w[0], filters, "[channels, filters / group, taps...]")
        return (x[0], filters, *(each.size for each in slides))

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, w, *bias = args
        return numeric.with_bias(
            numeric.scatter(x, w, self._backward_slides(x.shape, w.shape[2:]), self.group), bias
        )

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array | None:
        """The code multiplies weights by the zeros around x, and the reference does not."""
        is_bad = ~np.isfinite(args[1])
        return np.array(np.inf) if is_bad.any() else None

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        x, w = args[:2]
        slides = self._backward_slides(x.shape, w.shape[2:])
        if position == 0:
            return numeric.correlate(upstream, w, slides, self.group)
        if position == 1:
            return numeric.weight_gradient(upstream, x, slides, self.group)
        return numeric.bias_gradient(upstream)

    def lower(self, args: Sequence[Value]) -> Value:
        """Computes [batch, places, phases, places, phases, ..., groups, filters], which has the
        results in order. No zeros are put between the elements of x."""
        x, w, *bias = args
        slides, rank = self._backward_slides(x.shape, w.shape[2:]), len(x.shape) - 2
        w = reshape(w, (self.group, w.shape[0] // self.group, *w.shape[1:]))
        w = transpose(w, (0, *range(3, 3 + rank), 1, 2))
        bias = [reshape(each, (self.group, each.shape[0] // self.group)) for each in bias]
        x = primitives.channels_last(x)

        def joined(chosen: list[_Phases]) -> Value:
            if (axis := len(chosen)) == rank:
                y = _phase_product(x, w, chosen)
                return primitives.elementwise(operator.add, y, *bias) if bias else y
            parts = [joined([*chosen, each]) for each in _phases_of(slides[axis])]
            return primitives.concat(parts, 2 + 2 * axis)

        y = joined([])
        sizes = [y.shape[1 + 2 * axis] * y.shape[2 + 2 * axis] for axis in range(rank)]
        y = reshape(y, (y.shape[0], *sizes, math.prod(y.shape[-2:])))
        for axis, slide in enumerate(slides, 1):
            y = primitives.slice_axis(y, axis, slide.before % slide.stride, slide.size)
        return primitives.channels_first(y)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return 2 * math.prod(shapes[1][1:]) * math.prod(shapes[0])


def _phases_of(backward: Slide) -> Iterator[_Phases]:
    """Tap t takes element i of x to i * stride + t * dilation, counted from before the pads."""
    stride, dilation = backward.stride, backward.dilation
    skipped = backward.before // stride
    places = -(-(backward.before + backward.size) // stride) - skipped
    common, phase = math.gcd(stride, dilation), 0
    taps_of: dict[int, list[int]] = {}
    for tap in range(backward.taps):
        taps_of.setdefault(tap * dilation % stride, []).append(tap)
    while phase < stride:
        taps, count = taps_of.get(phase, []), 1
        while (
            phase + count < stride
            and taps_of.get(phase + count, []) == [t + 1 for t in taps]
            and (dilation == 1 or not taps)
        ):
            count += 1
        # The window runs forwards through x, and so backwards through the taps.
        last = taps[-1] if taps else 0
        before = last * dilation // stride - skipped
        slide = Slide(backward.places, len(taps), 1, dilation // common, before, places)
        yield _Phases(count, last, -stride // common, slide)
        phase += count


def _phase_product(x: Value, w: Value, phases: Sequence[_Phases]) -> Value:
    """`w` is [groups, taps..., channels, filters]."""
    rank, slides = len(phases), [each.slide for each in phases]
    groups, filters = w.shape[0], w.shape[-1]
    if not all(each.taps for each in slides):
        sizes = [size for each in phases for size in (each.slide.places, each.number)]
        zero = primitives.constant(0, x.dtype, "0")
        return primitives.broadcast(zero, (x.shape[0], *sizes, groups, filters))
    windows = windows_of(x, slides, 0)
    places = [size for each in slides for size in (each.places, 1)]
    windows = reshape(windows, (x.shape[0], *places, *windows.shape[1 + rank :]))
    # The weights become [1, phases, 1, phases, ..., groups, taps..., channels, filters].
    moves = [(2 * rank, 0, 1), (3 * rank + 1, rank + 1, 1), (3 * rank + 2, rank + 2, 1)]
    for axis, each in enumerate(phases):
        lowest = each.first_tap + (each.slide.taps - 1) * each.tap_step
        w = primitives.slice_axis(w, 1 + axis, lowest, each.first_tap + each.number - lowest)
        moves += [(2 * axis + 1, 1 + axis, 1), (2 * rank + 1 + axis, 1 + axis, -each.tap_step)]
    counts = [size for each in phases for size in (1, each.number)]
    shape = (*counts, groups, *(each.taps for each in slides), *w.shape[-2:])
    w = primitives.Restride(w.dtype, shape, (w,), tuple(moves))
    for axis, slide in enumerate(slides, 2 * rank + 1):
        w = primitives.slice_axis(w, axis, slide.taps - 1, slide.taps, -1)
    return grouped_product(windows, w, rank)


OPS: list[type[Op]] = [ConvTranspose]
