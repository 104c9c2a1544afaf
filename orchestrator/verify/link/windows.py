"""Links the driver as a Windows program.

A COFF library is linked straight in. Any other is linked by itself, and its memory image is
embedded as data that the driver loads when it starts.
"""

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

from orchestrator.target.model import ObjectFormat
from orchestrator.verify.link import coff, elf, macho
from orchestrator.verify.link.parts import (
    FUNCTION_TABLE,
    LIBRARY,
    SOURCES,
    Driver,
    compile_driver,
    compile_functions,
    layer_flags,
)

if TYPE_CHECKING:
    from orchestrator.binary.image import Image, Segment

_TARGET = "--target=x86_64-windows-gnu"
_ADDRESS = 0x6000_0000_0000
"""Far above a process's heaps and stacks, and far below its DLLs."""
_PAGE_READONLY, _PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x2, 0x4, 0x20


def link(driver: Driver) -> None:
    object_format = driver.target.object_format
    if object_format is ObjectFormat.COFF:
        inputs = [compile_functions(driver, coff.RUNTIME), LIBRARY]
        tables = _segment_table(driver, [])
    else:
        linker = elf if object_format is ObjectFormat.ELF else macho
        image = linker.link_image(driver, _ADDRESS)
        inputs = []
        tables = _segment_table(driver, image.segments) + _function_table(driver, image)
    driver.run_tool("clang", _TARGET, "-c", "-x", "assembler", "-", "-o", "tables.o", source=tables)
    imports = (f"-def:{SOURCES / 'kernel32.def'}", "-machine:x64", "-out:kernel32.lib")
    driver.run_tool("lld-link", "-lib", *imports)
    flags = [_TARGET, *layer_flags("windows.h", "any-windows-any")]
    driver.run_tool(
        "lld-link",
        *("-entry:__orch_start", "-subsystem:console", "-nodefaultlib", f"-out:{driver.path.name}"),
        *(*compile_driver(driver, flags), "tables.o", *inputs, "kernel32.lib"),
    )


def _segment_table(driver: Driver, segments: Sequence["Segment"]) -> str:
    """Assembly that defines `__orch_segments`, which driver/windows.h loads."""
    table, contents, end = ".data\n.balign 8\n.globl __orch_segments\n__orch_segments:\n", "", 0
    for number, segment in enumerate(each for each in segments if each.content):
        name, size = f"image{number}", len(segment.content)
        (driver.folder / name).write_bytes(segment.content)
        table += f".quad {segment.address}, {size}, {name}, {_rights(segment)}\n"
        contents += f'{name}: .incbin "{name}"\n'
        end = segment.address + size
    return f"{table}.quad {end}, 0, 0, 0\n{contents}"


def _rights(segment: "Segment") -> int:
    if segment.is_executable:
        return _PAGE_EXECUTE_READ
    return _PAGE_READWRITE if segment.is_writable else _PAGE_READONLY


def _function_table(driver: Driver, image: "Image") -> str:
    """Assembly for a copy of the image's function table, which a PE symbol could not reach."""
    segment = next(each for each in reversed(image.segments) if each.address <= image.exported)
    layout, offset = f"<{len(driver.symbols) + 1}Q", image.exported - segment.address
    addresses = ", ".join(map(str, struct.unpack_from(layout, segment.content, offset)))
    return f".balign 8\n.globl {FUNCTION_TABLE}\n{FUNCTION_TABLE}: .quad {addresses}\n"
