"""Convolutions, pooling and resizing, on [batch, height, width, channels]."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.reference.kernels import Array

_MOST_COPIED = 1 << 18
"""The elements of the windows that are laid out as one matrix."""


def _same_padding(size: int, reach: int, stride: int) -> tuple[int, int]:
    total = max((math.ceil(size / stride) - 1) * stride + reach - size, 0)
    return total // 2, total - total // 2


def _windows(call: Call, x: Array, taps: Sequence[int], fill: float = 0) -> Array:
    """A view of [batch, rows, columns, window's rows, window's columns, channels]."""
    options = call.options
    down, right = options["stride_h"], options["stride_w"]
    gaps = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
    reach = tuple((count - 1) * gap + 1 for count, gap in zip(taps, gaps, strict=True))
    if options["padding"] != "VALID":
        widths = map(_same_padding, x.shape[1:3], reach, (down, right))
        x = np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=fill)
    windows = np.moveaxis(sliding_window_view(x, reach, (1, 2)), 3, -1)
    return windows[:, ::down, ::right, :: gaps[0], :: gaps[1]]


def _conv(call: Call) -> Array:
    x, weights = call[0], call[1]
    windows, groups = _windows(call, x, weights.shape[1:3]), x.shape[3] // weights.shape[3]
    y = np.empty((*windows.shape[:3], len(weights)))
    rows = max(_MOST_COPIED // windows[:, 0].size, 1)
    parts = np.split(windows, groups, -1), np.split(weights, groups), np.split(y, groups, -1)
    for source, filters, result in zip(*parts, strict=True):
        for row in range(0, y.shape[1], rows):
            band = np.s_[:, row : row + rows]
            result[band] = np.tensordot(source[band], filters, ((3, 4, 5), (1, 2, 3)))
    return call.with_bias(y, 2)


def _depthwise_conv(call: Call) -> Array:
    x, weights = call[0], call[1][0]
    if (multiplier := weights.shape[2] // x.shape[3]) > 1:
        x = x.repeat(multiplier, 3)
    windows = _windows(call, x, weights.shape[:2])
    return call.with_bias(np.einsum("nhwijc,ijc->nhwc", windows, weights), 2)


def _scattered(
    x: Array, weights: Array, sizes: Sequence[int], strides: Sequence[int], is_same: bool
) -> Array:
    """Each element of x adds a copy of the filters to the result."""
    (batch, rows, columns, _), taps, (down, right) = x.shape, weights.shape[1:3], strides
    top, left = (
        _same_padding(*axis)[0] if is_same else 0 for axis in zip(sizes, taps, strides, strict=True)
    )
    height = max(rows * down + taps[0], top + sizes[0])
    width = max(columns * right + taps[1], left + sizes[1])
    y = np.zeros((batch, height, width, len(weights)))
    for i, j in np.ndindex(*taps):
        y[:, i::down, j::right][:, :rows, :columns] += np.tensordot(x, weights[:, i, j], (3, 1))
    return y[:, top : top + sizes[0], left : left + sizes[1]]


def _transpose_conv(call: Call) -> Array:
    strides = call.options["stride_h"], call.options["stride_w"]
    is_same = call.options["padding"] != "VALID"
    return call.with_bias(_scattered(call[2], call[1], call.integers(0)[1:3], strides, is_same), 3)


def _transpose_conv_with_bias(call: Call) -> Array:
    x, weights = call[0], call[1]
    padding, right, down = np.frombuffer(call.options["custom_options"], "<i4", 3).tolist()
    sizes = np.multiply(x.shape[1:3], (down, right))
    if not (is_same := padding == 1):
        sizes += np.subtract(weights.shape[1:3], (down, right))
    return call.with_bias(_scattered(x, weights, sizes.tolist(), (down, right), is_same), 2)


def pooled(call: Call, x: Array, combine: np.ufunc, fill: float) -> Array:
    taps = call.options["filter_height"], call.options["filter_width"]
    windows = _windows(call, x, taps, fill)
    return np.asarray(reduce(combine, (windows[:, :, :, i, j] for i, j in np.ndindex(*taps))))


def _average(call: Call, x: Array) -> Array:
    """The padding does not count."""
    counts = pooled(call, np.ones((1, *x.shape[1:3], 1)), np.add, 0)
    return np.asarray(pooled(call, x, np.add, 0) / counts)


def _max_pool(call: Call) -> Array:
    x = call[0]
    return pooled(call, x, np.maximum, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)


def _resize_bilinear(call: Call) -> Array:
    x = call[0]
    for axis, count in enumerate(call.integers(1), 1):
        # The places in x are whole numbers over `unit`, so a weight of 0 is exactly that.
        size, steps = x.shape[axis], np.arange(count)
        if call.options["half_pixel_centers"]:
            places, unit = (2 * steps + 1) * size - count, 2 * count
        elif call.options["align_corners"]:
            places, unit = steps * (size - 1), max(count - 1, 1)
        else:
            places, unit = steps * size, count
        low, rest = np.divmod(np.clip(places, 0, (size - 1) * unit), unit)
        share = (rest / unit).reshape(-1, *[1] * (3 - axis))
        below, above = x.take(low, axis), x.take(low + 1, axis, mode="clip")
        x = np.where(share == 0, below, below * (1 - share) + above * share)
    return x


def _resize_nearest(call: Call) -> Array:
    """LiteRT finds the places in float32."""
    x, single = call[0], np.float32
    for axis, count in enumerate(call.integers(1), 1):
        size, aligns = x.shape[axis], call.options["align_corners"]
        scale = single((size - 1) / (count - 1) if aligns and count > 1 else size / count)
        offset = single(0.5 if call.options["half_pixel_centers"] else 0)
        places = ((np.arange(count, dtype=single) + offset) * scale).astype(float)
        x = x.take(np.floor(places + 0.5 if aligns else places).astype(int), axis, mode="clip")
    return x


DEFINITIONS: dict[str, Callable[[Call], Array]] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise_conv,
    "TRANSPOSE_CONV": _transpose_conv,
    "custom Convolution2DTransposeBias": _transpose_conv_with_bias,
    "MAX_POOL_2D": _max_pool,
    "AVERAGE_POOL_2D": lambda call: _average(call, call[0]),
    "L2_POOL_2D": lambda call: np.sqrt(_average(call, np.square(call[0]))),
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
}
