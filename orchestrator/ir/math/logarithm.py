"""log and log1p.

x = 2^exponent * (1 + f), with 1 + f between 1 / sqrt(2) and sqrt(2). With s = f / (2 + f),
log(1 + f) = 2 atanh(s), which is close to a short polynomial in s^2.
"""

import math
from decimal import Decimal

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, bitcast, function, is_nan, multiply_add, select
from orchestrator.ir.math.exponential import split_ln2
from orchestrator.ir.math.floats import FORMATS, bits, bits_of
from orchestrator.ir.math.polynomials import approximate

_LARGEST_S_SQUARED = 0.02944
_DEGREE = {DType.F32: 2, DType.F64: 6}


@function
def log(x: Expr) -> Expr:
    exponent, mantissa = _frexp(x)
    f = select(mantissa > math.sqrt(2), mantissa * 0.5, mantissa) - 1
    exponent = select(mantissa > math.sqrt(2), exponent + 1, exponent)
    s, correction = log1p_terms(f, _LARGEST_S_SQUARED, _DEGREE[x.dtype])
    leading, trailing = split_ln2(x.dtype)
    small_terms = multiply_add(s, correction, exponent * trailing)
    if_finite = multiply_add(exponent, leading, f + small_terms)
    if_not_positive = select(x < 0, math.nan, select(is_nan(x), x, -math.inf))
    return select(x > 0, select(x < math.inf, if_finite, x), if_not_positive)


@function
def log1p(x: Expr) -> Expr:
    """For a finite x from 0 up."""
    total = x + 1
    lost_in_rounding = x - (total - 1)
    corrected = log(total) + lost_in_rounding / total
    # Where a tiny x makes the sum round up, those two terms cancel.
    return select(x < 2.0 ** -FORMATS[x.dtype].fraction_bits, x, corrected)


def log1p_terms(f: Expr, largest_s_squared: float, degree: int) -> tuple[Expr, Expr]:
    """s and `correction`, with log(1 + f) = f + s * correction."""
    s = f / (f + 2)
    z = s * s
    return s, multiply_add(z, approximate(_exact_series, z, 0, largest_s_squared, degree), -f)


def _frexp(x: Expr) -> tuple[Expr, Expr]:
    """The exponent of a positive x, and its mantissa from 1 to 2. Both come as floats."""
    dtype = x.dtype
    fraction_bits, bias = FORMATS[dtype]
    is_subnormal = x < 2.0 ** (1 - bias)
    normal = bits(x * select(is_subnormal, 2.0**fraction_bits, 1))
    # The last bits of this number count ones, so an integer that is put there becomes a float.
    magic = 2.0**fraction_bits
    exponent_field = bitcast((normal >> fraction_bits) | bits_of(magic, dtype), dtype) - magic
    exponent = exponent_field - select(is_subnormal, bias + fraction_bits, bias)
    # Shifting out and back clears the sign and the exponent field.
    upper_bits = 8 * dtype.size - fraction_bits
    fraction = (normal << upper_bits) >> upper_bits
    return exponent, bitcast(fraction | bits_of(1, dtype), dtype)


def _exact_series(z: Decimal) -> Decimal:
    """(2 atanh(s) / s - 2) / z, where z is s^2."""
    s = z.sqrt()
    return (((1 + s) / (1 - s)).ln() / s - 2) / z
