"""LiteRT as a peer, with its default XNNPACK delegate on one thread.

Its wheel has neither TFLite's C API nor headers for its own, so the timer's loop calls back into
Python. `idle` costs what that adds.
"""

import ctypes
from collections.abc import Mapping

from ai_edge_litert.interpreter import Interpreter

from benchmarks.sections.tflite_models import trivial
from orchestrator.bench.native import NativeCall
from orchestrator.reference.kernels import Array


class LiteRt:
    """It must outlive its call."""

    def __init__(self, content: bytes, inputs: Mapping[str, Array] | None = None) -> None:
        """Without `inputs`, they are whatever LiteRT's memory holds. Raises a RuntimeError or a
        ValueError for a model that LiteRT does not run."""
        interpreter = self._interpreter = Interpreter(model_content=content, num_threads=1)
        ports = interpreter.get_input_details() if inputs else []
        arrays = {port["index"]: (inputs or {})[port["name"]] for port in ports}
        for index, array in arrays.items():
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in arrays.items():
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        self.outputs: dict[str, Array] = {
            port["name"]: interpreter.get_tensor(port["index"])
            for port in interpreter.get_output_details()
        }
        self._callback = ctypes.CFUNCTYPE(None)(interpreter.invoke)
        self.call = NativeCall(ctypes.cast(self._callback, ctypes.c_void_p).value or 0, ())


def idle() -> LiteRt:
    """A model whose time is that of the call alone."""
    return LiteRt(trivial())
