"""Checks a model's inputs and outputs, and gives their symbolic dimensions values."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import onnx

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected, suggest
from orchestrator.program.graph import Tensor
from orchestrator.program.importers.onnx.nodes import free_inputs, type_name
from orchestrator.program.inference import MAX_PORTS, check_size

DTYPES: dict[int, DType] = {onnx.TensorProto.FLOAT: DType.F32, onnx.TensorProto.DOUBLE: DType.F64}


def symbolic_dimensions(graph: onnx.GraphProto) -> list[str]:
    """The symbolic dimensions of the inputs, which `dims` must set."""
    sizes = (size for port in free_inputs(graph) for size in _sizes(port))
    return list(dict.fromkeys(size for size in sizes if isinstance(size, str)))


def dims_example(names: list[str]) -> str:
    """A line of YAML that sets each dimension to 1, with its name quoted if necessary."""
    keys = (name if re.fullmatch(r"[A-Za-z_][\w.]*", name) else json.dumps(name) for name in names)
    return f"dims: {{{', '.join(f'{key}: 1' for key in keys)}}}"


def port_mistakes(graph: onnx.GraphProto, dims: Mapping[str, int]) -> Iterator[Mistake]:
    if (count := len(free_inputs(graph)) + len(graph.output)) > MAX_PORTS:
        yield expected(f"at most {MAX_PORTS} inputs and outputs", count, "join some of them")
        return
    yield from _type_mistakes(graph)
    for name, count in Counter(port.name for port in graph.output).items():
        if count > 1:
            yield Mistake(f"expected each output once, got {name!r} again", "export it once")
    needed = symbolic_dimensions(graph)
    if unset := [name for name in needed if name not in dims]:
        noun = "dimensions" if len(unset) > 1 else "dimension"
        message = f"expected a value for the symbolic {noun}"
        yield Mistake(f"{message} {', '.join(map(repr, unset))}", f"add {dims_example(unset)}")
    of_outputs = {size for port in graph.output for size in _sizes(port)}
    for name in dims:
        if name not in needed and name not in of_outputs:
            suggestion = (
                suggest(name, needed) if needed else "remove it: all input shapes are fixed"
            )
            yield Mistake(
                f"expected a symbolic dimension of the model, got {name!r}", suggestion, "dims"
            )


def check_output_dims(
    graph: onnx.GraphProto, dims: Mapping[str, int], tensors: Mapping[str, Tensor]
) -> None:
    """The inputs decide the outputs' sizes, so `dims` can only confirm those. Sizes that the
    model itself declares are ignored: exporters often leave the example's batch there."""
    of_inputs = symbolic_dimensions(graph)
    for port in graph.output:
        for name, size in zip(_sizes(port), tensors[port.name].shape, strict=False):
            if isinstance(name, str) and name not in of_inputs and dims.get(name, size) != size:
                message = f"expected {size} for {name!r}, as the inputs make it, got {dims[name]}"
                raise Mistake(message, "leave it out of dims", "dims")


def dtype_of(graph: onnx.GraphProto) -> DType:
    """The type of all inputs and outputs. The graph must have no `port_mistakes`."""
    return DTYPES[graph.output[0].type.tensor_type.elem_type]


def input_tensors(graph: onnx.GraphProto, dims: Mapping[str, int]) -> dict[str, Tensor]:
    tensors = {}
    for port in free_inputs(graph):
        shape = tuple(dims[size] if isinstance(size, str) else size for size in _sizes(port))
        try:
            tensors[port.name] = check_size(Tensor(dtype_of(graph), shape))
        except Mistake as mistake:
            raise Mistake(f"in input {port.name!r}, {mistake}", mistake.suggestion) from None
    return tensors


def _type_mistakes(graph: onnx.GraphProto) -> Iterator[Mistake]:
    first = None
    for role, ports in (("input", free_inputs(graph)), ("output", list(graph.output))):
        for port in ports:
            what, tensor = f"{role} {port.name!r}", port.type.tensor_type
            if first is None and tensor.elem_type in DTYPES:
                first = tensor.elem_type
            if tensor.elem_type not in DTYPES:
                found = type_name(tensor.elem_type) if tensor.elem_type else "no plain tensor"
                suggestion = _type_suggestion(role, found)
                yield Mistake(f"expected float or double, but {what} is {found}", suggestion)
            elif first is not None and tensor.elem_type != first:
                message = f"expected {type_name(first)} throughout, but {what} is"
                yield Mistake(f"{message} {type_name(tensor.elem_type)}", "export it in one type")
            elif role == "input" and not tensor.HasField("shape"):
                yield Mistake(f"expected a shape, but {what} has none", "export it with one")


def _type_suggestion(role: str, found: str) -> str:
    if "float" in found:
        return "export the model in float32"
    if role == "output":
        return "orch gives no labels; export only the scores, and take their argmax in your code"
    return "orch takes no such input; export the model with shapes, axes and indices as constants"


def _sizes(port: onnx.ValueInfoProto) -> Iterator[int | str]:
    """Each dimension's value or name. One with neither is named after its input and axis: `x.0`."""
    for axis, dim in enumerate(port.type.tensor_type.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            yield dim.dim_value
        else:
            yield dim.dim_param or f"{port.name}.{axis}"
