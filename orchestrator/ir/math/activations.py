"""The activations of neural networks."""

import math
from collections.abc import Callable

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, function, multiply_add, select
from orchestrator.ir.math.exponential import (
    LN2,
    exp,
    expm1_saturates_at,
    split_exp,
    split_exp_in_few_steps,
)
from orchestrator.ir.math.floats import FORMATS
from orchestrator.ir.math.gaussian import TAIL_ENDS_AT, normal_tail
from orchestrator.ir.math.logarithm import log1p_terms
from orchestrator.ir.math.ordering import at_least, at_most

_TANH_SATURATES_AT = {DType.F32: 9.5, DType.F64: 19.5}
_SOFTPLUS_DEGREE = {DType.F32: 4, DType.F64: 10}

_SplitExp = Callable[[Expr, int], tuple[Expr, Expr]]


@function
def relu(x: Expr) -> Expr:
    return at_least(x, 0)


def _tanh(x: Expr, split: _SplitExp) -> Expr:
    """(e^2x - 1) / (e^2x + 1), with the subtraction done before it can cancel."""
    x = at_most(at_least(x, expm1_saturates_at(x.dtype) / 2), _TANH_SATURATES_AT[x.dtype])
    power, rest = split(x, 2)
    half_numerator = multiply_add(power, rest, multiply_add(power, 0.5, -0.5))
    return half_numerator / (half_numerator + 1)


def _sigmoid(x: Expr, split: _SplitExp) -> Expr:
    """1 / (1 + e^-x). At the lower bound of x the power of two is infinite, so the result is 0."""
    bias, ln2 = FORMATS[x.dtype].exponent_bias, float(LN2)
    x = at_most(at_least(x, -(bias + 1) * ln2), (bias - 1) * ln2)
    power, rest = split(x, -1)
    return 1 / multiply_add(power, 1 - rest, 1)


@function
def tanh(x: Expr) -> Expr:
    return _tanh(x, split_exp)


@function
def sigmoid(x: Expr) -> Expr:
    return _sigmoid(x, split_exp)


@function
def recurrent_tanh(x: Expr) -> Expr:
    """For a recurrence, which is bound by latency and not by the number of operations."""
    return _tanh(x, split_exp_in_few_steps)


@function
def recurrent_sigmoid(x: Expr) -> Expr:
    return _sigmoid(x, split_exp_in_few_steps)


@function
def gelu(x: Expr) -> Expr:
    """max(x, 0) - |x| * tail(|x|). Where the tail has ended, |x| counts as 0."""
    size = abs(x)
    size = select(size < TAIL_ENDS_AT[x.dtype], size, 0)
    return at_least(x, 0) - size * normal_tail(size)


ACTIVATIONS = {each.__name__: each for each in (relu, tanh, sigmoid, gelu)}
"""Those that a `gemm` kernel can name. None divides by zero or makes a NaN, whatever number it
is given, so they are safe on lanes that hold no result."""


@function
def gelu_tanh(x: Expr) -> Expr:
    """x * (1 + tanh(u)) / 2 with a cubic u, computed as x * sigmoid(2u)."""
    linear = 2 * math.sqrt(2 / math.pi)
    # Far below zero the result is 0, and -inf times a sigmoid of 0 would be NaN.
    x = select(x < -40, 0, x)
    return x * sigmoid(x * multiply_add(x * x, 0.044715 * linear, linear))


@function
def leaky_relu(x: Expr, alpha: Expr) -> Expr:
    return x * select(x < 0, alpha, 1)


@function
def elu(x: Expr, alpha: Expr) -> Expr:
    power, rest = split_exp(at_most(at_least(x, expm1_saturates_at(x.dtype)), 0))
    return select(x < 0, multiply_add(power, rest, power - 1) * alpha, x)


@function
def softplus(x: Expr) -> Expr:
    """max(x, 0) + log(1 + f), where f = e^-|x| is at most 1."""
    f = exp(-abs(x))
    s, correction = log1p_terms(f, 1 / 9, _SOFTPLUS_DEGREE[x.dtype])
    return at_least(x, 0) + multiply_add(s, correction, f)


@function
def hard_sigmoid(x: Expr, alpha: Expr, beta: Expr) -> Expr:
    return at_most(at_least(multiply_add(x, alpha, beta), 0), 1)


@function
def hard_swish(x: Expr) -> Expr:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


@function
def mish(x: Expr) -> Expr:
    """x * tanh(softplus(x)), which is x * n / (n + 2) with n = e^x * (e^x + 2)."""
    power = exp(at_most(x, 20))
    n = power * (power + 2)
    return x * (n / (n + 2))
