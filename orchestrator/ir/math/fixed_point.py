"""Multiplying an i32 by multiplier * 2^(shift - 31), rounded twice as TFLite Micro does.

A positive shift comes first, and wraps around. The product with multiplier / 2^31 is rounded with
halves going up. A negative shift comes last, and rounds halves away from zero.
"""

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, Term, bitcast, constant, convert, equal, halving_add, select
from orchestrator.ir.math.ordering import at_least, at_most

LONGEST_SHIFT = 31
"""A longer one, in either direction, counts as this."""


def doubling_high_multiply(x: Expr, y: Expr) -> Expr:
    """x * y / 2^31 for any two i32, saturated. `multiply_fraction` is faster where it applies."""
    product = convert(x, DType.I64) * convert(y, DType.I64)
    high = convert((product + 2**30) >> 31, DType.I32)
    # Only the square of the least i32 wraps around, and nothing else gives this result.
    least, most = DType.I32.limits
    return select(equal(high, least), most, high)


def shifted_left(x: Expr, places: Expr) -> Expr:
    """By a product. For a shift of each lane, LLVM's SSE2 code may raise `invalid`."""
    power = constant(2**31, DType.U32) >> bitcast(31 - places, DType.U32)
    return x * bitcast(power, DType.I32)


def halve(x: Expr) -> Expr:
    """With halves going up, and no sum that could overflow."""
    return x - (x >> 1)


def lowered_if_negative(x: Expr) -> Expr:
    """One less below zero. Rounding this with halves going up rounds x away from zero."""
    return x + (x >> 31)


def rounding_shift(x: Expr, places_less_one: Term, offset: int = 0) -> Expr:
    """x / 2^places with halves going up, plus `offset`, which shares the addition that rounds.
    That addition must not overflow."""
    return halving_add(x >> places_less_one, 2 * offset + 1)


def rescale(x: Expr, multiplier: Expr, shift: Expr | int) -> Expr:
    """For any multiplier and shift."""
    if isinstance(shift, int):
        places = min(abs(shift), LONGEST_SHIFT)
        high = doubling_high_multiply(x << places if shift > 0 else x, multiplier)
        return halve(lowered_if_negative(high) >> places - 1) if shift < 0 else high
    shift = at_most(at_least(shift, -LONGEST_SHIFT), LONGEST_SHIFT)
    high = doubling_high_multiply(shifted_left(x, at_least(shift, 0)), multiplier)
    rounded = halve(lowered_if_negative(high) >> at_least(-1 - shift, 0))
    return select(shift < 0, rounded, high)
