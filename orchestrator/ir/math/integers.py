"""Integer arithmetic that some targets have no instruction for. All of it wraps around."""

from orchestrator.dtypes import Kind
from orchestrator.ir.expr import Expr, bitcast, constant, equal, function, select
from orchestrator.ir.math.floats import bits


def magnitude(x: Expr) -> Expr:
    return select(x < 0, 0 - x, x)


@function
def quotient(x: Expr, y: Expr) -> Expr:
    """Rounded towards zero, and 0 if y is. This is long division, one bit at a time."""
    top = 8 * x.dtype.size - 1
    digits, divisor = bits(magnitude(x)), bits(magnitude(y))
    rest = constant(0, digits.dtype)
    for _ in range(top + 1):
        # The dividend's bits leave `digits` at the top, and the quotient's enter at the bottom.
        rest = (rest << 1) | (digits >> top)
        is_short = rest < divisor
        digits = (digits << 1) | select(is_short, 0, 1)
        rest = select(is_short, rest, rest - divisor)
    size = bitcast(digits, x.dtype)
    if x.dtype.kind is Kind.SIGNED:
        size = select(x < 0, 0 - size, size)
        size = select(y < 0, 0 - size, size)
    return select(equal(y, 0), 0, size)


@function
def remainder(x: Expr, y: Expr) -> Expr:
    """With the sign of x, as in C; 0 if y is 0."""
    return select(equal(y, 0), 0, x - quotient(x, y) * y)


@function
def modulo(x: Expr, y: Expr) -> Expr:
    """With the sign of y, as in Python."""
    rest = remainder(x, y)
    return rest + select(y < 0, select(rest > 0, y, 0), select(rest < 0, y, 0))
