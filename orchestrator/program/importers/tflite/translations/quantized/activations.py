"""Activations. A straight one is arithmetic, which fuses; a curved one is a table of 256 bytes."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import expected
from orchestrator.program.importers.tflite.translations.elementwise import CLIPS
from orchestrator.program.importers.tflite.translations.quantized import fixed_point
from orchestrator.program.importers.tflite.translations.quantized.fixed_point import (
    doubled,
    halved,
    times,
)
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    bounds,
    centred,
    of_input,
    of_result,
    requantized,
    rounded,
    saturated,
)
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView


def _relu(kind: str, view: OperatorView) -> str:
    x, result = of_input(view, 0), of_result(view)
    # TFLite Micro's RELU6 does not look at its result's scale.
    if x == result or kind == "RELU6":
        return view.step("clip", view.input(0), **bounds(kind, x))
    return requantized(view, centred(view, 0), Multiplier.of(x.scale / result.scale), kind)


def _two_slopes(view: OperatorView, x: str, above: float, below: float, sloped: str) -> str:
    """x times `above`, or where it is negative, `sloped` times `below`."""
    arms = (
        view.step("rescale", each, *Multiplier.of(ratio).args(view))
        for each, ratio in ((sloped, below), (x, above))
    )
    y = view.step("where", view.step("less", x, 0), *arms)
    return saturated(view, y, DType.I8, of_result(view).zero_point)


def _leaky_relu(view: OperatorView) -> str:
    scale, result, x = of_input(view, 0).scale, of_result(view).scale, centred(view, 0)
    return _two_slopes(view, x, scale / result, scale * view.options["alpha"] / result, x)


def _prelu(view: OperatorView) -> str:
    scale, result, x = of_input(view, 0).scale, of_result(view).scale, centred(view, 0)
    below = scale * of_input(view, 1).scale / result
    return _two_slopes(view, x, scale / result, below, view.step("mul", x, centred(view, 1)))


def _tabulated(view: OperatorView, function: Callable[[int], int]) -> str:
    """`function` takes an element less its zero point. Its result saturates. The negative
    elements come last in the table, where `gather` looks for them."""
    zero_point = of_input(view, 0).zero_point
    elements = np.arange(256, dtype=np.uint8).view(np.int8).tolist()
    values = [doubled(function(each - zero_point), 0, bits=7) for each in elements]
    table = view.new_constant(np.array(values, np.int8))
    return view.step("gather", table, view.input(0))


def _sigmoidal(function: Callable[[int], int], bits: int, zero: int, view: OperatorView) -> str:
    """The result has `bits` behind the point and the zero point `zero`, whatever the file says."""
    of_result(view)
    mantissa, shift = map(int, Multiplier.of(of_input(view, 0).scale))
    shift += 27  # To Q4.
    radius = (15 << 58) >> 31 + shift

    def level(x: int) -> int:
        if abs(x) >= radius:
            return 127 if x > -radius else -128
        return halved(function(fixed_point.rescaled(x, mantissa, shift)), 31 - bits) + zero

    return _tabulated(view, level)


def _in_16_bits(ratio: float) -> tuple[int, int]:
    mantissa, shift = map(int, Multiplier.of(ratio))
    return min((mantissa + (1 << 15)) >> 16, 2**15 - 1), shift


def _hard_swish(view: OperatorView) -> str:
    """x times a ramp from 0 at -3 to 1 at 3, in 16 bits."""
    fine, result = of_input(view, 0).scale / 128, of_result(view)
    ramp_mantissa, ramp_shift = _in_16_bits(fine / (3 / 32768))
    mantissa, shift = _in_16_bits(fine / result.scale)
    if shift > 0:
        raise expected(f"a scale above {fine:.9g} for its result", result.scale, AGAIN)

    def level(x: int) -> int:
        x <<= 7
        if ramp_shift > 0:
            ramp = doubled(times(doubled(x, ramp_shift - 1, 15), ramp_mantissa, 15), 1, 15)
        else:
            ramp = halved(times(x, ramp_mantissa, 15), -ramp_shift)
        product = ((ramp + (1 << 15)) >> 1) * times(x, mantissa, 15)
        return halved(int(product / (1 << 15)), -shift) + result.zero_point

    return _tabulated(view, level)


def _abs(view: OperatorView) -> str:
    result = of_result(view)
    mantissa, shift = map(int, Multiplier.of(of_input(view, 0).scale / result.scale))
    return _tabulated(
        view, lambda x: fixed_point.rescaled(abs(x), mantissa, shift) + result.zero_point
    )


def _rsqrt(view: OperatorView) -> str:
    """TFLite Micro stops at a negative number. Here it gives the highest level, as 0 does."""
    result = of_result(view)
    ratio = 1 / (math.sqrt(of_input(view, 0).scale) * result.scale)
    mantissa, shift = map(int, Multiplier.of(ratio))

    def level(x: int) -> int:
        if x <= 0:
            return 127
        root = fixed_point.rescaled(1 << 20, *fixed_point.inverse_root(x))
        return fixed_point.rescaled(root, mantissa, shift - 20) + result.zero_point

    return _tabulated(view, level)


def _in_floats(kind: str, view: OperatorView) -> str:
    """The runtimes fill these tables in float32. Folding gives the same bits on every host."""
    x, result = of_input(view, 0), of_result(view)
    keys = {}
    if kind == "GELU":
        keys["approximate"] = "tanh" if view.options["approximate"] else "none"
    with np.errstate(all="ignore"):
        reals = np.float32(x.scale) * (np.arange(-128, 128, dtype=np.float32) - x.zero_point)
        wide = view.new_constant(np.nan_to_num(reals).astype(np.float64))
        y = view.builder.values[view.step("gelu" if keys else "exp", wide, **keys)]
        y = y.astype(np.float32)
        if kind == "ELU":
            y = np.where(reals < 0, y - 1, reals)
        steps = np.nan_to_num(y * (1 / np.float32(result.scale))).clip(-256, 256)
    levels = rounded(steps).astype(np.int64) + result.zero_point
    return _tabulated(view, lambda each: int(levels[each + x.zero_point + 128]))


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    **{kind: partial(_relu, kind) for kind in ("RELU", *CLIPS)},
    "LEAKY_RELU": _leaky_relu,
    "PRELU": _prelu,
    "LOGISTIC": partial(_sigmoidal, fixed_point.logistic, 8, -128),
    "TANH": partial(_sigmoidal, fixed_point.tanh, 7, 0),
    "HARD_SWISH": _hard_swish,
    "ABS": _abs,
    "RSQRT": _rsqrt,
    **{kind: partial(_in_floats, kind) for kind in ("ELU", "EXP", "GELU")},
}
