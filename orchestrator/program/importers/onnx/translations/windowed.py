"""Convolutions, pooling and resizing."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.onnx.nodes import EXPORT_AGAIN
from orchestrator.program.importers.onnx.translations.view import NodeView, Translation
from orchestrator.program.ops.base import resolve_axes


def _window(node: NodeView) -> dict[str, Any]:
    keys = {key: node.attributes.get(key) or None for key in ("strides", "dilations", "pads")}
    if (auto_pad := node.attributes["auto_pad"]) not in ("", "NOTSET"):
        keys |= {"auto_pad": auto_pad.lower(), "pads": None}
    return keys


def convolution_keys(node: NodeView) -> dict[str, Any]:
    taps = list(node.shape(node.input(1))[2:])
    if (declared := node.attributes.get("kernel_shape") or taps) != taps:
        message = f"expected the weights' {taps} as kernel_shape, got {declared}"
        raise Mistake(message, EXPORT_AGAIN)
    return _window(node) | {"group": node.attributes["group"]}


def _conv(node: NodeView) -> None:
    node.result("conv", *node.inputs, **convolution_keys(node))


def _conv_transpose(node: NodeView) -> None:
    keys = convolution_keys(node)
    keys["output_padding"] = node.attributes.get("output_padding") or None
    if wanted := node.attributes.get("output_shape"):
        keys |= _padding_for_output_shape(node, wanted)
    node.result("conv_transpose", *node.inputs, **keys)


def _padding_for_output_shape(node: NodeView, wanted: Sequence[int]) -> dict[str, Any]:
    sizes, taps = (np.array(node.shape(name)[2:]) for name in node.inputs[:2])
    strides, dilations, extra = (
        np.array(node.attributes.get(key) or default)
        for key, default in (("strides", 1), ("dilations", 1), ("output_padding", 0))
    )
    surplus = (sizes - 1) * strides + (taps - 1) * dilations + 1 + extra - wanted[-len(sizes) :]
    removed = np.maximum(surplus, 0)
    before = (removed + (node.attributes["auto_pad"] != "SAME_UPPER")) // 2
    return {
        "auto_pad": None,
        "pads": [*before.tolist(), *(removed - before).tolist()],
        "output_padding": (extra + removed - surplus).tolist(),
    }


def pool_keys(node: NodeView, switches: Sequence[str]) -> dict[str, Any]:
    keys = _window(node) | {key: bool(node.attributes[key]) for key in switches}
    if keys.get("auto_pad") == "valid":
        del keys["auto_pad"]  # Runtimes heed ceil_mode then too.
    return keys | {"kernel_shape": node.attributes["kernel_shape"]}


def _pool(op: str, switches: Sequence[str], node: NodeView) -> None:
    node.result(op, node.x, **pool_keys(node, switches))


def _resize(node: NodeView) -> None:
    shape = node.shape(node.x)
    if node.attributes["mode"] == "linear":
        node.require_floats()
    axes = resolve_axes(node.attributes.get("axes") or range(len(shape)), shape, "axes")
    sizes, scales = list(shape), [1.0] * len(shape)
    for axis, (size, scale) in zip(axes, _resized(node, [shape[a] for a in axes]), strict=True):
        sizes[axis], scales[axis] = size, scale
    # A scale of 1/3 is written as a float32, which would tip places that are exactly between two.
    is_ratio = np.array_equal(np.float32(np.divide(sizes, shape)), np.array(scales, np.float32))
    modes = ("mode", "coordinate_transformation_mode", "nearest_mode")
    keys = {key: node.attributes[key] for key in modes}
    if not is_ratio and keys["coordinate_transformation_mode"] != "align_corners":
        keys["scales"] = scales
    node.result("resize", node.x, sizes=sizes, **keys)


def _resized(node: NodeView, old: Sequence[int]) -> list[tuple[int, float]]:
    """The new size and the scale of each axis that the node lists."""
    scales, sizes = node.constant(2), node.integers(3)
    if len(given := sizes or ([] if scales is None else list(scales.flat))) != len(old):
        raise expected(f"{len(old)} scales or sizes", len(given), EXPORT_AGAIN)
    if not sizes:
        # Multiplied in float32, as runtimes do.
        with np.errstate(over="raise"):
            return [(int(np.float32(n) * s), float(s)) for n, s in zip(old, given, strict=True)]
    ratios = [new / size for size, new in zip(old, sizes, strict=True)]
    if (policy := node.attributes.get("keep_aspect_ratio_policy", "stretch")) == "stretch":
        return list(zip(sizes, ratios, strict=True))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [(math.floor(scale * size + 0.5), scale) for size in old]


TRANSLATIONS: dict[str, Translation] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": partial(_pool, "max_pool", ["ceil_mode"]),
    "AveragePool": partial(_pool, "average_pool", ["ceil_mode", "count_include_pad"]),
    "Resize": _resize,
}
