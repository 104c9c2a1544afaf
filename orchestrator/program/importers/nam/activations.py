"""NAM's activations as steps, on tensors of [1, channels, time]."""

from functools import partial

import numpy as np

from orchestrator.program.importers.nam.config import Activation
from orchestrator.program.importers.nam.steps import Steps

_PLAIN = {"Tanh": "tanh", "ReLU": "relu", "Sigmoid": "sigmoid", "Hardswish": "hard_swish"}


def activate(steps: Steps, name: str, activation: Activation, x: str) -> str:
    step = partial(steps, name)
    match activation.type:
        case "PReLU" if activation.negative_slopes:
            slopes = np.array(activation.negative_slopes, np.float32).reshape(-1, 1)
            return step("prelu", x, steps.constant(f"{name}.slopes", slopes))
        case "LeakyReLU" | "PReLU":
            return step("leaky_relu", x, alpha=activation.negative_slope)
        case "Hardtanh":
            return step("clip", x, min=-1, max=1)
        case "LeakyHardtanh":
            return _leaky_hardtanh(step, activation, x)
        case "SiLU":
            return step("mul", x, step("sigmoid", x))
        case "Softsign":
            return step("div", x, step("add", step("abs", x), 1))
        case "Fasttanh":
            return _fast_tanh(step, x)
    return step(_PLAIN[activation.type], x)


def _leaky_hardtanh(step: partial[str], activation: Activation, x: str) -> str:
    inside = step("clip", x, min=activation.min_val, max=activation.max_val)
    beyond = step("sub", x, inside)
    below = step("mul", step("clip", beyond, max=0), activation.min_slope)
    above = step("mul", step("relu", beyond), activation.max_slope)
    return step("add", inside, step("add", below, above))


def _fast_tanh(step: partial[str], x: str) -> str:
    """A rational function near tanh. It differs by far more than rounding, so tanh will not do."""
    size, square = step("abs", x), step("mul", x, x)

    def line(slope: float, offset: float) -> str:
        return step("add", step("mul", size, slope), offset)

    cubic = step("mul", line(0.821226666969744, 0.893229853513558), square)
    numerator = step("mul", x, step("add", line(2.45550750702956, 2.45550750702956), cubic))
    stretched = step("mul", size, line(0.814642734961073, 1))
    product = step("mul", step("add", square, 2.44506634652299), stretched)
    return step("div", numerator, step("add", product, 2.44506634652299))
