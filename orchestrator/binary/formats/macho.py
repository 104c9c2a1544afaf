"""Reads a relocatable Mach-O object. Symbols go by their C names, without the underscore."""

import io
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from lief import MachO

from orchestrator.binary.objects import ConstantData, ObjectFile, cut_at_symbols
from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture

_MACHINES = {
    Architecture.X86_64: MachO.Header.CPU_TYPE.X86_64,
    Architecture.AARCH64: MachO.Header.CPU_TYPE.ARM64,
}
_CONSTANTS = ("__const", "__literal", "__cstring")
_RELOCATION = struct.Struct("<II")
_NUMBER, _NAMES_SYMBOL, _TYPE_SHIFT = (1 << 24) - 1, 1 << 27, 28
_ARM64_ADDEND = 10
_X86_IMMEDIATE_BYTES = {6: 1, 7: 2, 8: 4}
"""The bytes of immediate after the displacement in an instruction, by relocation type."""


def read_macho(code: bytes, architecture: Architecture) -> ObjectFile:
    slices = MachO.parse(io.BytesIO(code))  # Its parts are only valid while it lives.
    binary = slices.at(0) if slices else None
    if binary is None or binary.header.cpu_type != _MACHINES[architecture]:
        raise BuildError(f"not a Mach-O object for {architecture}")
    try:
        return _read(code, binary)
    except (struct.error, IndexError, ValueError):
        raise BuildError("the object is damaged: its tables do not fit together") from None


def _read(code: bytes, binary: MachO.Binary) -> ObjectFile:
    sections, symbols = list(binary.sections), list(binary.symbols)
    is_empty = bool(sections) and not any(section.size for section in sections)
    if not symbols and not is_empty:
        raise BuildError("the object is damaged: it has no symbols")
    by_section = defaultdict(list)
    for symbol in symbols:
        if (name := str(symbol.name)).startswith("_"):  # The others are the assembler's labels.
            # Despite its name, numberof_sections is the index of the symbol's section, from 1.
            by_section[symbol.numberof_sections].append((symbol.value, name[1:]))
    text = {number: s for number, s in enumerate(sections, 1) if s.name == "__text"}
    atoms = dict(each for section in sections for each in _atoms(section, symbols))
    starts, names = sorted(atoms), [str(symbol.name).removeprefix("_") for symbol in symbols]
    constants = {_unnamed(start): atom for start, atom in atoms.items()}
    for name, symbol in zip(names, symbols, strict=True):
        if symbol.numberof_sections and symbol.value in atoms:
            constants[name] = atoms[symbol.value]
    return ObjectFile(
        functions=tuple(
            function
            for number, section in text.items()
            for function in cut_at_symbols(
                bytes(section.content),
                [(address - section.virtual_address, name) for address, name in by_section[number]],
                _references(code, section, names, starts),
            )
        ),
        code_size_bytes=sum(section.size for section in text.values()),
        constant_bytes=sum(s.size for s in sections if str(s.name).startswith(_CONSTANTS)),
        undefined_symbols=tuple(sorted(name for _, name in by_section[0])),
        constants=constants,
    )


def _atoms(
    section: MachO.Section, symbols: Sequence[MachO.Symbol]
) -> Iterator[tuple[int, ConstantData]]:
    """The units in which a linker keeps constants, each with its address. It splits a section at
    its symbols, and keeps equal literals once."""
    name, content, base = str(section.name), bytes(section.content), section.virtual_address
    if name.startswith("__literal"):
        size, known = int(name.removeprefix("__literal")), dict[bytes, ConstantData]()
        for start in range(0, len(content), size):
            literal = content[start : start + size]
            yield base + start, known.setdefault(literal, ConstantData(literal))
    elif name.startswith(_CONSTANTS):
        limit = base + section.size
        cuts = {base, limit, *(each.value for each in symbols if base <= each.value < limit)}
        for start, end in pairwise(sorted(cuts)):
            yield start, ConstantData(content[start - base : end - base])


def _unnamed(address: int) -> str:
    return f"constant at {address:#x}"


def _references(
    code: bytes, section: MachO.Section, names: list[str], atom_starts: list[int]
) -> Iterator[tuple[int, str]]:
    """Parses the relocations directly, since lief gives some a section in place of their symbol."""
    start = section.relocation_offset
    table = code[start : start + section.numberof_relocations * _RELOCATION.size]
    for offset, word in _RELOCATION.iter_unpack(table):
        if word & _NAMES_SYMBOL:
            yield offset, names[word & _NUMBER]
        elif (kind := word >> _TYPE_SHIFT) != _ARM64_ADDEND:
            # x86 reaches a literal that has no symbol by its distance from the next instruction.
            [distance] = struct.unpack_from("<i", code, section.offset + offset)
            following = section.virtual_address + offset + 4 + _X86_IMMEDIATE_BYTES.get(kind, 0)
            yield offset, _unnamed(atom_starts[bisect_right(atom_starts, following + distance) - 1])
