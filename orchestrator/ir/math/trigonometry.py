"""sin, cos, tan and their inverses.

An angle is q quarter turns and a remainder r, with an even q for the sine and an odd one for the
cosine, so that both are ±sin(r). Cody and Waite's reduction finds r: q and π/2 are cut into pieces
so short that their products are exact. The tangent takes the nearest q, even or odd.
"""

import math
from decimal import Decimal, localcontext
from functools import cache

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, equal, function, multiply_add, select, sqrt
from orchestrator.ir.math.floats import FORMATS, has_sign_bit, with_sign_of
from orchestrator.ir.math.ordering import at_least
from orchestrator.ir.math.polynomials import PI, approximate
from orchestrator.ir.math.rounding import small_floor

LARGEST_ANGLE = {DType.F32: 2.0**22, DType.F64: 2.0**50}
"""Beyond it, neighbouring floats are a good part of a radian apart, and the result is NaN."""

_LARGEST_REMAINDER = 2.3
"""π/2, plus what rounding the quotient of the largest angle may add."""
_LARGEST_TAN_REMAINDER = 1.4
"""π/4, plus the same."""
_PIECES = 4
_SINE_DEGREE = {DType.F32: 5, DType.F64: 10}
_COTANGENT_DEGREE = {DType.F32: 5, DType.F64: 12}
_ASIN_DEGREE = {DType.F32: 5, DType.F64: 12}
_ATAN_DEGREE = {DType.F32: 9, DType.F64: 21}


@function
def sin(x: Expr) -> Expr:
    return _sine(x, added_quarter_turns=0)


@function
def cos(x: Expr) -> Expr:
    return _sine(x, added_quarter_turns=1)


@function
def tan(x: Expr) -> Expr:
    """tan(r) for an even q, and -cot(r) for an odd one. Both come from r cot(r), which has no pole
    nearby, and so is close to a short polynomial."""
    is_too_large = abs(x) > LARGEST_ANGLE[x.dtype]
    angle = select(is_too_large, 0, x)
    q = small_floor(multiply_add(angle, 2 / math.pi, 0.5))
    r = _remainder(angle, q)
    z, degree = r * r, _COTANGENT_DEGREE[x.dtype]
    series = approximate(_exact_cotangent, z, 0, _LARGEST_TAN_REMAINDER**2, degree)
    r_cot_r, is_odd = multiply_add(series, z, 1), _is_odd(q)
    tangent = select(is_odd, -r_cot_r, r) / select(is_odd, r, r_cot_r)
    # The reduction loses the sign of a zero.
    return select(is_too_large, math.nan, select(equal(x, 0), x, tangent))


@function
def asin(x: Expr) -> Expr:
    """Above 1/2 it is π/2 - acos(x)."""
    size = abs(x)
    z, is_large = _asin_square(size), size > 0.5
    start = select(is_large, math.pi / 2, 0)
    return with_sign_of(x, _plus_asin(start, select(is_large, sqrt(z) * -2, size), z))


@function
def acos(x: Expr) -> Expr:
    """Within ±1/2 it is π/2 - asin(x), and below that π - acos(-x)."""
    size = abs(x)
    z, is_large = _asin_square(size), size > 0.5
    start = select(is_large, select(x < 0, math.pi, 0), math.pi / 2)
    multiple = select(is_large, sqrt(z) * select(x < 0, -2, 2), -x)
    # Rounding downward would make acos(1) a negative zero.
    return abs(_plus_asin(start, multiple, z))


@function
def atan(x: Expr) -> Expr:
    """Above 1 it is π/2 - atan(1 / x)."""
    size = abs(x)
    angle = _small_atan(select(size > 1, 1 / at_least(size, 1), size))
    angle = select(size > 1, math.pi / 2 - angle, angle)
    return select(x < 0, -angle, angle)


@function
def atan2(y: Expr, x: Expr) -> Expr:
    """The shorter side is divided by the longer, so that the ratio cannot overflow."""
    rise, run = abs(y), abs(x)
    is_steep, is_tied = rise > run, equal(rise, run)
    # Two zeros or two infinities must not reach the division.
    shorter = select(is_tied, select(run > 0, 1, 0), select(is_steep, run, rise))
    longer = select(is_tied, 1, select(is_steep, rise, run))
    angle = _small_atan(shorter / longer)
    angle = select(is_steep, math.pi / 2 - angle, angle)
    return with_sign_of(y, select(has_sign_bit(x), math.pi - angle, angle))


