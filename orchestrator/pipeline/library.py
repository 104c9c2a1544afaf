"""The static library, and those of its members that hold only data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator import toolchain
from orchestrator.program.weights import Blob
from orchestrator.target.model import Target
from orchestrator.target.probe import clang_flags

_WEIGHT = """\
.section .rodata.{symbol},"a",%progbits
.globl {symbol}
.hidden {symbol}
.type {symbol},%object
.balign 64
{symbol}:
.incbin "{file}"
.size {symbol}, . - {symbol}
"""
_NO_EXECUTABLE_STACK = '.section .note.GNU-stack,"",%progbits\n'
_DATA_FLAGS = ("-std=c99", "-ffreestanding", "-fPIC", "-fdata-sections", "-fno-ident")


def write_weights(weights: Mapping[str, Blob], target: Target, path: Path) -> None:
    """The assembler copies the bytes; as IR they would take many times their size in memory.
    Each has a section of its own, so that a linker drops it with the programs that use it."""
    with TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for number, (symbol, blob) in enumerate(weights.items()):
            Path(folder, f"{number}.bin").write_bytes(blob.content())
            parts.append(_WEIGHT.format(symbol=symbol, file=f"{number}.bin"))
        source = "".join([*parts, _NO_EXECUTABLE_STACK])
        _compile(source, "assembler", (), target, Path(folder), f"../{path.name}")


def write_metadata(source: str, target: Target, path: Path) -> None:
    """The header that `source` includes must lie beside `path`."""
    flags = (*_DATA_FLAGS, "-nostdinc", f"-isystem{toolchain.FREESTANDING_HEADERS}")
    _compile(source, "c", flags, target, path.parent, path.name)


def write_archive(members: Sequence[str], path: Path) -> None:
    # D leaves out times and owners. The format would otherwise follow the host.
    toolchain.run("ar", "--format=gnu", "rcsD", path.name, *members, folder=path.parent)


def _compile(
    source: str, language: str, flags: Sequence[str], target: Target, folder: Path, output: str
) -> None:
    """From standard input, so that the object holds no file's name."""
    arguments = (*clang_flags(target), *flags, "-c", "-x", language, "-", "-o", output)
    toolchain.run("clang", *arguments, folder=folder, source=source)
