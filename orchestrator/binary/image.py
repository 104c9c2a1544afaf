"""A linked library or program, laid out in memory as its system's loader would."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import lief

from orchestrator.errors import BuildError

LARGEST_PAGE_BYTES = 1 << 16
"""Linux on AArch64 has pages of 4, 16 or 64 KB."""

_MACHO_WRITE, _MACHO_EXECUTE = 2, 4
_PE_DISCARDABLE, _PE_EXECUTE, _PE_WRITE = 1 << 25, 1 << 29, 1 << 31
_POINTER_BYTES = 8


@dataclass(frozen=True)
class Segment:
    address: int
    content: bytearray
    is_writable: bool = False
    is_executable: bool = False


@dataclass(frozen=True)
class Image:
    segments: Sequence[Segment]
    exported: int
    """The address of the symbol that was asked for."""


def lay_out_macho(path: Path, address: int, symbol: str) -> Image:
    library = lief.parse(path)
    assert isinstance(library, lief.MachO.Binary)
    # The linker always adds libSystem, so an undefined symbol shows up as an import from it.
    if imports := [s.name for s in library.imported_symbols if s.name != "dyld_stub_binder"]:
        raise BuildError(f"the library does not link: undefined symbol: {str(imports[0])[1:]}")
    if library.has_dyld_chained_fixups:
        raise BuildError("the linked library has chained fixups, which orch cannot apply")
    writable = [s.virtual_address for s in library.segments if s.init_protection & _MACHO_WRITE]
    address = _start(address, [each - library.imagebase for each in writable])
    slide = address - library.imagebase
    segments = [
        Segment(
            each.virtual_address + slide,
            _padded(each.content, each.virtual_size),
            bool(each.init_protection & _MACHO_WRITE),
            bool(each.init_protection & _MACHO_EXECUTE),
        )
        for each in library.segments
        if each.name != "__LINKEDIT"
    ]
    pointer = lief.MachO.DyldInfo.REBASE_TYPE.POINTER
    _rebase(segments, slide, ((r.address + slide, r.type == pointer) for r in library.relocations))
    [value] = (each.value for each in library.exported_symbols if each.name == f"_{symbol}")
    return Image(segments, value + slide)


def lay_out_pe(path: Path, address: int, symbol: str) -> Image:
    library = lief.parse(path)
    assert isinstance(library, lief.PE.Binary)
    writable = [s.virtual_address for s in library.sections if s.characteristics & _PE_WRITE]
    address = _start(address, writable)
    segments = [
        Segment(
            address + each.virtual_address,
            _padded(each.content, each.virtual_size),
            bool(each.characteristics & _PE_WRITE),
            bool(each.characteristics & _PE_EXECUTE),
        )
        for each in library.sections
        if not each.characteristics & _PE_DISCARDABLE
    ]
    kinds = lief.PE.RelocationEntry.BASE_TYPES
    relocations = (
        (address + entry.address, entry.type == kinds.DIR64)
        for block in library.relocations
        for entry in block.entries
        if entry.type != kinds.ABS  # padding
    )
    _rebase(segments, address - library.imagebase, relocations)
    exports = library.get_export()
    assert exports is not None
    [offset] = (each.address for each in exports.entries if each.name == symbol)
    return Image(segments, address + offset)


def lay_out_elf(path: Path, symbol: str) -> Image:
    """Lays out a static program at the addresses that it was linked for."""
    program = lief.parse(path)
    assert isinstance(program, lief.ELF.Binary)
    flags = lief.ELF.Segment.FLAGS
    segments = [
        Segment(
            each.virtual_address,
            _padded(each.content, each.virtual_size),
            each.has(flags.W),
            each.has(flags.X),
        )
        for each in program.segments
        if each.type == lief.ELF.Segment.TYPE.LOAD
    ]
    [address] = (each.value for each in program.symtab_symbols if each.name == symbol)
    return Image(segments, address)


def elf_load_map(path: Path) -> tuple[int, list[dict[str, int]]]:
    """A static program's entry point, and where each part of its file belongs in memory.

    The result is plain data, so it can be passed to a loader in a process that lacks lief.
    """
    program = lief.ELF.parse(path)
    assert program is not None
    flags = lief.ELF.Segment.FLAGS
    segments = [
        {
            "address": each.virtual_address,
            "memory_bytes": each.virtual_size,
            "file_offset": each.file_offset,
            "file_bytes": each.physical_size,
            "is_writable": each.has(flags.W),
            "is_executable": each.has(flags.X),
        }
        for each in program.segments
        if each.type == lief.ELF.Segment.TYPE.LOAD
    ]
    return program.entrypoint, segments


def _start(lowest: int, writable_offsets: Sequence[int]) -> int:
    """A load address, at or above `lowest`, that puts the first writable segment on a page boundary
    for every page size. That segment then shares no page with the code before it."""
    return lowest + -(lowest + min(writable_offsets, default=0)) % LARGEST_PAGE_BYTES


def _padded(content: memoryview, size: int) -> bytearray:
    return bytearray(content[:size]).ljust(size, b"\0")


def _rebase(
    segments: Sequence[Segment], slide: int, relocations: Iterable[tuple[int, bool]]
) -> None:
    """Adds `slide` to the pointers in the image. Each relocation is an address, and whether it is
    that of a full 64-bit pointer."""
    for address, is_pointer in relocations:
        segment = next(s for s in reversed(segments) if s.address <= address)
        if not is_pointer or segment.is_executable:
            raise BuildError("the library's code holds an absolute address")
        start = address - segment.address
        place = slice(start, start + _POINTER_BYTES)
        moved = (int.from_bytes(segment.content[place], "little") + slide) % 2**64
        segment.content[place] = moved.to_bytes(_POINTER_BYTES, "little")
