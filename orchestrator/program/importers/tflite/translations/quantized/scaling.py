"""Checks an operator's scales, and turns them into the integers that its steps multiply by.

The last bits of a multiplier decide roundings, so the translations compute each ratio of scales
as TFLite Micro does: in float64, and in its order. Only an activation's bounds are in float32.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.fields import Mistake, expected
from orchestrator.program.graph import Quantization
from orchestrator.program.importers.tflite.network import Scales, TensorInfo
from orchestrator.program.importers.tflite.translations.elementwise import CLIPS, fused_kind
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView
from orchestrator.reference.kernels import Array

BYTE_TYPES = ("int8", "uint8")

_IN_INT8 = "convert the model with int8 weights and activations"
_LARGEST_RATIO = 2.0**30


class Multiplier(NamedTuple):
    """The real number mantissa * 2 ** (shift - 31), or an array of them."""

    mantissa: Array
    shift: Array

    @classmethod
    def of(cls, ratio: ArrayLike) -> "Multiplier":
        if not (largest := np.abs(ratio).max()) < _LARGEST_RATIO:
            raise expected("scales whose ratio is below 2^30", float(largest), AGAIN)
        fraction, shift = np.frexp(np.asarray(ratio, np.float64))
        mantissa = rounded(np.ldexp(fraction, 31)).astype(np.int64)
        carries = mantissa == 1 << 31
        mantissa, shift = mantissa >> carries, shift + carries
        return cls(np.where(shift < -31, 0, mantissa), np.where(shift < -31, 0, shift))

    def args(self, view: OperatorView) -> list[str | int]:
        """For `rescale` and `requantize`."""
        return [integers(view, each) for each in self]


def rounded(x: ArrayLike) -> Array:
    """To a whole number, and from a half away from zero."""
    fraction, whole = np.modf(x)
    return np.asarray(whole + np.trunc(2 * fraction))


def integers(view: OperatorView, values: ArrayLike) -> str | int:
    """An arg of i32: a number if all are equal, which needs no memory."""
    array = np.asarray(values)
    is_uniform = array.min() == array.max()
    return int(array.flat[0]) if is_uniform else view.new_constant(array.astype(np.int32))


def _scales_of(tensor: TensorInfo | None, what: str, types: tuple[str, ...]) -> Scales:
    if tensor is None or tensor.type_name not in types:
        found = tensor.type_name if tensor else "none"
        raise Mistake(f"expected {' or '.join(types)} as {what}, got {found}", _IN_INT8)
    if tensor.quantization is None:
        raise Mistake(f"expected a scale for {what}, but it has none", AGAIN)
    return tensor.quantization


def per_tensor(
    tensor: TensorInfo | None, what: str, types: tuple[str, ...] = BYTE_TYPES
) -> Quantization:
    scales, zero_points, _ = _scales_of(tensor, what, types)
    if (len(scales), len(zero_points)) != (1, 1):
        found = f"{len(scales)} and {len(zero_points)}"
        raise Mistake(f"expected one scale and one zero point for {what}, got {found}", AGAIN)
    if not 0 < scales[0] < math.inf:
        raise expected(f"a finite scale above 0 for {what}", float(scales[0]), AGAIN)
    assert tensor
    least, most = BY_NUMPY_NAME[tensor.type_name].limits
    if not least <= (zero_point := int(zero_points[0])) <= most:
        raise expected(f"a zero point from {least} to {most} for {what}", zero_point, AGAIN)
    return Quantization(float(scales[0]), zero_point)


def of_input(view: OperatorView, position: int, types: tuple[str, ...] = ("int8",)) -> Quantization:
    view.input(position)
    return per_tensor(view.declared_inputs[position], f"input {position}", types)


def of_result(view: OperatorView, types: tuple[str, ...] = ("int8",)) -> Quantization:
    return per_tensor(view.declared_results[0], "its result", types)


def check_fixed_result(view: OperatorView, levels: int, zero_point: int) -> None:
    """For an operator whose result always has the scale 1 / `levels`, and this zero point."""
    if (result := of_result(view)) != (1 / levels, zero_point):
        wanted = f"the scale 1/{levels} and the zero point {zero_point}"
        raise Mistake(f"expected {wanted}, got {result.scale:.9g} and {result.zero_point}", AGAIN)


def weight_scales(view: OperatorView, position: int, axis: int | None = None) -> Array:
    """In float64: one, or one for each channel. `axis` is where the channels must lie."""
    shape, what = view.shape(view.input(position)), f"input {position}"
    scales, zero_points, own_axis = _scales_of(view.declared_inputs[position], what, ("int8",))
    if zero_points.any():
        found = int(zero_points[zero_points != 0][0])
        raise expected(f"weights with the zero point 0 as {what}", found, _IN_INT8)
    # A channel of zeros may have the scale 0.
    if (bad := scales[~np.isfinite(scales) | (scales < 0)]).size:
        raise expected(f"finite scales that are not negative for {what}", float(bad[0]), AGAIN)
    if len(scales) > 1:
        if axis not in (None, own_axis):
            raise expected(f"the scales of {what} along axis {axis}", own_axis, AGAIN)
        if (count := shape[view.axis(own_axis, len(shape))]) != len(scales):
            raise expected(f"1 or {count} scales for {what}", len(scales), AGAIN)
    return scales.astype(np.float64)


def check_terms(count: int, most: int) -> None:
    if count > most:
        what = f"sums of at most {most} terms, which cannot overflow"
        raise expected(what, count, "do it in two stages")


def bounds(kind: str, result: Quantization) -> dict[str, int]:
    """The keys `min` and `max` for an activation."""
    least, most = map(int, DType.I8.limits)

    def level(real: float) -> int:
        steps = np.float32(np.clip(real / result.scale, least - most, most - least))
        return min(max(result.zero_point + int(rounded(steps)), least), most)

    low, high = CLIPS.get(kind, (0 if kind == "RELU" else -math.inf, math.inf))
    return {"min": level(low), "max": level(high)}


def centred(view: OperatorView, position: int, types: tuple[str, ...] = ("int8",)) -> str:
    """An input in i32, less its zero point."""
    zero_point = of_input(view, position, types).zero_point
    x = view.cast(view.input(position), DType.I32)
    return view.step("sub", x, zero_point) if zero_point else x


def requantized(view: OperatorView, x: str, multiplier: Multiplier, activation: str = "") -> str:
    """The operator's result, after this activation or else its fused one."""
    result = of_result(view)
    keys = bounds(activation or fused_kind(view), result)
    return view.step("requantize", x, *multiplier.args(view), zero_point=result.zero_point, **keys)


def saturated(view: OperatorView, x: str, dtype: DType, offset: int = 0) -> str:
    least, most = dtype.limits
    x = view.step("add", x, offset) if offset else x
    return view.cast(view.step("clip", x, min=least, max=most), dtype)
