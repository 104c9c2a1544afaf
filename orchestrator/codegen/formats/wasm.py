"""WebAssembly's relocatable objects. wasm-ld drops functions one by one, and data by segment."""

from orchestrator.codegen.formats.model import Format

_WEIGHT = """\
.section .rodata.{symbol},"",@
.globl {symbol}
.hidden {symbol}
.type {symbol},@object
.balign {alignment}
{symbol}:
{content}
.size {symbol}, . - {symbol}
"""

WASM = Format(archive="gnu", weight=_WEIGHT)
