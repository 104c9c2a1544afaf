"""The guard against overflow that PyTorch puts around Softplus, which needs none here."""

import math
from collections.abc import Mapping

import numpy as np
import onnx

from orchestrator.program.importers.onnx import nodes, ports


def unguarded_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The live ones, with `Where(x > limit, x, Softplus(x))` as its Softplus alone."""
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        name: node.attribute[0].t
        for name, node in makers.items()
        if nodes.op_name(node) == "Constant" and node.attribute
    }
    plain = [
        onnx.helper.make_node("Identity", node.input[2:], node.output, node.name)
        if _is_guard(node, makers, constants)
        else node
        for node in graph.node
    ]
    return nodes.live_nodes(plain, graph.output)


def _is_guard(
    node: onnx.NodeProto,
    makers: Mapping[str, onnx.NodeProto],
    constants: Mapping[str, onnx.TensorProto],
) -> bool:
    def spelt(maker: onnx.NodeProto | None) -> list[str]:
        return [nodes.op_name(maker), *maker.input] if maker else []

    match spelt(node):
        case ["Where", condition, x, smooth] if spelt(makers.get(smooth)) == ["Softplus", x]:
            match spelt(makers.get(condition)):
                case ["Greater", compared, limit] if compared == x and limit in constants:
                    return _changes_nothing(constants[limit])
    return False


def _changes_nothing(limit: onnx.TensorProto) -> bool:
    """Above it, softplus(x) rounds to x, which it exceeds by less than exp(-x)."""
    if limit.dims or limit.data_type not in ports.DTYPES:
        return False
    array = nodes.array_of(limit)
    value = float(array)
    return value > 0 and math.exp(-value) < value * float(np.finfo(array.dtype).eps) / 4
