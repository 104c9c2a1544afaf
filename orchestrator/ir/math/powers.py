"""Powers and hypot, with the special cases of C's functions."""

import math

from orchestrator.ir.expr import Expr, Term, equal, function, is_nan, multiply_add, select, sqrt
from orchestrator.ir.math.exponential import exp
from orchestrator.ir.math.floats import FORMATS, has_sign_bit
from orchestrator.ir.math.logarithm import log

MOST_FACTORS = 16
"""Up to this whole exponent, multiplying is faster and closer than a logarithm."""


@function
def power(x: Expr, y: Expr) -> Expr:
    logarithm = log(abs(x))
    # Where either factor of y * log|x| is zero the result is 1, even if the other is infinite or
    # NaN, so that other must not reach the product. The exception is -1 to the power of NaN.
    nan_or_zero = select(x < 0, select(is_nan(y), y, 0), 0)
    size = exp(_if_zero(logarithm, nan_or_zero, y) * _if_zero(y, 0, logarithm))
    if_whole_y = select(_fraction(y * 0.5) > 0, -size, size)
    if_fractional_y = select(x > -math.inf, select(x < 0, math.nan, size), size)
    if_negative_x = select(_fraction(y) > 0, if_fractional_y, if_whole_y)
    return select(has_sign_bit(x), if_negative_x, size)


def fixed_power(x: Expr, y: float) -> Expr:
    """For an exponent that is known at build time."""
    if y == 0:
        return select(is_nan(x), 1, 1)  # Always 1, but still a function of x.
    if y.is_integer() and abs(y) <= MOST_FACTORS:
        return _whole_power(x if y > 0 else 1 / x, int(abs(y)))
    if abs(y) == 0.5:
        # Unlike sqrt, pow gives inf for -inf, and 0 for -0.
        root = abs(sqrt(select(x > -math.inf, x, abs(x))))
        return root if y > 0 else 1 / root
    return power(x, y)


@function
def hypot(x: Expr, y: Expr) -> Expr:
    """Sides whose squares would be out of range are scaled by a power of two, which is exact."""
    bias = FORMATS[x.dtype].exponent_bias
    limit, factor = 2.0 ** (2 * bias // 5), 2.0 ** (3 * bias // 4)
    x, y = abs(x), abs(y)
    longer = select(x < y, y, x)
    scale = select(longer > limit, 1 / factor, select(longer < 1 / limit, factor, 1))
    undo = select(longer > limit, factor, select(longer < 1 / limit, 1 / factor, 1))
    a, b = x * scale, y * scale
    length = sqrt(multiply_add(a, a, b * b)) * undo
    # An infinite side decides the length, even if the other is NaN.
    return select(equal(x, math.inf), x, select(equal(y, math.inf), y, length))


def _whole_power(x: Expr, count: int) -> Expr:
    if count == 1:
        return x
    half = _whole_power(x, count // 2)
    return half * half * x if count % 2 else half * half


def _if_zero(x: Expr, then: Term, otherwise: Term) -> Expr:
    return select(abs(x) > 0, otherwise, select(is_nan(x), otherwise, then))


def _fraction(x: Expr) -> Expr:
    """The distance to a neighbouring whole number, which is 0 only if x is whole."""
    # From here on every float is whole, so adding this and taking it off again rounds.
    all_whole = 2.0 ** FORMATS[x.dtype].fraction_bits
    size = abs(x)
    size = select(size < all_whole, size, 0)
    return abs(size + all_whole - all_whole - size)
