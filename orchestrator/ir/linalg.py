"""The computations behind a solve: factorisations, and the substitution that uses them.

Each access has a stride for every batch loop, and then one for rows and one for columns.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.strides import Access, Shape


class Method(StrEnum):
    CHOLESKY = "cholesky"
    """L with A = LL', and zeros above it. Only the lower triangle of A counts."""
    LDL = "ldl"
    """A = LDL', for a solve: it takes no square root, and leaves the substitutions no division.
    L lies below DL', without its diagonal of ones, and the diagonal has the reciprocals of D."""
    LU = "lu"
    """PA = LU with partial pivoting. L lies below U, without its diagonal of ones. One more row
    says from which row of A each row came."""


class Diagonal(StrEnum):
    """What a triangle has there."""

    PLAIN = "plain"
    UNIT = "unit"
    """Ones, which are not read."""
    INVERTED = "inverted"
    """The reciprocals of its elements, so that a substitution needs no division."""


def least_pivot_share(size: int, dtype: DType) -> float:
    """A pivot is what remains when terms cancel. One that is no larger than this share of those
    terms is only their rounding error, so the matrix counts as singular, and the pivot is NaN.

    A small pivot magnifies the errors in the next one. So the terms of the column before count too,
    times the multiple of that column that was subtracted.
    """
    return size * float(np.finfo(dtype.numpy_name).eps)


def pivot_range(dtype: DType) -> tuple[float, float]:
    """A pivot outside it fails too. Its reciprocal could overflow, or be flushed to zero."""
    least = float(np.finfo(dtype.numpy_name).smallest_normal)
    return least, 1 / least


@dataclass(frozen=True)
class Factorization:
    method: Method
    batch: Shape
    size: int
    a: Access
    result: Access

    @property
    def columns(self) -> int:
        return self.size

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.a, self.result


@dataclass(frozen=True)
class Substitution:
    """Solves TX = B from the first row down, with only the lower triangle of T. An upper triangle
    is the same with negative strides."""

    batch: Shape
    size: int
    columns: int
    diagonal: Diagonal
    t: Access
    b: Access
    result: Access

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.t, self.b, self.result
