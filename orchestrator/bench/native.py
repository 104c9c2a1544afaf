"""Machine code in shared objects, loaded into this process."""

import ctypes
from dataclasses import dataclass
from pathlib import Path

from orchestrator import toolchain
from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture, Target
from orchestrator.target.probe import clang_flags


@dataclass(frozen=True)
class NativeCall:
    """A C function's address, and its arguments: pointers and counts."""

    function: int
    arguments: tuple[int, ...]


class Library:
    """A loaded shared object. The dynamic loader caches by path, so each needs a path of its
    own."""

    def __init__(self, path: Path) -> None:
        try:
            self.functions = ctypes.CDLL(str(path.absolute()))
        except OSError as error:
            raise BuildError(f"cannot load code to time it: {error}") from error

    def call(self, symbol: str, *arguments: int) -> NativeCall:
        return NativeCall(ctypes.c_void_p.from_buffer(self.functions[symbol]).value or 0, arguments)

    def run(self, symbol: str, *arguments: int) -> None:
        self.functions[symbol](*map(ctypes.c_size_t, arguments))


def link_library(code: Path, output: Path) -> Path:
    """Links an object or an archive without libc. Any libc functions that plain C calls are
    resolved from this process when it is loaded."""
    toolchain.run("ld.lld", "-shared", "-Bsymbolic", "--whole-archive", code, "-o", output)
    return output


def compile_library(source: str, target: Target, output: Path) -> Path:
    """Compiles C that includes no headers, preferring the target's widest vectors."""
    flags = [*clang_flags(target), "-O3", "-fPIC", "-fwrapv", "-fno-math-errno"]
    if target.architecture is Architecture.X86_64:
        flags.append(f"-mprefer-vector-width={8 * target.facts.register_bytes}")
    code = output.with_suffix(".o")
    toolchain.run("clang", *flags, "-c", "-x", "c", "-", "-o", code, source=source)
    return link_library(code, output)
