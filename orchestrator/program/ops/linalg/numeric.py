"""numpy's answer for a solve, and how far from it right code may be.

Right code solves a system that is off by the rounding of the factors' products, about eps |L||U|.
The inverse carries that into the result, so the bound grows with the condition number, and also
with the size of the factors. It takes those from partial pivoting: code that picks a worse pivot
has larger factors, and misses the bound.
"""

from functools import cached_property

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.reference.kernels import Array

_NEAR_SINGULAR = 4
"""Within so many times n eps of a singular matrix, right code may give a number or NaN."""
_NEAR_TIE = 0.999
_SHARE_OF_THE_LARGEST = 1 / 1024
"""Of a column's bound, for all of it: a first-order bound is 0 where the exact factors have zeros,
but the computed ones have rounding errors."""


def transposed(x: Array) -> Array:
    return x.swapaxes(-1, -2)


def part_that_counts(x: Array, assume: str) -> Array:
    """With zeros in a triangle that is not read."""
    return x if assume == "general" else np.triu(x) if assume == "upper" else np.tril(x)


class System:
    """A batch of square matrices, of which only the part that `assume` names counts."""

    def __init__(self, given: Array, assume: str) -> None:
        self._assume, self._size = assume, int(given.shape[-1])
        self._given = part_that_counts(given.astype(np.float64), assume)
        if assume == "spd":
            self._given += transposed(np.tril(self._given, -1))
        self._identity = np.eye(self._size)
        self._is_finite = _for_each_matrix(np.isfinite(self._given))
        self._finite = np.where(np.isfinite(self._given), self._given, self._identity)

    def solve(self, b: Array) -> Array:
        """All NaN for a matrix that has no factors."""
        b = np.broadcast_to(b, np.broadcast_shapes(b.shape, (*self._given.shape[:-1], 1)))
        if self._assume in ("lower", "upper"):
            return _substitute(self._given, b, is_upper=self._assume == "upper")
        # Scaled to a unit diagonal, LAPACK's pivoting cannot lose what Cholesky's method keeps.
        scale = self._scale if self._assume == "spd" else np.ones((self._size, 1))
        x = np.linalg.solve(self._solvable * scale * transposed(scale), b * scale) * scale
        return np.where(self._has_factors, x, np.nan)

    def cholesky(self) -> Array:
        return np.where(self._has_factors, np.linalg.cholesky(self._solvable), np.nan)

    def rounding_of_solution(self, x: Array) -> Array:
        """In units of eps."""
        bound = _root_sum_square(self._inverse, self._backward_error(_without_nan(x)))
        bound += _SHARE_OF_THE_LARGEST * bound.max(-2, keepdims=True)
        return self._roundings * bound

    def rounding_of_cholesky(self, factor: Array) -> Array:
        """To first order, an error E in the matrix moves L by L tril(inv(L) E inv(L)')."""
        inverse = _substitute(factor, np.broadcast_to(self._identity, factor.shape), False)
        left = _root_sum_square(inverse, factor)
        inner = np.tril(_root_sum_square(left, transposed(left)))
        return self._roundings * _root_sum_square(factor, inner)

    def is_in_doubt(self, b: Array, dtype: DType) -> Array:
        """A mask of the results for which right code may give anything: the matrix is all but
        singular, or values come near the ends of the type's range."""
        limits = np.finfo(dtype.numpy_name)
        eps, least = float(limits.eps), float(limits.tiny / limits.eps)
        x, pivots = _without_nan(self.solve(b)), np.abs(self._pivots)
        is_extreme = ~_for_each_matrix((pivots >= least) & (pivots <= 1 / least))
        doubt = (self._has_factors & is_extreme) | ~_for_each_matrix(~np.isinf(self._given))
        doubt |= self._distance <= _NEAR_SINGULAR * self._size * eps + self._safe_distance
        doubt = doubt | np.isinf(b).any(-2, keepdims=True)
        for values in (_without_nan(b), x, self._backward_error(x)):
            largest = np.abs(values).max(-2, keepdims=True)
            doubt = doubt | (largest > 1 / least) | ((largest > 0) & (largest < least))
        error = eps * self.rounding_of_solution(x).max(-2, keepdims=True)
        doubt = doubt | ~(8 * error <= np.abs(x).max(-2, keepdims=True))
        if self._assume == "general":  # A row of zeros stays one, however code rounds.
            doubt &= _for_each_matrix(np.abs(self._given).max(-1, keepdims=True) != 0)
        return np.broadcast_to(doubt, x.shape)

    @property
    def _roundings(self) -> float:
        """Allows for the errors of partial sums, and for errors that all have one sign."""
        return 2 + self._size / 4

    @property
    def _safe_distance(self) -> float:
        """From which on LAPACK is sure to find Cholesky's factor, by Demmel's bound."""
        return self._size * (self._size + 4) * float(np.finfo(np.float64).eps)

    @cached_property
    def _scale(self) -> Array:
        diagonal = np.abs(np.diagonal(self._finite, 0, -2, -1))[..., None]
        return np.asarray(1 / np.sqrt(np.where(diagonal > 0, diagonal, 1)))

    @cached_property
    def _least_eigenvalue(self) -> Array:
        scaled = np.nan_to_num(self._finite * self._scale * transposed(self._scale))
        return np.asarray(np.linalg.eigvalsh(np.clip(scaled, -2, 2))[..., :1, None])

    @cached_property
    def _distance(self) -> Array:
        """From a singular matrix, as a share of the size of the elements."""
        if self._assume == "spd":
            return np.abs(self._least_eigenvalue)
        lower, upper = self._factors
        # Each pivot is left of its own column, and of a multiple of the one before.
        multiples = np.abs(np.tril(upper, 1) / np.diagonal(upper, 0, -2, -1)[..., None])
        terms = np.diagonal(np.abs(lower) @ np.abs(upper) @ multiples, 0, -2, -1)[..., None]
        return np.asarray(np.nan_to_num(np.abs(self._pivots) / terms).min(-2, keepdims=True))

    @cached_property
    def _has_factors(self) -> Array:
        distance = self._least_eigenvalue if self._assume == "spd" else self._distance
        has_factors = self._is_finite & (distance > self._safe_distance)
        if self._assume == "general":
            has_factors &= np.isfinite(np.linalg.slogdet(self._finite)[1])[..., None, None]
        return np.asarray(has_factors)

    @cached_property
    def _solvable(self) -> Array:
        """LAPACK gives up on a whole batch for one matrix that it cannot factor."""
        return np.where(self._has_factors, self._given, self._identity)

    @cached_property
    def _inverse(self) -> Array:
        return _without_nan(self.solve(self._identity))

    @cached_property
    def _pivots(self) -> Array:
        lower, upper = self._factors
        return np.asarray(np.diagonal(lower * upper, 0, -2, -1)[..., None])

    @cached_property
    def _elimination(self) -> tuple[Array, Array, Array, Array]:
        return _eliminate(self._finite)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        if self._assume == "general":
            return self._elimination[:2]
        if self._assume == "spd":
            return (lower := np.linalg.cholesky(self._solvable)), transposed(lower)
        return self._finite, np.broadcast_to(self._identity, self._finite.shape)

    def _backward_error(self, x: Array) -> Array:
        lower, upper = self._factors
        if self._assume != "general":
            return _root_sum_square(lower, _root_sum_square(upper, x))
        _, _, rows, has_tie = self._elimination
        of_upper = _root_sum_square(upper, x)
        # After a tie, right code may have other factors. Those of L are still no more than 1.
        any_order = _root_sum_square(np.ones((1, self._size)), of_upper)
        return np.where(
            has_tie, any_order, _root_sum_square(np.take_along_axis(lower, rows, -2), of_upper)
        )


