"""Mach-O, which has at most 255 sections: the linker cuts them at their symbols instead.

LLVM and the assembler take the platform and its minimum version from the triple.
"""

from orchestrator.codegen.formats.model import Format, Marks

_WEIGHT = """\
.section __TEXT,__const
.globl {symbol}
.private_extern {symbol}
.balign {alignment}
{symbol}:
{content}
"""

MACHO = Format(
    archive="darwin",
    weight=_WEIGHT,
    symbol_prefix="_",
    assembly_end=".subsections_via_symbols\n",
    # Apple's ABI wants the frame pointer to lead to a frame record at all times.
    marks=lambda target: Marks(attributes=('"frame-pointer"="non-leaf"',)),
)
