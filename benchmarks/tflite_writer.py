"""Writes TFLite files with seeded weights, through LiteRT's own copy of the schema."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from orchestrator.reference.kernels import Array

_ENUMERATIONS = {
    "padding": schema.Padding,
    "fusedActivationFunction": schema.ActivationFunctionType,
}
_LEAST_VERSIONS = {"BROADCAST_TO": 2}


class Tensor(int):
    """A tensor's index, as opposed to a number."""


class Writer:
    """Results get no shapes, since both LiteRT and orch work those out."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(3, [], [self.graph], buffers=[schema.BufferT()])
        self._random = np.random.default_rng(0)

    def tensor(self, shape: Sequence[int] = (), dtype: str = "float32", **fields: Any) -> Tensor:
        fields = {"name": f"t{len(self.graph.tensors)}", **fields}
        kind = getattr(schema.TensorType, dtype.upper())
        self.graph.tensors.append(schema.TensorT(list(shape), kind, **fields))
        return Tensor(len(self.graph.tensors) - 1)

    def input(self, *shape: int, **fields: Any) -> Tensor:
        self.graph.inputs.append(self.tensor(shape, **fields))
        return Tensor(self.graph.inputs[-1])

    def constant(self, value: Any, **fields: Any) -> Tensor:
        """Python's numbers become float32 and int32."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        self.model.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        fields = {"shape": array.shape, "buffer": len(self.model.buffers) - 1, **fields}
        return self.tensor(dtype=array.dtype.name, **fields)

    def random(self, *shape: int, deviation: float = 0.5) -> Array:
        return self._random.standard_normal(shape, np.float32) * np.float32(deviation)

    def operator(
        self, kind: str, inputs: Sequence[Any], outputs: Sequence[Tensor], options: Any = None
    ) -> Any:
        """An input is a Tensor, None if it is left out, or else a constant's value."""
        is_custom = not hasattr(schema.BuiltinOperator, kind)
        code = getattr(schema.BuiltinOperator, "CUSTOM" if is_custom else kind)
        custom, version = kind if is_custom else None, _LEAST_VERSIONS.get(kind, 1)
        listed = schema.OperatorCodeT(min(code, 127), custom, version, code)
        codes = [vars(each) for each in self.model.operatorCodes]
        if vars(listed) not in codes:
            self.model.operatorCodes.append(listed)
        indices = [
            -1 if each is None else each if isinstance(each, Tensor) else self.constant(each)
            for each in inputs
        ]
        operator = schema.OperatorT([*codes, vars(listed)].index(vars(listed)), indices, [*outputs])
        if options:
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
            operator.builtinOptions = options
        self.graph.operators.append(operator)
        return operator

    def op(self, kind: str, *inputs: Any, options: Any = None, dtype: str = "float32") -> Tensor:
        """An operator with one result."""
        self.operator(kind, inputs, [result := self.tensor(dtype=dtype)], options)
        return result

    @contextmanager
    def initializing(self) -> Iterator[None]:
        """Meanwhile all is written to a subgraph that runs once, before the first call."""
        main, graphs = self.graph, self.model.subgraphs
        if len(graphs) == 1:
            graphs.append(schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[]))
            self.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
        self.graph = graphs[1]
        yield
        self.graph = main

    def handle(self, name: str) -> Tensor:
        result = self.tensor(dtype="resource", name=name)
        self.operator(
            "VAR_HANDLE", [], [result], options("VarHandle", container="", sharedName=name)
        )
        return result

    def variable(self, name: str, initial: Any) -> Tensor:
        """Its handle."""
        with self.initializing():
            self.assign(self.handle(name), initial)
        return self.handle(name)

    def read(self, handle: Tensor, shape: Sequence[int], dtype: str = "float32") -> Tensor:
        """LiteRT takes this result's shape from the file."""
        self.operator("READ_VARIABLE", [handle], [result := self.tensor(shape, dtype)])
        return result

    def assign(self, handle: Tensor, value: Any) -> None:
        self.operator("ASSIGN_VARIABLE", [handle, value], [])

    def finish(self, *outputs: Tensor) -> bytes:
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def options(table: str, **fields: Any) -> Any:
    """`options("Conv2D", padding="SAME")` is a Conv2DOptions."""
    for key in fields.keys() & _ENUMERATIONS.keys():
        fields[key] = getattr(_ENUMERATIONS[key], fields[key])
    return getattr(schema, f"{table}OptionsT")(**fields)
