"""Reads a COFF object."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.binary.objects import ConstantData, ObjectFile, cut_at_symbols
from orchestrator.codegen.formats.coff_layout import Symbol, read_header, read_symbols
from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture

_MACHINES = {Architecture.X86_64: 0x8664, Architecture.AARCH64: 0xAA64}
_SECTION = struct.Struct("<16xIII4xH2xI")
_RELOCATION = struct.Struct("<II2x")
_MANY_RELOCATIONS, _EXECUTABLE = 0x01000000, 0x20000000
_FUNCTION = 0x20


class _Section(NamedTuple):
    size: int
    start: int
    relocations_start: int
    relocation_count: int
    flags: int

    def content(self, code: bytes) -> bytes:
        return code[self.start : self.start + self.size]


def read_coff(code: bytes, architecture: Architecture) -> ObjectFile:
    try:
        if read_header(code).machine != _MACHINES[architecture]:
            raise BuildError(f"not a COFF object for {architecture}")
        return _read(code)
    except (struct.error, LookupError, ValueError):
        raise BuildError("the object is damaged: its tables do not fit together") from None


def _read(code: bytes) -> ObjectFile:
    header, symbols = read_header(code), dict(read_symbols(code))
    sections = {
        number + 1: _Section._make(_SECTION.unpack_from(code, header.size + number * _SECTION.size))
        for number in range(header.section_count)
    }
    functions, names = defaultdict(list), dict[int, str]()
    for symbol in symbols.values():
        names.setdefault(symbol.section, symbol.name)  # A section's first symbol is its name.
        if symbol.type == _FUNCTION:
            functions[symbol.section].append((symbol.value, symbol.name))
    text = {number: each for number, each in sections.items() if each.flags & _EXECUTABLE}
    data = {
        n: ConstantData(s.content(code))
        for n, s in sections.items()
        if names[n].startswith(".rdata")
    }
    # Many sections are called .rdata, so only the symbols that code refers to have unique names.
    used = [symbol for each in text.values() for _, symbol in _references(code, each, symbols)]
    return ObjectFile(
        functions=tuple(
            function
            for number, section in text.items()
            for function in cut_at_symbols(
                section.content(code),
                functions[number],
                [(at, symbol.name) for at, symbol in _references(code, section, symbols)],
            )
        ),
        code_size_bytes=sum(section.size for section in text.values()),
        constant_bytes=sum(each.size for each in data.values()),
        undefined_symbols=tuple(sorted(s.name for s in symbols.values() if s.section == 0)),
        constants={each.name: data[each.section] for each in used if each.section in data},
    )


def _references(
    code: bytes, section: _Section, symbols: Mapping[int, Symbol]
) -> Iterator[tuple[int, Symbol]]:
    start, numbers = section.relocations_start, range(section.relocation_count)
    if section.flags & _MANY_RELOCATIONS:
        numbers = range(1, _RELOCATION.unpack_from(code, start)[0])
    for number in numbers:
        offset, symbol = _RELOCATION.unpack_from(code, start + number * _RELOCATION.size)
        yield offset, symbols[symbol]
