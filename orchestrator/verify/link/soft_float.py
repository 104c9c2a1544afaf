"""Provides the arithmetic helpers that a library calls, from driver/soft_float.c.

They are linked separately, so the library can reach only those that its manifest lists, and no
memcpy. They run on a stack of their own, because `stack_bytes` does not include the user's
routines.
"""

import struct

from orchestrator.binary.image import Segment
from orchestrator.target.probe import clang_flags
from orchestrator.verify.link.embedding import ADDRESS, embed
from orchestrator.verify.link.parts import SOURCES, Driver

WRAPPER_SECTION = ".wrappers"

_SOURCE = SOURCES / "soft_float.c"
_SCRIPT = """
SECTIONS {{
    .text {address:#x} : {{ KEEP(*(.entries)) *(.text* .rodata* .srodata*) }}
    /DISCARD/ : {{ *(.ARM.exidx* .ARM.extab* .eh_frame) }}
}}
"""
_STACK = f"""
.bss
.balign 16
.space 4096
top: .space 16
.section {WRAPPER_SECTION}, "ax"
.balign 4
"""
# This suits Thumb-1 too, where only r0 to r7 can be loaded or stored. r0 to r3 hold the arguments.
_ARM_WRAPPER = """
.globl {name}
.type {name}, %function
{name}:
    mov r12, r4
    ldr r4, =top
    str r5, [r4]
    mov r5, sp
    mov sp, r4
    mov r4, r12
    push {{r4, lr}}
    ldr r4, ={helper:#x}
    blx r4
    ldr r4, [sp]
    ldr r2, [sp, #4]
    ldr r3, [sp, #8]
    mov sp, r5
    mov r5, r3
    bx r2
.ltorg
"""
# The helpers are compiled to leave t5 and t6 alone, since each access to memory is slow in unicorn.
_RISCV_FLAGS = ("-ffixed-x30", "-ffixed-x31")
_RISCV_WRAPPER = """
.globl {name}
.type {name}, %function
{name}:
    mv t5, sp
    mv t6, ra
    lla sp, top
    li t1, {helper:#x}
    jalr t1
    mv sp, t5
    jr t6
"""


def provide_helpers(driver: Driver, image_base: int) -> list[str]:
    """Builds the routines and their stack-switching wrappers. Returns arguments for ld.lld."""
    address = image_base + ADDRESS
    runtime = Segment(address, _link_runtime(driver, address), is_executable=True)
    entries = struct.unpack_from(f"<{len(driver.helpers)}I", runtime.content)
    wrapper = _RISCV_WRAPPER if driver.target.architecture.is_riscv else _ARM_WRAPPER
    wrappers = (
        wrapper.format(name=name, helper=entry)
        for name, entry in zip(driver.helpers, entries, strict=True)
    )
    _assemble(driver, _STACK + "".join(wrappers), "helpers.o")
    return ["helpers.o", *embed(driver, [runtime], clang_flags(driver.target))]


def _link_runtime(driver: Driver, address: int) -> bytearray:
    """The routines as a flat binary, which starts with a table of their addresses."""
    _assemble(driver, f'.section .entries,"a"\n.word {", ".join(driver.helpers)}\n', "entries.o")
    compile_flags = [*clang_flags(driver.target), "-O2", "-fno-pic", "-ffunction-sections"]
    if driver.target.architecture.is_riscv:
        compile_flags += _RISCV_FLAGS
    driver.run_tool("clang", *compile_flags, "-c", _SOURCE, "-o", "runtime.o")
    (driver.folder / "runtime.ld").write_text(_SCRIPT.format(address=address), encoding="ascii")
    flags = ("--gc-sections", "--oformat=binary", "--entry=0", "--script=runtime.ld")
    driver.run_tool("ld.lld", *flags, "-o", "runtime", "entries.o", "runtime.o")
    return bytearray((driver.folder / "runtime").read_bytes())


def _assemble(driver: Driver, source: str, output: str) -> None:
    flags = (*clang_flags(driver.target), "-c", "-x", "assembler")
    driver.run_tool("clang", *flags, "-", "-o", output, source=source)
