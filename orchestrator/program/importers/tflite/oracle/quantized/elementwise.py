"""Operators on single elements. A scale is float32 unless it is asked for wide."""

from collections.abc import Callable
from functools import partial

import numpy as np

from orchestrator.program.importers.tflite.oracle import DEFINITIONS as PLAIN
from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.program.importers.tflite.oracle.quantized.numbers import (
    MOST,
    centred,
    clamped,
    divided,
    doubled_reciprocal,
    exponential,
    inverse_root,
    multiplied,
    nearest,
    product,
    result,
    scaled,
    split,
    truncated,
)
from orchestrator.reference.kernels import Array


def _quantize(call: Call) -> Array:
    if call[0].dtype.kind != "f":
        return result(call, scaled(centred(call, 0), call.wide_scale(0) / call.wide_scale(-1)))
    steps = np.nan_to_num(call[0].astype(np.float32) / call.scale(-1))
    return result(call, nearest(np.clip(steps, -1000, 1000)))


def _on_one_scale(call: Call, factor: int) -> tuple[Array, Array, Array]:
    """Both inputs, and the scale that they would have without the `factor`."""
    scale = 2 * np.maximum(call.wide_scale(0), call.wide_scale(1))
    a, b = (scaled(centred(call, i) * factor, call.wide_scale(i) / scale) for i in (0, 1))
    return a, b, scale


def _add(sign: int, call: Call) -> Array:
    a, b, scale = _on_one_scale(call, 2**20)
    return result(call, scaled(a + sign * b, scale / (2**20 * call.wide_scale(-1))))


def _squared_difference(call: Call) -> Array:
    a, b, scale = _on_one_scale(call, 2**7)
    return result(call, scaled((a - b) ** 2, scale * scale / (2**14 * call.wide_scale(-1))))


def _product_scale(call: Call) -> Array:
    return np.asarray(call.wide_scale(0) * call.wide_scale(1) / call.wide_scale(-1))


def _mul(call: Call) -> Array:
    return result(call, scaled(centred(call, 0) * centred(call, 1), _product_scale(call)))


def _relu(kind: str, call: Call) -> Array:
    return result(call, scaled(centred(call, 0), call.wide_scale(0) / call.wide_scale(-1)), kind)


def _leaky_relu(call: Call) -> Array:
    x = centred(call, 0)
    slopes = np.where(x < 0, np.float32(call.options["alpha"]), np.float32(1))
    return result(call, scaled(x, call.wide_scale(0) * slopes / call.wide_scale(-1)))


def _prelu(call: Call) -> Array:
    x = centred(call, 0)
    below = scaled(x * centred(call, 1), _product_scale(call))
    return result(call, np.where(x < 0, below, scaled(x, call.wide_scale(0) / call.wide_scale(-1))))


def _saturating(function: Callable[[Array], Array], call: Call) -> Array:
    """`function` takes numbers with four integer bits."""
    x, (whole, power) = centred(call, 0), split(call.wide_scale(0) * 2**27)
    radius = np.floor(15 * 2.0 ** (27 - power))
    inside = function(multiplied(np.where(np.abs(x) < radius, x, 0), whole, power))
    return clamped(call, np.select([x <= -radius, x >= radius], [-128, 127], inside))


def _logistic(x: Array) -> Array:
    upper = np.minimum(2 * doubled_reciprocal(exponential(-np.abs(x), 4)), MOST)
    return divided(np.select([x > 0, x < 0], [upper, MOST - upper], 2**30), 2**23) - 128


def _tanh(x: Array) -> Array:
    size = np.minimum(4 * (doubled_reciprocal(exponential(-np.abs(x), 5)) - 2**29), MOST)
    return divided(np.sign(x) * size, 2**24)


