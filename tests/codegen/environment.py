"""Runs kernels and programs under any rounding mode, and reads the exceptions that they raise."""

import io
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator.pipeline.library import write_weights
from orchestrator.target import catalog
from tests.bochs import WITHOUT_LIBC, is_for_bochs, run_program
from tests.program.sketch import compile_programs

MODES = ("nearest", "upward", "downward", "toward zero")
EXCEPTIONS = ("invalid", "divide-by-zero")
TOOLS = {
    "x86_64-sse2": (["cc"], []),
    "x86_64-avx2": (["cc", "-mavx2"], []),
    "x86_64-avx512": (["cc", "-mavx512f"], []),
    "aarch64-neon": (["aarch64-linux-gnu-gcc"], ["qemu-aarch64"]),
    "armv7-neon": (["arm-linux-gnueabihf-gcc", "-mfpu=neon"], ["qemu-arm"]),
    "aarch64-sve256": (["aarch64-linux-gnu-gcc"], ["qemu-aarch64", "-cpu", "max,sve256=on"]),
    "riscv64-rvv": (["riscv64-linux-gnu-gcc"], ["qemu-riscv64", "-cpu", "rv64,v=true"]),
}
"""For each target, the C compiler and the emulator."""


def require_tools(target, needs, needs_cpu):
    compiler, emulator = TOOLS[target]
    needs(compiler[0], *emulator[:1])
    if not emulator:
        needs_cpu(target)


class Call(NamedTuple):
    symbol: str
    arrays: list
    """Arguments after these are zero."""
    mode: str = "nearest"


class Caller:
    def __init__(self, execute, symbols, compiled):
        self._execute, self._symbols, self._compiled = execute, symbols, compiled

    def call_all(self, calls):
        """For each call, the names of its exceptions, and the arrays as it leaves them."""
        requests = io.BytesIO()
        for symbol, arrays, mode in calls:
            element_bytes = arrays[0].itemsize if arrays else 0
            head = (self._symbols.index(symbol), MODES.index(mode), element_bytes, len(arrays))
            requests.write(struct.pack("<4Q", *head))
            for array in arrays:
                requests.write(struct.pack("<Q", array.nbytes) + array.tobytes())
        answers, found = io.BytesIO(self._execute(requests.getvalue())), []
        for _, arrays, _ in calls:
            (raised,) = struct.unpack("<Q", answers.read(8))
            names = [name for bit, name in enumerate(EXCEPTIONS) if raised >> bit & 1]
            after = [
                np.frombuffer(answers.read(a.nbytes), a.dtype).reshape(a.shape) for a in arrays
            ]
            found.append((names, after))
        return found

    def run_all(self, runs):
        """The exceptions and the result for each program, inputs and mode."""
        calls = [Call(p.symbol, self._arrays(p, inputs), mode) for p, inputs, mode in runs]
        return [(raised, after[-2]) for raised, after in self.call_all(calls)]

    def _arrays(self, program, inputs):
        graph, dtype = program.graph, program.graph.dtype.numpy_name
        result = np.zeros(graph.tensors[graph.outputs[0]].shape, dtype)
        scratch = np.full(
            self._compiled.programs[program.symbol].schedule.scratch.size, 0xFF, np.uint8
        )
        return [*(np.asarray(each, dtype) for each in inputs), result, scratch]


def build_caller(folder, target, programs=(), kernels=()):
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
    flags = ["-O1", "-static", "-I.", "-o", "caller"]
    flags += WITHOUT_LIBC if is_for_bochs(target) else ["-lm"]
    subprocess.run([*compiler, *sources, *flags], cwd=folder, check=True)

    def execute(requests):
        if is_for_bochs(target):
            return run_program(target, folder / "caller", requests)
        return subprocess.check_output([*emulator, folder / "caller"], input=requests)

    return Caller(execute, symbols, compiled)
