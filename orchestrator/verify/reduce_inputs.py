"""Inputs with which each term of a reduction shows in its result."""

import numpy as np

from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.reference import Array, exact_limit
from orchestrator.verify.operands import LARGEST_INTEGER, Values

_MOST_EXTRA_ROUNDS = 256
_TURNS_OF_A_TERM = 8
"""A faulty comparison may still pick the winner by chance."""
_LARGE_FACTORS = 10
"""So few integers other than 1 and -1 that every partial product is exact."""


def extra_rounds(spec: Reduce, affordable_elements: int) -> int:
    """A minimum shows only one of its terms, so each gets turns while that is cheap."""
    if spec.fn not in ("min", "max"):
        return 0
    affordable = affordable_elements // (4 * spec.operands()[0].extent)
    return min(_TURNS_OF_A_TERM * spec.terms, _MOST_EXTRA_ROUNDS, affordable)


def reduce_input(
    spec: Reduce, usual: Array, values: Values, turn: int, random: np.random.Generator
) -> Array:
    """`usual` is what any kernel would get for these `values`."""
    if spec.fn == "sum":
        return usual if values is Values.RANDOM else _summable(spec, usual, random)
    axes = spec.reduced_axes
    last = range(-len(axes), 0)
    moved = np.moveaxis(usual.reshape(spec.shape), axes, last)
    rows = moved.reshape(-1, spec.terms).copy()
    if spec.fn == "prod":
        rows = _factors(rows, values, random)
    elif values is Values.RANDOM:
        _take_turns(rows, spec.fn, turn)
    elif values is Values.NO_FINITE_RESULT:
        rows[:, 0] = np.nan
        _take_turns(rows, spec.fn, turn)
    elif values is Values.INTEGERS:
        # All on one side of zero, so that a stray zero wins.
        rows += 8 if spec.fn == "min" else -8
    return np.moveaxis(rows.reshape(moved.shape), last, axes).flatten()


def _summable(spec: Reduce, integers: Array, random: np.random.Generator) -> Array:
    """Small enough, and if need be few enough, that every partial sum is exact."""
    if not spec.dtype.is_float or spec.terms * LARGEST_INTEGER <= exact_limit(spec.dtype):
        return integers
    signs = np.where(np.isfinite(integers), np.sign(integers), integers)
    if spec.terms > exact_limit(spec.dtype):
        kept_share = 0.9 * exact_limit(spec.dtype) / spec.terms
        signs[random.random(signs.shape, np.float32) > kept_share] = 0
    return signs


def _factors(rows: Array, values: Values, random: np.random.Generator) -> Array:
    """No product may overflow, vanish, or wrap to zero."""
    if rows.dtype.kind == "i":
        return rows | 1
    terms = rows.shape[1]
    if values is Values.RANDOM:
        sizes = np.exp(np.clip(rows, -4, 4) * min(0.5, 16 / terms))
        return np.asarray(np.copysign(sizes, random.standard_normal(rows.shape)), rows.dtype)
    is_kept = random.permuted(np.indices(rows.shape)[1], axis=1) < _LARGE_FACTORS
    return np.where(is_kept | ~np.isfinite(rows), rows, np.sign(rows))


def _take_turns(rows: Array, fn: str, turn: int) -> None:
    """Moves each row's winner to the place whose turn it is: the ends first, then inwards.

    A NaN is the winner.
    """
    every, terms = np.arange(len(rows)), rows.shape[1]
    rank = (turn + every) % terms
    places = np.where(rank % 2, terms - 1 - rank // 2, rank // 2)
    winners = rows.argmin(1) if fn == "min" else rows.argmax(1)
    rows[every, places], rows[every, winners] = rows[every, winners], rows[every, places]
