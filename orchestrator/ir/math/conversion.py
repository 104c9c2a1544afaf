"""Conversions between any two types of tensors.

A 32-bit CPU has no instruction between floats and i64, and a compiler would call its library. So
those go through i32 in pieces, on every target alike.
"""

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, constant, convert, is_nan, select
from orchestrator.ir.math.floats import bits
from orchestrator.ir.math.integers import magnitude

_PIECE_BITS = 22
"""Both kinds of float hold such a piece exactly."""
_KEPT_BITS = 26
"""An f32's 24, and two more that decide how they round."""


def cast(x: Expr, dtype: DType) -> Expr:
    """Integers wrap around. A float is cut towards zero and saturates, and NaN becomes 0."""
    if x.dtype.is_float == dtype.is_float:
        return convert(x, dtype)
    if x.dtype.is_float:
        return _to_integer(x, dtype)
    if x.dtype is not DType.I64:
        return convert(convert(x, DType.I32), dtype)
    size = (_to_f32 if dtype is DType.F32 else _to_f64)(bits(magnitude(x)))
    return select(x < 0, -size, size)


def _to_integer(x: Expr, dtype: DType) -> Expr:
    least, most = dtype.limits
    is_in_range, is_too_low = x < float(most + 1), x < float(least)
    # Converting a number that is out of range would raise an exception.
    safe = select(is_in_range, select(is_too_low, float(least), x), 0)
    whole = _to_i64(safe) if dtype is DType.I64 else convert(convert(safe, DType.I32), dtype)
    return select(is_in_range, whole, select(is_nan(x), constant(0, dtype), most))


def _to_i64(x: Expr) -> Expr:
    total = constant(0, DType.I64)
    for place in (2 * _PIECE_BITS, _PIECE_BITS, 0):
        piece = convert(x * 2.0**-place, DType.I32)
        x = x - convert(piece, x.dtype) * 2.0**place
        total = total + convert(piece, DType.I64) * 2**place
    return total


def _to_f64(size: Expr) -> Expr:
    """Only the last addition rounds."""
    high, middle, low = (
        convert(convert((size >> place) & (2**_PIECE_BITS - 1), DType.I32), DType.F64) * 2.0**place
        for place in (2 * _PIECE_BITS, _PIECE_BITS, 0)
    )
    return high + (middle + low)


def _to_f32(size: Expr) -> Expr:
    """Shifts it down until an i32 holds it. The last bit stands for any that were shifted out,
    so that it is rounded only once."""
    scale = constant(1, DType.F32)
    for shift in (32, 16, 8, 4):
        is_short = size < 2 ** (_KEPT_BITS + shift)
        sticky = select((size & (2**shift - 1)) > 0, 1, 0)
        size = select(is_short, size, (size >> shift) | sticky)
        scale = select(is_short, scale, scale * 2.0**shift)
    return convert(convert(size, DType.I32), DType.F32) * scale
