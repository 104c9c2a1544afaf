"""Cuts off what decays towards zero.

In silence, a state shrinks until it is subnormal, and may stay there. Many CPUs take a hundred
times as long for such numbers, and the mode that flushes them belongs to the caller.
"""

import math

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, select
from orchestrator.ir.math.floats import FORMATS


def least_state(dtype: DType) -> float:
    """The least number whose product with any weight above eps is still normal."""
    fraction_bits, bias = FORMATS[dtype]
    return 2.0 ** (1 - bias + fraction_bits)


def least_recurrent_state(dtype: DType) -> float:
    """For the state of a recurrent layer, which tanh squares."""
    return 2.0 ** math.ceil(math.log2(least_state(dtype)) / 2)


def zero_where_below(least: float, tested: Expr, x: Expr) -> Expr:
    return select(abs(tested) < least, 0, x)
