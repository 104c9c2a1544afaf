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
    if target.is_bare_metal and target.architecture is Architecture.ARM:
        flags.append("-fshort-enums")  # It has no enums, but GNU ld compares the setting.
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
    arguments = (*clang_flags(target), *flags, "-c", "-x", language, "-", "-o", output)
    toolchain.run("clang", *arguments, folder=folder, source=source)
