"""Reads a relocatable Mach-O object. Symbols go by their C names, without the underscore."""

import io
from collections import defaultdict

from lief import MachO

from orchestrator.binary.objects import ObjectFile, cut_at_symbols
from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture

_MACHINES = {
    Architecture.X86_64: MachO.Header.CPU_TYPE.X86_64,
    Architecture.AARCH64: MachO.Header.CPU_TYPE.ARM64,
}
_CONSTANTS = ("__const", "__literal", "__cstring")


def read_macho(code: bytes, architecture: Architecture) -> ObjectFile:
    slices = MachO.parse(io.BytesIO(code))  # Its parts are only valid while it lives.
    binary = slices.at(0) if slices else None
    if binary is None or binary.header.cpu_type != _MACHINES[architecture]:
        raise BuildError(f"not a Mach-O object for {architecture}")
    sections, symbols = list(binary.sections), list(binary.symbols)
    if not symbols:
        raise BuildError("the object is damaged: it has no symbols")
    by_section = defaultdict(list)
    for symbol in symbols:
        if (name := str(symbol.name)).startswith("_"):  # The others are the assembler's labels.
            # What lief calls a count is the section's number, from 1.
            by_section[symbol.numberof_sections].append((symbol.value, name[1:]))
    text = {number: s for number, s in enumerate(sections, 1) if s.name == "__text"}
    return ObjectFile(
        functions=tuple(
            function
            for number, section in text.items()
            for function in cut_at_symbols(
                bytes(section.content),
                [(address - section.virtual_address, name) for address, name in by_section[number]],
                _references(section),
            )
        ),
        code_size_bytes=sum(section.size for section in text.values()),
        constant_bytes=sum(s.size for s in sections if str(s.name).startswith(_CONSTANTS)),
        undefined_symbols=tuple(sorted(name for _, name in by_section[0])),
    )


def _references(section: MachO.Section) -> list[tuple[int, str]]:
    """lief gives the places as offsets in the file."""
    return [
        (relocation.address - section.offset, str(target.name).removeprefix("_"))
        for relocation in section.relocations
        if (target := relocation.symbol if relocation.has_symbol else relocation.section)
    ]
