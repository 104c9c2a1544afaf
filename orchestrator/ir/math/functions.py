"""The activations, erf, exp and log as formulas: no branches, no tables and no libm.

Both arms of a selection are computed, so neither may divide by zero or make a NaN, whatever number
the argument is. No step relies on rounding to the nearest.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Formula, at_least, at_most, if_less, if_nan, multiply_add
from orchestrator.ir.math.polynomials import PI, approximate, fit, polynomial

_LN2 = Decimal(2).ln()
_LARGEST_REMAINDER = 0.347
"""Half of ln 2, and what rounding the quotient may add."""
_LARGEST_S_SQUARED = 0.02944


class _Precision(NamedTuple):
    fraction_bits: int
    exponent_bias: int
    exp_degree: int
    log_degree: int
    tanh_saturates: float
    tail_degree: int
    tail_ends: float
    """From here on, the normal distribution's tail is lost in rounding."""
    erf_degree: int
    softplus_degree: int


_PRECISIONS = {
    DType.F32: _Precision(23, 127, 4, 2, 9.5, 7, 6.0, 6, 4),
    DType.F64: _Precision(52, 1023, 10, 6, 19.5, 19, 8.75, 12, 10),
}


def relu(x: Formula, _: DType) -> Formula:
    return at_least(x, 0)


def tanh(x: Formula, dtype: DType) -> Formula:
    """(e^2x - 1) / (e^2x + 1), with the subtraction done before it can cancel."""
    x = at_most(at_least(x, _expm1_saturates(dtype) / 2), _PRECISIONS[dtype].tanh_saturates)
    power, rest = _split_exp(x, dtype, scale=2)
    half_numerator = multiply_add(power, rest, multiply_add(power, 0.5, -0.5))
    return half_numerator / (half_numerator + 1)


def sigmoid(x: Formula, dtype: DType) -> Formula:
    """At the upper limit the power of two is infinite, and so the result is 0."""
    bias, ln2 = _PRECISIONS[dtype].exponent_bias, float(_LN2)
    x = at_most(at_least(x, -(bias + 1) * ln2), (bias - 1) * ln2)
    power, rest = _split_exp(x, dtype, scale=-1)
    return 1 / multiply_add(power, 1 - rest, 1)


def gelu(x: Formula, dtype: DType) -> Formula:
    """max(x, 0) - |x| * tail(|x|). Where the tail has ended, a size of 0 takes nothing off."""
    size = abs(x)
    size = if_less(size, _PRECISIONS[dtype].tail_ends, size, 0)
    return at_least(x, 0) - size * _normal_tail(size, dtype)


ACTIVATIONS: dict[str, Callable[[Formula, DType], Formula]] = {
    function.__name__: function for function in (relu, tanh, sigmoid, gelu)
}


def elu(x: Formula, alpha: float, dtype: DType) -> Formula:
    power, rest = _split_exp(at_most(at_least(x, _expm1_saturates(dtype)), 0), dtype)
    return if_less(x, 0, multiply_add(power, rest, power - 1) * alpha, x)


def softplus(x: Formula, dtype: DType) -> Formula:
    """max(x, 0) + log(1 + f) with f = e^-|x|, whose logarithm is found as in `log`."""
    f = exp(-abs(x), dtype)
    s = f / (f + 2)
    z = s * s
    curve = approximate(_log_curve, z, 0, 1 / 9, _PRECISIONS[dtype].softplus_degree)
    return at_least(x, 0) + multiply_add(s, multiply_add(z, curve, -f), f)


def erf(x: Formula, dtype: DType) -> Formula:
    """Near zero, taking the tail from 1 would cancel."""
    precision = _PRECISIONS[dtype]
    size = at_most(abs(x), precision.tail_ends / math.sqrt(2))
    near = x * approximate(_erf_curve, size * size, 0, 1, precision.erf_degree)
    tail = _normal_tail(size * math.sqrt(2), dtype)
    far = multiply_add(tail, -2, 1)
    return if_less(1, size, if_less(x, 0, -far, far), near)


def exp(x: Formula, dtype: DType) -> Formula:
    """The power of two comes in two factors, so that the last product overflows, or rounds to a
    subnormal number, just where e^x does. At the limits both factors are 0, or both infinite."""
    precision, ln2 = _PRECISIONS[dtype], float(_LN2)
    bias, bits = precision.exponent_bias, precision.fraction_bits
    x = at_most(at_least(x, -2 * bias * ln2), 2 * (bias + 1) * ln2)
    _, exponent, r = _reduce_exp(x, dtype)
    curve = _exp_polynomial(r, dtype)
    shifter = _shifter(dtype, places=0)
    half = multiply_add(exponent, 0.5, shifter)
    first, second = half << bits, (exponent - half + 2 * shifter) << bits
    return multiply_add(multiply_add(curve, r, 1), r, 1) * first * second


