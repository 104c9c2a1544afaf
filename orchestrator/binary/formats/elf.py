"""Reads a relocatable ELF object."""

import io
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from lief import ELF

from orchestrator.binary.objects import (
    ConstantData,
    Content,
    MachineFunction,
    ObjectFile,
    Run,
    references_between,
)
from orchestrator.errors import BuildError
from orchestrator.ir.sizes import round_up
from orchestrator.target.model import Architecture

_MACHINES = {
    Architecture.X86_64: ELF.ARCH.X86_64,
    Architecture.AARCH64: ELF.ARCH.AARCH64,
    Architecture.ARM: ELF.ARCH.ARM,
    Architecture.RISCV64: ELF.ARCH.RISCV,
    Architecture.RISCV32: ELF.ARCH.RISCV,
}
# Arm's mapping symbols. Each gives the kind of content from its address up to the next one.
_MAPPING = {"$a": Content.CODE, "$x": Content.CODE, "$t": Content.THUMB, "$d": Content.DATA}
_WIDE_LITERALS = ".rodata"
"""Where LLVM puts the literals that are too wide for a mergeable section."""


def read_elf(code: bytes, architecture: Architecture) -> ObjectFile:
    binary = ELF.parse(io.BytesIO(code))  # Its parts are only valid while it lives.
    if binary is None or binary.header.machine_type != _MACHINES[architecture]:
        raise BuildError(f"not an ELF object for {architecture}")
    sections, symbols = list(binary.sections), list(binary.symtab_symbols)
    if not symbols:
        raise BuildError("the object is damaged: it has no symbols")
    by_section = defaultdict(list)
    for symbol in symbols:
        by_section[symbol.shndx].append(symbol)
    references = _references(binary)
    text = {i: s for i, s in enumerate(sections) if s.has(ELF.Section.FLAGS.EXECINSTR)}
    data = {i: s for i, s in enumerate(sections) if str(s.name).startswith(".rodata")}
    used = {name for each in references.values() for _, name in each}
    constants, literals = dict[str, ConstantData](), dict[str, bytes]()
    for index, section in data.items():
        places = {str(each.name or section.name): each.value for each in by_section[index]}
        constants |= dict.fromkeys(places, _constant(section))
        if _is_mergeable(section) or section.name == _WIDE_LITERALS:
            literals |= _literals(section, places, used)
    return ObjectFile(
        functions=tuple(
            function
            for index, section in text.items()
            for function in _functions(section, by_section[index], references[section.offset])
        ),
        code_size_bytes=sum(section.size for section in text.values()),
        constant_bytes=sum(section.size for section in data.values()),
        undefined_symbols=tuple(sorted(str(s.name) for s in by_section[0] if s.name)),
        constants=constants,
        literals=literals,
        labels={
            name: each.value
            for index in text
            for each in by_section[index]
            if (name := str(each.name)).startswith(".L")
        },
    )


def _is_mergeable(section: ELF.Section) -> bool:
    return section.has(ELF.Section.FLAGS.MERGE) and section.entry_size > 0


def _constant(section: ELF.Section) -> ConstantData:
    """A section after linking. Literals of one size share a mergeable section, in which GNU ld
    keeps each value once."""
    content, size = bytes(section.content), section.entry_size
    if _is_mergeable(section):
        values = (content[start : start + size] for start in range(0, len(content), size))
        content = b"".join(dict.fromkeys(values))
    return ConstantData(content)


def _literals(section: ELF.Section, places: dict[str, int], used: set[str]) -> dict[str, bytes]:
    """Cuts a section of literals at each place that code refers to. A literal belongs to one
    function, so the pieces that a function names hold all that it reads."""
    starts, step = {}, min(8, section.alignment or 1)
    for name in used:
        base, _, addend = name.partition("+")
        if base in places:
            # x86 counts from the end of the instruction, which puts its addend a little early.
            starts[name] = places[base] + round_up(int(addend or "0", 16), step)
    content, cuts = bytes(section.content), sorted({*starts.values(), section.size})
    pieces = {start: content[start:end] for start, end in pairwise(cuts)}
    return {name: pieces[start] for name, start in starts.items() if start in pieces}


def _references(binary: ELF.Binary) -> dict[int, list[tuple[int, str]]]:
    """Each section's relocations as (offset, symbol), keyed by the section's file offset."""
    references = defaultdict(list)
    for relocation in binary.object_relocations:
        symbol, section = relocation.symbol, relocation.section
        if symbol is None or section is None:
            continue
        name = str(symbol.name or (symbol.section.name if symbol.section else ""))
        name = name.removeprefix(".text.")  # A function may be reached through its own section.
        # A negative addend only makes up for x86 counting from the end of the instruction.
        suffix = f"+{relocation.addend:#x}" if relocation.addend > 0 else ""
        references[section.offset].append((relocation.address, name + suffix))
    return references


def _functions(
    section: ELF.Section, symbols: list[ELF.Symbol], references: list[tuple[int, str]]
) -> Iterator[MachineFunction]:
    content = bytes(section.content)
    marks = {s.value: _MAPPING[kind] for s in symbols if (kind := str(s.name)[:2]) in _MAPPING}
    starts, references = sorted({0, *marks}), sorted(references)
    aliases = defaultdict(list)
    for symbol in symbols:
        if symbol.type == ELF.Symbol.TYPE.FUNC:
            # Only Arm has mapping symbols. There an address's lowest bit marks Thumb code.
            aliases[symbol.value & ~1 if marks else symbol.value].append(symbol)
    for start, named in sorted(aliases.items()):
        end = start + max(symbol.size for symbol in named)
        if end > len(content):
            raise BuildError(f"the object is damaged: {named[0].name!s} ends outside its section")
        first = bisect_left(starts, start + 1)
        cuts = [start, *starts[first : bisect_left(starts, end)], end]
        yield MachineFunction(
            symbols=tuple(str(symbol.name) for symbol in named),
            runs=tuple(
                Run(low - start, marks.get(starts[mark], Content.CODE), content[low:high])
                for mark, (low, high) in enumerate(pairwise(cuts), first - 1)
            ),
            references=references_between(references, start, end),
        )
