"""sin, cos and pow of constants, with the same bits on every host, which no libm promises."""

import math
from decimal import Decimal

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import argument
from orchestrator.ir.math import powers
from orchestrator.ir.math.polynomials import PI
from orchestrator.program.passes import folding
from orchestrator.reference.kernels import Array

_QUARTER_TURN = math.pi / 2
_QUARTER_TURN_REST = float(PI - Decimal(math.pi)) / 2
_LARGEST_ANGLE = 2.0**50
"""Beyond it, a float64 no longer counts the quarter turns."""
_TAYLOR_DEGREE = 21
_LARGEST_WHOLE_EXPONENT = 63


def sin(x: Array) -> Array:
    return _sine(x, 0)


def cos(x: Array) -> Array:
    return _sine(x, 1)


def _sine(x: Array, added_quarter_turns: int) -> Array:
    x = x.astype(np.float64)
    if (np.isfinite(x) & (np.abs(x) > _LARGEST_ANGLE)).any():
        raise ValueError(f"an angle is larger than {_LARGEST_ANGLE:.0e}")
    # Both fmod and this subtraction are exact.
    angle = np.fmod(x, _QUARTER_TURN)
    angle = angle - np.rint(angle / _QUARTER_TURN) * _QUARTER_TURN
    turns = np.rint((x - angle) / _QUARTER_TURN)
    angle = angle - turns * _QUARTER_TURN_REST
    quadrant = (turns + added_quarter_turns) % 4
    size = np.where(quadrant % 2 == 0, angle * _series(angle, 1), _series(angle, 0))
    return np.where(quadrant < 2, size, -size)


def _series(angle: Array, first_power: int) -> Array:
    """The Taylor series of cos(angle) if `first_power` is 0, or of sin(angle) / angle if it is
    1."""
    total = np.zeros_like(angle)
    for power in reversed(range(first_power, _TAYLOR_DEGREE + 1, 2)):
        total = 1 / math.factorial(power) - total * (angle * angle)
    return total


def power(base: Array, exponent: Array) -> Array:
    """Integer powers and square roots are exact where possible, since models compute sizes with
    them."""
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu":
        return np.asarray(np.power(base, exponent.astype(base.dtype)))
    x, y = np.broadcast_arrays(base.astype(np.float64), exponent.astype(np.float64))
    result = folding.evaluate(powers.power(argument(0, DType.F64), argument(1, DType.F64)), [x, y])
    for each in np.unique(exponent).tolist():
        is_whole = float(each).is_integer() and abs(each) <= _LARGEST_WHOLE_EXPONENT
        if is_whole:
            result[y == each] = _multiply_out(x[y == each], int(each))
    return np.where((y == 0.5) & (x > 0), np.sqrt(np.abs(x)), result)


def _multiply_out(x: Array, count: int) -> Array:
    factor, product = x if count > 0 else 1 / x, np.ones_like(x)
    for _ in range(abs(count)):
        product = product * factor
    return product
