"""Reads an untrusted ONNX file, and loads its external data into the model."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper
from onnx.checker import ValidationError

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.onnx.nodes import first_line, opset_of
from orchestrator.program.inference import MAX_CONSTANT_BYTES
from orchestrator.program.npy import refuse_other_formats

OLDEST_OPSET = 13
MAX_NODES = 50_000

_EXPORT = "export the model to ONNX, as torch.onnx.export, tf2onnx and skl2onnx do"
_OTHER_FORMATS = {
    b"PK": "a zip archive, such as PyTorch's and Keras's own files",
    b"\x89HDF": "an HDF5 file, such as Keras's own",
}
_TFLITE = b"TFL3"
"""TFLite's file identifier, which a flatbuffer has at offset 4."""


def read_model(path: Path) -> onnx.ModelProto:
    """Raises a Mistake."""
    try:
        if path.exists() and not path.is_file():
            raise Mistake(f"expected an ONNX model, but {path} is no file", _EXPORT)
        _check_bytes(path.stat().st_size)
        model = _parse(path, path.read_bytes())
    except OSError as error:
        message = f"expected a readable file at {path}: {error.strerror}"
        raise Mistake(message, "check the path; in a recipe, it starts from the recipe") from None
    _check_opset(opset_of(model))
    if len(model.graph.node) > MAX_NODES:
        raise expected(f"at most {MAX_NODES} nodes", len(model.graph.node), "split the model")
    _load_external_data(model, path)
    return model


def check_model(model: onnx.ModelProto) -> None:
    """Runs onnx's checker. It first gives an empty shape to each output without one, since the
    checker insists on a shape although runtimes do not."""
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.shape.SetInParent()
    try:
        onnx.checker.check_model(model)
    except (ValidationError, ValueError) as error:
        message = f"expected a valid model, but onnx's checker says: {first_line(error)}"
        raise Mistake(message, "export it again") from None
    if model.graph.sparse_initializer:
        raise Mistake("expected dense weights, got sparse ones", "export them as plain tensors")


def _check_bytes(count: int) -> None:
    if count > MAX_CONSTANT_BYTES:
        what = f"a model of at most {MAX_CONSTANT_BYTES} bytes with its external data"
        raise expected(what, count, "split the model")


def _parse(path: Path, content: bytes) -> onnx.ModelProto:
    refuse_other_formats(io.BytesIO(content), f"an ONNX model, but {path}", _OTHER_FORMATS, _EXPORT)
    if content[4:8] == _TFLITE:
        message = f"expected an ONNX model, but {path} is a TFLite model, which orch does not read"
        raise Mistake(message, "convert it to ONNX, as tf2onnx does with --tflite")
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    # A file that is cut between two fields still parses. Protobuf returns invalid UTF-8 as bytes.
    if model.graph.output and model.opset_import and set(map(type, _texts(model))) == {str}:
        return model
    message = f"expected an ONNX model, but {path} is truncated, damaged or something else"
    raise Mistake(message, "copy or export it again")


def _texts(model: onnx.ModelProto) -> Iterator[str]:
    for port in (*model.graph.input, *model.graph.output):
        yield port.name
        yield from (dim.dim_param for dim in port.type.tensor_type.shape.dim)
    for node in model.graph.node:
        yield from (node.name, node.domain, node.op_type, *node.input, *node.output)
    for tensor in _tensors(model):
        yield from (entry.value for entry in tensor.external_data)


def _check_opset(opset: int | None) -> None:
    if opset is None:
        return
    if opset < OLDEST_OPSET:
        suggestion = "export it with a later one, or convert it with onnx.version_converter"
        raise expected(f"opset {OLDEST_OPSET} or later", opset, suggestion)
    if opset > (newest := onnx.defs.onnx_opset_version()):
        what = f"opset {newest} or earlier, which onnx {onnx.__version__} knows"
        raise expected(what, opset, "export it with an earlier one, or upgrade onnx")


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from model.graph.initializer
    for node in model.graph.node:
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _load_external_data(model: onnx.ModelProto, path: Path) -> None:
    """Checks the total size before it reads any data."""
    folder, total = path.parent, path.stat().st_size
    external = list(filter(external_data_helper.uses_external_data, _tensors(model)))
    try:
        places = [_locate(tensor, folder) for tensor in external]
        _check_bytes(total + sum(length for _, _, length in places))
        for tensor, (file, start, length) in zip(external, places, strict=True):
            with file.open("rb") as data:
                data.seek(start)
                tensor.raw_data = data.read(length)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    except Mistake:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        message = f"expected readable external data: {first_line(error)}"
        raise Mistake(message, "copy the data file again, as a plain file") from None


def _locate(tensor: onnx.TensorProto, folder: Path) -> tuple[Path, int, int]:
    """The file, the offset and the length of a tensor's data."""
    info = external_data_helper.ExternalDataInfo(tensor)
    file, wanted = folder / os.fsdecode(info.location.encode()), f"the data of {tensor.name!r}"
    if not file.resolve().is_relative_to(folder.resolve()):
        found = "is a link that leads out of it" if file.is_symlink() else "is outside it"
        message = f"expected {wanted} in the model's folder, but {info.location!r} {found}"
        raise Mistake(message, "save the model and its data into one folder, without links")
    if not file.is_file():
        message = f"expected {wanted} in {info.location!r}, but there is no such file"
        raise Mistake(message, "copy it into the model's folder")
    start, present = info.offset or 0, file.stat().st_size
    if present < (end := start + (info.length or 0)):
        message = (
            f"expected {end} bytes in {info.location!r}, but it has {present}: it is truncated"
        )
        raise Mistake(message, "copy or export it again")
    return file, start, present - start if info.length is None else info.length
