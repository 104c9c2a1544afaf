"""The activations, erf, exp and log as formulas: no branches, no tables and no libm."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.kernels.formula import Formula, at_least, at_most, if_less, if_nan, multiply_add
from orchestrator.kernels.polynomials import PI, approximate

_LN2 = Decimal(2).ln()
_HALF_LN2 = 0.3466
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
    limit = _PRECISIONS[dtype].tanh_saturates
    x = at_most(at_least(x, -limit), limit)
    power, rest = _split_exp(x + x, dtype)
    numerator = multiply_add(power, rest, power - 1)
    return numerator / (numerator + 2)


def sigmoid(x: Formula, dtype: DType) -> Formula:
    """At the upper limit the power of two is infinite, and so the result is 0."""
    bias, ln2 = _PRECISIONS[dtype].exponent_bias, float(_LN2)
    power, rest = _split_exp(at_most(at_least(x * -1, (1 - bias) * ln2), (bias + 1) * ln2), dtype)
    return 1 / multiply_add(power, rest + 1, 1)


def gelu(x: Formula, dtype: DType) -> Formula:
    size = abs(x)
    shortfall = size * _normal_tail(size, dtype)
    return at_least(x, 0) - if_less(size, _PRECISIONS[dtype].tail_ends, shortfall, 0)


ACTIVATIONS: dict[str, Callable[[Formula, DType], Formula]] = {
    function.__name__: function for function in (relu, tanh, sigmoid, gelu)
}


def elu(x: Formula, alpha: float, dtype: DType) -> Formula:
    limit = 2 * _PRECISIONS[dtype].tanh_saturates
    power, rest = _split_exp(at_most(at_least(x, -limit), 0), dtype)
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
    near = x * approximate(_erf_curve, x * x, 0, 1, precision.erf_degree)
    tail = _normal_tail(at_most(abs(x) * math.sqrt(2), precision.tail_ends), dtype)
    far = multiply_add(tail, -2, 1)
    return if_less(1, abs(x), if_less(x, 0, -far, far), near)


def exp(x: Formula, dtype: DType) -> Formula:
    """The power of two comes in two factors, so that the last product overflows, or rounds to a
    subnormal number, just where e^x does."""
    precision, ln2 = _PRECISIONS[dtype], float(_LN2)
    bias, bits = precision.exponent_bias, precision.fraction_bits
    x = at_most(at_least(x, -(bias + bits + 2) * ln2), (bias + 2) * ln2)
    shifted, rest = _reduce_exp(x, dtype)
    half = multiply_add(x, float(1 / _LN2 / 2), _shifter(dtype))
    first, second = half << bits, (shifted - half + _shifter(dtype)) << bits
    return multiply_add(first, rest, first) * second


def log(x: Formula, dtype: DType) -> Formula:
    """With x = 2^exponent * (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s)."""
    precision = _PRECISIONS[dtype]
    bias, bits = precision.exponent_bias, precision.fraction_bits
    tiny = 2.0 ** (1 - bias)
    normal = if_less(x, tiny, x * 2.0**bits, x)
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
    return log(total, dtype) + (x - (total - 1)) / total


def _erf_curve(z: Decimal) -> Decimal:
    """erf(x) / x, where z is x^2."""
    return 2 / PI.sqrt() * sum((-z) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(50))


def _log_curve(z: Decimal) -> Decimal:
    s = z.sqrt()
    return (((1 + s) / (1 - s)).ln() / s - 2) / z


def _shifter(dtype: DType) -> float:
    """Adding this rounds to a whole number, and leaves its biased value in the lowest bits."""
    precision = _PRECISIONS[dtype]
    return 1.5 * 2.0**precision.fraction_bits + precision.exponent_bias


def _split_ln2(dtype: DType) -> tuple[float, float]:
    """The leading part has so few bits that its product with an exponent is exact."""
    scale = 2 ** (_PRECISIONS[dtype].fraction_bits // 2)
    leading = Decimal(round(_LN2 * scale)) / scale
    return float(leading), float(_LN2 - leading)


def _split_exp(x: Formula, dtype: DType) -> tuple[Formula, Formula]:
    """e^x as power * (1 + rest), for an x whose power of two has an exponent field."""
    shifted, rest = _reduce_exp(x, dtype)
    return shifted << _PRECISIONS[dtype].fraction_bits, rest


def _reduce_exp(x: Formula, dtype: DType) -> tuple[Formula, Formula]:
    """e^x as 2^exponent * (1 + rest); the exponent comes with the shifter added."""
    shifted = multiply_add(x, float(1 / _LN2), _shifter(dtype))
    exponent = shifted - _shifter(dtype)
    leading, trailing = _split_ln2(dtype)
    r = multiply_add(exponent, -trailing, multiply_add(exponent, -leading, x))
    curve = approximate(_exp_curve, r, -_HALF_LN2, _HALF_LN2, _PRECISIONS[dtype].exp_degree)
    return shifted, multiply_add(r * r, curve, r)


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
