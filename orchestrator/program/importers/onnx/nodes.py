"""A model's nodes and tensors, and what holds for every op."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper

from orchestrator.fields import Mistake
from orchestrator.reference.kernels import Array

STANDARD_DOMAINS = ("", "ai.onnx")
ML = "ai.onnx.ml"
EXPORT_AGAIN = "export the model again"
"""The hint for a file that breaks the format's own rules."""
# How many of its inputs an op takes values from. Of the others it only asks the shape or type.
_VALUES_READ = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    """After its domain, unless that is the standard one: `Relu`, `ai.onnx.ml.Scaler`."""
    opset: int
    """The version of that domain."""
    label: str
    """Identifies it in a message."""
    inputs: tuple[str, ...]
    """An omitted optional one is an empty string, or is missing from the end. So for `outputs`."""
    outputs: tuple[str, ...]
    given: Mapping[str, onnx.AttributeProto]
    """The attributes that it sets itself."""

    @property
    def title(self) -> str:
        return f"{self.label} ({self.op})"

    @property
    def schema(self) -> onnx.defs.OpSchema | None:
        return _schema(self.op, self.opset)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """With the defaults of those that it does not set."""
        declared = self.schema.attributes.items() if self.schema else ()
        defaults = {key: each.default_value for key, each in declared if each.default_value.name}
        protos = {**defaults, **self.given}
        return {key: _decoded(helper.get_attribute_value(each)) for key, each in protos.items()}

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    @property
    def values_read(self) -> tuple[str, ...]:
        return self.inputs[: _VALUES_READ.get(self.op)]

    def varies(self, varying: Collection[str]) -> bool:
        return any(name in varying for name in self.values_read)

    def to_proto(self) -> onnx.NodeProto:
        domain, _, op_type = self.op.rpartition(".")
        proto = helper.make_node(op_type, self.inputs, self.outputs, domain=domain)
        for key, attribute in self.given.items():
            proto.attribute.append(attribute)
            proto.attribute[-1].name = key
        return proto


@cache
def _schema(op: str, opset: int) -> onnx.defs.OpSchema | None:
    """An op that is newer than the opset has its first form. ONNX Runtime takes some of those."""
    domain, _, op_type = op.rpartition(".")
    newest = onnx.defs.onnx_opset_version()
    for version in range(min(max(opset, 1), newest), newest + 1):
        if onnx.defs.has(op_type, version, domain):
            return onnx.defs.get_schema(op_type, version, domain)
    return None


def _decoded(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return list(map(_decoded, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def levels_name(output: str) -> str:
    """The name of the step that has a QuantizeLinear's result as i8, even if that is uint8."""
    return f"{output}/levels"


def free_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that have no initializer. Older exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return [each for each in graph.input if each.name not in weights]


def array_of(tensor: onnx.TensorProto) -> Array:
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        return onnx.numpy_helper.to_array(tensor)
    except (KeyError, TypeError, ValueError) as error:
        message = f"expected the data of {tensor.name!r} to fit its type and shape"
        raise Mistake(f"{message}: {first_line(error)}", EXPORT_AGAIN) from None


def numpy_type(element_type: int) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(element_type)


def type_name(element_type: int) -> str:
    """numpy's name for it."""
    if element_type == onnx.TensorProto.STRING:
        return "string"
    is_known = element_type in helper.get_all_tensor_dtypes()
    return numpy_type(element_type).name if is_known else "an unknown type"


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
