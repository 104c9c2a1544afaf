"""ELF: Linux, Android, the BSDs and bare metal."""

import struct
from collections.abc import Sequence

from orchestrator.codegen.formats.model import Format, Marks
from orchestrator.target.model import Architecture, Target

_WEIGHT = """\
.section .rodata.{symbol},"a",%progbits
.globl {symbol}
.hidden {symbol}
.type {symbol},%object
.balign {alignment}
{symbol}:
{content}
.size {symbol}, . - {symbol}
"""
_STACK_NOTE = ".note.GNU-stack"
_NO_EXECUTABLE_STACK = f'.section {_STACK_NOTE},"",%progbits\n'

# A linker turns a protection on only if every object, even one without code, has its bit in a
# note. These are such a note's words: a header, then the property's kind, size and bits.
_NOTE_HEADER = (4, 16, 5, int.from_bytes(b"GNU", "little"))
_CET_NOTE = (*_NOTE_HEADER, 0xC000_0002, 4, 0b11, 0)
_BTI_PAC_AND_GCS_NOTE = (*_NOTE_HEADER, 0xC000_0000, 4, 0b111, 0)


def _note_in_assembly(words: Sequence[int]) -> str:
    listed = ", ".join(map(hex, words))
    return f'.pushsection .note.gnu.property,"a",%note\n.balign 8\n.long {listed}\n.popsection\n'


def _note_in_ir(words: Sequence[int]) -> str:
    array = f"[{len(words)} x i32] [{', '.join(f'i32 {word}' for word in words)}]"
    return f'@orch.note = private constant {array}, section ".note.gnu.property", align 8\n'


_CET = Marks(
    module_flags=("cf-protection-branch", "cf-protection-return"),
    assembly=_note_in_assembly(_CET_NOTE),
)
_BTI_PAC_AND_GCS = Marks(
    attributes=('"branch-target-enforcement"', '"sign-return-address"="non-leaf"'),
    # Asked for the note, LLVM would add a section of attributes that only the newest linkers know.
    ir=_note_in_ir(_BTI_PAC_AND_GCS_NOTE),
    assembly=_note_in_assembly(_BTI_PAC_AND_GCS_NOTE),
)
# LLVM makes each of 32-bit ARM's unwind tables depend on a routine of the unwinder, only so that a
# static link brings that in. Whatever unwinds brings it anyway, so the names are defined here, as
# local symbols without bytes.
_NO_PERSONALITY_ROUTINES = Marks(
    ir="".join(f"@__aeabi_unwind_cpp_pr{n} = internal constant [0 x i8] []\n" for n in (0, 1))
)

_SECTION_TABLE_32 = struct.Struct("<32xI10xHHH")
_NAME_AND_OFFSET_32 = struct.Struct("<I12xI")


def _marks(target: Target) -> Marks:
    if target.architecture is Architecture.X86_64:
        return _CET
    if target.architecture is Architecture.AARCH64:
        return _BTI_PAC_AND_GCS
    is_hosted_arm = target.architecture is Architecture.ARM and target.is_hosted
    return _NO_PERSONALITY_ROUTINES if is_hosted_arm else Marks()


def _finish(code: bytes, target: Target) -> bytes:
    """arm-none-eabi-gcc writes no stack note, and its linker warns if only some objects have one.
    LLVM cannot be told to leave it out."""
    if target.architecture is Architecture.ARM and target.is_bare_metal:
        return _without_section(code, _STACK_NOTE)
    return code


def _without_section(code: bytes, name: str) -> bytes:
    """Zeroes a section's header in a 32-bit object. That makes the section inactive, and leaves the
    numbers of the others as they are."""
    table, size, count, names_index = _SECTION_TABLE_32.unpack_from(code)
    # With more sections than the file's header can count, the first section's size has the count.
    count = count or int.from_bytes(code[table + 20 : table + 24], "little")
    _, names = _NAME_AND_OFFSET_32.unpack_from(code, table + names_index * size)
    for header in range(table, table + count * size, size):
        name_offset, _ = _NAME_AND_OFFSET_32.unpack_from(code, header)
        if code.startswith(f"{name}\0".encode(), names + name_offset):
            return code[:header] + bytes(size) + code[header + size :]
    return code


ELF = Format(
    archive="gnu",
    weight=_WEIGHT,
    assembly_end=_NO_EXECUTABLE_STACK,
    code_section=".text.",
    data_section=".rodata.",
    variable_section=".data.",
    exported="protected",
    marks=_marks,
    finish=_finish,
)
