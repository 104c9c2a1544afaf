"""ONNX files, against ONNX Runtime called through its C API."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np

from benchmarks import conda
from benchmarks.commands import Built, build, run
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from benchmarks.peers import compile_peer
from orchestrator.bench.native import Library, NativeCall
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload
from orchestrator.errors import OrchError
from orchestrator.reference.kernels import Array
from orchestrator.target import catalog

_ELEMENT_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float64": 11,
}
"""The values of ONNXTensorElementDataType."""


class EncoderLayer(NamedTuple):
    tokens: int
    width: int
    heads: int
    hidden: int


def print_onnx(
    widths: Sequence[int], encoder: EncoderLayer, isa: IsaSetting, scratch: Path
) -> None:
    # Imported here, since the timing process imports this module and does not need onnx.
    from onnx.reference import ReferenceEvaluator

    from benchmarks.sections.onnx_models import dense_network, encoder_layer

    models = {
        f"{'-'.join(map(str, widths))} tanh": dense_network(*widths),
        "encoder layer": encoder_layer(*encoder),
    }
    runtime_bytes, times, sizes = _stripped_runtime_bytes(scratch), [], []
    for title, model in models.items():
        path = Path(mkdtemp(dir=scratch), "model.onnx")
        path.write_bytes(model.SerializeToString())
        built = build(scratch, isa.target, programs={"net": {"onnx": str(path)}})
        x, _ = ProgramWorkload(built.manifest.programs[0]).tensors
        (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
        ours, theirs = conda.call_with_peers(isa, partial(_time_both, path, built, expected, isa))
        times.append([title, f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.2f}"])
        code, data = built.manifest.code_size_bytes, built.manifest.constant_bytes
        figures = code, data, runtime_bytes, path.stat().st_size
        sizes.append([title, *(f"{each:,}" for each in figures)])
    version = conda.versions(conda.prefix())["onnxruntime-cpp"]
    print(f"orch uses {isa.title}; ONNX Runtime {version} always uses the widest that the CPU has.")
    print(
        f"The encoder layer has {encoder.tokens} tokens, width {encoder.width}, "
        f"{encoder.heads} heads and {encoder.hidden} hidden units.\n"
    )
    header = ["model", "orch", "ONNX Runtime", "× ONNX Runtime"]
    print_table("ONNX models, f32, batch 1: ns a call", header, times)
    header = ["model", "orch: code", "constants", "ONNX Runtime: stripped library", "model file"]
    print_table("ONNX models: bytes added to an application", header, sizes)


def _stripped_runtime_bytes(scratch: Path) -> int:
    stripped = scratch / "libonnxruntime.so"
    run("strip", "-o", stripped, conda.prefix() / "lib" / stripped.name)
    return stripped.stat().st_size


def _time_both(model: Path, built: Built, expected: Array, isa: IsaSetting) -> tuple[float, float]:
    """Nanoseconds a call for orch and for ONNX Runtime, on the same buffers."""
    record, folder, target = built.manifest.programs[0], model.parent, catalog.load(isa.target)
    workload, ours = ProgramWorkload(record), built.load()
    x, y = workload.tensors
    calls = {
        "orch": workload.call(ours, target, folder),
        "ONNX Runtime": open_session(model, {"x": x}, {record.results[0].name: y}, isa),
    }
    timer = Timer(target, folder)
    for name, call in calls.items():
        y[...] = np.nan
        timer.run(call)
        if not np.allclose(y, expected, rtol=0, atol=1e-5 * np.abs(expected).max()):
            raise OrchError(f"{name} disagrees with ONNX's reference evaluator")
    times = timer.best_times(calls)
    return times["orch"], times["ONNX Runtime"]


def open_session(
    model: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array], isa: IsaSetting
) -> NativeCall:
    """Runs the model once on these buffers, and returns the call that does so again. A process has
    one session, and must come from `conda.call_with_peers`."""
    source = Path(__file__).with_suffix(".c").read_text("utf-8")
    library = Library(compile_peer("ONNX Runtime's caller", source, isa, "c", ["onnxruntime"]))
    _call_checked(library, "open_model", os.fsencode(model))
    for is_output, tensors in enumerate((inputs, outputs)):
        for name, tensor in tensors.items():
            data = ctypes.c_void_p(tensor.ctypes.data), ctypes.c_size_t(tensor.nbytes)
            shape = tensor.ctypes.shape_as(ctypes.c_int64), ctypes.c_size_t(tensor.ndim)
            kind = _ELEMENT_TYPES[tensor.dtype.name]
            _call_checked(library, "bind_tensor", is_output, name.encode(), *data, *shape, kind)
    _call_checked(library, "run_model")
    return library.call("run_model")


def _call_checked(library: Library, symbol: str, *arguments: object) -> None:
    function = library.functions[symbol]
    function.restype = ctypes.c_char_p
    if message := function(*arguments):
        raise OrchError(f"ONNX Runtime: {message.decode()}")
