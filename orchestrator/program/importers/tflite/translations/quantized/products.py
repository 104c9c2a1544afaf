"""Convolutions and matrix products: a sum in i32, which is then requantised."""

from collections.abc import Callable, Sequence
from functools import partial

from orchestrator.dtypes import DType
from orchestrator.fields import expected
from orchestrator.program.importers.tflite.translations import images, sums
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    of_input,
    of_result,
    requantized,
    weight_scales,
)
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_MOST_TERMS = (2**31 - 1) // 255**2
"""Of a sum in which both factors have a zero point."""


def _convolution(order: Sequence[int], view: OperatorView) -> str:
    x, scales = of_input(view, 0), weight_scales(view, 1, order[0])
    total = images.convolution(order, view, "conv_integer", zero_point=x.zero_point)
    return requantized(view, total, Multiplier.of(x.scale * scales / of_result(view).scale))


def _fully_connected(view: OperatorView) -> str:
    x, scales = of_input(view, 0), weight_scales(view, 1, 0)
    args = (*sums.dense_factors(view), *images.bias_vector(view, 2))
    total = view.step("matmul_integer", *args, zero_point=x.zero_point)
    return requantized(view, total, Multiplier.of(x.scale * scales / of_result(view).scale))


def _batch_matmul(view: OperatorView) -> str:
    left, right = of_input(view, 0), of_input(view, 1)
    a, b = sums.batch_factors(view)
    total = view.step("matmul_integer", a, b, zero_point=left.zero_point)
    if right.zero_point:
        if (terms := view.shape(a)[-1]) > _MOST_TERMS:
            what = f"sums of at most {_MOST_TERMS} terms, which cannot overflow"
            raise expected(what, terms, "split the product")
        rows = view.step("sub", view.cast(a, DType.I32), left.zero_point)
        rows = view.step("reduce", rows, fn="sum", axes=[-1], keepdims=True)
        total = view.step("sub", total, view.step("mul", rows, right.zero_point))
    ratio = left.scale * right.scale / of_result(view).scale
    return requantized(view, total, Multiplier.of(ratio))


def _transpose_conv(view: OperatorView) -> str:
    """One ordinary convolution, with filters for each phase of the strides. Its channels are then
    spread over the pixels."""
    x, scales = of_input(view, 2), weight_scales(view, 1, 0)
    image, w, window = view.input(2, rank=4), view.input(1, rank=4), images.window_keys(view)
    sizes, strides = view.integers(0, 4)[1:3], window["strides"]
    (filters, *taps, channels), (batch, *counts, _) = view.shape(w), view.shape(image)
    if min(strides) < 1:
        raise expected("strides above 0", tuple(strides), AGAIN)
    reaches = [-(-count // stride) for count, stride in zip(taps, strides, strict=True)]
    crops, afters = [], []
    for size, stride, tap_count, count in zip(sizes, strides, taps, counts, strict=True):
        crops.append(images.cropped_before(size, stride, tap_count, window["auto_pad"] != "valid"))
        afters.append(max(-(-(crops[-1] + size) // stride) - count, 0))

    lacking = [reach * s - count for reach, s, count in zip(reaches, strides, taps, strict=True)]
    w = view.step("pad", w, pads=[0] * 5 + [*lacking, 0])
    w = view.reshape(w, filters, reaches[0], strides[0], reaches[1], strides[1], channels)
    w = view.step("slice", w, axes=[1, 3], steps=[-1, -1])
    w = view.reshape(view.transpose(w, 2, 4, 0, 5, 1, 3), -1, channels, *reaches)
    phases = strides[0] * strides[1]
    bias = [view.step("tile", each, repeats=[phases]) for each in images.bias_vector(view, 3)]
    pads = [*(reach - 1 for reach in reaches), *afters]
    y = images.on_image(view, "conv_integer", image, w, *bias, pads=pads, zero_point=x.zero_point)
    ratios = (x.scale * scales / of_result(view).scale).tolist()
    y = requantized(view, y, Multiplier.of(ratios * phases))

    _, rows, columns, _ = view.shape(y)
    y = view.transpose(view.reshape(y, batch, rows, columns, strides[0], -1), 0, 1, 3, 2, 4)
    y = view.reshape(y, batch, rows * strides[0], columns * strides[1], filters)
    ends = [crop + size for crop, size in zip(crops, sizes, strict=True)]
    return view.step("slice", y, axes=[1, 2], starts=crops, ends=ends)


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    **{kind: partial(_convolution, order) for kind, order in images.FILTER_ORDERS.items()},
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
}
