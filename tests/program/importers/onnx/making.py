"""Models written in ONNX's text form, and builds of them."""

import ctypes
from functools import cache

import numpy as np
import onnx
import onnx.parser

from orchestrator import toolchain
from orchestrator.bench.workload import allocate
from orchestrator.program.graph import ModelFile
from orchestrator.program.importers.formats import ONNX
from orchestrator.program.importers.onnx.original import Original
from orchestrator.program.importers.ports import Binding
from tests.support import build_programs
from tests.verify.tamper import verify


def parse(text, opset=18, **weights):
    """`text` is a graph without its name: `(float[2] x) => (float[2] y) {y = Relu(x)}`."""
    others = (f', "{domain}" : 1' for domain in ("ai.onnx.ml", "local") if domain in text)
    opsets = f'"" : {opset}{"".join(others)}'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> g {text}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def weights(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(dtype)


def save(model, folder, name="net", **keys):
    onnx.save(model, folder / f"{name}.onnx", **keys)
    return folder / f"{name}.onnx"


def graph_of(model, folder, **dims):
    return ONNX.read(save(model, folder)).to_graph(Binding(dims))


def build_models(folder, target, models, **keys):
    """`models` maps the programs' names to models; `keys` go to each program."""
    programs = {name: {"onnx": str(save(m, folder, name)), **keys} for name, m in models.items()}
    return build_programs(folder, target, programs)


def verdicts(folder, manifest):
    judged = verify(folder, manifest).programs
    return {p.name: p.verification.reason or p.verification.status for p in judged}


def original_of(model):
    outputs = tuple(port.name for port in model.graph.output)
    return Original(ModelFile("onnx", model.SerializeToString(), outputs))


def unwritten(port):
    return np.full(port.shape, np.nan if port.dtype.is_float else 99, port.dtype.numpy_name)


def runner(folder, manifest):
    """Calls a program of a native build in this process, and gives its results."""
    arguments = ("-shared", "--whole-archive", manifest.library_file, "-o", "demo.so")
    toolchain.run("ld.lld", *arguments, folder=folder)
    library, programs = ctypes.CDLL(str(folder / "demo.so")), {p.name: p for p in manifest.programs}

    @cache
    def memories(name):
        """Its state, if it has any, lasts from call to call."""
        program = programs[name]
        arrays = allocate(*(each.size + 1 for each in program.memories))
        if program.state is not None:
            library[f"{program.symbol}_reset"](*(ctypes.c_void_p(a.ctypes.data) for a in arrays))
        return arrays

    def call(name, *inputs):
        program = programs[name]
        results = [unwritten(port) for port in program.results]
        arrays = [*(np.array(x, order="C") for x in inputs), *results]
        arrays += memories(name)
        library[program.symbol](*(ctypes.c_void_p(array.ctypes.data) for array in arrays))
        return results

    return call
