"""COFF, for Windows."""

from orchestrator.codegen.formats.coff_layout import read_symbols
from orchestrator.codegen.formats.model import Format
from orchestrator.target.model import Target

_WEIGHT = """\
.section .rdata${symbol},"dr",one_only,{symbol}
.globl {symbol}
.balign {alignment}
{symbol}:
{content}
"""
_EXTERNAL, _STATIC = 2, 3
_NO_DUPLICATES, _ANY = 1, 2
_SELECTION_OFFSET = 14


def _privatise_constants(code: bytes, target: Target) -> bytes:
    """Like MSVC, LLVM makes each constant a global, such as `__real@3f800000`, of which a linker
    keeps any one. These become static, so that only a recipe's own symbols are global and the
    constants that were verified are those that get linked."""
    patched, selections = bytearray(code), {}
    for _, symbol in read_symbols(code):
        selection = symbol.end + _SELECTION_OFFSET
        if symbol.storage == _STATIC and symbol.auxiliaries and code[selection] == _ANY:
            selections[symbol.section] = selection
        elif symbol.storage == _EXTERNAL and symbol.section in selections:
            patched[symbol.end - 2] = _STATIC
            patched[selections[symbol.section]] = _NO_DUPLICATES
    return bytes(patched)


COFF = Format(
    archive="coff",
    weight=_WEIGHT,
    code_section=".text$",
    data_section=".rdata$",
    variable_section=".data$",
    needs_comdat=True,
    finish=_privatise_constants,
)
