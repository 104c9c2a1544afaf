"""The lowering of a fixed-point multiplication, which does at build time all that it can."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, convert, multiply_fraction, saturate, select
from orchestrator.ir.math import fixed_point
from orchestrator.ir.math.fixed_point import (
    LONGEST_SHIFT,
    halve,
    lowered_if_negative,
    rounding_shift,
)
from orchestrator.ir.math.ordering import at_least, at_most
from orchestrator.program import primitives
from orchestrator.program.primitives import Constant, Value
from orchestrator.reference.kernels import Array

_HALF = 2**30
"""As a multiplier. Converters normalise each to this or more, unless they make it 0."""


class Saturation(NamedTuple):
    """What becomes of a scaled number: the zero point is added, and the sum is clipped."""

    zero_point: int
    least: int
    most: int
    dtype: DType

    def clip(self, total: Expr) -> Expr:
        """`total` has the zero point in it."""
        if (self.least, self.most) == self.dtype.limits:
            return saturate(total, self.dtype)
        return convert(at_most(at_least(total, self.least), self.most), self.dtype)

    def clip_and_add(self, x: Expr) -> Expr:
        """In this order, the addition cannot overflow."""
        inside = at_most(at_least(x, self.least - self.zero_point), self.most - self.zero_point)
        return convert(inside + self.zero_point, self.dtype)


def lower_rescale(args: Sequence[Value], saturation: Saturation | None = None) -> Value:
    """x * multiplier * 2^(shift - 31). Constant multipliers as converters write them get the
    shortest expression that is exact for the shifts that occur."""
    x, multiplier, shift = args
    finish: Callable[[Expr], Expr] = saturation.clip_and_add if saturation else lambda x: x
    if not (isinstance(multiplier, Constant) and isinstance(shift, Constant)) or np.any(
        (multiplier.array < _HALF) & (multiplier.array != 0)
    ):
        return _with_any_multiplier(x, multiplier, shift, finish)

    # `multiply_fraction` has no zero, but half of any i32 over 2^32 is rounded to that.
    is_zero = multiplier.array == 0
    fractions = (np.where(is_zero, _HALF, multiplier.array).astype(np.uint32) * 2).view(np.int32)
    shifts = np.where(is_zero, -32, np.clip(shift.array, -LONGEST_SHIFT, LONGEST_SHIFT))
    # A ReLU clips all that is negative, however it was rounded.
    has_negatives = not saturation or saturation.least < saturation.zero_point

    def scaled(x: Expr, fraction: Expr, places: Expr) -> Expr:
        """`places` is one less than the shift to the right, and so negative if there is none."""
        if shifts.max() > 0:
            x = fixed_point.shifted_left(x, at_least(-1 - places, 0))
        high = halve(x) if (fractions == -(2**31)).all() else multiply_fraction(x, fraction)
        if shifts.min() >= 0:
            return finish(high)
        biased = lowered_if_negative(high) if has_negatives else high
        if shifts.max() >= 0:
            return finish(select(places < 0, high, rounding_shift(biased, at_least(places, 0))))
        if saturation and shifts.max() < -1:
            return saturation.clip(rounding_shift(biased, places, saturation.zero_point))
        return finish(rounding_shift(biased, places))

    shape = np.broadcast_shapes(*(each.shape for each in args))
    constants = _constant(fractions, multiplier.name), _constant(-1 - shifts, shift.name)
    return primitives.broadcast(primitives.elementwise(scaled, x, *constants), shape)


def _with_any_multiplier(
    x: Value, multiplier: Value, shift: Value, finish: Callable[[Expr], Expr]
) -> Value:
    """By a product of 64 bits. A shift that is one number still needs no `select`."""
    if isinstance(shift, Constant) and not shift.shape:
        places = int(shift.array)
        return primitives.elementwise(
            lambda x, multiplier: finish(fixed_point.rescale(x, multiplier, places)), x, multiplier
        )
    return primitives.elementwise(
        lambda *terms: finish(fixed_point.rescale(*terms)), x, multiplier, shift
    )


def _constant(numbers: Array, name: str) -> Constant:
    """Equal numbers become one, which is then part of the code."""
    is_uniform = (numbers == numbers.flat[0]).all()
    return primitives.constant(numbers.flat[0] if is_uniform else numbers, DType.I32, name)
