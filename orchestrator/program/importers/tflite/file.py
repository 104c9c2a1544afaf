"""Reads an untrusted TFLite file.

The schema's accessors follow whatever offsets they find. Those that lead out of the file make them
raise; all else that damage can do, such as lengths in the billions, is checked here. Nothing
touches the flatbuffer once `parse` has returned, and weights are views of the file's bytes.
"""

import io
import math
import re
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from orchestrator.fields import Mistake, abridged, expected
from orchestrator.program.importers.formats import TFLITE_IDENTIFIER
from orchestrator.program.importers.reading import read_bytes
from orchestrator.program.importers.tflite.network import (
    ASSIGN,
    CALL_ONCE,
    HANDLE,
    READ,
    Network,
    Operator,
    Options,
    Scales,
    TensorInfo,
)
from orchestrator.program.importers.tflite.sparsity import Level, densify
from orchestrator.program.inference import MAX_CONSTANT_BYTES
from orchestrator.program.npy import refuse_other_formats
from orchestrator.reference.kernels import Array

MAX_OPERATORS = 50_000
_MAX_TENSORS = 4 * MAX_OPERATORS
_MAX_AXES = 32
_SCHEMA_VERSION = 3
_MAX_SPARSITY = 256
"""Dense copies of sparse weights may take this many times the file's size."""
_ARITIES = {HANDLE: (0, 1), READ: (1, 1), ASSIGN: (2, 0), CALL_ONCE: (0, 0)}
"""The numbers of inputs and outputs of the operators that have no translation to check them."""

_CONVERT = "convert the model, as tf.lite.TFLiteConverter does"
_OTHER_FORMATS = {
    b"PK": "a zip archive, such as Keras's own files and MediaPipe's task bundles",
    b"\x89HDF": "an HDF5 file, such as Keras's own",
    b"\x1f\x8b": "compressed with gzip",
}
_ONNX_START = re.compile(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]")
"""ONNX has no signature, but its files begin with the field ir_version and then another."""
_ACCESS_ERRORS = (struct.error, IndexError, OverflowError, TypeError, ValueError)


class Damage(Exception):
    """Says what is wrong with a file's structure."""


def _check_size(size: int) -> None:
    if size > MAX_CONSTANT_BYTES:
        raise expected(f"a model of at most {MAX_CONSTANT_BYTES} bytes", size, "split it")


def read_file(path: Path) -> tuple[bytes, Network]:
    """Raises a Mistake."""
    wanted = f"a TFLite model, but {path}"
    content = read_bytes(path, "a TFLite model", _CONVERT, _check_size)
    if content[4:8] != TFLITE_IDENTIFIER:
        refuse_other_formats(io.BytesIO(content), wanted, _OTHER_FORMATS, _CONVERT)
        if _ONNX_START.match(content):
            raise Mistake(f"expected {wanted} looks like an ONNX model", "name it with onnx:")
        message = f"expected {wanted} is truncated, damaged or something else"
        raise Mistake(f"{message}: it lacks the identifier TFL3", "copy or convert it again")
    try:
        return content, parse(content)
    except Damage as damage:
        message = f"expected {wanted} is truncated or damaged: {damage}"
        raise Mistake(message, "copy or convert it again") from None


def parse(content: bytes) -> Network:
    """Raises a Damage, or a Mistake for a file that may be whole but is too large or too new."""
    try:
        return _Reader(content).network()
    except Mistake:
        raise
    except _ACCESS_ERRORS:
        raise Damage("an offset or a length leads out of the file") from None


def _names_of(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name[0] != "_"}


