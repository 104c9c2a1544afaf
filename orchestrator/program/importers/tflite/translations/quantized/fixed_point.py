"""The fixed-point functions from which TFLite Micro's activations are made, for tables.

They use integers only, so that a table has the same bits on every host. A number in Qn
has n bits before the point, and 31 - n behind it.
"""

from typing import TypeVar

from orchestrator.reference.kernels import Array

_Whole = TypeVar("_Whole", int, Array)
"""An array is of int64."""

ONE = 2**31 - 1
"""In Q0, which cannot hold 1 itself."""
FIRST_GUESS = (1515870810, -1010580540)
"""48/17 and -32/17 in Q2: the line that is nearest to 1 / d from 1/2 to 1."""
NEWTON_STEPS = 3
ROOT_STEPS, ROOT_OF_A_HALF = 5, 1518500250

_EXP_OF_MINUS_AN_EIGHTH, _A_THIRD = 1895147668, 715827883
_EXP_OF_MINUS_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
"""In Q0, of 1/4, 1/2 and so on to 16."""


def times(a: _Whole, b: int, bits: int = 31) -> _Whole:
    """The product of two numbers with so many bits behind the point. Halves round up."""
    product: _Whole = a * b + (1 << bits - 1)
    return product >> bits


def halved(x: _Whole, count: int) -> _Whole:
    """Halved so many times, with one rounding. Halves round away from zero."""
    return (x + (1 << count - 1) - (x < 0)) >> count if count else x


def doubled(x: int, count: int, bits: int = 31) -> int:
    """Doubled so many times. It saturates."""
    return min(max(x << count, -1 << bits), (1 << bits) - 1)


def rescaled(x: _Whole, mantissa: int, shift: int) -> _Whole:
    return halved(times(x << max(shift, 0), mantissa), max(-shift, 0))


def exp_of_negative(x: int, integer_bits: int) -> int:
    """In Q0, for x <= 0 with at most 5 integer bits. Taylor's polynomial around -1/8 takes the
    last quarter, and each higher bit of x is a factor."""
    if not x:
        return ONE
    quarters, rest = divmod(x, 1 << 29 - integer_bits)
    t = (rest << integer_bits) - (1 << 28)
    square = times(t, t)
    higher = times(halved(times(square, square), 2) + times(square, t), _A_THIRD)
    y = _EXP_OF_MINUS_AN_EIGHTH + times(_EXP_OF_MINUS_AN_EIGHTH, t + halved(higher + square, 1))
    for bit, factor in enumerate(_EXP_OF_MINUS_POWERS):
        if ~quarters >> bit & 1:
            y = times(y, factor)
    return y


def two_over_one_plus(x: int) -> int:
    """In Q2, for x >= 0 in Q0. By Newton's method."""
    half = (x + (1 << 31)) >> 1
    y = FIRST_GUESS[0] + times(half, FIRST_GUESS[1])
    for _ in range(NEWTON_STEPS):
        y += 4 * times(y, (1 << 29) - times(half, y))
    return y


def inverse_root(x: int) -> tuple[int, int]:
    """The mantissa and the shift of 1 / sqrt(x), for x from 1 to 2 ** 27. By Newton's method."""
    if x == 1:
        return ONE, 0
    pairs = (29 - x.bit_length()) // 2
    half, y = x << 2 * pairs - 2, 1 << 28
    for _ in range(ROOT_STEPS):
        cube = doubled(times(times(y, y), y), 6)
        y = doubled(times(3 << 27, y) - times(half, cube), 3)
    return times(y, ROOT_OF_A_HALF) << max(pairs - 11, 0), min(pairs - 11, 0)


def logistic(x: int) -> int:
    """From Q4 to Q0."""
    y = doubled(two_over_one_plus(exp_of_negative(-abs(x), 4)), 1)
    return 1 << 30 if not x else y if x > 0 else ONE - y


def tanh(x: int) -> int:
    """From Q4 to Q0."""
    y = doubled(two_over_one_plus(exp_of_negative(-abs(x), 5)) - (1 << 29), 2)
    return 0 if not x else y if x > 0 else -y
