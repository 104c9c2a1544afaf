"""Rounding to whole numbers, in every rounding mode and with no instruction for it."""

from orchestrator.ir.expr import Expr, equal, function, select
from orchestrator.ir.math.floats import FORMATS, with_sign_of


@function
def floor(x: Expr) -> Expr:
    return select(abs(x) < _all_whole(x), with_sign_of(x, small_floor(_if_small(x))), x)


@function
def ceil(x: Expr) -> Expr:
    return -floor(-x)


@function
def rint(x: Expr) -> Expr:
    """To the nearest, and from a half to the even one."""
    size = abs(_if_small(x))
    below = small_floor(size)
    if_tied = small_floor(below * 0.5 + 0.5) * 2
    rest = size - below
    nearest = select(equal(rest, 0.5), if_tied, select(rest < 0.5, below, below + 1))
    return select(abs(x) < _all_whole(x), with_sign_of(x, nearest), x)


def small_floor(x: Expr) -> Expr:
    """For an x that is small enough to have a fraction."""
    # The sum has no bits for a fraction, so it rounds to one of the two neighbours.
    shift = select(x < 0, -_all_whole(x), _all_whole(x))
    neighbour = x + shift - shift
    return neighbour - select(x < neighbour, 1, 0)


def _all_whole(x: Expr) -> float:
    """Every float from here up is a whole number."""
    return float(2 ** FORMATS[x.dtype].fraction_bits)


def _if_small(x: Expr) -> Expr:
    return select(abs(x) < _all_whole(x), x, 0)
