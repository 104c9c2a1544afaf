"""The activations of neural networks."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orchestrator.fields import Mistake, Number, one_of
from orchestrator.ir.expr import Expr, select
from orchestrator.ir.math import activations
from orchestrator.ir.math.ordering import at_least, at_most, maximum, minimum
from orchestrator.ir.strides import Shape
from orchestrator.program.ops.base import NUMBERS, Op, broadcast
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

    def responsive_interval(self) -> tuple[float, float]:
        return -4, np.inf


class Prelu(Elementwise):
    """x, or slope * x where x is negative. The args are x and the slopes."""

    name = "prelu"
    arity = (2, 2)
    error = 1
    hands_nan_on = False

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, slope = args
        return np.where(x < 0, slope * x, x)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.leaky_relu(*terms)


class Selu(Elementwise):
    """gamma * elu(x)."""

    name = "selu"
    error = ACTIVATION_ERROR + 1

    alpha: Number = Field(1.6732632423543772, description="That of the elu.")
    gamma: Number = Field(1.0507009873554805, description="The factor.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.asarray(self.gamma * np.where(x < 0, self.alpha * np.expm1(x), x))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.elu(terms[0], self.alpha) * self.gamma

    def responsive_interval(self) -> tuple[float, float]:
        return -4, np.inf


class Celu(Elementwise):
    """x, or alpha * (exp(x / alpha) - 1) where x is negative."""

    name = "celu"
    error = ACTIVATION_ERROR + 1

    alpha: Number = Field(1.0, description="Far below zero, the result is -alpha.")

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        if self.alpha <= 0:
            raise Mistake(
                f"expected a number above 0, got {self.alpha}", "the default is 1", "alpha"
            )
        return shapes[0]

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.where(x < 0, self.alpha * np.expm1(x / self.alpha), x)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        (x,) = terms
        return select(x < 0, activations.elu(x * (1 / self.alpha), self.alpha), x)

    def responsive_interval(self) -> tuple[float, float]:
        return -4 * self.alpha, np.inf


class HardSigmoid(Elementwise):
    """alpha * x + beta, clipped to [0, 1]."""

    name = "hard_sigmoid"

    alpha: Number = Field(0.2, description="The slope. PyTorch's and Keras 3's is 1/6.")
    beta: Number = Field(0.5, description="The result at zero.")

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.clip(self.alpha * args[0] + self.beta, 0, 1))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        return _ramp_rounding(self.alpha * args[0], self.beta)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.hard_sigmoid(terms[0], self.alpha, self.beta)

    def responsive_interval(self) -> tuple[float, float] | None:
        if not self.alpha:
            return None
        low, high = sorted((end - self.beta) / self.alpha for end in (0, 1))
        return low, high


class HardSwish(Elementwise):
    """x * clip(x / 6 + 0.5, 0, 1)."""

    name = "hard_swish"

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.asarray(x * np.clip(x / 6 + 0.5, 0, 1))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        (x,) = args
        return np.asarray(np.abs(x) * _ramp_rounding(x / 6, 0.5) + np.abs(result) / 2)

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.hard_swish(terms[0])

    def responsive_interval(self) -> tuple[float, float]:
        return -3, np.inf


def _ramp_rounding(scaled: Array, offset: float) -> Array:
    """Of clip(scaled + offset, 0, 1). Well outside the ramp the result is exact."""
    return np.where(np.abs(scaled + offset - 0.5) < 0.51, np.abs(scaled) + abs(offset), 0)


class Mish(Elementwise):
    """x * tanh(softplus(x))."""

    name = "mish"
    error = 2 * ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        (x,) = args
        return np.asarray(x * np.tanh(np.logaddexp(0, x)))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.mish(terms[0])

    def responsive_interval(self) -> tuple[float, float]:
        return -4, np.inf


class Softplus(Elementwise):
    """log(1 + exp(x)), without overflow."""

    name = "softplus"
    error = ACTIVATION_ERROR

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.logaddexp(0, args[0]))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return activations.softplus(terms[0])

    def responsive_interval(self) -> tuple[float, float]:
        return -4, np.inf


class Clip(Elementwise):
    """numpy.clip. The bounds are the keys min and max, or a second and a third arg."""

    name = "clip"
    arity = (1, 3)
    types = NUMBERS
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
        return np.asarray(np.clip(args[0], low, high), args[0].dtype)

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
    types = NUMBERS
    error = 0

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(np.maximum(args[0], 0))

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return np.asarray(upstream * (args[0] > 0))

    def responsive_interval(self) -> tuple[float, float]:
        return 0, np.inf


class Tanh(_Activation):
    """numpy.tanh."""

    name = "tanh"

    def responsive_interval(self) -> tuple[float, float]:
        return -3, 3


class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    name = "sigmoid"

    def responsive_interval(self) -> tuple[float, float]:
        return -6, 6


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

    def responsive_interval(self) -> tuple[float, float]:
        return 0, np.inf


OPS: list[type[Op]] = [
    *(Relu, LeakyRelu, Prelu, Elu, Selu, Celu, Clip, HardSigmoid, HardSwish),
    *(Tanh, Sigmoid, Softplus, Gelu, Mish),
]
