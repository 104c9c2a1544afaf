"""From floats to quantised tensors and back, and from one scale to another."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    BYTE_TYPES,
    Multiplier,
    centred,
    of_input,
    of_result,
    saturated,
    weight_scales,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView

_LEAST_KEPT = 256
"""Fewer weights than this are stored as floats, since a loop to convert them saves no room."""


def _quantize(view: OperatorView) -> str:
    x, result = view.input(0), of_result(view, BYTE_TYPES)
    keys = {"zero_point": result.zero_point, "dtype": view.result_type}
    if view.numpy_type(x) == np.float32:
        return view.step("quantize", x, result.scale, ties="away", **keys)
    x, ratio = centred(view, 0, BYTE_TYPES), of_input(view, 0, BYTE_TYPES).scale / result.scale
    if ratio == 1:
        return saturated(view, x, view.result_type, result.zero_point)
    return view.step("requantize", x, *Multiplier.of(ratio).args(view), **keys)


def _scale(view: OperatorView, position: int) -> tuple[str | float, int]:
    """An input's scale, as an arg that broadcasts to it, and its zero point."""
    rank, declared = len(view.shape(view.input(position))), view.declared_inputs[position]
    if not declared or not declared.quantization or len(declared.quantization.scales) == 1:
        return of_input(view, position, BYTE_TYPES)
    scales, shape = weight_scales(view, position).astype(np.float32), [1] * rank
    shape[view.axis(declared.quantization.axis, rank)] = -1
    return view.new_constant(scales.reshape(shape)), 0


def _dequantized(view: OperatorView, position: int) -> str:
    x, (scale, zero_point) = view.input(position), _scale(view, position)
    is_large = math.prod(view.shape(x)) >= _LEAST_KEPT
    each_call = is_large and x in view.builder.values and not view.is_initializer
    return view.step("dequantize", x, scale, zero_point=zero_point, each_call=each_call)


def _embedding_lookup(view: OperatorView) -> str:
    """Only the rows that are looked up become floats."""
    rows = view.step("gather", view.input(1), indices := view.input(0))
    if not view.result_type.is_float:
        return rows
    scale, zero_point = _scale(view, 1)
    if isinstance(scale, str):
        scale = view.step("gather", scale, indices)
    return view.step("dequantize", rows, scale, zero_point=zero_point)


def with_float_weights(view: OperatorView) -> OperatorView:
    """A hybrid operator as the float one that it stands for."""
    return replace(view, inputs=[view.inputs[0], _dequantized(view, 1), *view.inputs[2:]])


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    "QUANTIZE": _quantize,
    "DEQUANTIZE": lambda view: _dequantized(view, 0),
    "EMBEDDING_LOOKUP": _embedding_lookup,
}
