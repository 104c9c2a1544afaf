"""A program's `onnx` and `dims`."""

from functools import partial
from pathlib import Path

from orchestrator.fields import Mistake, expected, parse_integer
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program.graph import Graph
from orchestrator.program.importers import onnx
from orchestrator.source.entry import Entry


def read_onnx(entry: Entry) -> Graph | None:
    """Imports the model that the program `entry` names. Returns None after a mistake."""
    size = partial(parse_integer, least=1, most=MAX_OPERAND_BYTES)
    written = entry.child("dims").mapping("{batch: 1}")
    dims = {name: value for name, child in written.items() if (value := child.parse(size))}
    path = entry.child("onnx").parse(partial(_parse_path, entry))
    if path is None or len(dims) < len(written):
        return None
    from orchestrator.program.importers.onnx.file import read_model
    from orchestrator.program.importers.onnx.importer import import_model

    try:
        return import_model(read_model(path), dims)
    except* Mistake as group:
        for mistake in group.exceptions:
            assert isinstance(mistake, Mistake)
            place = entry if mistake.key else entry.child("onnx")
            place.complain(mistake)
    return None


def _parse_path(entry: Entry, value: object) -> Path:
    if not isinstance(value, str) or not value.isprintable():
        raise expected("the path of a model", value, "write it like onnx: net.onnx")
    require_onnx()
    return entry.file(value)


def require_onnx() -> None:
    if not onnx.is_installed():
        raise Mistake("expected the onnx package, but it is not installed", onnx.INSTALL)
