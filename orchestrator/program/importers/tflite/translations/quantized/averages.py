"""Sums and means of a tensor's own elements. Each divides with a multiplication."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.dtypes import DType
from orchestrator.program.importers.tflite.translations import images, sums
from orchestrator.program.importers.tflite.translations.elementwise import fused_kind
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    bounds,
    check_terms,
    integers,
    of_input,
    of_result,
    requantized,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView
from orchestrator.reference.kernels import Array

_MOST_POOLED, _MOST_SUMMED = (1 << 19) - 1, (2**31 - 1) // 255
_PLACE_BITS = 10
"""The fraction bits of a place between two pixels."""


def _quotient(view: OperatorView, total: str, counts: ArrayLike, **keys: int) -> str:
    """total / counts, which fits i8, with halves rounded away from zero.

    The total first gets all the fraction bits that fit, so that the first of the two roundings is
    too fine to matter. The multiplier is rounded up, so that a half stays at least a half.
    """
    counts = np.asarray(counts, np.int64)
    spare, bits = 23 - int(counts.max()).bit_length(), np.frexp(counts - 1)[1].astype(np.int64)
    multiplier = Multiplier(-(-(1 << 30 + bits) // counts), 1 - bits - spare)
    total = view.step("mul", total, 1 << spare)
    return view.step("requantize", total, *multiplier.args(view), **keys)


def _inside(size: int, count: int, taps: int, stride: int) -> Array:
    """For each of `count` windows along an axis, how many of its taps are no padding."""
    starts = np.arange(count) * stride - max((count - 1) * stride + taps - size, 0) // 2
    return np.asarray(np.minimum(starts + taps, size) - np.maximum(starts, 0))


def _average_pool(view: OperatorView) -> str:
    """Of the bytes themselves, since the result has the input's scale and zero point."""
    of_input(view, 0)
    x, keys = view.input(0, rank=4), images.pool_keys(view)
    if images.is_global_pool(view):
        total = view.step("reduce", view.cast(x, DType.I32), fn="sum", axes=[1, 2], keepdims=True)
    else:
        total = images.on_image(view, "sum_pool", x, **keys)
    axes = (view.shape(x)[1:3], view.shape(total)[1:3], keys["kernel_shape"], keys["strides"])
    counts = np.outer(*map(_inside, *axes))[..., None]
    check_terms(int(counts.max()), _MOST_POOLED)
    return _quotient(view, total, counts, **bounds(fused_kind(view), of_result(view)))


def _sum(view: OperatorView, is_mean: bool = False) -> str:
    x, result = of_input(view, 0), of_result(view)
    total = sums.reduction("sum", view, view.cast(view.input(0), DType.I32))
    count = math.prod(view.shape(view.input(0))) // math.prod(view.shape(total))
    check_terms(count, _MOST_SUMMED)
    mantissa, shift = multiplier = Multiplier.of(x.scale / result.scale)
    if is_mean:
        bits = min(count.bit_length() - 1, 31 + int(shift))
        multiplier = Multiplier((mantissa << bits) // count, shift - bits)
    return requantized(view, view.step("sub", total, count * x.zero_point), multiplier)


def _resize_bilinear(view: OperatorView) -> str:
    of_input(view, 0)
    x, coordinates = view.cast(view.input(0, rank=4), DType.I32), images.bilinear_coordinates(view)
    one = 1 << _PLACE_BITS
    for axis, count in enumerate(images.new_sizes(view), 1):
        size, ends = view.shape(x)[axis], int(coordinates == "align_corners" and count > 1)
        step = (one * (size - ends) + (count - ends) // 2) // (count - ends)
        places = np.arange(count) * step + (step // 2 - one // 2) * (coordinates == "half_pixel")
        below, share = np.divmod(np.clip(places, 0, (size - 1) * one), one)
        parts = [
            view.step(
                "mul",
                view.step("take", x, indices=indices.tolist(), axis=axis),
                integers(view, weights.reshape(-1, *[1] * (3 - axis))),
            )
            for indices, weights in ((below, one - share), (below + (share > 0), share))
        ]
        x = view.step("add", *parts)
    # Doubled, so that the multiplier of one half rounds nothing.
    return view.step("requantize", view.step("add", x, x), 1 << 30, -2 * _PLACE_BITS)


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    "AVERAGE_POOL_2D": _average_pool,
    "SUM": _sum,
    "MEAN": lambda view: _sum(view, is_mean=True),
    "RESIZE_BILINEAR": _resize_bilinear,
}
