"""Quantised ops, by the letter of the specification: nothing here knows of integer kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from orchestrator.program.importers.onnx.nodes import Node, numpy_type
from orchestrator.program.importers.onnx.oracle.windowed import conv
from orchestrator.reference.kernels import Array

_NEAR_A_TIE = 2.0**-10
"""In levels. A sum in float32, which is what ONNX describes, can be off by nearly as much."""


def _along(axis: int, x: Array, numbers: Array | None) -> Array:
    if numbers is None or numbers.size == 1:
        return np.zeros(()) if numbers is None else numbers.astype(np.float64).reshape(())
    return numbers.astype(np.float64).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _real(x: Array, scale: Array, zero_point: Array | None, axis: int) -> Array:
    return np.asarray((x - _along(axis, x, zero_point)) * _along(axis, x, scale))


def _level_type(node: Node, zero_point: Array | None) -> np.dtype[Any]:
    if zero_point is not None:
        return zero_point.dtype
    return numpy_type(node.attributes.get("output_dtype") or TensorProto.UINT8)


def _quantize(
    node: Node, x: Array, scale: Array, zero_point: Array | None = None, chosen: Array | None = None
) -> Array:
    """`chosen` are another evaluation's levels, as i8. They stand where x is so near a tie that
    correct code may round either way, and where it is NaN, which ONNX leaves open."""
    axis, dtype = node.attributes.get("axis", 1), _level_type(node, zero_point)
    scale, zero, limits = _along(axis, x, scale), _along(axis, x, zero_point), np.iinfo(dtype)
    steps = np.rint(x.astype(np.float32) / scale.astype(np.float32))
    levels = np.clip(np.nan_to_num(steps) + zero, limits.min, limits.max)
    if chosen is not None and chosen.shape == x.shape:
        others = chosen.astype(int) + (limits.min + 128)
        exact = np.clip(x / scale + zero, limits.min, limits.max)
        levels = np.where(np.abs(others - exact) > 0.5 + _NEAR_A_TIE, levels, others)
    return np.asarray(levels, dtype)


def _dequantize(node: Node, x: Array, scale: Array, zero_point: Array | None = None) -> Array:
    return _real(x, scale, zero_point, node.attributes.get("axis", 1))


def _conv_integer(
    node: Node, x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None
) -> Array:
    return conv(node, x - _along(1, x, x_zero), w - _along(0, w, w_zero)).astype(np.int32)


def _matmul_integer(
    _: Node, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    return np.asarray((a - _along(-2, a, a_zero)) @ (b - _along(-1, b, b_zero)), np.int32)


def _linear_conv(node: Node, *args: Any, chosen: Array | None = None) -> Array:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias, *_ = *args, None
    bias = None if bias is None else bias * x_scale.astype(np.float64) * w_scale
    y = conv(node, _real(x, x_scale, x_zero, 1), _real(w, w_scale, w_zero, 0), bias)
    return _quantize(node, y, y_scale, y_zero, chosen)


def _linear_matmul(node: Node, *args: Array, chosen: Array | None = None) -> Array:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = args
    y = _real(a, a_scale, a_zero, -2) @ _real(b, b_scale, b_zero, -1)
    return _quantize(node, np.asarray(y), y_scale, y_zero, chosen)


QUANTIZING: dict[str, Callable[..., Any]] = {
    "QuantizeLinear": _quantize,
    "QLinearConv": _linear_conv,
    "QLinearMatMul": _linear_matmul,
}
"""The ops that round to levels. They take `chosen`."""
DEFINITIONS: dict[str, Callable[..., Any]] = {
    **QUANTIZING,
    "DequantizeLinear": _dequantize,
    "ConvInteger": _conv_integer,
    "MatMulInteger": _matmul_integer,
}