_OPERATORS, _OPTION_TABLES = _names_of(tflite.BuiltinOperator), _names_of(tflite.BuiltinOptions)
_TYPES = {code: name.lower() for code, name in _names_of(tflite.TensorType).items()}
_ENUMERATIONS = {
    "padding": _names_of(tflite.Padding),
    "fused_activation_function": _names_of(tflite.ActivationFunctionType),
}
_INDEX_VECTORS = _names_of(tflite.SparseIndexVector)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._model = content, tflite.Model.GetRootAs(content)
        # Many tables may point at one long list, so a small file could take long to read.
        self._allowance = 2 * len(content) + (1 << 20)
        self._dense_allowance = min(_MAX_SPARSITY * len(content), MAX_CONSTANT_BYTES)
        self._tensors: dict[str, TensorInfo] = {}

    def network(self) -> Network:
        model = self._model
        if model.Version() != _SCHEMA_VERSION:
            raise Damage(f"its schema's version is {model.Version()}, not {_SCHEMA_VERSION}")
        if not model.SubgraphsLength():
            raise Damage("it has no subgraph")
        graph = model.Subgraphs(0)
        inputs, outputs = map(self._numbers, (graph.InputsAsNumpy(), graph.OutputsAsNumpy()))
        names, operators = self._subgraph(0, [*inputs, *outputs])
        calls = (each for each in operators if each.kind == CALL_ONCE)
        initializers: list[Operator] = []
        for index in dict.fromkeys(each.options["init_subgraph_index"] for each in calls):
            if not 0 < index < model.SubgraphsLength():
                raise Damage(f"it has no subgraph {index} to initialise it")
            initializers += self._subgraph(index, ())[1]
        ports = _named(inputs, names), _named(outputs, names)
        network = Network(self._tensors, operators, *ports, tuple(initializers))
        _check_order(network)
        return network

    def _subgraph(self, index: int, ports: Sequence[int]) -> tuple[list[str], tuple[Operator, ...]]:
        """Adds its tensors, and returns their names and its operators."""
        graph = self._model.Subgraphs(index)
        tables = self._tables(graph.Tensors, graph.TensorsLength(), _MAX_TENSORS, "tensors")
        names = _distinct([self._text(each.Name()) for each in tables], ports, self._tensors)
        self._tensors |= {n: self._tensor(n, each) for n, each in zip(names, tables, strict=True)}
        tables = self._tables(graph.Operators, graph.OperatorsLength(), MAX_OPERATORS, "operators")
        operators = (self._operator(*each, names) for each in enumerate(tables))
        return names, tuple(each._replace(subgraph=index) for each in operators)

    def _tables(self, at: Callable[[int], Any], count: int, most: int, what: str) -> list[Any]:
        if 4 * count > len(self._content):
            raise Damage(f"it claims {count} {what}")
        if count > most:
            raise expected(f"at most {most} {what}", count, "split the model")
        self._spend(4 * count)
        return list(map(at, range(count)))

    def _spend(self, count: int) -> None:
        self._allowance -= count
        if self._allowance < 0:
            raise Damage("its names and lists are longer than the file")

    def _vector(self, found: Array | int) -> Array:
        """The accessors give 0 for a vector that is left out."""
        vector = np.zeros(0, np.int32) if isinstance(found, int) else found
        self._spend(len(vector))
        return vector

    def _numbers(self, found: Array | int) -> tuple[int, ...]:
        return tuple(self._vector(found).tolist())

    def _text(self, found: bytes | None) -> str:
        self._spend(len(found or b""))
        if b"\0" in (found or b""):
            raise Damage("a name runs on past its end")
        return (found or b"").decode(errors="replace")

    def _tensor(self, name: str, table: Any) -> TensorInfo:
        type_name = _TYPES.get(table.Type(), f"type {table.Type()}")
        shape = self._numbers(table.ShapeAsNumpy())
        signature = self._numbers(table.ShapeSignatureAsNumpy()) or shape
        if len(shape) > _MAX_AXES or len(signature) != len(shape):
            raise Damage(f"tensor {abridged(name)!r} has no valid shape")
        data = self._data(name, table, type_name, shape)
        scales = None if "float" in type_name else self._scales(table.Quantization())
        return TensorInfo(type_name, shape, signature, data, scales, table.IsVariable())

    def _scales(self, table: Any) -> Scales | None:
        if table is None or not (scales := self._vector(table.ScaleAsNumpy())).any():
            return None
        zero_points = self._vector(table.ZeroPointAsNumpy()).astype(np.int64)
        return Scales(scales.astype(np.float32), zero_points, table.QuantizedDimension())

    def _data(self, name: str, table: Any, type_name: str, shape: Sequence[int]) -> Array | None:
        raw = self._buffer(table.Buffer())
        if not _is_number(type_name):
            return None
        dtype, count = np.dtype(type_name).newbyteorder("<"), math.prod(shape)
        if not raw.size:
            return None if count or min(shape) < 0 else np.zeros(shape, type_name)
        if (sparsity := table.Sparsity()) is not None:
            self._dense_allowance -= abs(count) * dtype.itemsize
            if self._dense_allowance < 0:
                raise Damage(f"the sparse tensor {abridged(name)!r} is far larger than the file")
            return self._dense(name, raw, dtype, shape, sparsity)
        if raw.size != count * dtype.itemsize or min(shape, default=0) < 0:
            described = f"{abridged(name)!r} is {type_name}{list(shape)}"
            raise Damage(f"tensor {described}, but has {raw.size} bytes")
        array = raw != 0 if type_name == "bool" else raw.view(dtype)
        return np.asarray(array.reshape(shape), type_name)

    def _buffer(self, index: int) -> Array:
        if index >= self._model.BuffersLength():
            if index:
                raise Damage(f"it has no buffer {index}")
            return np.zeros(0, np.uint8)
        buffer = self._model.Buffers(index)
        # Converters may put the weights behind the flatbuffer. An offset of 1 is a placeholder.
        if buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        raw: Array = buffer.DataAsNumpy() if buffer.DataLength() else np.zeros(0, np.uint8)
        return raw

    def _dense(
        self, name: str, raw: Array, dtype: np.dtype[Any], shape: Sequence[int], sparsity: Any
    ) -> Array:
        order = self._numbers(sparsity.TraversalOrderAsNumpy())
        blocked = self._numbers(sparsity.BlockMapAsNumpy())
        tables = self._tables(sparsity.DimMetadata, sparsity.DimMetadataLength(), _MAX_AXES, "axes")
        levels = [
            Level(
                each.DenseSize(),
                self._indices(each.ArraySegmentsType(), each.ArraySegments()),
                self._indices(each.ArrayIndicesType(), each.ArrayIndices()),
            )
            if each.Format() == tflite.DimensionType.SPARSE_CSR
            else Level(each.DenseSize())
            for each in tables
        ]
        try:
            return densify(raw.view(dtype), shape, order, blocked, levels).astype(dtype.name)
        except (IndexError, ValueError):
            raise Damage(f"the sparse tensor {abridged(name)!r} does not fit its indices") from None

    def _indices(self, kind: int, union: Any) -> Array:
        if not kind or kind not in _INDEX_VECTORS or union is None:
            raise Damage("a sparse tensor lacks its indices")
        return self._vector(_as(_INDEX_VECTORS[kind], union).ValuesAsNumpy()).astype(np.int64)

    def _operator(self, position: int, table: Any, names: Sequence[str]) -> Operator:
        if table.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise Damage(f"operator {position} is of no kind that the file lists")
        code = self._model.OperatorCodes(table.OpcodeIndex())
        kind = _OPERATORS.get(code.BuiltinCode(), f"builtin {code.BuiltinCode()}")
        options = Options(self._options(table))
        if kind == "CUSTOM":
            kind = f"custom {self._text(code.CustomCode())}"
            options["custom_options"] = self._vector(table.CustomOptionsAsNumpy()).tobytes()
        inputs = _named(self._numbers(table.InputsAsNumpy()), names, may_omit=True)
        outputs = _named(self._numbers(table.OutputsAsNumpy()), names)
        counts = (len(inputs), len(outputs))
        if kind in _ARITIES and (counts != _ARITIES[kind] or not all(inputs)):
            raise Damage(f"operator {position} has the wrong inputs or outputs for {kind}")
        if kind == HANDLE and self._tensors[outputs[0]].type_name != "resource":
            raise Damage(f"the result of operator {position} is no handle")
        return Operator(kind, position, inputs, outputs, options)

    def _options(self, operator: Any) -> Iterator[tuple[str, Any]]:
        name, union = _OPTION_TABLES.get(operator.BuiltinOptionsType()), operator.BuiltinOptions()
        if name is None or name == "NONE" or union is None:
            return
        table = _as(name, union)
        for key, accessor in _fields(name).items():
            value = getattr(table, accessor)()
            if key in _ENUMERATIONS:
                if value not in _ENUMERATIONS[key]:
                    raise Damage(f"an operator's {key} is {value}")
                value = _ENUMERATIONS[key][value]
            elif accessor.endswith("AsNumpy"):
                value = self._numbers(value)
            elif isinstance(value, bytes):
                value = self._text(value)
            yield key, value


