"""Asks onnx whether a node is valid, and for the types and shapes of its results."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_node_outputs

from orchestrator.fields import Mistake
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.onnx.nodes import EXPORT_AGAIN, Node, first_line, numpy_type
from orchestrator.reference.kernels import Array

_LARGEST_SHAPE_DATA = 4096
"""Larger constants are weights, on whose values no shape depends."""


class ResultType(NamedTuple):
    dtype: np.dtype[Any]
    shape: Shape

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def check_node(node: Node) -> None:
    """Checks the number of its inputs and outputs, and the names and types of its attributes."""
    if not (schema := node.schema):
        return
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {schema.domain: schema.since_version}
    try:
        onnx.checker.check_node(node.to_proto(), context)
    except (ValidationError, ValueError) as error:
        message = f"expected a valid node, but onnx's checker says: {first_line(error)}"
        raise Mistake(message, EXPORT_AGAIN) from None


def infer_results(
    node: Node, args: Mapping[str, ResultType], known: Mapping[str, Array]
) -> dict[str, ResultType]:
    """`known` has the values of the args that are constant."""
    schema = node.schema
    assert schema
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
        for name, (dtype, shape) in args.items()
    }
    data = {
        name: onnx.numpy_helper.from_array(known[name])
        for name in args
        if name in known and _may_set_a_shape(known[name])
    }
    try:
        opsets = [helper.make_opsetid("", max(node.opset, schema.since_version))]
        inferred = infer_node_outputs(schema, node.to_proto(), types, data, opset_imports=opsets)
    except (InferenceError, ValidationError, ValueError) as error:
        shapes = " and ".join(str(list(each.shape)) for each in args.values())
        suggestion = (
            "check the values in dims; an exporter may have fixed a size that it calls symbolic"
        )
        raise Mistake(f"given {shapes}, onnx says: {first_line(error)}", suggestion) from None
    return {name: _result(name, inferred.get(name)) for name in node.outputs if name}


def _may_set_a_shape(array: Array) -> bool:
    return array.size <= (_LARGEST_SHAPE_DATA if array.dtype.kind == "i" else 1)


def _result(name: str, inferred: onnx.TypeProto | None) -> ResultType:
    tensor = (inferred or onnx.TypeProto()).tensor_type
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    if not tensor.HasField("shape") or min(sizes, default=0) < 0:
        suggestion = "export the model with its shapes and axes as constants"
        raise Mistake(f"expected a fixed shape, but onnx finds none for {name!r}", suggestion)
    return ResultType(numpy_type(tensor.elem_type), tuple(sizes))
