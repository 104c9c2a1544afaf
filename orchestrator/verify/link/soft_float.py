"""Provides the f64 routines that a Cortex-M library calls, from driver/soft_float.c.

They are linked separately, so the library can reach only those that its manifest lists, and no
memcpy. They run on a stack of their own, because `stack_bytes` does not include the user's
routines.
"""

from orchestrator.binary.image import Segment
from orchestrator.target.probe import clang_flags
from orchestrator.verify.link.embedding import ADDRESS, embed
from orchestrator.verify.link.parts import SOURCES, Driver

WRAPPER_SECTION = ".wrappers"

_SOURCE = SOURCES / "soft_float.c"
_SCRIPT = """
SECTIONS {{
    .text {address:#x} : {{ KEEP(*(.entries)) *(.text* .rodata*) }}
    /DISCARD/ : {{ *(.ARM.exidx* .ARM.extab*) }}
}}
"""
_STACK = f"""
.bss
.balign 8
.space 4096
top: .space 8
.section {WRAPPER_SECTION}, "ax"
.balign 4
"""
_ENTRY = """
.globl {name}
.type {name}, %function
{name}:
    ldr r12, =top
    str sp, [r12]
    str lr, [r12, #4]
    mov sp, r12
    ldr r12, ={slot:#x}
    ldr r12, [r12]
    blx r12
    ldr lr, [sp, #4]
    ldr sp, [sp]
    bx lr
.ltorg
"""


def provide_helpers(driver: Driver, image_base: int) -> list[str]:
    """Builds the routines and their stack-switching wrappers. Returns arguments for ld.lld."""
    address = image_base + ADDRESS
    entries = (_ENTRY.format(name=h, slot=address + 4 * i) for i, h in enumerate(driver.helpers))
    _assemble(driver, _STACK + "".join(entries), "helpers.o")
    runtime = Segment(address, _link_runtime(driver, address), is_executable=True)
    return ["helpers.o", *embed(driver, [runtime], clang_flags(driver.target))]


def _link_runtime(driver: Driver, address: int) -> bytearray:
    """The routines as a flat binary, which starts with a table of their addresses."""
    _assemble(driver, f'.section .entries,"a"\n.word {", ".join(driver.helpers)}\n', "entries.o")
    driver.run_tool("clang", *clang_flags(driver.target), "-O2", "-c", _SOURCE, "-o", "runtime.o")
    (driver.folder / "runtime.ld").write_text(_SCRIPT.format(address=address), encoding="ascii")
    flags = ("--gc-sections", "--oformat=binary", "--entry=0", "--script=runtime.ld")
    driver.run_tool("ld.lld", *flags, "-o", "runtime", "entries.o", "runtime.o")
    return bytearray((driver.folder / "runtime").read_bytes())


def _assemble(driver: Driver, source: str, output: str) -> None:
    flags = (*clang_flags(driver.target), "-c", "-x", "assembler")
    driver.run_tool("clang", *flags, "-", "-o", output, source=source)
