"""Resize and Upsample. Coordinates are fractions, so that ties between elements are exact."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.reference.kernels import Array

_HALF = Fraction(1, 2)
_ROUNDINGS: dict[str, Callable[[Fraction], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda at: math.floor(at) if at % 1 == _HALF else round(at),
    "round_prefer_ceil": lambda at: math.ceil(at) if at % 1 == _HALF else round(at),
}


def _resize(node: Node, x: Array, *given: Array | None) -> Array:
    keys = node.attributes
    if keys.get("antialias") or keys["mode"] not in ("nearest", "linear", "bilinear"):
        raise NotImplementedError("it resizes with a filter")
    if node.op == "Upsample" or node.opset < 11:
        scales, sizes = given[0] if given else np.array(keys["scales"]), None
    else:
        _, scales, sizes, *_ = *given, None, None
    axes = keys.get("axes") or range(x.ndim)
    old = [x.shape[axis] for axis in axes]
    new, factors = _sizes_and_scales(node, old, scales, sizes)
    # Scales that are the ratios of the sizes but for their rounding to float32 stand for those.
    exact = list(map(Fraction, new, old))
    if any(np.float32(float(a)) != np.float32(b) for a, b in zip(exact, factors, strict=True)):
        exact = list(map(Fraction, factors))
    mode = keys.get("coordinate_transformation_mode", "asymmetric")
    for axis, size, count, scale in zip(axes, old, new, exact, strict=True):
        places = _coordinates(mode, size, count, scale)
        if keys["mode"] == "nearest":
            rounding = keys.get("nearest_mode", "ceil" if scale < 1 else "floor")
            x = x.take(list(map(_ROUNDINGS[rounding], places)), axis)
        else:
            x = _interpolated(x.swapaxes(axis, -1), places).swapaxes(axis, -1)
    return x


def _sizes_and_scales(
    node: Node, old: Sequence[int], scales: Any, sizes: Any
) -> tuple[list[int], list[float]]:
    if sizes is None or not sizes.size:
        lengths = np.array(old, np.float32) * scales.astype(np.float32)
        return lengths.astype(int).tolist(), scales.tolist()
    ratios = sizes / old
    if (policy := node.attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
        ratios[:] = ratios.max() if policy == "not_smaller" else ratios.min()
        sizes = (ratios * old + 0.5).astype(int)
    return sizes.tolist(), ratios.tolist()


@lru_cache(64)
def _coordinates(mode: str, size: int, count: int, scale: Fraction) -> list[Fraction]:
    """Where each result lies in the input, but not beyond its ends."""
    length = scale * size

    def half_pixel(i: int) -> Fraction:
        return (i + _HALF) / scale - _HALF

    transforms: dict[str, Callable[[int], Fraction]] = {
        "half_pixel": half_pixel,
        "half_pixel_symmetric": lambda i: size * _HALF * (1 - count / length) + half_pixel(i),
        "pytorch_half_pixel": lambda i: half_pixel(i) if count > 1 else Fraction(0),
        "tf_half_pixel_for_nn": lambda i: (i + _HALF) / scale,
        "align_corners": lambda i: Fraction(i * (size - 1), max(count - 1, 1)),
        "asymmetric": lambda i: i / scale,
    }
    return [
        max(min(at, Fraction(size - 1)), Fraction(0)) for at in map(transforms[mode], range(count))
    ]


def _interpolated(x: Array, places: Sequence[Fraction]) -> Array:
    """Along the last axis. A weight of 0 is left out, since it would turn infinity into NaN."""
    left, right = (x.take(list(map(_ROUNDINGS[way], places)), -1) for way in ("floor", "ceil"))
    weights = np.array([float(at % 1) for at in places])
    return np.where(weights == 0, left, (1 - weights) * left + weights * right)


DEFINITIONS: dict[str, Callable[..., Any]] = {"Resize": _resize, "Upsample": _resize}
