"""Polynomials close to the best, fitted in decimal arithmetic so that every host gets the same."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from functools import cache

from orchestrator.ir.expr import Expr, Term, multiply_add

PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
_DIGITS = 60


def approximate(
    function: Callable[[Decimal], Decimal], x: Expr, low: float, high: float, degree: int
) -> Expr:
    return polynomial(fit(function, low, high, degree), x)


def polynomial(coefficients: Sequence[float], x: Expr) -> Expr:
    constant, *middle, highest = coefficients
    total: Term = highest
    for coefficient in reversed(middle):
        total = multiply_add(total, x, coefficient)
    return multiply_add(total, x, constant)


@cache
def fit(
    function: Callable[[Decimal], Decimal], low: float, high: float, degree: int
) -> tuple[float, ...]:
    """Interpolates at Chebyshev's nodes; the coefficients run from the constant up."""
    angles = (math.pi * (index + 0.5) / (degree + 1) for index in range(degree + 1))
    # Few digits keep the host's cosine out of the result; the nudge keeps nodes off a 0 / 0.
    places = ((high + low + (high - low) * math.cos(angle)) / 2 for angle in angles)
    with localcontext(prec=_DIGITS):
        nodes = [Decimal(f"{place:.6f}") + Decimal("1e-7") for place in places]
        differences = [function(node) for node in nodes]
        for order in range(1, degree + 1):
            for i in range(degree, order - 1, -1):
                rise = differences[i] - differences[i - 1]
                differences[i] = rise / (nodes[i] - nodes[i - order])
        powers: list[Decimal] = []
        for node, difference in zip(reversed(nodes), reversed(differences), strict=True):
            shifted = zip([difference, *powers], [*powers, Decimal(0)], strict=True)
            powers = [lower - node * same for lower, same in shifted]
    return tuple(map(float, powers))
