"""Rewrites a node of an old opset in today's form, so that the importer knows only that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import helper

from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.importers.onnx.inference import check_node
from orchestrator.program.importers.onnx.nodes import ML, Node
from orchestrator.program.ops.base import resolve_axes
from orchestrator.reference.kernels import Array

_BASE_OPSET = 13
"""Later forms of an op only add to this one. Earlier ones also have poorer shape inference."""


def upgraded(node: Node, builder: GraphBuilder) -> list[Node]:
    """The constants that the new nodes read are added to the builder."""
    if node.op.startswith(ML):
        return [node]
    changed_in, upgrade = _UPGRADES.get(node.op, (0, None))
    nodes = upgrade(node, builder) if upgrade and node.opset < changed_in else [node]
    return [replace(each, opset=max(each.opset, _BASE_OPSET)) for each in nodes]


def _constant(node: Node, builder: GraphBuilder, array: Array) -> str:
    name = builder.fresh_name(f"{node.outputs[0]}/constant")
    builder.known[name] = array
    return name


def _with_attributes(node: Node, **values: Any) -> Node:
    return replace(node, given={key: helper.make_attribute(key, v) for key, v in values.items()})


def _as_inputs(keys: list[str], node: Node, builder: GraphBuilder) -> list[Node]:
    """These attributes became inputs. A list is of integers, and a number has the data's type."""
    inputs = list(node.inputs)
    for value in map(node.attributes.get, keys):
        dtype = np.int64 if isinstance(value, list) else builder.numpy_type(inputs[0])
        inputs.append("" if value is None else _constant(node, builder, np.array(value, dtype)))
    while inputs and not inputs[-1]:
        inputs.pop()
    given = {key: each for key, each in node.given.items() if key not in keys}
    return [replace(node, inputs=tuple(inputs), given=given)]


def _pad(node: Node, builder: GraphBuilder) -> list[Node]:
    if node.opset < 11:
        return _as_inputs(["pads", "value"], node, builder)
    if not node.input(3):
        return [node]
    # The axes may be int32, which onnx's shape inference does not read.
    axes = _constant(node, builder, builder.known[node.input(3)].astype(np.int64))
    return [replace(node, inputs=(*node.inputs[:3], axes))]


def _without(key: str, node: Node, _: GraphBuilder) -> list[Node]:
    return [replace(node, given={k: each for k, each in node.given.items() if k != key})]


def _over_flattened_axes(node: Node, builder: GraphBuilder) -> list[Node]:
    """Softmax and its like took all axes from `axis` on as one."""
    shape = builder.shape(node.input(0))
    (axis,) = resolve_axes([node.attributes["axis"]], shape, "axis")
    if math.prod(shape[axis + 1 :]) == 1:
        return [_with_attributes(node, axis=axis)]
    rows, result = (builder.fresh_name(f"{node.outputs[0]}/rows") for _ in range(2))
    whole = _constant(node, builder, np.array(shape, np.int64))
    return [
        _with_attributes(replace(node, op="Flatten", outputs=(rows,)), axis=axis),
        _with_attributes(replace(node, inputs=(rows,), outputs=(result,)), axis=1),
        _with_attributes(replace(node, op="Reshape", inputs=(result, whole))),
    ]


def _resize(node: Node, builder: GraphBuilder) -> list[Node]:
    """Upsample and the first Resize. As in ONNX Runtime, the nearest element is the one before a
    place where an axis grows, and the one after it where the axis shrinks."""
    given = builder.known[node.input(1)] if node.input(1) else node.attributes["scales"]
    scales, mode = (
        np.array(given, np.float32),
        node.attributes["mode"].replace("bilinear", "linear"),
    )

    def resize(x: str, y: str, factors: Array, rounding: str) -> Node:
        inputs = (x, "", _constant(node, builder, factors))
        return _with_attributes(
            replace(node, op="Resize", inputs=inputs, outputs=(y,)),
            mode=mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode=rounding,
        )

    x, y = node.input(0), node.outputs[0]
    if mode != "nearest" or (scales >= 1).all():
        return [resize(x, y, scales, "floor")]
    shrunk = builder.fresh_name(f"{y}/shrunk")
    return [
        resize(x, shrunk, np.minimum(scales, 1), "ceil"),
        resize(shrunk, y, np.maximum(scales, 1), "floor"),
    ]


def _group_normalization(node: Node, builder: GraphBuilder) -> list[Node]:
    """The scale and the bias had one number for each group, and now have one for each channel."""
    x, *weights = node.inputs
    channels = builder.shape(x)[1]
    groups = _constant(
        node, builder, np.arange(channels) * node.attributes["num_groups"] // channels
    )
    spread = [builder.fresh_name(f"{name}/channels") for name in weights]
    gathers = [
        replace(node, op="Gather", inputs=(old, groups), outputs=(new,), given={})
        for old, new in zip(weights, spread, strict=True)
    ]
    return [*gathers, replace(node, opset=21, inputs=(x, *spread))]


def _as_qdq(op: str, node: Node, builder: GraphBuilder) -> list[Node]:
    """A QLinear op is its float op between DequantizeLinear and QuantizeLinear."""
    check_node(node)
    y, nodes = node.outputs[0], []

    def add(kind: str, inputs: Sequence[str], **attributes: int) -> str:
        made = replace(node, op=kind, inputs=tuple(inputs), outputs=(builder.fresh_name(y),))
        nodes.append(_with_attributes(made, **attributes) if attributes else made)
        return made.outputs[0]

    x_axis, w_axis = (1, 0) if op == "Conv" else (-2, -1)
    args = [
        add("DequantizeLinear", node.inputs[:3], axis=x_axis),
        add("DequantizeLinear", node.inputs[3:6], axis=w_axis),
    ]
    if bias := node.input(8):
        scale = np.asarray(builder.known[node.input(1)] * builder.known[node.input(4)])
        args.append(add("DequantizeLinear", [bias, _constant(node, builder, scale)], axis=0))
    inputs = (add(op, args), *node.inputs[6:8])
    return [*nodes, replace(node, op="QuantizeLinear", inputs=inputs, given={})]


_UPGRADES: dict[str, tuple[float, Callable[[Node, GraphBuilder], list[Node]]]] = {
    "BatchNormalization": (9, partial(_without, "spatial")),
    "Slice": (10, partial(_as_inputs, ["starts", "ends", "axes"])),
    "Clip": (11, partial(_as_inputs, ["min", "max"])),
    "Pad": (math.inf, _pad),
    "Resize": (11, _resize),
    "Dropout": (12, partial(_without, "ratio")),
    "Split": (13, partial(_as_inputs, ["split"])),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum"), (13, partial(_as_inputs, ["axes"]))),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), (13, _over_flattened_axes)),
    "GroupNormalization": (21, _group_normalization),
    "Upsample": (math.inf, _resize),
    "QLinearConv": (math.inf, partial(_as_qdq, "Conv")),
    "QLinearMatMul": (math.inf, partial(_as_qdq, "MatMul")),
    "Scatter": (math.inf, lambda node, _: [replace(node, op="ScatterElements")]),
}
"""For each op, the opset in which its form changed, and how to rewrite it."""
