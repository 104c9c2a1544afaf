"""The activations of neural networks."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Number, one_of
from orchestrator.ir import expr as formula
from orchestrator.ir.expr import Formula
from orchestrator.ir.math import functions
from orchestrator.program import primitives
from orchestrator.program.graph import Shape
from orchestrator.program.ops.base import Op, broadcast
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import ACTIVATION_ERROR, SMOOTH, Array


class LeakyRelu(Elementwise):
    """x, or alpha * x where x is negative."""

    name = "leaky_relu"
    error = 1
    alpha: Number = Field(0.01, description="The slope below zero.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.where(x < 0, self.alpha * x, x)

    def expression(self, terms: Sequence[Formula], dtype: DType) -> Formula:
        (x,) = terms
        return x * formula.if_less(x, 0, self.alpha, 1)


class Elu(Elementwise):
    """x, or alpha * (exp(x) - 1) where x is negative."""

    name = "elu"
    error = ACTIVATION_ERROR
    alpha: Number = Field(1.0, description="Far below zero, the result is -alpha.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.where(x < 0, self.alpha * np.expm1(x), x)

    def expression(self, terms: Sequence[Formula], dtype: DType) -> Formula:
        return functions.elu(terms[0], self.alpha, dtype)


class Softplus(Elementwise):
    """log(1 + exp(x)), without overflow."""

    name = "softplus"
    error = ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.logaddexp(0, args[0]))

    def expression(self, terms: Sequence[Formula], dtype: DType) -> Formula:
        return functions.softplus(terms[0], dtype)


class Clip(Elementwise):
    """numpy.clip. The bounds are the keys min and max, or a second and a third arg."""

    name = "clip"
    arity = (1, 3)
    error = 0.5
    min: Number | None = Field(None, description="The lower bound. Default: none.")
    max: Number | None = Field(None, description="The upper bound. Default: none.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        has_keys = self.min is not None or self.max is not None
        if len(shapes) != (1 if has_keys else 3):
            raise Mistake(
                "expected the bounds either as the keys min and max, or as two more args",
                "write it like args: [x], min: 0, max: 6 or args: [x, 0, 6]",
            )
        return broadcast(shapes)

    def evaluate(self, args: Sequence[Array]) -> Array:
        low, high = args[1:] or (self.min, self.max)
        return np.asarray(np.clip(args[0], low, high))

    def expression(self, terms: Sequence[Formula], dtype: DType) -> Formula:
        x, *bounds = terms
        if bounds:
            return formula.minimum(formula.maximum(x, bounds[0]), bounds[1])
        x = x if self.min is None else formula.at_least(x, self.min)
        return x if self.max is None else formula.at_most(x, self.max)


class _Activation(Elementwise):
    """One that a matrix product can end with."""

    error = ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(SMOOTH[self.name](args[0]))

    def expression(self, terms: Sequence[Formula], dtype: DType) -> Formula:
        return functions.ACTIVATIONS[self.name](terms[0], dtype)

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.activation(self.name, args[0])


class Relu(_Activation):
    """max(x, 0)."""

    name = "relu"
    error = 0

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.maximum(args[0], 0))


class Tanh(_Activation):
    """numpy.tanh."""

    name = "tanh"


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    name = "sigmoid"


class Gelu(_Activation):
    """x times the chance that a standard normal value is below x."""

    name = "gelu"
    approximate: Annotated[Literal["none", "tanh"], one_of("none", "tanh")] = Field(
        "none", description="none: the erf form. tanh: the form with a cubic inside tanh."
    )
    _LINEAR: ClassVar = 2 * math.sqrt(2 / math.pi)
    _CUBIC: ClassVar = 0.044715 * _LINEAR

    def evaluate(self, args: Sequence[Array]) -> Array:
        if self.approximate == "none":
            return super().evaluate(args)
        (x,) = args
        inner = np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
        # (1 + tanh(inner)) / 2, in a form that does not cancel below zero.
        share = SMOOTH["sigmoid"](2 * inner)
        return np.where(share == 0, 0.0, x * share)

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        return np.where(np.isfinite(args[0]), self.error * np.abs(args[0]), 0)

    def lower(self, args: Sequence[Value]) -> Value:
        if self.approximate == "none":
            return super().lower(args)
        # (1 + tanh(u)) / 2 is sigmoid(2u).
        x = formula.argument(0)
        # Far below zero the result is 0, and -inf must not meet a share of 0.
        x = formula.if_less(x, -40, 0, x)
        inner = x * formula.multiply_add(x * x, self._CUBIC, self._LINEAR)
        share = functions.sigmoid(inner, args[0].dtype)
        return primitives.elementwise(x * share, *args)


OPS: list[type[Op]] = [Relu, LeakyRelu, Elu, Clip, Tanh, Sigmoid, Softplus, Gelu]
