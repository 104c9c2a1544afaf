"""Adjusts the input of a reduction so that an error in any one term changes the result."""

import numpy as np

from orchestrator.kernels.reduce import Reduce
from orchestrator.reference.blocks import BLOCK_ELEMENTS, blocks
from orchestrator.reference.kernels import Array, exact_limit
from orchestrator.verify.cases.operands import LARGEST_INTEGER, Values, keep_signs_only

_MOST_EXTRA_ROUNDS = 256
_TURNS_OF_A_TERM = 8
"""How often each term is the winner. One turn is too few: a faulty comparison may be lucky."""
_LARGE_FACTORS = 10
"""A product has at most this many factors other than 1 and -1, so that it stays exact."""


def extra_rounds(spec: Reduce, affordable_elements: int) -> int:
    """How many more trials a min or max gets. Each trial tests only the position of its winner."""
    if spec.fn not in ("min", "max"):
        return 0
    affordable = affordable_elements // (4 * spec.operands()[0].extent)
    return min(_TURNS_OF_A_TERM * spec.terms, _MOST_EXTRA_ROUNDS, affordable)


def adapt_reduce_input(
    spec: Reduce, x: Array, values: Values, turn: int, random: np.random.Generator
) -> None:
    """Adjusts, in place, the generic values that `operands.fill` wrote. `x` is flat."""
    if spec.fn == "sum":
        if values is not Values.RANDOM:
            _make_summable(spec, x, random)
        return
    axes = spec.reduced_axes
    moved = np.moveaxis(x.reshape(spec.shape), axes, range(-len(axes), 0))
    rows = moved.copy().reshape(-1, spec.terms)
    for (some,) in blocks(rows.shape[:1], BLOCK_ELEMENTS // spec.terms):
        _adapt_rows(rows[some], spec.fn, values, turn + some.start, random)
    moved[...] = rows.reshape(moved.shape)


def _adapt_rows(
    rows: Array, fn: str, values: Values, turn: int, random: np.random.Generator
) -> None:
    """Each row has the terms of one result."""
    if fn == "prod":
        _make_factors(rows, values, random)
    elif values is Values.RANDOM:
        _take_turns(rows, fn, turn)
    elif values is Values.NO_FINITE_RESULT:
        rows[:, 0] = np.nan
        _take_turns(rows, fn, turn)
    elif values is Values.INTEGERS:
        # All on one side of zero, so that a stray zero wins.
        rows += 8 if fn == "min" else -8


def _make_summable(spec: Reduce, integers: Array, random: np.random.Generator) -> None:
    """Shrinks the integers, and zeroes some if need be, so that every partial sum is exact."""
    if not spec.dtype.is_float or spec.terms * LARGEST_INTEGER <= exact_limit(spec.dtype):
        return
    keep_signs_only(integers)
    if spec.terms > exact_limit(spec.dtype):
        kept_share = 0.9 * exact_limit(spec.dtype) / spec.terms
        for block in blocks(integers.shape):
            signs = integers[block]
            signs[random.random(signs.shape, np.float32) > kept_share] = 0


def _make_factors(rows: Array, values: Values, random: np.random.Generator) -> None:
    """Adjusts the factors so that no product overflows, underflows, or wraps to zero."""
    terms = rows.shape[1]
    if rows.dtype.kind == "i":
        rows |= 1
    elif values is Values.RANDOM:
        for block in blocks(rows.shape):
            sizes = np.exp(np.clip(rows[block], -4, 4) * min(0.5, 16 / terms))
            rows[block] = np.copysign(sizes, random.standard_normal(sizes.shape))
    elif terms > _LARGE_FACTORS:
        kept = random.integers(terms, size=(len(rows), _LARGE_FACTORS))
        large = np.take_along_axis(rows, kept, 1)
        keep_signs_only(rows)
        np.put_along_axis(rows, kept, large, 1)


def _take_turns(rows: Array, fn: str, turn: int) -> None:
    """Moves each row's minimum or maximum to a position that depends on `turn`.

    Successive turns take the two ends first, and then move inwards. A NaN counts as the winner.
    """
    every, terms = np.arange(len(rows)), rows.shape[1]
    rank = (turn + every) % terms
    places = np.where(rank % 2, terms - 1 - rank // 2, rank // 2)
    winners = rows.argmin(1) if fn == "min" else rows.argmax(1)
    rows[every, places], rows[every, winners] = rows[every, winners], rows[every, places]
