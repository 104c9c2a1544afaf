"""erf and erfc, and the tail of the normal distribution that they share with gelu."""

import math
from decimal import Decimal

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, function, multiply_add, select
from orchestrator.ir.math.exponential import split_exp
from orchestrator.ir.math.ordering import at_most
from orchestrator.ir.math.polynomials import PI, approximate

TAIL_ENDS_AT = {DType.F32: 6.0, DType.F64: 8.75}
"""From here on, the tail is lost in rounding."""

_TAIL_DEGREE = {DType.F32: 7, DType.F64: 19}
_ERF_DEGREE = {DType.F32: 6, DType.F64: 12}


@function
def erf(x: Expr) -> Expr:
    """1 - 2 * tail would cancel near zero, so up to 1 a polynomial takes its place."""
    size = at_most(abs(x), TAIL_ENDS_AT[x.dtype] / math.sqrt(2))
    near_zero = x * approximate(_exact_erf_over_x, size * size, 0, 1, _ERF_DEGREE[x.dtype])
    far = multiply_add(normal_tail(size * math.sqrt(2)), -2, 1)
    return select(size > 1, select(x < 0, -far, far), near_zero)


@function
def erfc(x: Expr) -> Expr:
    """1 - erf(x). It is 0 from where the tail ends."""
    size, end = abs(x) * math.sqrt(2), TAIL_ENDS_AT[x.dtype]
    twice = select(size > end, 0, normal_tail(at_most(size, end)) * 2)
    return select(x < 0, 2 - twice, twice)


def normal_tail(x: Expr) -> Expr:
    """The chance that a standard normal value exceeds x, for x from 0 to `TAIL_ENDS_AT`."""
    power, rest = split_exp(x * x * -0.5)
    end = TAIL_ENDS_AT[x.dtype]
    t, largest_t = (x - 4) / (x + 4), (end - 4) / (end + 4)
    ratio = approximate(_exact_tail_ratio, t, -1, largest_t, _TAIL_DEGREE[x.dtype])
    return multiply_add(power, rest, power) * ratio


def _exact_erf_over_x(z: Decimal) -> Decimal:
    """erf(x) / x, where z is x^2."""
    return 2 / PI.sqrt() * sum((-z) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(50))


def _exact_tail_ratio(t: Decimal) -> Decimal:
    """The tail at x over e^(-x^2 / 2), which is nearly a polynomial in t = (x - 4) / (x + 4)."""
    x = 4 * (1 + t) / (1 - t)
    series, term = Decimal(0), x
    for odd in range(3, 999, 2):
        series, term = series + term, term * x * x / odd
    return (x * x / 2).exp() / 2 - series / (2 * PI).sqrt()
