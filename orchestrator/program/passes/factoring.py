"""Factors and solves at build time.

It works in float64, one column at a time, since LAPACK would round differently on each host.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.ir.linalg import Diagonal, Method, least_pivot_share, pivot_range

Array = NDArray[Any]


def factor(method: Method, matrices: Array, dtype: DType) -> Array:
    size = matrices.shape[-1]
    function = {Method.CHOLESKY: _cholesky, Method.LDL: _ldl, Method.LU: _lu}[method]
    flat = matrices.astype(np.float64).reshape(-1, size, size)
    result = function(flat, dtype)
    return result.reshape(*matrices.shape[:-2], -1, size).astype(matrices.dtype)


def substitute(lower: Array, b: Array, diagonal: Diagonal) -> Array:
    batch = np.broadcast_shapes(lower.shape[:-2], b.shape[:-2])
    x = np.broadcast_to(b, (*batch, *b.shape[-2:])).astype(np.float64)
    for k in range(lower.shape[-1]):
        if diagonal is Diagonal.PLAIN:
            x[..., k, :] /= lower[..., k, k, None]
        elif diagonal is Diagonal.INVERTED:
            x[..., k, :] *= lower[..., k, k, None]
        x[..., k + 1 :, :] -= lower[..., k + 1 :, k, None] * x[..., None, k, :]
    return x.astype(b.dtype)


def _cholesky(a: Array, dtype: DType) -> Array:
    roots = np.sqrt(_eliminate_symmetric(a, dtype))[:, None]
    return np.where(np.eye(a.shape[-1], dtype=bool), roots, np.tril(a.swapaxes(1, 2) / roots))


def _ldl(a: Array, dtype: DType) -> Array:
    pivots = _eliminate_symmetric(a, dtype)[:, None]
    return np.where(np.eye(a.shape[-1], dtype=bool), 1 / pivots, a)


def _eliminate_symmetric(a: Array, dtype: DType) -> Array:
    """Leaves L below the diagonal and DL' above it, and returns D."""
    diagonal, pivots, size = np.diagonal(a, 0, 1, 2).copy(), np.empty(a.shape[:2]), a.shape[-1]
    for k in range(size):
        terms = diagonal[:, k]
        if k:
            terms = terms + a[:, k, k - 1] * diagonal[:, k - 1] * a[:, k, k - 1]
        pivots[:, k] = np.where(_is_sound(a[:, k, k], terms, size, dtype), a[:, k, k], np.nan)
        a[:, k, k + 1 :] = a[:, k + 1 :, k]
        a[:, k + 1 :, k] /= pivots[:, k, None]
        a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
    return pivots


def _lu(a: Array, dtype: DType) -> Array:
    each, size = np.arange(len(a)), a.shape[-1]
    permutation, terms = np.tile(np.arange(size), (len(a), 1)), np.zeros(a.shape)
    for k in range(size):
        rows = k + np.abs(a[:, k:, k]).argmax(1)
        for array in (a, permutation, terms):
            array[each, k], array[each, rows] = array[each, rows], array[each, k]
        terms[:, k:, k] += np.abs(a[:, k:, k])
        own = terms[:, k, k]
        if k:
            own = own + np.abs(a[:, k - 1, k] / a[:, k - 1, k - 1]) * terms[:, k, k - 1]
        a[:, k, k] = np.where(_is_sound(np.abs(a[:, k, k]), own, size, dtype), a[:, k, k], np.nan)
        a[:, k + 1 :, k] /= a[:, k, k, None]
        update = a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
        a[:, k + 1 :, k + 1 :] -= update
        terms[:, k + 1 :, k + 1 :] += np.abs(update)
    return np.concatenate([a, permutation[:, None]], 1)


def _is_sound(pivots: Array, terms: Array, size: int, dtype: DType) -> Array:
    lowest, highest = pivot_range(dtype)
    is_in_range = (pivots >= lowest) & (pivots <= highest)
    return is_in_range & (pivots > least_pivot_share(size, dtype) * terms)
