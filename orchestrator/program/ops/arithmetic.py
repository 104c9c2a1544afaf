"""Arithmetic, element by element."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Switch, integer
from orchestrator.ir.expr import Expr, sqrt
from orchestrator.ir.math import integers
from orchestrator.ir.math.ordering import maximum, minimum
from orchestrator.program.ops.base import INTEGERS, NUMBERS, Op
from orchestrator.program.ops.elementwise import Elementwise, Ufunc
from orchestrator.reference.kernels import Array


class _CorrectlyRounded(Ufunc):
    arity = (2, 2)
    types = NUMBERS
    error = 0.5
    is_correctly_rounded = keeps_finite = True


class Add(_CorrectlyRounded):
    name = "add"
    ufunc = np.add
    addends = (0, 1)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] + terms[1]

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return upstream

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


class Sub(_CorrectlyRounded):
    name = "sub"
    ufunc = np.subtract
    addends = (0, 1)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] - terms[1]

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return -upstream if position else upstream

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


class Mul(_CorrectlyRounded):
    name = "mul"
    ufunc = np.multiply

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] * terms[1]

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(upstream * args[1 - position])

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return not all(varies)


class Div(Elementwise):
    """Integers are divided as in C, towards zero. Dividing one by 0 gives 0."""

    name = "div"
    types = NUMBERS
    arity = (2, 2)
    error = 1

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, y = args
        return np.asarray(x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        x, y = terms
        return x / y if x.dtype.is_float else integers.quotient(x, y)

    def pole(self, args: Sequence[Array]) -> Array:
        return args[1]

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return not varies[1]


class Mod(Elementwise):
    """The remainder of a division of integers; 0 where the divisor is."""

    name = "mod"
    arity = (2, 2)
    types = INTEGERS

    fmod: Switch = Field(False, description="Take the sign of the dividend, not the divisor's.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray((np.fmod if self.fmod else np.mod)(*args))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return (integers.remainder if self.fmod else integers.modulo)(*terms)


class RightShift(Elementwise):
    """x / 2^places, rounded down."""

    name = "right_shift"
    types = (DType.I32,)

    places: Annotated[int, integer(0, 31)] = Field(1, description="From 0 to 31.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(args[0] >> self.places)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return terms[0] >> self.places

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(upstream / 2.0**self.places)


class Min(Ufunc):
    name = "min"
    ufunc = np.minimum
    types = NUMBERS
    arity = (2, 2)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return minimum(*terms)


class Max(Ufunc):
    name = "max"
    ufunc = np.maximum
    types = NUMBERS
    arity = (2, 2)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return maximum(*terms)


class Neg(Ufunc):
    name = "neg"
    ufunc = np.negative
    types = NUMBERS

    def expression(self, terms: Sequence[Expr]) -> Expr:
        (x,) = terms
        return -x if x.dtype.is_float else 0 - x

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return True


class Abs(Ufunc):
    name = "abs"
    ufunc = np.absolute
    types = NUMBERS

    def expression(self, terms: Sequence[Expr]) -> Expr:
        (x,) = terms
        return abs(x) if x.dtype.is_float else integers.magnitude(x)


class Sqrt(Ufunc):
    name = "sqrt"
    ufunc = np.sqrt
    error = 0.5

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return sqrt(terms[0])


class Reciprocal(Ufunc):
    name = "reciprocal"
    ufunc = np.reciprocal
    error = 1

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return 1 / terms[0]

    def pole(self, args: Sequence[Array]) -> Array:
        return args[0]


OPS: list[type[Op]] = [Add, Sub, Mul, Div, Mod, RightShift, Min, Max, Neg, Abs, Sqrt, Reciprocal]
