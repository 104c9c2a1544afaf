"""COFF's tables, as Microsoft's PE format specification lays them out.

lief loses each name that LLVM stores as the tail of a longer one, so it cannot read these.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_BIG_OBJECT = b"\0\0\xff\xff"
"""Starts an object with more sections than 16 bits can count."""


class Header(NamedTuple):
    machine: int
    section_count: int
    symbols_start: int
    symbol_count: int
    size: int
    symbol: struct.Struct


class Symbol(NamedTuple):
    name: str
    value: int
    section: int
    """From 1; 0 if it is undefined."""
    type: int
    storage: int
    auxiliaries: int
    end: int
    """Its end in the file: its last two bytes are `storage` and `auxiliaries`."""


def read_header(code: bytes) -> Header:
    if code.startswith(_BIG_OBJECT):
        fields, symbol = struct.Struct("<6xH36xIII"), struct.Struct("<8sIiHBB")
    else:
        fields, symbol = struct.Struct("<HH4xII4x"), struct.Struct("<8sIHHBB")
    return Header._make((*fields.unpack_from(code), fields.size, symbol))


def read_symbols(code: bytes) -> Iterator[tuple[int, Symbol]]:
    """Each symbol, with the index by which relocations refer to it."""
    _, _, start, count, _, layout = read_header(code)
    strings, number = start + count * layout.size, 0
    while number < count:
        place = start + number * layout.size
        name, *fields = layout.unpack_from(code, place)
        if name.startswith(bytes(4)):
            first = strings + int.from_bytes(name[4:], "little")
            name = code[first : code.index(0, first)]
        text = name.rstrip(b"\0").decode(errors="replace")
        symbol = Symbol._make((text, *fields, place + layout.size))
        yield number, symbol
        number += 1 + symbol.auxiliaries
