"""Reads an untrusted ONNX file, and loads its external data into the model."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.formats import TFLITE_IDENTIFIER
from orchestrator.program.importers.onnx.nodes import first_line
from orchestrator.program.importers.reading import read_bytes
from orchestrator.program.inference import MAX_CONSTANT_BYTES
from orchestrator.program.npy import refuse_other_formats

_EXPORT = "export the model to ONNX, as torch.onnx.export, tf2onnx and skl2onnx do"
_OTHER_FORMATS = {
    b"PK": "a zip archive, such as PyTorch's and Keras's own files",
    b"\x89HDF": "an HDF5 file, such as Keras's own",
}


def read_model(path: Path) -> tuple[onnx.ModelProto, list[Path]]:
    """The model, and the files that held its external data. Raises a Mistake."""
    model = _parse(path, read_bytes(path, "an ONNX model", _EXPORT, _check_bytes))
    return model, _load_external_data(model, path)


def _check_bytes(count: int) -> None:
    if count > MAX_CONSTANT_BYTES:
        what = f"a model of at most {MAX_CONSTANT_BYTES} bytes with its external data"
        raise expected(what, count, "split the model")


def _parse(path: Path, content: bytes) -> onnx.ModelProto:
    refuse_other_formats(io.BytesIO(content), f"an ONNX model, but {path}", _OTHER_FORMATS, _EXPORT)
    if content[4:8] == TFLITE_IDENTIFIER:
        message = f"expected an ONNX model, but {path} is a TFLite model"
        raise Mistake(message, "write tflite in place of onnx")
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    # A file that is cut between two fields still parses. Protobuf returns invalid UTF-8 as bytes.
    has_outputs = model.graph.output and all(port.name for port in model.graph.output)
    if has_outputs and model.opset_import and set(map(type, _texts(model))) == {str}:
        return model
    message = f"expected an ONNX model, but {path} is truncated, damaged or something else"
    raise Mistake(message, "copy or export it again")


def _texts(model: onnx.ModelProto) -> Iterator[str]:
    for port in (*model.graph.input, *model.graph.output):
        yield port.name
        yield from (dim.dim_param for dim in port.type.tensor_type.shape.dim)
    yield from (each.domain for each in model.opset_import)
    for body in _bodies(model):
        if isinstance(body, onnx.FunctionProto):
            yield from (*body.input, *body.output)
        else:
            yield from (each.name for each in (*body.output, *body.initializer))
        for node in body.node:
            yield from (node.name, node.domain, node.op_type, *node.input, *node.output)
            yield from (attribute.name for attribute in node.attribute)
    for tensor in _tensors(model):
        yield from (entry.value for entry in tensor.external_data)


def _bodies(model: onnx.ModelProto) -> Iterator[onnx.GraphProto | onnx.FunctionProto]:
    """The main graph, the functions, and all graphs within those."""
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [*model.functions, model.graph]
    while pending:
        yield (body := pending.pop())
        pending += (each.g for each in _attributes(body) if each.HasField("g"))


def _attributes(body: onnx.GraphProto | onnx.FunctionProto) -> Iterable[onnx.AttributeProto]:
    defaults = body.attribute_proto if isinstance(body, onnx.FunctionProto) else ()
    return [*defaults, *(attribute for node in body.node for attribute in node.attribute)]


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    for body in _bodies(model):
        if isinstance(body, onnx.GraphProto):
            yield from body.initializer
        yield from (each.t for each in _attributes(body) if each.HasField("t"))


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return list(filter(external_data_helper.uses_external_data, _tensors(model)))


def _load_external_data(model: onnx.ModelProto, path: Path) -> list[Path]:
    """Returns the files that it read. It checks the total size before it reads any."""
    external, total = external_tensors(model), path.stat().st_size
    try:
        places = [_locate(tensor, path) for tensor in external]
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
    return [file for file, _, _ in places]


def _locate(tensor: onnx.TensorProto, model: Path) -> tuple[Path, int, int]:
    """The file, the offset and the length of a tensor's data.

    A model that is a link has two folders: the link's and its own. In Hugging Face's cache, the
    data is a link in the first that leads into the second.
    """
    info, wanted = external_data_helper.ExternalDataInfo(tensor), f"the data of {tensor.name!r}"
    folders = (model.parent.resolve(), model.resolve().parent)
    files = [folder / os.fsdecode(info.location.encode()) for folder in folders]
    file = next(filter(os.path.lexists, files), files[0])
    is_below = file.parent.resolve().is_relative_to(folders[0]) and not file.is_symlink()
    if not is_below and not file.resolve().is_relative_to(folders[1]):
        found = "is a link that leads out of it" if file.is_symlink() else "is outside it"
        message = f"expected {wanted} in the model's folder, but {info.location!r} {found}"
        raise Mistake(message, "save the model and its data into one folder")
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
