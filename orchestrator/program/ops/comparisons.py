"""Comparisons, logic, and choosing by their results."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from orchestrator.dtypes import TENSOR_TYPES, DType
from orchestrator.ir.expr import Expr, as_byte, equal, if_set, is_nan
from orchestrator.program.ops.base import NUMBERS, Op, common_type
from orchestrator.program.ops.elementwise import Elementwise, Ufunc
from orchestrator.reference.kernels import Array


class _Predicate(Ufunc):
    hands_nan_on = False

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return DType.BOOL


class Comparison(_Predicate):
    """All but not_equal are false where an arg is NaN."""

    arity = (2, 2)
    types: ClassVar[tuple[DType, ...]] = NUMBERS

    def margin(self, args: Sequence[Array]) -> Array:
        return np.asarray(args[0] - args[1])


class Equal(Comparison):
    name = "equal"
    ufunc = np.equal
    types = TENSOR_TYPES

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return as_byte(equal(*terms))


class NotEqual(Comparison):
    name = "not_equal"
    ufunc = np.not_equal
    types = TENSOR_TYPES

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return 1 - as_byte(equal(*terms))


class Less(Comparison):
    name = "less"
    ufunc = np.less

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return as_byte(terms[0] < terms[1])


class LessEqual(Comparison):
    name = "less_equal"
    ufunc = np.less_equal

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return as_byte(terms[0] < terms[1]) | as_byte(equal(*terms))


class Greater(Comparison):
    name = "greater"
    ufunc = np.greater

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return as_byte(terms[0] > terms[1])


class GreaterEqual(Comparison):
    name = "greater_equal"
    ufunc = np.greater_equal

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return as_byte(terms[0] > terms[1]) | as_byte(equal(*terms))


class IsNan(_Predicate):
    name = "isnan"
    ufunc = np.isnan

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return as_byte(is_nan(terms[0]))


class _Logic(_Predicate):
    arity = (2, 2)
    types = (DType.BOOL,)


class LogicalAnd(_Logic):
    name = "logical_and"
    ufunc = np.logical_and

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] & terms[1]


class LogicalOr(_Logic):
    name = "logical_or"
    ufunc = np.logical_or

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] | terms[1]


class LogicalXor(_Logic):
    name = "logical_xor"
    ufunc = np.logical_xor

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return 1 - as_byte(equal(*terms))


class LogicalNot(_Logic):
    name = "logical_not"
    ufunc = np.logical_not
    arity = (1, 1)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return 1 - terms[0]


class Where(Elementwise):
    """numpy.where. The args are the condition, and the values if it holds and if not."""

    name = "where"
    arity = (3, 3)
    keeps_finite = True
    hands_nan_on = False

    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        condition = common_type(known[:1], [DType.BOOL], default, "a condition")
        return [condition, *[common_type(known[1:], TENSOR_TYPES, default, "values")] * 2]

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return dtypes[1]

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.where(args[0], args[1], args[2])

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        if args is None:
            return super().dependents(marks, args)
        return np.asarray(marks[0] | np.where(args[0], marks[1], marks[2]))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.where(args[0] == (position == 1), upstream, 0)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return if_set(*terms)


OPS: list[type[Op]] = [
    *(Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, IsNan),
    *(LogicalAnd, LogicalOr, LogicalXor, LogicalNot, Where),
]
