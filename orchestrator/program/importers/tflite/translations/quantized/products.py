"""Convolutions and matrix products: a sum in i32, which is then requantised."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import expected
from orchestrator.program.importers.tflite.translations import images, sums
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    check_terms,
    of_input,
    of_result,
    requantized,
    weight_scales,
)
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView


def _convolution(order: Sequence[int], view: OperatorView) -> str:
    x, scales = of_input(view, 0), weight_scales(view, 1, order[0])
    total = images.convolution(order, view, "conv_integer", zero_point=x.zero_point)
    return requantized(view, total, Multiplier.of(x.scale * scales / of_result(view).scale))


def _matrix_product(view: OperatorView, a: str, b: str, *bias: str) -> str:
    """Input 1 may have a zero point if it has one scale."""
    x, declared = of_input(view, 0), view.declared_inputs[1]
    total = view.step("matmul_integer", a, b, *bias, zero_point=x.zero_point)
    if declared and declared.quantization and len(declared.quantization.scales) > 1:
        scales = weight_scales(view, 1, 0)
    else:
        scale, zero_point = of_input(view, 1)
        scales = np.array(scale)
        if zero_point:
            largest_bias = max(map(abs, view.integers(2))) if bias else 0
            check_terms(view.shape(a)[-1], (2**31 - 1 - largest_bias) // 255**2)
            rows = view.step("sub", view.cast(a, DType.I32), x.zero_point)
            rows = view.step("reduce", rows, fn="sum", axes=[-1], keepdims=True)
            total = view.step("sub", total, view.step("mul", rows, zero_point))
    return requantized(view, total, Multiplier.of(x.scale * scales / of_result(view).scale))


def _fully_connected(view: OperatorView) -> str:
    return _matrix_product(view, *sums.dense_factors(view), *images.bias_vector(view, 2))


def _batch_matmul(view: OperatorView) -> str:
    of_input(view, 1)  # It has no scale for each channel.
    return _matrix_product(view, *sums.batch_factors(view))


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
