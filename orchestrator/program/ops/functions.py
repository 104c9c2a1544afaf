"""Transcendental functions."""

import math
from collections.abc import Sequence

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr
from orchestrator.ir.math import powers, trigonometry
from orchestrator.ir.math.exponential import exp
from orchestrator.ir.math.gaussian import erf, erfc
from orchestrator.ir.math.logarithm import log
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.elementwise import Elementwise, Ufunc
from orchestrator.program.primitives import Constant, Value
from orchestrator.reference.kernels import ACTIVATION_ERROR, Array


class Exp(Ufunc):
    name = "exp"
    ufunc = np.exp
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return exp(terms[0])


class Log(Ufunc):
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

    def responsive_interval(self) -> tuple[float, float]:
        return -2, 2


class Erfc(Elementwise):
    """1 - erf(x)."""

    name = "erfc"

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.vectorize(math.erfc, otypes=[np.float64])(args[0]))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        """The error is absolute, as that of 1 - erf(x) would be."""
        return np.full(result.shape, float(ACTIVATION_ERROR))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return erfc(terms[0])

    def responsive_interval(self) -> tuple[float, float]:
        return -2, 2


def _lost_in_reduction(angle: Array) -> Array:
    return np.asarray(np.minimum(np.abs(angle) / 1024, 1))


class _Periodic(Ufunc):
    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        """Near a zero of the function, what the reduction of the angle loses is left."""
        return np.asarray(ACTIVATION_ERROR * (np.abs(result) + _lost_in_reduction(args[0])))

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        return np.where(np.abs(args[0]) > 0.99 * trigonometry.LARGEST_ANGLE[dtype], np.inf, 0)


class Sin(_Periodic):
    name = "sin"
    ufunc = np.sin

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.sin(terms[0])


class Cos(_Periodic):
    name = "cos"
    ufunc = np.cos

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.cos(terms[0])


class Tan(_Periodic):
    name = "tan"
    ufunc = np.tan

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        """What the reduction of the angle loses is multiplied by the slope."""
        lost = _lost_in_reduction(args[0]) * (1 + result**2)
        return np.asarray(ACTIVATION_ERROR * (np.abs(result) + lost))

    def pole(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.cos(args[0]))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.tan(terms[0])


class Asin(Ufunc):
    name = "asin"
    ufunc = np.arcsin
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.asin(terms[0])


class Acos(Ufunc):
    name = "acos"
    ufunc = np.arccos
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.acos(terms[0])


class Atan(Ufunc):
    name = "atan"
    ufunc = np.arctan
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.atan(terms[0])


class Atan2(Ufunc):
    """numpy.arctan2, of y and then x."""

    name = "atan2"
    arity = (2, 2)
    ufunc = np.arctan2
    error = ACTIVATION_ERROR

    def pole(self, args: Sequence[Array]) -> Array:
        """The distance to the origin and the negative x axis, across which the result jumps.
        It is no `margin`, since that is for results which stay the same between their jumps."""
        y, x = args
        return np.asarray(np.hypot(y, np.maximum(x, 0)))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return trigonometry.atan2(*terms)


class Hypot(Ufunc):
    """numpy.hypot."""

    name = "hypot"
    arity = (2, 2)
    ufunc = np.hypot
    error = ACTIVATION_ERROR

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return powers.hypot(*terms)


class Pow(Elementwise):
    """numpy.power."""

    name = "pow"
    arity = (2, 2)

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, y = args
        # Depending on how its args lie in memory, numpy takes a square root, and gives NaN.
        return np.where(np.isneginf(x) & (y == 0.5), np.inf, np.power(x, y))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        x, y = args
        # The logarithm's relative error becomes an absolute one in the exponent.
        spread = np.nan_to_num(np.abs(y * np.log(np.abs(x))), posinf=0)
        products = np.minimum(np.abs(y), powers.MOST_FACTORS)
        return np.asarray((ACTIVATION_ERROR * (1 + spread) + products) * np.abs(result))

    def pole(self, args: Sequence[Array]) -> Array:
        """x, if y is negative or fractional. A negative x also needs y to be whole."""
        x, y = args
        fraction = y - np.round(y)
        return np.where(fraction == 0, np.where(y < 0, x, 1), np.where(x < 0, x * fraction, x))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return powers.power(*terms)

    def lower(self, args: Sequence[Value]) -> Value:
        x, y = args
        if not isinstance(y, Constant) or y.array.size > 1:
            return super().lower(args)
        result = primitives.elementwise(lambda base: powers.fixed_power(base, y.array.item()), x)
        return primitives.reshape(result, self.result_shape([x.shape, y.shape]))


OPS: list[type[Op]] = [Exp, Log, Erf, Erfc, Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Hypot, Pow]
