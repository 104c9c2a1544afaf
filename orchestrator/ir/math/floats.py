"""The fields of a floating-point number, and access to its bits."""

from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, bitcast, constant


class FloatFormat(NamedTuple):
    fraction_bits: int
    exponent_bias: int


FORMATS = {DType.F32: FloatFormat(23, 127), DType.F64: FloatFormat(52, 1023)}


def bits(x: Expr) -> Expr:
    return bitcast(x, x.dtype.as_bits)


def bits_of(number: float, dtype: DType) -> Expr:
    """Written as a float, so that it can share a table with the expression's other constants."""
    return bits(constant(number, dtype))


def has_sign_bit(x: Expr) -> Expr:
    """True for -0 too. The sign bit is moved into the last bit of 1, which it makes larger."""
    sign = bits(x) >> (8 * x.dtype.size - 1)
    return bitcast(sign | bits_of(1, x.dtype), x.dtype) > 1


def with_sign_of(x: Expr, size: Expr) -> Expr:
    """`size` loses its own sign, which for a zero may depend on the rounding mode."""
    return bitcast(bits(abs(size)) | (bits(x) & bits_of(-0.0, x.dtype)), x.dtype)