def _small_atan(t: Expr) -> Expr:
    """For a t from 0 to 1."""
    z = t * t
    return multiply_add(approximate(_exact_atan, z, 0, 1, _ATAN_DEGREE[t.dtype]), z * t, t)


def _asin_square(size: Expr) -> Expr:
    """The square of the t whose arcsine is needed. Up to 1/2, t is the size itself. Above that,
    acos(size) is 2 asin(t) for this square, which is exact, and negative beyond 1."""
    return select(size > 0.5, (1 - size) * 0.5, size * size)


def _plus_asin(start: Expr, multiple: Expr, z: Expr) -> Expr:
    """start + k asin(t), where `multiple` is k t, and z is t^2."""
    series = approximate(_exact_asin, z, 0, 0.25, _ASIN_DEGREE[z.dtype])
    # The two large terms are added first, since their sum is exact where they cancel.
    return multiply_add(series, z * multiple, start + multiple)


def _sine(x: Expr, added_quarter_turns: int) -> Expr:
    dtype = x.dtype
    is_too_large = abs(x) > LARGEST_ANGLE[dtype]
    x = select(is_too_large, 0, x)
    half_turns = small_floor(multiply_add(x, 1 / math.pi, 0.5 + added_quarter_turns / 2))
    r = _remainder(x, multiply_add(half_turns, 2, -added_quarter_turns))
    z = r * r
    series = approximate(_exact_sine, z, 0, _LARGEST_REMAINDER**2, _SINE_DEGREE[dtype])
    sine = multiply_add(series, z * r, r)
    return select(is_too_large, math.nan, select(_is_odd(half_turns), -sine, sine))


def _remainder(x: Expr, q: Expr) -> Expr:
    """What is left of x after q quarter turns."""
    unit = 2.0 ** _piece_bits(x.dtype)
    high = small_floor(multiply_add(q, 1 / unit, 0.5)) * unit
    r, low = x, q - high
    for piece in _quarter_turn_pieces(x.dtype):
        r = multiply_add(low, -piece, multiply_add(high, -piece, r))
    return r


def _is_odd(whole: Expr) -> Expr:
    return small_floor(whole * 0.5) * 2 < whole


def _piece_bits(dtype: DType) -> int:
    return (FORMATS[dtype].fraction_bits + 1) // 2


@cache
def _quarter_turn_pieces(dtype: DType) -> list[float]:
    """Their sum is π/2. All but the last have half of a float's bits."""
    pieces = []
    with localcontext(prec=60):
        rest = PI / 2
        for number in range(1, _PIECES):
            scale = 2 ** (number * _piece_bits(dtype) - 1)
            pieces.append(round(rest * scale) / scale)
            rest -= Decimal(pieces[-1])
    return [*pieces, float(rest)]


def _exact_sine(z: Decimal) -> Decimal:
    """(sin(r) - r) / r^3, where z is r^2."""
    return sum((-((-z) ** n) / math.factorial(2 * n + 3) for n in range(40)), Decimal(0))


def _exact_cotangent(z: Decimal) -> Decimal:
    """(r cot(r) - 1) / r^2, where z is r^2."""
    cosine = sum(((-z) ** n / math.factorial(2 * n) for n in range(40)), Decimal(0))
    return (cosine / (1 + z * _exact_sine(z)) - 1) / z


def _exact_asin(z: Decimal) -> Decimal:
    """(asin(t) - t) / t^3, where z is t^2."""
    terms = (z ** (n - 1) * math.comb(2 * n, n) / (4**n * (2 * n + 1)) for n in range(1, 100))
    return sum(terms, Decimal(0))


def _exact_atan(z: Decimal) -> Decimal:
    """(atan(t) - t) / t^3, where z is t^2. Euler's series converges for every t."""
    total, term = Decimal(0), 1 / (1 + z)
    for n in range(1, 200):
        total, term = total + term, term * 2 * n * z / ((2 * n + 1) * (1 + z))
    return (total - 1) / z
