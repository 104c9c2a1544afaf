"""The static library, and those of its members that hold only data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator import toolchain
from orchestrator.codegen.formats import format_of
from orchestrator.program.weights import Blob, OffsetTable
from orchestrator.target.model import Architecture, Target
from orchestrator.target.probe import clang_flags

_DATA_FLAGS = ("-std=c99", "-ffreestanding", "-fdata-sections", "-fno-ident")
# GNU ld warns when objects disagree on the size of wchar_t or of enums. 0 says that none is used.
_NO_WCHAR_OR_ENUMS = r"""
__asm__(".eabi_attribute Tag_ABI_PCS_wchar_t, 0\n.eabi_attribute Tag_ABI_enum_size, 0");
"""
# For Windows, clang otherwise writes the time of day into the object.
_NO_TIMESTAMP = "-mno-incremental-linker-compatible"


def write_weights(weights: Mapping[str, Blob | OffsetTable], target: Target, path: Path) -> None:
    """The assembler copies the bytes; as IR they would take many times their size in memory.
    A linker drops each with the programs that use it."""
    object_format = format_of(target.triple)
    prefix = object_format.symbol_prefix
    with TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for number, (symbol, blob) in enumerate(weights.items()):
            if isinstance(blob, OffsetTable):
                content = "\n".join(
                    f".long {entry}"
                    if isinstance(entry, int)
                    else f".long {prefix}{entry} - {prefix}{symbol}"
                    for entry in blob.entries
                )
            else:
                Path(folder, f"{number}.bin").write_bytes(blob.content())
                content = f'.incbin "{number}.bin"'
            parts.append(object_format.weight.format(symbol=prefix + symbol, content=content))
        source = "".join([*parts, object_format.assembly_end])
        _compile(source, "assembler", (), target, Path(folder), f"../{path.name}")


def write_metadata(source: str, target: Target, path: Path) -> None:
    """The header that `source` includes must lie beside `path`."""
    flags = [*_DATA_FLAGS, "-nostdinc", f"-isystem{toolchain.FREESTANDING_HEADERS}"]
    if target.is_position_independent:
        flags.append("-fPIC")
    if target.architecture is Architecture.ARM:
        source += _NO_WCHAR_OR_ENUMS
    _compile(source, "c", flags, target, path.parent, path.name)
    path.write_bytes(format_of(target.triple).finish(path.read_bytes()))


def write_archive(members: Sequence[str], target: Target, path: Path) -> None:
    # D leaves out times and owners. The format would otherwise follow the host.
    kind = format_of(target.triple).archive
    toolchain.run("ar", f"--format={kind}", "rcsD", path.name, *members, folder=path.parent)


def _compile(
    source: str, language: str, flags: Sequence[str], target: Target, folder: Path, output: str
) -> None:
    """From standard input, so that the object holds no file's name."""
    arguments = (*flags, _NO_TIMESTAMP, "-c", "-x", language, "-", "-o", output)
    toolchain.run("clang", *clang_flags(target), *arguments, folder=folder, source=source)
