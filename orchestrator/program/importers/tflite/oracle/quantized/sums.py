"""Operators that add up many elements."""

from collections.abc import Callable
from functools import partial

import numpy as np

from orchestrator.program.importers.tflite.network import PRODUCTS
from orchestrator.program.importers.tflite.oracle import DEFINITIONS as PLAIN
from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.program.importers.tflite.oracle.images import pooled
from orchestrator.program.importers.tflite.oracle.quantized.numbers import (
    MOST,
    centred,
    clamped,
    divided,
    doubled_reciprocal,
    exponential,
    multiplied,
    product,
    result,
    scaled,
    split,
    truncated,
)
from orchestrator.reference.kernels import Array


def _product(kind: str, call: Call) -> Array:
    """The plain definition's sums are exact: they are whole numbers, far below 2 ** 53."""
    x = 2 if kind == "TRANSPOSE_CONV" else 0
    factors = {position: centred(call, position).astype(np.float64) for position in (x, 1)}
    total = np.asarray(PLAIN[kind](call.with_args(factors)), np.int64)
    scale = call.wide_scale(x) * call.wide_scale(1) / call.wide_scale(-1)
    return result(call, scaled(total, scale))


def _average_pool(call: Call) -> Array:
    x = call[0].astype(np.int64)
    total, counts = (pooled(call, each, np.add, 0) for each in (x, np.ones_like(x[..., :1])))
    return clamped(call, divided(total, counts))


def _max_pool(call: Call) -> Array:
    return clamped(call, pooled(call, call[0].astype(np.int64), np.maximum, -128))


def _total(call: Call, is_mean: bool) -> Array:
    total = np.asarray(PLAIN["SUM"](call.with_args({0: centred(call, 0)})))
    whole, power = split(call.wide_scale(0) / call.wide_scale(-1))
    if is_mean:
        count = call[0].size // total.size
        extra = min(int(np.frexp(count)[1]) - 1, 31 + int(power))
        whole, power = whole * 2**extra // count, power - extra
    return result(call, multiplied(total, whole, power))


def _resize_bilinear(call: Call) -> Array:
    """Places have ten bits behind the point."""
    x = call[0].astype(np.int64)
    for axis, count in enumerate(call.integers(1), 1):
        size = x.shape[axis]
        aligns = call.options["align_corners"] and count > 1
        step = divided(1024 * (size - 1), count - 1) if aligns else divided(1024 * size, count)
        places = np.arange(count) * step
        if call.options["half_pixel_centers"]:
            places += step // 2 - 512
        low = np.maximum(truncated(places, 1024), 0)
        high = truncated(places + 1023, 1024)
        share = (places - 1024 * low).reshape(-1, *[1] * (3 - axis))
        below, above = (x.take(each, axis, mode="clip") for each in (low, high))
        x = below * (1024 - share) + above * share
    return divided(x, 2**20)


def _softmax(call: Call) -> Array:
    """Differences have five integer bits, and the sum of their exponentials twelve."""
    whole, power = split(min(call.options["beta"] * call.wide_scale(0) * 2**26, MOST))
    x = call[0].astype(np.int64)
    x = x - x.max(-1, keepdims=True)
    counts = x >= -np.floor(31 * 2.0 ** (26 - power))
    exponentials = counts * exponential(multiplied(x * counts, whole, power), 5)
    total = divided(exponentials, 2**12).sum(-1, keepdims=True)
    length = np.frexp(total)[1].astype(np.int64)
    share = np.minimum(2 * doubled_reciprocal((total << 32 - length) - 2**31), MOST)
    return result(call, divided(product(share, exponentials), 1 << length + 3))


DEFINITIONS: dict[str, Callable[[Call], Array]] = {
    **{kind: partial(_product, kind) for kind in PRODUCTS},
    "AVERAGE_POOL_2D": _average_pool,
    "MAX_POOL_2D": _max_pool,
    "SUM": partial(_total, is_mean=False),
    "MEAN": partial(_total, is_mean=True),
    "RESIZE_BILINEAR": _resize_bilinear,
    "SOFTMAX": _softmax,
}