def _for_each_matrix(mask: Array) -> Array:
    return np.asarray(mask.all((-2, -1), keepdims=True))


def _without_nan(x: Array) -> Array:
    """A NaN needs no bound, and must not spoil those of the numbers beside it."""
    return np.where(np.isnan(x), 0, x)


def _root_sum_square(a: Array, b: Array) -> Array:
    """Like |a| @ |b|, but the terms add up as independent errors do, by their squares."""
    rows, columns = np.abs(a).max(-1, keepdims=True), np.abs(b).max(-2, keepdims=True)
    rows, columns = np.where(rows > 0, rows, 1), np.where(columns > 0, columns, 1)
    return np.asarray(np.sqrt((a / rows) ** 2 @ (b / columns) ** 2) * rows * columns)


def _substitute(triangle: Array, b: Array, is_upper: bool) -> Array:
    x, size = np.zeros(b.shape), triangle.shape[-1]
    for i in reversed(range(size)) if is_upper else range(size):
        known = slice(i + 1, None) if is_upper else slice(i)
        terms = triangle[..., i, known, None] * x[..., known, :]
        x[..., i, :] = (b[..., i, :] - terms.sum(-2)) / triangle[..., i, i, None]
    return x


@np.errstate(all="ignore")
def _eliminate(matrices: Array) -> tuple[Array, Array, Array, Array]:
    """L and U of partial pivoting, the row of L for each row of the matrix, and whether two
    candidates for some pivot were about as large."""
    rest, size = matrices.copy(), matrices.shape[-1]
    lower, upper = np.zeros(rest.shape), np.zeros(rest.shape)
    order = np.zeros((*rest.shape[:-1], 1), int)
    has_tie, is_used = np.zeros((*rest.shape[:-2], 1, 1), bool), np.zeros(order.shape, bool)
    for k in range(size):
        sizes = np.where(is_used, -1, np.abs(rest[..., k, None]))
        order[..., k : k + 1, :] = row = sizes.argmax(-2, keepdims=True)
        has_tie |= (sizes >= _NEAR_TIE * sizes.max(-2, keepdims=True)).sum(-2, keepdims=True) > 1
        upper[..., k : k + 1, k:] = of_pivot = np.take_along_axis(rest[..., k:], row, -2)
        lower[..., k, None] = ratios = np.where(is_used, 0, rest[..., k, None] / of_pivot[..., :1])
        rest[..., k:] -= ratios * of_pivot
        np.put_along_axis(is_used, row, True, -2)
    return np.take_along_axis(lower, order, -2), upper, order.argsort(-2), has_tie
