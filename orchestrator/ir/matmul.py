"""The one computation that every matrix kernel comes down to, whatever its layout and flags."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from orchestrator.dtypes import DType

RUNTIME = 1 << 96
"""Stands in for the count that the caller passes.

It is so large that in any size, stride or offset, `divmod` tells its multiple from the constant.
"""
TYPICAL_COUNT = 64
"""What the planner takes a run-time count to be."""


def typical(size: int) -> int:
    return TYPICAL_COUNT if size == RUNTIME else size


class Axis(IntEnum):
    M = 0
    N = 1
    K = 2
    BATCH = 3


Point = tuple[int, int, int]
"""A position along M, N and K."""


class Matrix(NamedTuple):
    """A pointer parameter, and the elements by which it moves for one step along each axis."""

    parameter: str
    m: int = 0
    n: int = 0
    k: int = 0
    batch: int = 0
    in_panels: bool = False
    """Each tile's columns lie together, row after row; `n` then only leads from tile to tile."""

    @property
    def runs_along_n(self) -> bool:
        return self.n == 1 or self.in_panels

    def stride(self, axis: Axis) -> int:
        return (self.m, self.n, self.k, self.batch)[axis]

    def offset(self, point: Point) -> int:
        return point[0] * self.m + point[1] * self.n + point[2] * self.k

    def within_tile(self, columns: int) -> "Matrix":
        return self._replace(n=1, k=columns, in_panels=False) if self.in_panels else self

    def transposed(self) -> "Matrix":
        return self._replace(m=self.n, n=self.m)


class Addend(NamedTuple):
    scale: float
    matrix: Matrix
    may_be_c: bool = True


@dataclass(frozen=True)
class Product:
    """c[m, n] = activation(alpha * sum over k of a[m, k] * b[k, n] + the scaled addends)"""

    dtype: DType
    m: int
    n: int
    k: int
    batch: int
    a: Matrix
    b: Matrix
    c: Matrix
    alpha: float = 1.0
    addends: tuple[Addend, ...] = ()
    activation: str | None = None

    @property
    def matrices(self) -> tuple[Matrix, ...]:
        return (self.a, self.b, self.c, *(addend.matrix for addend in self.addends))

    def transposed(self) -> "Product":
        """The same computation with M and N changing places, as in (AB)' = B'A'."""
        return replace(
            self,
            m=self.n,
            n=self.m,
            a=self.b.transposed(),
            b=self.a.transposed(),
            c=self.c.transposed(),
            addends=tuple(each._replace(matrix=each.matrix.transposed()) for each in self.addends),
        )
