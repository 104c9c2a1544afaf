"""The activations of neural networks."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orchestrator.fields import Mistake, Number, one_of
from orchestrator.ir.expr import Expr
from orchestrator.ir.math import activations
from orchestrator.ir.math.ordering import at_least, at_most, maximum, minimum
from orchestrator.ir.strides import Shape
from orchestrator.program.ops.base import Op, broadcast
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.reference.kernels import ACTIVATION_ERROR, SMOOTH, Array


class LeakyRelu(Elementwise):
    """x, or alpha * x where x is negative."""

    name = "leaky_relu"
    error = 1
    alpha: Number = Field(0.01, description="The slope below zero.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.where(x < 0, self.alpha * x, x)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.leaky_relu(terms[0], self.alpha)


class Elu(Elementwise):
    """x, or alpha * (exp(x) - 1) where x is negative."""

    name = "elu"
    error = ACTIVATION_ERROR
    alpha: Number = Field(1.0, description="Far below zero, the result is -alpha.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.where(x < 0, self.alpha * np.expm1(x), x)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.elu(terms[0], self.alpha)


class Softplus(Elementwise):
    """log(1 + exp(x)), without overflow."""

    name = "softplus"
    error = ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.logaddexp(0, args[0]))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.softplus(terms[0])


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
        low, high = args[1:] if len(args) > 1 else (self.min, self.max)
        return np.asarray(np.clip(args[0], low, high))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        x, *bounds = terms
        if bounds:
            return minimum(maximum(x, bounds[0]), bounds[1])
        x = x if self.min is None else at_least(x, self.min)
        return x if self.max is None else at_most(x, self.max)


class _Activation(Elementwise):
    """One that a `gemm` kernel has too, and whose reference it shares."""

    error = ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(SMOOTH[self.name](args[0]))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.ACTIVATIONS[self.name](terms[0])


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

    def expression(self, terms: Sequence[Expr]) -> Expr:
        function = activations.gelu if self.approximate == "none" else activations.gelu_tanh
        return function(terms[0])


OPS: list[type[Op]] = [Relu, LeakyRelu, Elu, Clip, Tanh, Sigmoid, Softplus, Gelu]
