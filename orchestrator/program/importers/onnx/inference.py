"""Asks onnx for a node's attributes, and for the types and shapes of its results."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import onnx
from onnx import helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_node_outputs

from orchestrator.fields import Mistake
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.onnx.nodes import first_line
from orchestrator.reference.kernels import Array

_LARGEST_SHAPE_DATA = 4096
"""Larger constants are weights, on whose values no shape depends."""


class ResultType(NamedTuple):
    element_type: int
    shape: Shape

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * helper.tensor_dtype_to_np_dtype(self.element_type).itemsize


def attributes_of(node: onnx.NodeProto, opset: int) -> dict[str, Any]:
    declared = onnx.defs.get_schema(node.op_type, opset).attributes.values()
    defaults = [each.default_value for each in declared if each.default_value.name]
    values = {each.name: helper.get_attribute_value(each) for each in (*defaults, *node.attribute)}
    return {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in values.items()}


def infer_results(
    node: onnx.NodeProto, opset: int, args: Mapping[str, Array]
) -> dict[str, ResultType]:
    """For an arg that depends on the model's inputs, only the shape and the type are used."""
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in args.items()
    }
    data = {n: onnx.numpy_helper.from_array(a) for n, a in args.items() if _may_set_a_shape(a)}
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        opsets = [helper.make_opsetid("", opset)]
        inferred = infer_node_outputs(schema, node, types, data, opset_imports=opsets)
    except (InferenceError, ValidationError, ValueError) as error:
        shapes = " and ".join(str(list(array.shape)) for array in args.values())
        suggestion = (
            "check the values in dims; an exporter may have fixed a size that it calls symbolic"
        )
        raise Mistake(f"given {shapes}, onnx says: {first_line(error)}", suggestion) from None
    return {name: _result(name, inferred.get(name)) for name in node.output if name}


def _may_set_a_shape(array: Array) -> bool:
    return array.size <= (_LARGEST_SHAPE_DATA if array.dtype.kind == "i" else 1)


def _result(name: str, inferred: onnx.TypeProto | None) -> ResultType:
    tensor = (inferred or onnx.TypeProto()).tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    if not tensor.HasField("shape") or min(sizes, default=0) < 0:
        suggestion = "export the model with its shapes and axes as constants"
        raise Mistake(f"expected a fixed shape, but onnx finds none for {name!r}", suggestion)
    return ResultType(tensor.elem_type, tuple(sizes))
