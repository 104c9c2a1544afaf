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
