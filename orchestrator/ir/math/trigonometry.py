"""sin, cos and atan.

An angle is q quarter turns and a remainder r, with an even q for the sine and an odd one for the
cosine, so that both are ±sin(r). Cody and Waite's reduction finds r: q and π/2 are cut into pieces
so short that their products are exact.
"""

import math
from decimal import Decimal, localcontext
from functools import cache

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, function, multiply_add, select
from orchestrator.ir.math.floats import FORMATS
from orchestrator.ir.math.ordering import at_least
from orchestrator.ir.math.polynomials import PI, approximate
from orchestrator.ir.math.rounding import small_floor

LARGEST_ANGLE = {DType.F32: 2.0**22, DType.F64: 2.0**50}
"""Beyond it, neighbouring floats are a good part of a radian apart, and the result is NaN."""

_LARGEST_REMAINDER = 2.3
"""π/2, plus what rounding the quotient of the largest angle may add."""
_PIECES = 4
_SINE_DEGREE = {DType.F32: 5, DType.F64: 10}
_ATAN_DEGREE = {DType.F32: 9, DType.F64: 21}


@function
def sin(x: Expr) -> Expr:
    return _sine(x, added_quarter_turns=0)


@function
def cos(x: Expr) -> Expr:
    return _sine(x, added_quarter_turns=1)


@function
def atan(x: Expr) -> Expr:
    """Above 1 it is π/2 - atan(1 / x)."""
    size = abs(x)
    t = select(size > 1, 1 / at_least(size, 1), size)
    z = t * t
    angle = multiply_add(approximate(_exact_atan, z, 0, 1, _ATAN_DEGREE[x.dtype]), z * t, t)
    angle = select(size > 1, math.pi / 2 - angle, angle)
    return select(x < 0, -angle, angle)


def _sine(x: Expr, added_quarter_turns: int) -> Expr:
    dtype = x.dtype
    is_too_large = abs(x) > LARGEST_ANGLE[dtype]
    x = select(is_too_large, 0, x)
    half_turns = small_floor(multiply_add(x, 1 / math.pi, 0.5 + added_quarter_turns / 2))
    q = multiply_add(half_turns, 2, -added_quarter_turns)
    unit = 2.0 ** _piece_bits(dtype)
    high = small_floor(multiply_add(q, 1 / unit, 0.5)) * unit
    r, low = x, q - high
    for piece in _quarter_turn_pieces(dtype):
        r = multiply_add(low, -piece, multiply_add(high, -piece, r))
    z = r * r
    series = approximate(_exact_sine, z, 0, _LARGEST_REMAINDER**2, _SINE_DEGREE[dtype])
    sine = multiply_add(series, z * r, r)
    is_odd = small_floor(half_turns * 0.5) * 2 < half_turns
    return select(is_too_large, math.nan, select(is_odd, -sine, sine))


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


def _exact_atan(z: Decimal) -> Decimal:
    """(atan(t) - t) / t^3, where z is t^2. Euler's series converges for every t."""
    total, term = Decimal(0), 1 / (1 + z)
    for n in range(1, 200):
        total, term = total + term, term * 2 * n * z / ((2 * n + 1) * (1 + z))
    return (total - 1) / z
