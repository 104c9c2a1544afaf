"""Ops that numpy has as ufuncs, and erf."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from orchestrator.ir.expr import Expr, sqrt
from orchestrator.ir.math.exponential import exp
from orchestrator.ir.math.gaussian import erf
from orchestrator.ir.math.logarithm import log
from orchestrator.ir.math.ordering import maximum, minimum
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.reference.kernels import ACTIVATION_ERROR, Array


class _Ufunc(Elementwise):
    ufunc: ClassVar[np.ufunc]

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(self.ufunc(*args))


class _CorrectlyRounded(_Ufunc):
    arity = (2, 2)
    error = 0.5
    is_correctly_rounded = keeps_finite = True


class Add(_CorrectlyRounded):
    name = "add"
    ufunc = np.add

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] + terms[1]


class Sub(_CorrectlyRounded):
    name = "sub"
    ufunc = np.subtract

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] - terms[1]


class Mul(_CorrectlyRounded):
    name = "mul"
    ufunc = np.multiply

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] * terms[1]


class Div(_Ufunc):
    name = "div"
    ufunc = np.divide
    arity = (2, 2)
    error = 1

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] / terms[1]

    def pole(self, args: Sequence[Array]) -> Array:
        return args[1]


class Min(_Ufunc):
    name = "min"
    ufunc = np.minimum
    arity = (2, 2)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return minimum(*terms)


class Max(_Ufunc):
    name = "max"
    ufunc = np.maximum
    arity = (2, 2)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return maximum(*terms)


class Neg(_Ufunc):
    name = "neg"
    ufunc = np.negative

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return -terms[0]


class Abs(_Ufunc):
    name = "abs"
    ufunc = np.absolute

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return abs(terms[0])


class Sqrt(_Ufunc):
    name = "sqrt"
    ufunc = np.sqrt
    error = 0.5

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return sqrt(terms[0])


class Reciprocal(_Ufunc):
    name = "reciprocal"
    ufunc = np.reciprocal
    error = 1

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return 1 / terms[0]

    def pole(self, args: Sequence[Array]) -> Array:
        return args[0]


class Exp(_Ufunc):
    name = "exp"
    ufunc = np.exp
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return exp(terms[0])


class Log(_Ufunc):
    name = "log"
    ufunc = np.log
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return log(terms[0])

    def pole(self, args: Sequence[Array]) -> Array:
        return args[0]


class Erf(Elementwise):
    name = "erf"
    error = ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(args[0]))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return erf(terms[0])


OPS: list[type[Op]] = [Add, Sub, Mul, Div, Min, Max, Neg, Abs, Sqrt, Reciprocal, Exp, Log, Erf]
