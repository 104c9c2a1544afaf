"""Bounds, minima and maxima that hand a NaN on, as numpy's do."""

from orchestrator.ir.expr import Expr, Term, function, is_nan, select


def at_least(x: Expr, bound: Term) -> Expr:
    """NaN if `x` is. The bound must not be."""
    return select(x < bound, bound, x)


def at_most(x: Expr, bound: Term) -> Expr:
    return select(x > bound, bound, x)


@function
def maximum(x: Expr, y: Expr) -> Expr:
    """NaN if either is."""
    return select(is_nan(y), y, at_least(x, y)) if x.dtype.is_float else at_least(x, y)


@function
def minimum(x: Expr, y: Expr) -> Expr:
    return select(is_nan(y), y, at_most(x, y)) if x.dtype.is_float else at_most(x, y)
