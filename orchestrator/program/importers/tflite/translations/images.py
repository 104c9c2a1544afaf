"""Convolutions, pooling and resizing. TFLite has the channels last, and steps have them first."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_TO_FIRST, _TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
_LONGEST_AXIS = 1 << 20
FILTER_ORDERS = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2)}
"""What turns the weights into [filters, channels of a group, height, width]."""


def on_image(view: OperatorView, op: str, x: str, *args: str, **keys: Any) -> str:
    return view.transpose(view.step(op, view.transpose(x, *_TO_FIRST), *args, **keys), *_TO_LAST)


def window_keys(view: OperatorView) -> dict[str, Any]:
    options = view.options
    return {
        "strides": [options["stride_h"], options["stride_w"]],
        "dilations": [options.get(f"dilation_{axis}_factor", 1) for axis in "hw"],
        "auto_pad": "valid" if options["padding"] == "VALID" else "same_upper",
    }


def bias_vector(view: OperatorView, position: int) -> list[str]:
    return [
        view.reshape(name, -1) if len(view.shape(name)) != 1 else name
        for name in view.optional(position)
    ]


def convolution(order: Sequence[int], view: OperatorView, op: str = "conv", **keys: Any) -> str:
    x, w = view.input(0, rank=4), view.transpose(view.input(1, rank=4), *order)
    groups = max(view.shape(x)[3] // max(view.shape(w)[1], 1), 1)
    keys |= {"group": groups, **window_keys(view)}
    return on_image(view, op, x, w, *bias_vector(view, 2), **keys)


def cropped_before(size: int, stride: int, taps: int, is_same: bool) -> int:
    """For a transposed convolution: the padding of the one that leads back from its result."""
    if min(stride, size) < 1:
        raise expected("strides and sizes above 0", (stride, size), AGAIN)
    return max((size - 1) // stride * stride + taps - size, 0) // 2 if is_same else 0


def _transposed(
    view: OperatorView,
    x: str,
    bias: Sequence[str],
    sizes: Sequence[int],
    strides: Sequence[int],
    is_same: bool,
) -> str:
    w = view.transpose(view.input(1, rank=4), 3, 0, 1, 2)
    befores, surpluses = [], []
    for size, stride, count, taps in zip(
        sizes, strides, view.shape(x)[1:3], view.shape(w)[2:], strict=True
    ):
        befores.append(cropped_before(size, stride, taps, is_same))
        surpluses.append((count - 1) * stride + taps - befores[-1] - size)
    keys = {
        "strides": strides,
        "pads": [*befores, *(max(each, 0) for each in surpluses)],
        "output_padding": [max(-each, 0) for each in surpluses],
    }
    return on_image(view, "conv_transpose", x, w, *bias, **keys)


def _transpose_conv(view: OperatorView) -> str:
    x, sizes, window = view.input(2, rank=4), view.integers(0, 4)[1:3], window_keys(view)
    is_same = window["auto_pad"] != "valid"
    return _transposed(view, x, bias_vector(view, 3), sizes, window["strides"], is_same)


def _transpose_conv_with_bias(view: OperatorView) -> str:
    """MediaPipe's operator, which LiteRT runs too. Its options are a C structure."""
    if len(options := view.options["custom_options"]) < 12:
        raise Mistake("expected its padding and strides in its options", AGAIN)
    padding, stride_w, stride_h = struct.unpack_from("<3i", options)
    x, strides, is_same = view.input(0, rank=4), [stride_h, stride_w], padding == 1
    axes = zip(view.shape(x)[1:3], strides, view.shape(view.input(1, rank=4))[1:3], strict=True)
    sizes = [n * stride if is_same else (n - 1) * stride + taps for n, stride, taps in axes]
    return _transposed(view, x, bias_vector(view, 2), sizes, strides, is_same)


def pool_keys(view: OperatorView) -> dict[str, Any]:
    taps = [view.options["filter_height"], view.options["filter_width"]]
    return {"kernel_shape": taps, **window_keys(view)}


def is_global_pool(view: OperatorView) -> bool:
    keys, sizes = pool_keys(view), list(view.shape(view.input(0, rank=4))[1:3])
    has_one_window = keys["auto_pad"] == "valid" or keys["strides"] == sizes
    return bool(keys["kernel_shape"] == sizes and has_one_window)


def _pool(op: str, view: OperatorView, x: str | None = None) -> str:
    x = x or view.input(0, rank=4)
    if is_global_pool(view):
        fn = "max" if op == "max_pool" else "mean"
        return view.step("reduce", x, fn=fn, axes=[1, 2], keepdims=True)
    return on_image(view, op, x, **pool_keys(view))


def _l2_pool(view: OperatorView) -> str:
    x = view.input(0, rank=4)
    return view.step("sqrt", _pool("average_pool", view, view.step("mul", x, x)))


def _resize(view: OperatorView, mode: str, coordinates: str) -> str:
    x = view.input(0, rank=4)
    sizes = [view.shape(x)[0], view.shape(x)[3], *view.integers(1, 2)]
    keys = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    return on_image(view, "resize", x, sizes=sizes, **keys)


def bilinear_coordinates(view: OperatorView) -> str:
    corners, centres = view.options["align_corners"], view.options["half_pixel_centers"]
    if corners and centres:
        raise Mistake("expected align_corners or half_pixel_centers, but it has both", AGAIN)
    return "align_corners" if corners else "half_pixel" if centres else "asymmetric"


def new_sizes(view: OperatorView) -> list[int]:
    counts = view.integers(1, 2)
    if not all(0 < count <= _LONGEST_AXIS for count in counts):
        raise expected(f"sizes from 1 to {_LONGEST_AXIS}", tuple(counts), AGAIN)
    return counts


def _resize_nearest(view: OperatorView) -> str:
    x, counts = view.input(0, rank=4), new_sizes(view)
    pairs = list(zip(view.shape(x)[1:3], counts, strict=True))
    sources = [_nearest(view, size, count) for size, count in pairs]
    if sources == [[i * size // count for i in range(count)] for size, count in pairs]:
        return _resize(view, "nearest", "asymmetric")
    for axis, indices in enumerate(sources, 1):
        x = view.step("take", x, indices=indices, axis=axis)
    return x


def _nearest(view: OperatorView, size: int, count: int) -> list[int]:
    """In float32 like LiteRT, since its rounding decides which element a tie takes."""
    corners = view.options["align_corners"]
    ends = int(corners and count > 1)
    places = np.arange(count, dtype=np.float32) + np.float32(view.options["half_pixel_centers"] / 2)
    places *= np.float32(size - ends) / np.float32(count - ends)
    return [min(int(place + corners / 2), size - 1) for place in places.tolist()]


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    **{kind: partial(convolution, order) for kind, order in FILTER_ORDERS.items()},
    "TRANSPOSE_CONV": _transpose_conv,
    "custom Convolution2DTransposeBias": _transpose_conv_with_bias,
    "MAX_POOL_2D": partial(_pool, "max_pool"),
    "AVERAGE_POOL_2D": partial(_pool, "average_pool"),
    "L2_POOL_2D": _l2_pool,
    "RESIZE_BILINEAR": lambda view: _resize(view, "linear", bilinear_coordinates(view)),
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
}
