"""Sliding windows in numpy, for the reference and its gradients. No compiled code comes from it."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from orchestrator.program.ops.windowed.windows import Slide
from orchestrator.reference.kernels import Array

_ELEMENTS_AT_ONCE = 1 << 17
_FEWEST_PLACES = 128


def padded(x: Array, slides: Sequence[Slide], fill: float = 0) -> Array:
    """For the reference. Its last axes are those of the slides."""
    widths = [(0, 0)] * (x.ndim - len(slides)) + [(s.before, max(s.after, 0)) for s in slides]
    return np.pad(x, widths, constant_values=x.dtype.type(fill)) if np.any(widths) else x


def unpadded(x: Array, slides: Sequence[Slide]) -> Array:
    index: tuple[Any, ...] = (..., *(slice(s.before, s.before + s.size) for s in slides))
    return np.asarray(x[index])


def each_tap(slides: Sequence[Slide]) -> list[tuple[Any, ...]]:
    """For each tap in row-major order, the index into a padded array of what it reads."""
    per_axis = ([each.positions(tap) for tap in range(each.taps)] for each in slides)
    return [(..., *positions) for positions in product(*per_axis)]


def correlate(x: Array, w: Array, slides: Sequence[Slide], groups: int) -> Array:
    """`w` is [filters, channels / groups, taps...]."""
    filters = w.reshape(groups, len(w) // groups, -1)
    y = np.empty((len(x), len(w), *(each.places for each in slides)), np.result_type(x, w))
    for index, columns in _columns(x, slides, groups):
        y[index] = (filters @ columns).reshape(y[index].shape)
    return y


def scatter(y: Array, w: Array, slides: Sequence[Slide], groups: int) -> Array:
    """The transpose of `correlate`."""
    by_tap = w.reshape(groups, len(w) // groups, w.shape[1], -1).swapaxes(1, 2)
    flat = y.reshape(len(y), groups, len(w) // groups, -1)
    sizes = (each.size for each in slides)
    total = padded(np.zeros((len(y), groups * w.shape[1], *sizes), np.result_type(y, w)), slides)
    for tap, index in enumerate(each_tap(slides)):
        weights = np.ascontiguousarray(by_tap[..., tap])
        share = weights * flat if weights.shape[-1] == 1 else weights @ flat
        total[index] += share.reshape(len(y), -1, *y.shape[2:])
    return unpadded(total, slides)


def weight_gradient(x: Array, upstream: Array, slides: Sequence[Slide], groups: int) -> Array:
    """Of `correlate`."""
    filters = upstream.shape[1]
    total = sum(
        (
            upstream[index].reshape(len(x), groups, filters // groups, -1)
            @ columns.swapaxes(-1, -2)
        ).sum(0)
        for index, columns in _columns(x, slides, groups)
    )
    return np.reshape(total, (filters, x.shape[1] // groups, *(each.taps for each in slides)))


def with_bias(y: Array, bias: Sequence[Array]) -> Array:
    return np.asarray(y + bias[0].reshape(-1, *[1] * (y.ndim - 2))) if bias else y


def bias_gradient(upstream: Array) -> Array:
    return np.asarray(upstream.sum((0, *range(2, upstream.ndim))))


def _columns(x: Array, slides: Sequence[Slide], groups: int) -> Iterator[tuple[Any, Array]]:
    """As many places at a time as stay in the cache: their index in the result, and their windows
    as [batch, groups, terms, places]."""
    whole, places = padded(x, slides), [each.places for each in slides]
    steps = list(zip(slides, whole.strides[2:], strict=True))
    windows = np.lib.stride_tricks.as_strided(
        whole,
        (*x.shape[:2], *(each.taps for each in slides), *places),
        (
            *whole.strides[:2],
            *(s.dilation * step for s, step in steps),
            *(s.stride * step for s, step in steps),
        ),
    )
    axis = next((axis for axis, count in enumerate(places) if count > 1), 0)
    terms = windows.size // math.prod(places)
    at_once = max(_ELEMENTS_AT_ONCE // terms, _FEWEST_PLACES) // math.prod(places[axis + 1 :]) or 1
    for first in range(0, places[axis], at_once):
        index: Any = (..., slice(first, first + at_once), *[slice(None)] * (len(places) - axis - 1))
        yield (
            index,
            np.ascontiguousarray(windows[index]).reshape(
                len(x), groups, terms // (len(x) * groups), -1
            ),
        )
