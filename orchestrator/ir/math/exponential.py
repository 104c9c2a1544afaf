"""exp, and the range reduction that the activations share with it.

e^x = 2^n * e^r, where n is the whole number nearest to x / ln 2. The power of two is written
straight into a float's exponent field, and e^r comes from a polynomial, since r is small.
No step relies on rounding to the nearest, so the results hold in every rounding mode.
"""

from decimal import Decimal
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, Term, bitcast, function, multiply_add
from orchestrator.ir.math.floats import FORMATS, bits, bits_of
from orchestrator.ir.math.ordering import at_least, at_most
from orchestrator.ir.math.polynomials import fit, polynomial

LN2 = Decimal(2).ln()

_LARGEST_REMAINDER = 0.347
"""Half of ln 2, plus what rounding the quotient may add."""
_DEGREE = {DType.F32: 4, DType.F64: 10}


class _Reduced(NamedTuple):
    """e^(scale * x) = power * e^(scale * remainder), where power = 2^exponent."""

    power: Expr
    exponent: Expr
    remainder: Expr


@function
def exp(x: Expr) -> Expr:
    """2^n is applied as two factors. The last product then overflows, or rounds to a subnormal
    number, just where e^x does. At the limits of x both factors are 0, or both infinite."""
    dtype, ln2 = x.dtype, float(LN2)
    fraction_bits, bias = FORMATS[dtype]
    x = at_most(at_least(x, -2 * bias * ln2), 2 * (bias + 1) * ln2)
    _, exponent, r = _reduce(x)
    magic = _magic_number(dtype, binary_places=0)
    half = multiply_add(exponent, 0.5, magic)
    other_half = exponent - half + 2 * magic
    first, second = (bitcast(bits(each) << fraction_bits, dtype) for each in (half, other_half))
    return multiply_add(multiply_add(_polynomial(r), r, 1), r, 1) * first * second


def split_exp(x: Expr, scale: int = 1) -> tuple[Expr, Expr]:
    """`power` and `rest`, with e^(scale * x) = power * (1 + scale * rest).

    The caller can take 1 off without cancellation. It must bound x so that `power` fits the
    exponent field. A scale of ±2^n goes into the constants, and costs no operation or rounding.
    """
    power, _, r = _reduce(x, scale)
    return power, multiply_add(r * r, _polynomial(r, scale), r)


def split_exp_in_few_steps(x: Expr, scale: int = 1) -> tuple[Expr, Expr]:
    """The same with the terms in pairs, as in Estrin's scheme. That makes a shorter chain."""
    power, _, r = _reduce(x, scale)
    coefficients = _coefficients(x.dtype, scale)
    pairs: list[Term] = [
        multiply_add(r, coefficients[n + 1], each) if coefficients[n + 1 :] else each
        for n, each in enumerate(coefficients)
        if n % 2 == 0
    ]
    square, (first, *others, last) = r * r, pairs
    for each in reversed(others):
        last = multiply_add(square, last, each)
    return power, multiply_add(square * square, last, multiply_add(square, first, r))


def expm1_saturates_at(dtype: DType) -> float:
    """From here down, e^x - 1 rounds to -1. The point lies just above a multiple of ln 2, which
    makes the remainder positive, so that rounding down cannot give less than -1."""
    return 0.01 - (FORMATS[dtype].fraction_bits + 2) * float(LN2)


def split_ln2(dtype: DType) -> tuple[float, float]:
    """ln 2 as a sum. The first part has so few bits that its product with an exponent is exact."""
    scale = 2 ** (FORMATS[dtype].fraction_bits // 2)
    leading = Decimal(round(LN2 * scale)) / scale
    return float(leading), float(LN2 - leading)


def _magic_number(dtype: DType, binary_places: int) -> float:
    """Adding this to a small number rounds it to so many binary places. The bits above those
    places then hold its whole part plus the exponent's bias."""
    fraction_bits, bias = FORMATS[dtype]
    return 1.5 * 2.0 ** (fraction_bits - binary_places) + bias


def _reduce(x: Expr, scale: int = 1) -> _Reduced:
    """The exponent must be the nearest whole number in every rounding mode. So this adds a half,
    keeps some binary places while it adds the magic number, and then masks those places off."""
    dtype, fraction_bits = x.dtype, FORMATS[x.dtype].fraction_bits
    whole_bits = fraction_bits // 2
    magic = _magic_number(dtype, binary_places=fraction_bits - whole_bits)
    # This number has the magic number's exponent, and ones in all bits of the whole part.
    mask = bits_of(2.0 ** (whole_bits + 1) - 1, dtype)
    rounded = bits(multiply_add(x, float(scale / LN2), magic + 0.5)) & mask
    exponent = bitcast(rounded, dtype) - magic
    leading, trailing = split_ln2(dtype)
    remainder = multiply_add(exponent, -leading / scale, x)
    remainder = multiply_add(exponent, -trailing / scale, remainder)
    return _Reduced(bitcast(rounded << whole_bits, dtype), exponent, remainder)


def _polynomial(r: Expr, scale: int = 1) -> Expr:
    """The p of e^(scale * r) = 1 + scale * (r + r^2 * p)."""
    return polynomial(_coefficients(r.dtype, scale), r)


def _coefficients(dtype: DType, scale: int) -> list[float]:
    fitted = fit(_exact_p, -_LARGEST_REMAINDER, _LARGEST_REMAINDER, _DEGREE[dtype])
    return [each * scale ** (1 + n) for n, each in enumerate(fitted)]


def _exact_p(r: Decimal) -> Decimal:
    return (r.exp() - 1 - r) / (r * r)