def _as(name: str, union: Any) -> Any:
    table = getattr(tflite, name)()
    table.Init(union.Bytes, union.Pos)
    return table


@cache
def _fields(table: str) -> dict[str, str]:
    """The accessor of each field of a table, by the field's name in the schema."""
    members, fields = vars(getattr(tflite, table)), {}
    for name, member in members.items():
        is_helper = name[0] == "_" or name == "Init" or name.endswith(("Length", "IsNone"))
        if callable(member) and not is_helper and f"{name}AsNumpy" not in members:
            fields[re.sub(r"(?<=.)(?=[A-Z])", "_", name.removesuffix("AsNumpy")).lower()] = name
    return fields


def _is_number(type_name: str) -> bool:
    return bool(re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)", type_name))


def _distinct(written: Sequence[str], ports: Sequence[int], earlier: Collection[str]) -> list[str]:
    """A name for each tensor. Where several have the same, an input or an output keeps it.
    `earlier` has those of other subgraphs."""
    names, taken, used = list(written), set(written), {""}
    for index in dict.fromkeys([*ports, *range(len(names))]):
        if 0 <= index < len(names):
            if names[index] in used or names[index] in earlier:
                names[index] = f"{names[index] or 'tensor'}_{index}"
                while names[index] in taken or names[index] in earlier:
                    names[index] += "_"
            used.add(names[index])
    return names


