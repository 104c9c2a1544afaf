"""A model's inputs and outputs."""

import onnx

from orchestrator.dtypes import DType
from orchestrator.program.importers.onnx.nodes import free_inputs, type_name
from orchestrator.program.importers.ports import Port, Ports

DTYPES: dict[int, DType] = {onnx.TensorProto.FLOAT: DType.F32, onnx.TensorProto.DOUBLE: DType.F64}


def ports_of(graph: onnx.GraphProto) -> Ports:
    return Ports(list(map(_port, free_inputs(graph))), list(map(_port, graph.output)))


def _port(port: onnx.ValueInfoProto) -> Port:
    """A dimension with neither a value nor a name is named after its input and axis: `x.0`."""
    tensor = port.type.tensor_type
    kind = type_name(tensor.elem_type) if tensor.elem_type else "no plain tensor"
    sizes = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param or f"{port.name}.{axis}"
        for axis, dim in enumerate(tensor.shape.dim)
    )
    kind = DTYPES[tensor.elem_type].numpy_name if tensor.elem_type in DTYPES else kind
    return Port(port.name, kind, sizes if tensor.HasField("shape") else None)
