"""Convolutions and pooling."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.reference.kernels import Array

_MOST_PATCH_ELEMENTS = 1 << 20


class _Geometry(NamedTuple):
    """Each has a number for each spatial axis."""

    strides: Array
    dilations: Array
    extents: Array
    """Of the dilated kernel."""
    begins: Array
    ends: Array

    @classmethod
    def of(cls, node: Node, kernel: Sequence[int]) -> "_Geometry":
        """With the explicit pads, which auto_pad overrides."""
        rank, given = len(kernel), node.attributes
        strides, dilations = (
            np.array(given.get(k) or [1] * rank) for k in ("strides", "dilations")
        )
        is_explicit = given["auto_pad"] in ("", "NOTSET") and given.get("pads")
        begins, ends = np.reshape(given["pads"] if is_explicit else [0] * 2 * rank, (2, rank))
        return cls(strides, dilations, (np.array(kernel) - 1) * dilations + 1, begins, ends)

    def sharing(self, total: Array, node: Node) -> "_Geometry":
        half = total // 2
        begins = half if node.attributes["auto_pad"] == "SAME_UPPER" else total - half
        return self._replace(begins=begins, ends=total - begins)


def _geometry(node: Node, x: Array, kernel: Sequence[int]) -> _Geometry:
    geometry, sizes = _Geometry.of(node, kernel), np.array(x.shape[2:])
    if not node.attributes["auto_pad"].startswith("SAME"):
        return geometry
    counts = -(-sizes // geometry.strides)
    total = (counts - 1) * geometry.strides + geometry.extents - sizes
    return geometry.sharing(np.maximum(total, 0), node)


def _padded(x: Array, begins: Array, ends: Array, value: float) -> Array:
    if not (begins.any() or ends.any()):
        return x
    return np.pad(x, [(0, 0), (0, 0), *zip(begins, ends, strict=True)], constant_values=value)


def _last_axes(x: Array, cuts: Iterable[slice]) -> Array:
    index: Any = (..., *cuts)
    return np.asarray(x[index])


def _windows(padded: Array, geometry: _Geometry) -> Array:
    """A view [batch, channels, outputs..., kernel...]."""
    axes: Any = tuple(range(2, padded.ndim))
    view = sliding_window_view(padded, tuple(geometry.extents), axes)
    return _last_axes(
        view, (slice(None, None, n) for n in (*geometry.strides, *geometry.dilations))
    )


def conv(node: Node, x: Array, w: Array, bias: Array | None = None) -> Array:
    geometry, group, rank = _geometry(node, x, w.shape[2:]), node.attributes["group"], x.ndim - 2
    windows = _windows(_padded(x, geometry.begins, geometry.ends, 0), geometry)
    y = np.empty((len(x), len(w), *windows.shape[2 : 2 + rank]))
    filters = w.reshape(group, len(w) // group, -1)
    # The patches are copied, so only some rows at a time.
    rows = max(_MOST_PATCH_ELEMENTS // windows[:, :, 0].size, 1)
    for start in range(0, y.shape[2], rows):
        part = y[:, :, start : start + rows]
        patches = np.moveaxis(
            windows[:, :, start : start + rows], range(-rank, 0), range(2, 2 + rank)
        )
        columns = patches.reshape(len(x), group, filters.shape[2], -1)
        part[...] = (filters @ columns).reshape(part.shape)
    return _with_bias(y, bias)


def _conv_transpose(node: Node, x: Array, w: Array, bias: Array | None = None) -> Array:
    geometry, group = _Geometry.of(node, w.shape[2:]), node.attributes["group"]
    sizes, extra = np.array(x.shape[2:]), node.attributes.get("output_padding") or 0
    spans = (sizes - 1) * geometry.strides + 1
    full = spans + geometry.extents - 1 + extra
    wanted = full - geometry.begins - geometry.ends
    if (shape := node.attributes.get("output_shape")) or "SAME" in node.attributes["auto_pad"]:
        wanted = np.array(shape[-len(sizes) :]) if shape else sizes * geometry.strides
        geometry = geometry.sharing(np.maximum(full - wanted, 0), node)
    y = np.zeros((len(x), w.shape[1] * group, *np.maximum(full, wanted)))
    inputs = x.reshape(len(x), group, len(w) // group, -1)
    for tap in np.ndindex(w.shape[2:]):
        filters = w[(..., *tap)].reshape(group, -1, w.shape[1]).swapaxes(1, 2)
        firsts = tap * geometry.dilations
        places = map(slice, firsts, firsts + spans, geometry.strides)
        _last_axes(y, places)[...] += (filters @ inputs).reshape(len(x), -1, *sizes)
    return _with_bias(_last_axes(y, map(slice, geometry.begins, geometry.begins + wanted)), bias)


def _with_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += bias.reshape(-1, *[1] * (y.ndim - 2))
    return y


def _pool(node: Node, x: Array, combine: np.ufunc, in_pads: float, beyond_pads: float) -> Array:
    kernel = node.attributes["kernel_shape"]
    geometry, sizes = _geometry(node, x, kernel), np.array(x.shape[2:])
    x = _padded(x, geometry.begins, geometry.ends, in_pads)
    if node.attributes.get("ceil_mode"):
        last_starts = -((geometry.extents - x.shape[2:]) // geometry.strides) * geometry.strides
        # A window that would start in the padding at the end is left out.
        is_kept = last_starts < geometry.begins + sizes
        missing = np.where(is_kept, last_starts + geometry.extents - x.shape[2:], 0)
        x = _padded(x, 0 * missing, missing, beyond_pads)
    windows = _windows(x, geometry)
    first, *others = (windows[(..., *tap)] for tap in np.ndindex(*kernel))
    result = first.copy()
    for each in others:
        combine(result, each, out=result)
    return result


def _max_pool(node: Node, x: Array) -> Array:
    least = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _pool(node, x, np.maximum, least, least)


def _average_pool(node: Node, x: Array) -> Array:
    ones = np.ones((1, 1, *x.shape[2:]))
    counts = _pool(node, ones, np.add, bool(node.attributes["count_include_pad"]), 0)
    return np.asarray(_pool(node, x, np.add, 0, 0) / counts)


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "Conv": conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
}
