"""Operators on single elements, reductions and matrix products."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from orchestrator.program.importers.tflite.oracle.call import BOUNDS, Call
from orchestrator.reference.kernels import Array


def _logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def _leaky(x: Array, slope: Array | float) -> Array:
    return np.where(x < 0, x * slope, x)


def _divide(x: Array, y: Array) -> Array:
    """Integers round towards zero. numpy's quotient by 0 is 0, as orch's is."""
    if x.dtype.kind == "f":
        return np.asarray(x / y)
    return np.asarray(x // y + ((x % y != 0) & ((x < 0) != (y < 0))))


def _floor_divide(x: Array, y: Array) -> Array:
    return np.asarray(np.floor(x / y) if x.dtype.kind == "f" else x // y)


def _power(x: Array, y: Array) -> Array:
    """C's pow. For an exponent of 0.5 numpy may take the root, which differs at minus infinity."""
    return np.asarray(np.power(np.where((x == -np.inf) & (y == 0.5), np.inf, x), y))


def _select(condition: Array, x: Array, y: Array) -> Array:
    if condition.ndim == 1 and x.ndim > 1:
        condition = np.expand_dims(condition, tuple(range(1, x.ndim)))
    return np.where(condition, x, y)


def _gelu(call: Call) -> Array:
    x = call[0]
    if call.options["approximate"]:
        return x * _logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    return np.asarray(x * np.vectorize(math.erfc, otypes=[float])(x / -math.sqrt(2)) / 2)


def _cast(call: Call) -> Array:
    """To an integer, a float saturates and NaN is 0."""
    x, wanted = call[0], np.dtype(call.result_types[0])
    if x.dtype.kind != "f" or wanted.kind not in "iu":
        return x
    limits = np.iinfo(wanted)
    result = np.zeros(x.shape, wanted)
    np.copyto(result, x, "unsafe", where=(x > limits.min) & (x < limits.max))
    result[x <= limits.min], result[x >= limits.max] = limits.min, limits.max
    return result


def _clip(bounds: tuple[int, int | None], x: Array) -> Array:
    return np.asarray(np.clip(x, *bounds))


def _reduce(function: Callable[..., Any], call: Call) -> Array:
    x = call[0]
    axes = tuple({axis % x.ndim for axis in call.integers(1)}) if x.ndim else ()
    return np.asarray(function(x, axis=axes, keepdims=bool(call.options["keep_dims"])))


def _cumsum(call: Call) -> Array:
    axis, step = call.integer(1), -1 if call.options["reverse"] else 1
    sums = np.moveaxis(call[0], axis, 0)[::step].cumsum(0)
    if call.options["exclusive"]:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::step], 0, axis)


def _log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _fully_connected(call: Call) -> Array:
    x, weights = call[0], call[1]
    y = call.with_bias(x.reshape(-1, weights.shape[1]) @ weights.T, 2)
    return y.reshape(*x.shape[:-1], -1) if call.options["keep_num_dims"] else y


def _batch_matmul(call: Call) -> Array:
    a = call[0].swapaxes(-1, -2) if call.options["adj_x"] else call[0]
    b = call[1].swapaxes(-1, -2) if call.options["adj_y"] else call[1]
    return np.asarray(a @ b)


_WITHOUT_OPTIONS: dict[str, Callable[..., Any]] = {
    **{kind: partial(_clip, bounds) for kind, bounds in BOUNDS.items()},
    **{kind: getattr(np, kind.lower()) for kind in ("ABS", "SIGN", "SQRT", "SQUARE", "EXP", "LOG")},
    **{kind: getattr(np, kind.lower()) for kind in ("SIN", "COS", "TANH", "FLOOR", "CEIL", "ADD")},
    **{kind: getattr(np, kind.lower()) for kind in ("MINIMUM", "MAXIMUM", "EQUAL", "NOT_EQUAL")},
    **{kind: getattr(np, kind.lower()) for kind in ("LESS", "LESS_EQUAL")},
    **{kind: getattr(np, kind.lower()) for kind in ("GREATER", "GREATER_EQUAL")},
    **{kind: getattr(np, kind.lower()) for kind in ("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")},
    "NEG": np.negative,
    "ROUND": np.rint,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": _divide,
    "FLOOR_DIV": _floor_divide,
    "FLOOR_MOD": np.mod,
    "POW": _power,
    "ATAN2": np.arctan2,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQUARED_DIFFERENCE": lambda x, y: np.square(x - y),
    "ADD_N": lambda *terms: reduce(np.add, terms),
    "LOGISTIC": _logistic,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "PRELU": _leaky,
    "HARD_SWISH": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "SELECT": _select,
    "SELECT_V2": np.where,
    "LOG_SOFTMAX": _log_softmax,
    "L2_NORMALIZATION": lambda x: x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-6),
    "DEQUANTIZE": np.asarray,
    "DENSIFY": np.asarray,
}


def _of_args(function: Callable[..., Any], call: Call) -> Array:
    return np.asarray(function(*call.arrays))


DEFINITIONS: dict[str, Callable[[Call], Array]] = {
    **{kind: partial(_of_args, function) for kind, function in _WITHOUT_OPTIONS.items()},
    "LEAKY_RELU": lambda call: _leaky(call[0], call.options["alpha"]),
    "GELU": _gelu,
    "CAST": _cast,
    "SUM": partial(_reduce, np.sum),
    "MEAN": partial(_reduce, np.mean),
    "REDUCE_PROD": partial(_reduce, np.prod),
    "REDUCE_MIN": partial(_reduce, np.min),
    "REDUCE_MAX": partial(_reduce, np.max),
    "REDUCE_ALL": partial(_reduce, np.all),
    "REDUCE_ANY": partial(_reduce, np.any),
    "ARG_MAX": lambda call: np.argmax(call[0], call.integer(1)),
    "ARG_MIN": lambda call: np.argmin(call[0], call.integer(1)),
    "CUMSUM": _cumsum,
    "SOFTMAX": lambda call: np.exp(_log_softmax(call.options["beta"] * call[0])),
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
}
