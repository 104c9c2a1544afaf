"""Runs kernels and programs under any rounding mode, and reads the exceptions that they raise."""

import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from orchestrator.pipeline.library import write_weights
from orchestrator.target import catalog
from tests.program.sketch import compile_programs

MODES = ("nearest", "upward", "downward", "toward zero")
EXCEPTIONS = ("invalid", "divide-by-zero")
TOOLS = {
    "x86_64-sse2": (["cc"], []),
    "x86_64-avx2": (["cc", "-mavx2"], []),
    "x86_64-avx512": (["cc", "-mavx512f"], []),
    "aarch64-neon": (["aarch64-linux-gnu-gcc"], ["qemu-aarch64"]),
    "armv7-neon": (["arm-linux-gnueabihf-gcc", "-mfpu=neon"], ["qemu-arm"]),
}
"""For each target, the C compiler and the emulator."""


def require_tools(target, needs, needs_cpu):
    compiler, emulator = TOOLS[target]
    needs(compiler[0], *emulator)
    if not emulator:
        needs_cpu(target)


class Caller:
    def __init__(self, process, symbols, compiled):
        self._process, self._symbols, self._compiled = process, symbols, compiled

    def call(self, symbol, arrays, mode="nearest"):
        """The names of the exceptions, and the arrays as the call leaves them. Arguments
        after the arrays are zero."""
        requests, answers = self._process.stdin, self._process.stdout
        element_bytes = arrays[0].itemsize if arrays else 0
        head = (self._symbols.index(symbol), MODES.index(mode), element_bytes, len(arrays))
        requests.write(struct.pack("<4Q", *head))
        for array in arrays:
            requests.write(struct.pack("<Q", array.nbytes) + array.tobytes())
        requests.flush()
        (raised,) = struct.unpack("<Q", answers.read(8))
        after = [np.frombuffer(answers.read(a.nbytes), a.dtype).reshape(a.shape) for a in arrays]
        return [name for bit, name in enumerate(EXCEPTIONS) if raised >> bit & 1], after

    def run(self, program, inputs, mode="nearest"):
        """The exceptions, and the result of a program that has one."""
        graph, dtype = program.graph, program.graph.dtype.numpy_name
        result = np.zeros(graph.tensors[graph.outputs[0]].shape, dtype)
        scratch = np.full(
            self._compiled.programs[program.symbol].schedule.scratch.size, 0xFF, np.uint8
        )
        arrays = [*(np.asarray(each, dtype) for each in inputs), result, scratch]
        raised, after = self.call(program.symbol, arrays, mode)
        return raised, after[-2]


@contextmanager
def running(folder, target, programs=(), kernels=()):
    compiled, _ = compile_programs(target, *programs, kernels=tuple(kernels))
    (folder / "code.o").write_bytes(compiled.object_code)
    write_weights(compiled.data, catalog.load(target), folder / "weights.o")
    symbols = [each.symbol for each in (*programs, *kernels)]
    names = ", ".join(symbols)
    (folder / "functions.h").write_text(
        f"Function {names};\nstatic Function *const functions[] = {{{names}}};\n"
    )
    compiler, emulator = TOOLS[target]
    sources = [Path(__file__).with_suffix(".c"), "code.o", "weights.o"]
    flags = ["-O1", "-static", "-I.", "-lm", "-o", "caller"]
    subprocess.run([*compiler, *sources, *flags], cwd=folder, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*emulator, folder / "caller"], **pipes) as process:
        yield Caller(process, symbols, compiled)
