"""Cholesky's factorisation, solves and inverses."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, one_of
from orchestrator.ir.expr import convert, equal, select
from orchestrator.ir.linalg import Diagonal, Method
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, broadcast, sum_rounding, summed_to
from orchestrator.program.ops.linalg.numeric import System, part_that_counts, transposed
from orchestrator.program.primitives import Value, substitute
from orchestrator.reference.kernels import Array

MAX_SIZE = 256
Assumption = Annotated[str, one_of("general", "spd", "lower", "upper")]


class LinearSystem(Op):
    """An op whose first arg is a square matrix, or a batch of them."""

    @property
    def structure(self) -> str:
        """What the matrix is taken to be."""
        return "spd"

    @property
    def method(self) -> Method | None:
        """None for a triangle, which needs no factors."""
        return {"spd": Method.CHOLESKY, "general": Method.LU}.get(self.structure)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        a = shapes[0]
        if len(a) < 2 or a[-1] != a[-2]:
            hint = "for least squares, solve the normal equations; for one number, use div or sqrt"
            raise Mistake(f"expected a square matrix, got {list(a)}", hint)
        if a[-1] > MAX_SIZE:
            message = f"expected at most {MAX_SIZE} rows, got {a[-1]}"
            raise Mistake(message, "cut it into blocks, or use LAPACK")
        return a

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        return np.broadcast_to(marks[0].any((-2, -1), keepdims=True), marks[0].shape)

    def _factoring_flops(self, a: Shape) -> int:
        thirds = {"spd": 1, "general": 2}.get(self.structure, 0)
        return math.ceil(thirds * a[-1] * math.prod(a) / 3)


class Cholesky(LinearSystem):
    """numpy.linalg.cholesky"""

    name = "cholesky"

    def evaluate(self, args: Sequence[Array]) -> Array:
        return System(args[0], "spd").cholesky()

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        return System(args[0], "spd").rounding_of_cholesky(result)

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        """Of a matrix that has no factor, only the last element is promised: it is NaN."""
        system, size = System(args[0], "spd"), args[0].shape[-1]
        is_last = np.arange(size * size).reshape(size, size) == size * size - 1
        doubt = system.is_in_doubt(np.zeros((size, 1)), dtype)
        return np.where(doubt | (np.isnan(system.cholesky()) & ~is_last), np.inf, 0)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        inverse = System(result, "lower").solve(np.eye(result.shape[-1]))
        inner = _halved_diagonal(np.tril(transposed(result) @ np.tril(upstream)))
        return _by_lower_triangle(transposed(inverse) @ inner @ inverse)

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.factor(args[0], Method.CHOLESKY)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return self._factoring_flops(shapes[0])


class Solve(LinearSystem):
    """numpy.linalg.solve: x with a @ x = b, where b is one vector, or matrices."""

    name = "solve"
    arity: ClassVar[tuple[int, int]] = (2, 2)
    assume: Assumption = "general"

    @property
    def structure(self) -> str:
        return self.assume

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        a, b = super().result_shape(shapes), shapes[1]
        rows = b[-2:-1] if len(b) > 1 else b
        if rows != a[-1:]:
            hint = "solve takes [n, n] and either [n] or [n, columns]"
            if b[-1:] == a[-1:]:
                hint = "transpose the second, and the result: x a = b is a' x' = b'"
            if b == a[:-1]:
                hint = f"for a batch of vectors, reshape the second to {[*b, 1]}"
            raise Mistake(f"expected {a[-1]} rows in the second arg, got {list(b)}", hint)
        return (*broadcast([a[:-2], b[:-2]], "batch axes"), *b[-2:])

    def _right_side(self, args: Sequence[Array]) -> Array:
        return args[1].reshape(-1, 1) if args[1].ndim == 1 else args[1]

    def _as_result(self, x: Array, args: Sequence[Array]) -> Array:
        return x.reshape(self.result_shape([each.shape for each in args]))

    def _as_columns(self, result: Array, args: Sequence[Array]) -> Array:
        return result[..., None] if args[-1].ndim == 1 else result

    def evaluate(self, args: Sequence[Array]) -> Array:
        return self._as_result(System(args[0], self.assume).solve(self._right_side(args)), args)

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        bound = System(args[0], self.assume).rounding_of_solution(self._as_columns(result, args))
        return self._as_result(bound, args)

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        doubt = System(args[0], self.assume).is_in_doubt(self._right_side(args), dtype)
        return self._as_result(np.where(doubt, np.inf, 0), args)

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        in_b = self._right_side(marks)
        reached = marks[0].any((-2, -1), keepdims=True) | in_b.any(-2, keepdims=True)
        return self._as_result(reached | np.zeros(in_b.shape, bool), marks)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        a = args[0]
        other = {"lower": "upper", "upper": "lower"}.get(self.assume, self.assume)
        adjoint = System(a if other == "spd" else transposed(a), other)
        by_b = adjoint.solve(self._as_columns(upstream, args))
        if position:
            return summed_to(self._right_side(args).shape, by_b).reshape(args[1].shape)
        by_a = -by_b @ transposed(self._as_columns(result, args))
        return _by_lower_triangle(by_a) if other == "spd" else part_that_counts(by_a, self.assume)

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return not varies[0]

    def lower(self, args: Sequence[Value]) -> Value:
        a, b = args
        columns = primitives.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
        if self.assume == "general":
            lu, diagonal = _lu_for_solving(a)
            rows = primitives.elementwise(lambda x: convert(x, DType.I32), _permutation(lu))
            rank = max(len(a.shape), len(columns.shape))
            table, rows = (primitives.with_rank(each, rank) for each in (columns, rows))
            x = _down_and_up(lu, diagonal, primitives.gather(table, rows, rank - 2))
        else:
            x = self._without_pivots(a, columns)
        return primitives.reshape(x, self.result_shape([a.shape, b.shape]))

    def _without_pivots(self, a: Value, b: Value) -> Value:
        if self.assume != "spd":
            return substitute(a, b, is_upper=self.assume == "upper")
        return _down_and_up(primitives.factor(a, Method.LDL), Diagonal.INVERTED, b)

    def flops(self, shapes: Sequence[Shape]) -> int:
        triangles = 2 if self.method else 1
        substituting = triangles * shapes[0][-1] * math.prod(self.result_shape(shapes))
        return self._factoring_flops(shapes[0]) + substituting


class Inv(Solve):
    """numpy.linalg.inv: a solve with the identity."""

    name = "inv"
    arity = (1, 1)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return LinearSystem.result_shape(self, shapes)

    def _right_side(self, args: Sequence[Array]) -> Array:
        return np.eye(args[0].shape[-1])

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        bound = super().rounding(args, result)
        if self.assume != "spd":
            return bound
        # Either triangle may be the computed one, as a sum whose terms the diagonal bounds.
        deviations = np.sqrt(np.diagonal(result, 0, -2, -1))[..., None]
        of_product = sum_rounding(result, deviations * transposed(deviations), result.shape[-1])
        return np.asarray(np.maximum(bound, transposed(bound)) + of_product)

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        return LinearSystem.dependents(self, marks, args)

    def lower(self, args: Sequence[Value]) -> Value:
        (a,) = args
        indices = primitives.constant(np.arange(a.shape[-1]), a.dtype, "indices")
        if self.assume == "general":
            lu = primitives.factor(a, Method.LU)
            return _down_and_up(lu, Diagonal.PLAIN, _ones_where_equal(_permutation(lu), indices, a))
        identity = _ones_where_equal(primitives.reshape(indices, (a.shape[-1], 1)), indices, a)
        if self.assume != "spd":
            return self._without_pivots(a, identity)
        inverse = substitute(primitives.factor(a, Method.CHOLESKY), identity)
        return primitives.dot(primitives.swap_last_axes(inverse), inverse, is_symmetric=True)


def _permutation(lu: Value) -> Value:
    """As a column: the row of the matrix that each row of its factors came from."""
    size = lu.shape[-1]
    return primitives.swap_last_axes(primitives.slice_axis(lu, len(lu.shape) - 2, size, 1))


def _lu_for_solving(a: Value) -> tuple[Value, Diagonal]:
    """A constant's divisions are done at build time too."""
    factor = primitives.factor(a, Method.LU)
    if not isinstance(a, primitives.Constant):
        return factor, Diagonal.PLAIN
    is_diagonal = primitives.constant(np.eye(factor.shape[-2], a.shape[-1]), a.dtype, "diagonal")
    inverted = primitives.elementwise(lambda x, on: select(on > 0, 1 / x, x), factor, is_diagonal)
    return inverted, Diagonal.INVERTED


def _down_and_up(factors: Value, diagonal: Diagonal, b: Value) -> Value:
    """The `diagonal` belongs to the upper factor. The lower one has ones there."""
    halfway = substitute(factors, b, diagonal=Diagonal.UNIT)
    return substitute(factors, halfway, is_upper=True, diagonal=diagonal)


def _ones_where_equal(rows: Value, columns: Value, like: Value) -> Value:
    """As an operand, `like` keeps a whole matrix of zeros and ones from being folded and stored."""
    return primitives.elementwise(lambda i, j, _: select(equal(i, j), 1, 0), rows, columns, like)


def _halved_diagonal(x: Array) -> Array:
    return np.asarray(x * (1 - np.eye(x.shape[-1]) / 2))


def _by_lower_triangle(gradient: Array) -> Array:
    """For a symmetric matrix, in which each element below the diagonal stands for two."""
    return _halved_diagonal(np.tril(gradient + transposed(gradient)))


OPS: list[type[Op]] = [Cholesky, Solve, Inv]
