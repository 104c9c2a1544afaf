"""The static library, and those of its members that hold only data."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator import toolchain
from orchestrator.codegen.formats import format_of
from orchestrator.codegen.read_only_data import Data, OffsetTable
from orchestrator.options import Visibility
from orchestrator.target.model import Architecture, ObjectFormat, Target
from orchestrator.target.probe import clang_flags

_DATA_FLAGS = ("-std=c99", "-ffreestanding", "-fdata-sections", "-fno-ident")
# GNU ld warns when objects disagree on the size of wchar_t or of enums. 0 says that none is used.
_NO_WCHAR_OR_ENUMS = ".eabi_attribute Tag_ABI_PCS_wchar_t, 0\n.eabi_attribute Tag_ABI_enum_size, 0"
# On ELF, an executable copies the data that it reads from a shared library, which linkers refuse
# for a protected symbol. So the data has two names, and the header gives libraries the second.
_OWN_COPY = """
extern __typeof__({symbol}) __orch_own_{symbol} __asm__("{symbol}.own")
    __attribute__((alias("{symbol}"), visibility("{visibility}")));
"""
# MinGW's linkers export every global symbol of a DLL that names none. Old ones refuse this
# directive, so only a hidden build has it.
_NOT_EXPORTED = '.section .drectve,"yni"\n.ascii " -exclude-symbols:{symbol}"\n'
# For Windows, clang otherwise writes the time of day into the object.
_NO_TIMESTAMP = "-mno-incremental-linker-compatible"


def write_weights(
    weights: Mapping[str, Data],
    target: Target,
    path: Path,
    visibility: Visibility = Visibility.DEFAULT,
) -> None:
    """The assembler copies the bytes; as IR they would take many times their size in memory.
    A linker drops each with the programs that use it."""
    object_format = format_of(target.triple)
    prefix = object_format.symbol_prefix
    # A cache line, and the widest vector; a microcontroller has little flash to pad.
    alignment = 8 if target.is_microcontroller else 64
    with TemporaryDirectory(dir=path.parent) as folder:
        parts = []
        for number, (symbol, blob) in enumerate(weights.items()):
            if isinstance(blob, OffsetTable):
                origin = f" - {prefix}{symbol}" if object_format.has_distances else ""
                content = "\n".join(
                    f".long {entry}" if isinstance(entry, int) else f".long {prefix}{entry}{origin}"
                    for entry in blob.entries
                )
            else:
                Path(folder, f"{number}.bin").write_bytes(blob.content())
                content = f'.incbin "{number}.bin"'
            fields = {"symbol": prefix + symbol, "content": content, "alignment": alignment}
            parts.append(object_format.weight.format(**fields))
        if visibility is Visibility.HIDDEN and target.triple.endswith("-windows-gnu"):
            parts += [_NOT_EXPORTED.format(symbol=symbol) for symbol in weights]
        marks = object_format.marks(target).assembly
        source = "".join([*parts, marks, object_format.assembly_end])
        _compile(source, "assembler", (), target, Path(folder), f"../{path.name}")


def write_metadata(
    source: str, symbols: Sequence[str], visibility: Visibility, target: Target, path: Path
) -> None:
    """`source` defines `symbols`. The header that it includes must lie beside `path`."""
    flags = [*_DATA_FLAGS, "-nostdinc", f"-isystem{toolchain.FREESTANDING_HEADERS}"]
    flags.append(f"-fvisibility={visibility}")
    if target.object_format is ObjectFormat.ELF:
        # The data holds no address, so it suits any link, and the header gives it its first name.
        flags.append("-fno-pic")
        second = "hidden" if visibility is Visibility.HIDDEN else "protected"
        source += "".join(_OWN_COPY.format(symbol=each, visibility=second) for each in symbols)
    assembly = format_of(target.triple).marks(target).assembly
    if target.architecture is Architecture.ARM:
        assembly += _NO_WCHAR_OR_ENUMS
    source += f"\n__asm__({json.dumps(assembly)});\n"
    _compile(source, "c", flags, target, path.parent, path.name)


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
    path = folder / output
    path.write_bytes(format_of(target.triple).finish(path.read_bytes(), target))
