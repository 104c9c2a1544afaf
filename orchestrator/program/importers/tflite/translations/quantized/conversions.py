"""From floats to quantised tensors and back, and from one scale to another."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    centred,
    of_input,
    of_result,
    saturated,
    weight_scales,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView

_BYTES = ("int8", "uint8")


def _quantize(view: OperatorView) -> str:
    x, result = view.input(0), of_result(view, _BYTES)
    keys = {"zero_point": result.zero_point, "dtype": view.result_type}
    if view.numpy_type(x) == np.float32:
        return view.step("quantize", x, result.scale, ties="away", **keys)
    x, ratio = centred(view, 0, _BYTES), of_input(view, 0, _BYTES).scale / result.scale
    if ratio == 1:
        return saturated(view, x, view.result_type, result.zero_point)
    return view.step("requantize", x, *Multiplier.of(ratio).args(view), **keys)


def _dequantized(view: OperatorView, position: int) -> str:
    x, declared = view.input(position), view.declared_inputs[position]
    if declared and declared.quantization and len(declared.quantization.scales) > 1:
        scales, rank = weight_scales(view, position).astype(np.float32), len(view.shape(x))
        after = rank - 1 - view.axis(declared.quantization.axis, rank)
        return view.step("dequantize", x, view.new_constant(scales.reshape(-1, *[1] * after)))
    scale, zero_point = of_input(view, position, _BYTES)
    return view.step("dequantize", x, scale, zero_point=zero_point)


def with_float_weights(view: OperatorView) -> OperatorView:
    """A hybrid operator as the float one that it stands for."""
    return replace(view, inputs=[view.inputs[0], _dequantized(view, 1), *view.inputs[2:]])


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    "QUANTIZE": _quantize,
    "DEQUANTIZE": lambda view: _dequantized(view, 0),
}
