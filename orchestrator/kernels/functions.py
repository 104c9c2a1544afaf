"""The activations as formulas: no branches, no tables and no libm."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.kernels.formula import Formula, at_least, at_most, if_less, multiply_add
from orchestrator.kernels.polynomials import PI, approximate

_LN2 = Decimal(2).ln()
_HALF_LN2 = 0.3466


class _Precision(NamedTuple):
    fraction_bits: int
    exponent_bias: int
    exp_degree: int
    tanh_saturates: float
    tail_degree: int
    tail_ends: float
    """From here on, the normal distribution's tail is lost in rounding."""


_PRECISIONS = {
    DType.F32: _Precision(23, 127, 4, 9.5, 7, 6.0),
    DType.F64: _Precision(52, 1023, 10, 19.5, 19, 8.75),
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


def _split_exp(x: Formula, dtype: DType) -> tuple[Formula, Formula]:
    """e^x as power * (1 + rest), for an x whose power of two has an exponent field."""
    precision = _PRECISIONS[dtype]
    # Adding this rounds to a whole number, and leaves its biased value in the lowest bits.
    shifter = 1.5 * 2**precision.fraction_bits + precision.exponent_bias
    shifted = multiply_add(x, float(1 / _LN2), shifter)
    exponent = shifted - shifter
    # The leading part has so few bits that its product with the exponent is exact.
    scale = 2 ** (precision.fraction_bits // 2)
    leading = Decimal(round(_LN2 * scale)) / scale
    r = multiply_add(exponent, float(leading - _LN2), multiply_add(exponent, float(-leading), x))
    curve = approximate(_exp_curve, r, -_HALF_LN2, _HALF_LN2, precision.exp_degree)
    return shifted << precision.fraction_bits, multiply_add(r * r, curve, r)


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
