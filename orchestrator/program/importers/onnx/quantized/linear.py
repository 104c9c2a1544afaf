"""The steps of a lone QuantizeLinear or DequantizeLinear, and those between uint8 and i8."""

from typing import Any

import numpy as np

from orchestrator.program.importers.onnx.nodes import numpy_type
from orchestrator.program.importers.onnx.quantized.grids import (
    HIGHEST,
    LOWEST,
    UNSIGNED_OFFSET,
    Goal,
    Grid,
)
from orchestrator.program.importers.onnx.translations.view import NodeView
from orchestrator.reference.kernels import Array


def grid_of(node: NodeView, dtype: np.dtype[Any]) -> Grid:
    """Of either op, whose levels have this type."""
    scale = node.constant(1)
    assert scale is not None
    return Grid.of(node.shape(node.x), dtype, scale, node.constant(2), node.attributes["axis"])


def quantized_type(node: NodeView) -> np.dtype[Any]:
    """Of a QuantizeLinear's result."""
    if node.input(2):
        return node.dtype(node.input(2))
    wanted = node.attributes.get("output_dtype")
    return numpy_type(wanted) if wanted else np.dtype(np.uint8)


def quantize(node: NodeView, x: str, goal: Goal) -> str:
    scale, zero_point = node.new_constant(goal.grid.scale, np.float32), goal.grid.zero_point
    if not zero_point.ndim:
        return clamped(node, node.step("quantize", x, scale, zero_point=int(zero_point)), goal)
    steps = node.step("round", node.step("div", x, scale))
    steps = node.step("where", node.step("isnan", steps), 0, steps)
    levels = node.step("add", steps, node.new_constant(zero_point, np.float32))
    return clamped(node, node.cast(levels, np.int8), goal)


def dequantize(node: NodeView, levels: str, scale: Array, zero_point: Array | int = 0) -> str:
    factor = node.new_constant(scale, np.float32)
    if not np.ndim(zero_point):
        return node.step("dequantize", levels, factor, zero_point=int(zero_point))
    centred = node.step("sub", node.cast(levels, np.int32), node.new_constant(zero_point, np.int32))
    return node.step("dequantize", centred, factor)


def clamped(node: NodeView, levels: str, goal: Goal) -> str:
    if goal.low > LOWEST:
        levels = node.step("max", levels, goal.low)
    return node.step("min", levels, goal.high) if goal.high < HIGHEST else levels


def to_signed(node: NodeView, name: str) -> str:
    if name in node.builder.known:
        return node.new_constant(node.builder.known[name].astype(int) - UNSIGNED_OFFSET, np.int8)
    # Both steps wrap around.
    return node.cast(node.step("add", name, UNSIGNED_OFFSET), np.int8)


def to_unsigned(node: NodeView, levels: str) -> str:
    return node.step("add", node.cast(levels, np.uint8), UNSIGNED_OFFSET)
