"""The formats of model files. Some need a package of their own, which is an extra of orch."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph
from orchestrator.program.importers.ports import Binding, Ports

TFLITE_IDENTIFIER = b"TFL3"
"""A flatbuffer has its format's identifier at offset 4."""


class Model(Protocol):
    """A file that has been read."""

    @property
    def ports(self) -> Ports: ...

    @property
    def data_files(self) -> Sequence[Path]:
        """The other files that were read with it."""

    def to_graph(self, binding: Binding) -> Graph:
        """Raises a Mistake, or a group of them."""


class Format(NamedTuple):
    key: str
    """In a recipe. It is also the name of the extra, and of the folder here with the importer."""
    title: str
    package: str | None
    stream: str | None = None
    """If every model of this format is a stream, the name of its time dimension."""

    @property
    def is_installed(self) -> bool:
        return self.package is None or find_spec(self.package) is not None

    @property
    def how_to_install(self) -> str:
        return f"add the extra orch[{self.key}], or run pip install {self.package}"

    def read(self, path: Path) -> Model:
        """Raises a Mistake."""
        if not self.is_installed:
            message = f"expected the {self.package} package, but it is not installed"
            raise Mistake(message, self.how_to_install)
        model: Model = import_module(f"{__package__}.{self.key}.importer").read(path)
        return model


ONNX, TFLITE = Format("onnx", "ONNX", "onnx"), Format("tflite", "TFLite", "tflite")
NAM = Format("nam", "NAM", None, stream="time")
FORMATS = {each.key: each for each in (ONNX, TFLITE, NAM)}


def format_of(path: Path) -> Format:
    """An ONNX file has no signature, so it is whatever is nothing else."""
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(8)
    if start.startswith(b"{") or path.suffix.lower() == ".nam":
        return NAM
    is_tflite = start[4:] == TFLITE_IDENTIFIER or path.suffix.lower() == ".tflite"
    return TFLITE if is_tflite else ONNX
