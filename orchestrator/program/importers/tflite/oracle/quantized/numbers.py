"""TFLite Micro's fixed-point arithmetic, on arrays of int64."""

import math

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.program.importers.tflite.oracle.call import BOUNDS, Call
from orchestrator.reference.kernels import Array

MOST = 2**31 - 1


def nearest(x: ArrayLike) -> Array:
    """C's round, for floats that fit."""
    wide = np.asarray(x, np.float64)
    return np.asarray(np.copysign(np.floor(np.abs(wide) + 0.5), wide), np.int64)


def divided(x: ArrayLike, divisor: ArrayLike) -> Array:
    """To the nearest, and from a half away from zero."""
    return np.asarray(np.sign(x) * ((2 * np.abs(x) + divisor) // np.multiply(divisor, 2)))


def truncated(x: ArrayLike, divisor: int) -> Array:
    return np.asarray(np.sign(x) * (np.abs(x) // divisor))


def product(a: ArrayLike, b: ArrayLike, one: int = 2**31) -> Array:
    """The rounding doubling high multiply."""
    whole = np.multiply(a, b, dtype=np.int64)
    return truncated(whole + np.where(whole >= 0, one // 2, 1 - one // 2), one)


def split(real: ArrayLike) -> tuple[Array, Array]:
    """A multiplier in 31 bits, and its power of two."""
    fraction, power = np.frexp(np.asarray(real, np.float64))
    whole = nearest(fraction * 2**31)
    whole, power = np.where(whole > MOST, 2**30, whole), power.astype(np.int64) + (whole > MOST)
    return whole * (power >= -31), power * (power >= -31)


def multiplied(x: ArrayLike, whole: Array, power: Array) -> Array:
    raised = (np.asarray(x, np.int64) << np.maximum(power, 0)).astype(np.int32)
    return divided(product(raised, whole), 1 << np.maximum(-power, 0))


def scaled(x: ArrayLike, real: ArrayLike) -> Array:
    return multiplied(x, *split(real))


def centred(call: Call, position: int) -> Array:
    return call[position].astype(np.int64) - call.zero_point(position)


def clamped(call: Call, y: Array, activation: str = "", position: int = -1) -> Array:
    """To the result's type, and to an activation in the scale of one tensor."""
    limits = np.iinfo(call.result_types[0])
    ends = [limits.min, limits.max]
    activation = activation or call.options.get("fused_activation_function", "NONE")
    for side, real in enumerate(BOUNDS.get(activation, ())):
        if real is not None:
            steps = np.clip(np.float32(real) / call.scale(position), -1000, 1000)
            ends[side] = int(nearest(steps)) + call.zero_point(position)
    return np.asarray(y.clip(max(ends[0], limits.min), min(ends[1], limits.max)))


def result(call: Call, y: Array, activation: str = "") -> Array:
    return clamped(call, y + call.zero_point(-1), activation)


def exponential(x: Array, integer_bits: int) -> Array:
    """From a number that is not positive to one with no integer bits."""
    quarter = 2 ** (29 - integer_bits)
    near = (x & quarter - 1) - quarter
    t = near * 2**integer_bits + 2**28
    t2 = product(t, t)
    t3, t4 = product(t2, t), product(t2, t2)
    tail = divided(product(divided(t4, 4) + t3, _fixed(1 / 3)) + t2, 2)
    centre = _fixed(math.exp(-1 / 8))
    y = centre + product(centre, t + tail)
    for power in range(integer_bits + 2):
        factor = _fixed(math.exp(-(2**power) / 4))
        y = np.where((near - x) & quarter << power, product(y, factor), y)
    return np.where(x == 0, MOST, y)


def doubled_reciprocal(x: Array) -> Array:
    """2 / (1 + x) with two integer bits, for x from 0 to 1 with none."""
    denominator = divided(x + MOST, 2)
    y = _fixed(48 / 17 / 4) + product(denominator, _fixed(-32 / 17 / 4))
    for _ in range(3):
        y = y + product(y, 2**29 - product(denominator, y)) * 4
    return y


def inverse_root(x: Array) -> tuple[Array, Array]:
    """A multiplier and its power of two, for whole numbers below 2^29. Those below 1 count as 1."""
    x = np.maximum(x, 1)
    fours = np.sum([x * 4**n < 2**27 for n in range(14)], axis=0)
    half, y = divided(x * 4**fours // 2, 2), np.full_like(x, 2**28)
    for _ in range(5):
        cube = np.minimum(product(product(y, y), y) * 2**6, MOST)
        y = (product(y, 3 * 2**27) - product(half, cube)) * 2**3
    whole = product(y, _fixed(math.sqrt(0.5))) << np.maximum(fours - 11, 0)
    return np.where(x == 1, MOST, whole), np.minimum(fours - 11, 0)


def _fixed(real: float) -> int:
    return round(real * 2**31)
