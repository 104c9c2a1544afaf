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

# For a side module, wasm-ld leaves all of the data's relocations to the loader, which knows only
# addresses.
WASM = Format(archive="gnu", weight=_WEIGHT, has_distances=False)
