"""A model's inputs and outputs."""

from collections.abc import Mapping

import onnx

from orchestrator.program.importers.onnx.nodes import free_inputs, type_name
from orchestrator.program.importers.ports import Port, Ports

_NO_NAMES = ("", "?", "*", "-1", "None")
"""What exporters write for any unknown size. Two such axes need not be equally long."""


def ports_of(graph: onnx.GraphProto) -> Ports:
    return Ports(list(map(_port, free_inputs(graph))), list(map(_output, graph.output)))


def with_own_names(dims: Mapping[str, int], graph: onnx.GraphProto) -> dict[str, int]:
    """`dims` may also spell a dimension as the file does, such as `?`, to set all those."""
    own = {name: size for name, size in dims.items() if name not in _NO_NAMES}
    for port in free_inputs(graph):
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            if dim.dim_param in _NO_NAMES and dim.dim_param in dims:
                own.setdefault(f"{port.name}.{axis}", dims[dim.dim_param])
    return own


def _port(port: onnx.ValueInfoProto) -> Port:
    tensor = port.type.tensor_type
    kind = type_name(tensor.elem_type) if tensor.elem_type else "no plain tensor"
    sizes = tuple(_size(dim, f"{port.name}.{axis}") for axis, dim in enumerate(tensor.shape.dim))
    return Port(port.name, kind, sizes if tensor.HasField("shape") else None)


def _size(dim: onnx.TensorShapeProto.Dimension, default_name: str) -> int | str:
    """Some exporters write an unknown size as 0 or -1."""
    if dim.dim_value > 0:
        return dim.dim_value
    return default_name if dim.dim_param in _NO_NAMES else dim.dim_param


def _output(port: onnx.ValueInfoProto) -> Port:
    """A classifier's label is its class's index if it is a text, and its ZipMap is dropped."""
    if port.type.sequence_type.elem_type.HasField("map_type"):
        return Port(port.name, "float32", None)
    declared = _port(port)
    return declared._replace(type_name="int64") if declared.type_name == "string" else declared