def _named(indices: Sequence[int], names: Sequence[str], may_omit: bool = False) -> tuple[str, ...]:
    for index in indices:
        if not -may_omit <= index < len(names):
            raise Damage(f"it has no tensor {index}")
    return tuple(names[index] if index >= 0 else "" for index in indices)


def _check_order(network: Network) -> None:
    """Each tensor is written once, and before it is read."""
    if not network.outputs or len(set(network.inputs)) < len(network.inputs):
        raise Damage("it has no outputs, or lists an input twice")
    operators = (*network.initializers, *network.operators)
    results = {name for operator in operators for name in operator.outputs}
    written = {"", *network.inputs}
    for name, tensor in network.tensors.items():
        # The data of other types is not read, and the importer refuses them.
        has_value = tensor.data is not None or not _is_number(tensor.type_name)
        if (has_value or tensor.is_variable) and name not in results:
            written.add(name)

    def check_written(names: Sequence[str]) -> None:
        for name in names:
            if name not in written:
                raise Damage(f"tensor {abridged(name)!r} is read before it has a value")

    for operator in operators:
        check_written(operator.inputs)
        for name in operator.outputs:
            if name in written:
                raise Damage(f"tensor {abridged(name)!r} is written twice")
            written.add(name)
    check_written(network.outputs)
