"""The recipe that these tests link, and the tools of the systems that link it."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from orchestrator import toolchain
from orchestrator.manifest import Manifest
from orchestrator.target.probe import clang_flags, resolve
from tests.support import dense_layers

TARGETS = [
    {"name": "mingw", "triple": "x86_64-w64-mingw32"},
    {"name": "windows-arm", "triple": "aarch64-pc-windows-msvc"},
    {"name": "emscripten", "triple": "wasm32-unknown-emscripten"},
]
KERNELS = {
    "sq": {"op": "gemm", "sweep": {"m": [2, 3]}, "n": 4, "k": 4},
    # It packs b on the stack, in tens of kilobytes.
    "deep": {"op": "gemm", "m": 64, "n": 64, "k": 256, "trans_b": True},
}
PUBLIC = {
    f"demo_{name}"
    for name in ("sq_2x4x4", "sq_3x4x4", "sq_find", "deep", "variant", "p", "net", "wide")
} | {"demo_p_program_shape"}
LINUX = {
    "x86_64-sse2": ("x86_64-linux-gnu", "qemu-x86_64"),
    "x86_64-auto": ("x86_64-linux-gnu", "qemu-x86_64"),
    "aarch64-neon": ("aarch64-linux-gnu", "qemu-aarch64"),
    "armv7-neon": ("arm-linux-gnueabihf", "qemu-arm"),
}


def programs(model):
    """`p` multiplies by `model`, and has that many outputs. `net` loops over an offset table."""
    p = {
        "inputs": {"x": {"shape": [1, 2]}},
        "constants": {"w": np.full((2, model), model, np.float32)},
        "steps": {"y": {"op": "matmul", "args": ["x", "w"]}},
        "outputs": ["y"],
        "gen_program_shape": True,
    }
    # More arguments than 32-bit ARM has registers for, and a callee with a deep frame.
    wide = {
        "inputs": {"a": {"shape": [64, 256]}, "b": {"shape": [64, 256]}, "c": {"shape": [3]}},
        "steps": {
            "t": {"op": "transpose", "args": ["b"]},
            "y": {"op": "matmul", "args": ["a", "t"]},
            "z": {"op": "add", "args": ["c", 1]},
        },
        "outputs": ["y", "z"],
    }
    return {"p": p, "net": dense_layers([8] * 7, "tanh"), "wide": wide}


def run(*command, cwd=None):
    """The output of a command that must succeed without a warning."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


class Library(NamedTuple):
    folder: Path
    made: Manifest

    @property
    def archive(self):
        return self.folder / self.made.library_file

    def compile(self, source, output, *flags):
        """A user's C, with the bundled clang."""
        target = resolve("user", self.made.target.triple, self.made.target.cpu)
        flags += ("-ffreestanding", f"-I{toolchain.FREESTANDING_HEADERS}", f"-I{self.folder}")
        arguments = (*clang_flags(target), *flags, "-O1", "-c", "-xc", "-", "-o", output)
        toolchain.run("clang", *arguments, source=source)
        return output


class Linux:
    """A target's GNU compiler, and QEMU with its C library."""

    def __init__(self, target, needs):
        self.prefix, self._qemu = LINUX[target]
        self.gcc = f"{self.prefix}-gcc"
        needs(self.gcc, self._qemu)

    def command(self, program, cpu="max"):
        loader = Path(run(self.gcc, "-print-file-name=libc.so.6").strip()).resolve()
        root = loader.parents[1] if loader.parent.name == "lib" else "/"
        return [self._qemu, "-cpu", cpu, "-L", root, program]
