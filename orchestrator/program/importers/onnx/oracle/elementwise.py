"""Functions of single elements."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.program.importers.onnx.nodes import Node, numpy_type
from orchestrator.reference.kernels import Array

_erf = np.vectorize(math.erf, otypes=[np.float64])
_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _gelu(node: Node, x: Array) -> Array:
    if node.attributes["approximate"] == "tanh":
        return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return np.asarray(x / 2 * (1 + _erf(x / math.sqrt(2))))


def _elu(node: Node, x: Array) -> Array:
    """Selu is this with a gamma."""
    alpha, gamma = node.attributes["alpha"], node.attributes.get("gamma", 1)
    return np.asarray(gamma * np.where(x < 0, alpha * np.expm1(x), x))


def _celu(node: Node, x: Array) -> Array:
    alpha = node.attributes["alpha"]
    return np.asarray(np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0))


def _hard_sigmoid(node: Node, x: Array) -> Array:
    return np.asarray(np.clip(node.attributes["alpha"] * x + node.attributes["beta"], 0, 1))


def _divide(_: Node, a: Array, b: Array) -> Array:
    """Integers are divided towards zero, and by 0 they give 0."""
    if a.dtype.kind not in "iu":
        return np.asarray(a / b)
    was_rounded_down = (a % b != 0) & ((a < 0) != (b < 0))
    return np.asarray(a // b + was_rounded_down)


def _power(_: Node, x: Array, y: Array) -> Array:
    if x.dtype.kind != "f":
        is_whole = (y >= 0).all() and (y % 1 == 0).all()
        return np.asarray(np.power(x, y.astype(x.dtype if is_whole else float)), x.dtype)
    # For an exponent of 0.5 numpy may take a square root, which is NaN there.
    return np.where((x == -np.inf) & (y == 0.5), np.inf, np.power(x, y.astype(x.dtype)))


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """A float saturates on its way to an integer, and NaN becomes 0. A label stays the index of
    its class."""
    if dtype.kind == "O":
        return x
    if dtype.kind not in "iu" or x.dtype.kind in "iub":
        return x.astype(dtype)
    x, limits = x.astype(np.float64), np.iinfo(dtype)
    result = np.array(np.nan_to_num(x).clip(limits.min, limits.max), dtype)
    result[x >= limits.max] = limits.max
    return result


def cast_type(node: Node) -> np.dtype[Any]:
    return numpy_type(node.attributes["to"])


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "Identity": lambda _, x: x,
    "Cast": lambda node, x: cast(x, cast_type(node)),
    "CastLike": lambda _, x, like: cast(x, like.dtype),
    "Div": _divide,
    "Pow": _power,
    "Erf": lambda _, x: _erf(x),
    "Erfc": lambda _, x: _erfc(x),
    "Gelu": _gelu,
    "Elu": _elu,
    "Selu": _elu,
    "Celu": _celu,
    "PRelu": lambda _, x, slope: np.where(x < 0, slope * x, x),
    "LeakyRelu": lambda node, x: np.where(x < 0, node.attributes["alpha"] * x, x),
    "Sigmoid": lambda _, x: logistic(x),
    "Swish": lambda node, x: x * logistic(node.attributes["alpha"] * x),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda _, x: x * np.clip(x + 3, 0, 6) / 6,
    "Softplus": lambda _, x: np.logaddexp(x, 0),
    "Softsign": lambda _, x: x / (1 + np.abs(x)),
    "Mish": lambda _, x: x * np.tanh(np.logaddexp(x, 0)),
}
