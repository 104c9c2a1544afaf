"""Helpers for a model's nodes and tensors that apply to every op."""

from collections.abc import Collection, Iterable, Sequence

import onnx

from orchestrator.fields import Mistake
from orchestrator.reference.kernels import Array

STANDARD_DOMAINS = ("", "ai.onnx")
# How many of its inputs an op takes values from. Of the others it only asks the shape or type.
_VALUES_READ = {"Shape": 0, "Size": 0, "CastLike": 1}


def opset_of(model: onnx.ModelProto) -> int | None:
    standard = (each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS)
    return max(standard, default=None)


def op_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def label(node: onnx.NodeProto) -> str:
    """Identifies a node in a message: by its name or, since many have none, by its output."""
    if node.name:
        return f"node {node.name!r}"
    return f"the node that gives {next(filter(None, node.output), '')!r}"


def live_nodes(
    nodes: Sequence[onnx.NodeProto], outputs: Iterable[onnx.ValueInfoProto]
) -> list[onnx.NodeProto]:
    """The nodes that an output depends on, in order."""
    needed, live = {output.name for output in outputs}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            live.append(node)
    return live[::-1]


def free_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that have no initializer. Older exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def varies(node: onnx.NodeProto, varying: Collection[str]) -> bool:
    return any(name in varying for name in node.input[: _VALUES_READ.get(op_name(node))])


def varying_names(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """The names of the tensors that depend on an input's values. All others are known at build
    time."""
    varying = {each.name for each in free_inputs(graph)}
    for node in nodes:
        if varies(node, varying):
            varying.update(filter(None, node.output))
    return varying


def array_of(tensor: onnx.TensorProto) -> Array:
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (KeyError, TypeError, ValueError) as error:
        message = f"expected the data of {tensor.name!r} to fit its type and shape"
        raise Mistake(f"{message}: {first_line(error)}", "export the model again") from None


def type_name(element_type: int) -> str:
    known = element_type in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(element_type).lower() if known else "an unknown type"


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
