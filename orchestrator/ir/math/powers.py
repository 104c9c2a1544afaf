"""Powers as formulas, with the special cases of C's pow."""

import math

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Formula, Term, constant, if_less, if_nan, sqrt
from orchestrator.ir.math.functions import exp, log

MOST_FACTORS = 16
"""Up to this whole exponent, multiplying is faster and closer than a logarithm."""


def power(x: Formula, y: Formula, dtype: DType) -> Formula:
    logarithm = log(abs(x), dtype)
    # Where either factor is zero the result is 1, even if the other is infinite or NaN, so that
    # other must not reach the product. Only -1 to the power of NaN is NaN.
    factor = _if_zero(logarithm, if_less(x, 0, if_nan(y, y, 0), 0), y)
    size = exp(factor * _if_zero(y, 0, logarithm), dtype)
    if_whole = if_less(0, _fraction(y * 0.5, dtype), -size, size)
    if_broken = if_less(-math.inf, x, if_less(x, 0, math.nan, size), size)
    # The sign bit tells -0 from 0 too. As the last bit of 1, it makes a larger number.
    sign = (x >> (8 * dtype.size - 1)) | 1.0
    return if_less(1, sign, if_less(0, _fraction(y, dtype), if_broken, if_whole), size)


def fixed_power(x: Formula, y: float, dtype: DType) -> Formula:
    if y == 0:
        return if_nan(x, 1, 1)
    if y.is_integer() and abs(y) <= MOST_FACTORS:
        return _product(x if y > 0 else 1 / x, int(abs(y)))
    if abs(y) == 0.5:
        root = abs(sqrt(if_less(-math.inf, x, x, abs(x))))
        return root if y > 0 else 1 / root
    return power(x, constant(y), dtype)


def _product(x: Formula, count: int) -> Formula:
    if count == 1:
        return x
    half = _product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _if_zero(x: Formula, then: Term, otherwise: Term) -> Formula:
    return if_less(0, abs(x), otherwise, if_nan(x, otherwise, then))


def _fraction(x: Formula, dtype: DType) -> Formula:
    """The distance to a neighbouring whole number, or 0. From `whole` on, every number is one."""
    size, whole = abs(x), 1 / float(np.finfo(dtype.numpy_name).eps)
    size = if_less(size, whole, size, 0)
    return abs(size + whole - whole - size)
