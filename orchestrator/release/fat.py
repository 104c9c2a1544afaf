"""Writes Apple's fat file, as `lipo -create` does: a table, and then each architecture's file."""

import struct
from collections.abc import Mapping

from orchestrator.target.model import Architecture

CPU_TYPES = {Architecture.X86_64: (0x0100_0007, 3), Architecture.AARCH64: (0x0100_000C, 0)}
"""Mach-O's type and subtype of each architecture, in lipo's order."""

_MAGIC = 0xCAFE_BABE
_HEADER = struct.Struct(">II")
_FAT_ARCH = struct.Struct(">IIIII")
_ALIGNMENT_LOG2 = 3
"""What lipo gives a 64-bit static library. Only files that are mapped to run need whole pages."""


def fat_file(slices: Mapping[Architecture, bytes]) -> bytes:
    """`slices` has a static library for each of `CPU_TYPES`."""
    table, body = _HEADER.pack(_MAGIC, len(CPU_TYPES)), b""
    start = _HEADER.size + len(CPU_TYPES) * _FAT_ARCH.size
    for architecture, cpu in CPU_TYPES.items():
        library = slices[architecture]
        body += bytes(-(start + len(body)) % (1 << _ALIGNMENT_LOG2))
        table += _FAT_ARCH.pack(*cpu, start + len(body), len(library), _ALIGNMENT_LOG2)
        body += library
    return table + body
