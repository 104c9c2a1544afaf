"""ELF: Linux, Android, the BSDs and bare metal."""

from orchestrator.codegen.formats.model import Format

_WEIGHT = """\
.section .rodata.{symbol},"a",%progbits
.globl {symbol}
.hidden {symbol}
.type {symbol},%object
.balign 64
{symbol}:
{content}
.size {symbol}, . - {symbol}
"""
_NO_EXECUTABLE_STACK = '.section .note.GNU-stack,"",%progbits\n'

ELF = Format(
    archive="gnu",
    weight=_WEIGHT,
    assembly_end=_NO_EXECUTABLE_STACK,
    code_section=".text.",
    data_section=".rodata.",
    variable_section=".data.",
)