def _hard_swish(call: Call) -> Array:
    def short(x: Array) -> Array:
        return np.asarray(np.clip(x, -(2**15), 2**15 - 1))

    def times(x: Array, whole: Array) -> Array:
        return product(x, short(divided(whole, 2**16)), 2**15)

    x, scale = centred(call, 0) * 128, call.wide_scale(0) / 128
    whole, power = split(scale / (3 / 32768))
    gate = times(short(x << max(power - 1, 0)), whole)
    gate = short(2 * gate) if power > 0 else divided(gate, 1 << -power)
    whole, power = split(scale / call.wide_scale(-1))
    y = truncated((gate + 2**15) // 2 * times(x, whole), 2**15)
    return result(call, divided(y, 1 << -power))


def _abs(call: Call) -> Array:
    size = np.abs(centred(call, 0))
    ratio = np.minimum(call.wide_scale(0) / call.wide_scale(-1), 256)  # All but 0 saturates.
    return result(call, scaled(size, ratio))


def _rsqrt(call: Call) -> Array:
    whole, power = inverse_root(centred(call, 0))
    root = multiplied(1, whole, power + 20)
    whole, power = split(1 / (np.sqrt(call.wide_scale(0)) * call.wide_scale(-1)))
    levels = result(call, multiplied(root, whole, power - 20))
    return np.where(centred(call, 0) > 0, levels, 127)


def _l2_normalization(call: Call) -> Array:
    x = centred(call, 0)
    whole, power = inverse_root(np.sum(x * x, axis=-1, keepdims=True))
    return result(call, multiplied(x, whole, power + 7))


def _through_float32(kind: str, call: Call) -> Array:
    with np.errstate(all="ignore"):
        x = np.nan_to_num(centred(call, 0).astype(np.float32) * call.scale(0))
        plain = PLAIN["EXP" if kind == "ELU" else kind]
        y = np.asarray(plain(call.with_args({0: x.astype(np.float64)})), np.float32)
        if kind == "ELU":
            y = np.where(x < 0, y - np.float32(1), x)
        steps = np.nan_to_num(y * (np.float32(1) / call.scale(-1)))
    return result(call, nearest(np.clip(steps, -1000, 1000)))


def _padded(kind: str, call: Call) -> Array:
    """A real 0 is the zero point."""
    zero = call.zero_point(-1)
    moved = {0: call[0].astype(np.int64) - zero}
    if kind != "SPACE_TO_BATCH_ND" and call.has(2):
        moved[2] = call[2].astype(np.int64) - zero
    return np.asarray(np.add(PLAIN[kind](call.with_args(moved)), zero))


def _embedding_lookup(call: Call) -> Array:
    table = call.dequantized(1) if call.result_types[0] == "float32" else call[1]
    return np.asarray(PLAIN["EMBEDDING_LOOKUP"](call.with_args({1: table})))


DEFINITIONS: dict[str, Callable[[Call], Array]] = {
    "QUANTIZE": _quantize,
    "DEQUANTIZE": lambda call: call.dequantized(0),
    "EMBEDDING_LOOKUP": _embedding_lookup,
    "ADD": partial(_add, 1),
    "SUB": partial(_add, -1),
    "SQUARED_DIFFERENCE": _squared_difference,
    "MUL": _mul,
    **{kind: partial(_relu, kind) for kind in ("RELU", "RELU_N1_TO_1", "RELU_0_TO_1")},
    "RELU6": lambda call: clamped(call, call[0].astype(np.int64), "RELU6", position=0),
    "LEAKY_RELU": _leaky_relu,
    "PRELU": _prelu,
    "LOGISTIC": partial(_saturating, _logistic),
    "TANH": partial(_saturating, _tanh),
    "HARD_SWISH": _hard_swish,
    "ABS": _abs,
    "RSQRT": _rsqrt,
    "L2_NORMALIZATION": _l2_normalization,
    **{kind: partial(_through_float32, kind) for kind in ("ELU", "EXP", "GELU")},
    **{kind: partial(_padded, kind) for kind in ("PAD", "PADV2", "SPACE_TO_BATCH_ND")},
}