def log(x: Formula, dtype: DType) -> Formula:
    """With x = 2^exponent * (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s)."""
    precision = _PRECISIONS[dtype]
    bias, bits = precision.exponent_bias, precision.fraction_bits
    tiny = 2.0 ** (1 - bias)
    normal = x * if_less(x, tiny, 2.0**bits, 1)
    field = ((normal >> bits) | 2.0**bits) - 2.0**bits
    exponent = field - if_less(x, tiny, bias + bits, bias)
    # Shifting out and back clears the sign and the exponent field.
    above = 8 * dtype.size - bits
    mantissa = ((normal << above) >> above) | 1.0
    f = if_less(math.sqrt(2), mantissa, mantissa * 0.5, mantissa) - 1
    exponent = if_less(math.sqrt(2), mantissa, exponent + 1, exponent)
    s = f / (f + 2)
    z = s * s
    curve = approximate(_log_curve, z, 0, _LARGEST_S_SQUARED, precision.log_degree)
    leading, trailing = _split_ln2(dtype)
    small = multiply_add(s, multiply_add(z, curve, -f), exponent * trailing)
    finite = multiply_add(exponent, leading, f + small)
    not_positive = if_less(x, 0, math.nan, if_nan(x, x, -math.inf))
    return if_less(0, x, if_less(x, math.inf, finite, x), not_positive)


def log1p(x: Formula, dtype: DType) -> Formula:
    """For a finite x from 0 up. The second term is what rounding the sum has lost."""
    total = x + 1
    corrected = log(total, dtype) + (x - (total - 1)) / total
    # Where the sum of a tiny x rounds up, those two terms cancel.
    return if_less(x, 2.0 ** -_PRECISIONS[dtype].fraction_bits, x, corrected)


def _erf_curve(z: Decimal) -> Decimal:
    """erf(x) / x, where z is x^2."""
    return 2 / PI.sqrt() * sum((-z) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(50))


def _log_curve(z: Decimal) -> Decimal:
    s = z.sqrt()
    return (((1 + s) / (1 - s)).ln() / s - 2) / z


def _shifter(dtype: DType, places: int) -> float:
    """Adding this rounds to so many binary places, and leaves the biased whole part in the bits
    above them."""
    precision = _PRECISIONS[dtype]
    return 1.5 * 2.0 ** (precision.fraction_bits - places) + precision.exponent_bias


def _expm1_saturates(dtype: DType) -> float:
    """From here down, e^x - 1 rounds to -1. It lies just above a multiple of ln 2, so that the
    rest is positive, and rounding down cannot pass -1."""
    return 0.01 - (_PRECISIONS[dtype].fraction_bits + 2) * float(_LN2)


def _split_ln2(dtype: DType) -> tuple[float, float]:
    """The leading part has so few bits that its product with an exponent is exact."""
    scale = 2 ** (_PRECISIONS[dtype].fraction_bits // 2)
    leading = Decimal(round(_LN2 * scale)) / scale
    return float(leading), float(_LN2 - leading)


def _split_exp(x: Formula, dtype: DType, scale: int = 1) -> tuple[Formula, Formula]:
    """e^(scale * x) as power * (1 + scale * rest), where the power of two has an exponent field.
    A scale of ±2^n goes into the constants, and costs neither an operation nor a rounding."""
    power, _, r = _reduce_exp(x, dtype, scale)
    return power, multiply_add(r * r, _exp_polynomial(r, dtype, scale), r)


def _reduce_exp(x: Formula, dtype: DType, scale: int = 1) -> tuple[Formula, Formula, Formula]:
    """2^n, n and a small r, with e^(scale * x) = 2^n * e^(scale * r).

    n must be the nearest whole number in every rounding mode. So the addition of the shifter keeps
    some binary places, a half is added with it, and a mask then cuts those places off.
    """
    whole_bits = _PRECISIONS[dtype].fraction_bits // 2
    shifter = _shifter(dtype, places=_PRECISIONS[dtype].fraction_bits - whole_bits)
    # This number has the shifter's exponent, and ones in all bits of the whole part.
    mask = 2.0 ** (whole_bits + 1) - 1
    shifted = multiply_add(x, float(scale / _LN2), shifter + 0.5) & mask
    exponent = shifted - shifter
    leading, trailing = _split_ln2(dtype)
    r = multiply_add(exponent, -trailing / scale, multiply_add(exponent, -leading / scale, x))
    return shifted << whole_bits, exponent, r


def _exp_polynomial(r: Formula, dtype: DType, scale: int = 1) -> Formula:
    """The p of e^(scale * r) = 1 + scale * (r + r^2 * p)."""
    reach, degree = _LARGEST_REMAINDER, _PRECISIONS[dtype].exp_degree
    coefficients = fit(_exp_curve, -reach, reach, degree)
    return polynomial([each * scale ** (1 + n) for n, each in enumerate(coefficients)], r)


def _exp_curve(r: Decimal) -> Decimal:
    return (r.exp() - 1 - r) / (r * r)


def _normal_tail(x: Formula, dtype: DType) -> Formula:
    """The chance that a standard normal value exceeds x, for x from 0 to `tail_ends`."""
    precision = _PRECISIONS[dtype]
    power, rest = _split_exp(x * x * -0.5, dtype)
    end = (precision.tail_ends - 4) / (precision.tail_ends + 4)
    ratio = approximate(_tail_ratio, (x - 4) / (x + 4), -1, end, precision.tail_degree)
    return multiply_add(power, rest, power) * ratio


def _tail_ratio(t: Decimal) -> Decimal:
    """The tail at x over e^(-x^2 / 2), which is nearly a polynomial in t = (x - 4) / (x + 4)."""
    x = 4 * (1 + t) / (1 - t)
    series, term = Decimal(0), x
    for odd in range(3, 999, 2):
        series, term = series + term, term * x * x / odd
    return (x * x / 2).exp() / 2 - series / (2 * PI).sqrt()
