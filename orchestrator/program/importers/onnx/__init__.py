"""ONNX models as graphs. Each module here imports the `onnx` package, which is an extra."""

from importlib.util import find_spec

INSTALL = "add the extra orch[onnx], or run pip install onnx"


def is_installed() -> bool:
    return find_spec("onnx") is not None
