"""Reads a relocatable wasm object, as the WebAssembly tool conventions' Linking.md defines it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.binary.leb128 import WasmReader
from orchestrator.binary.objects import ConstantData, ObjectFile, function_between
from orchestrator.errors import BuildError
from orchestrator.target.model import Architecture

_MAGIC = b"\0asm\1\0\0\0"
_CUSTOM, _IMPORTS, _CODE, _DATA = 0, 2, 10, 11
_SYMBOL_TABLE = 8
_FUNCTION, _DATUM, _GLOBAL, _SECTION, _TAG, _TABLE = range(6)
_UNDEFINED, _EXPLICIT_NAME = 0x10, 0x40
_TYPE_INDEX = 6
_WITH_ADDEND = {3, 4, 5, 8, 9, 11, 14, 15, 16, 17, 21, 22, 23, 25}

_Imports = dict[int, list[str]]
"""The names of the imports, by symbol kind."""


class _Symbol(NamedTuple):
    name: str
    kind: int
    number: int
    is_defined: bool


def read_wasm(code: bytes, _: Architecture) -> ObjectFile:
    if not code.startswith(_MAGIC):
        raise BuildError("not a wasm object")
    try:
        return _read(_sections(WasmReader(code[len(_MAGIC) :])))
    except (EOFError, LookupError):
        raise BuildError("the object is damaged: its sections do not fit together") from None


def _sections(reader: WasmReader) -> dict[int | str, bytes]:
    sections: dict[int | str, bytes] = {}
    while reader.has_more:
        kind, content = reader.byte(), reader.sized()
        inner = WasmReader(content)
        key = inner.name() if kind == _CUSTOM else kind
        sections[key] = content[inner.offset :]
    return sections


def _read(sections: dict[int | str, bytes]) -> ObjectFile:
    imports = _imports(WasmReader(sections.get(_IMPORTS, b"\0")))
    symbols = list(_symbols(WasmReader(sections["linking"]), imports))
    references = sorted(_references(WasmReader(sections.get("reloc.CODE", b"\0\0")), symbols))
    names = defaultdict(list)
    for symbol in symbols:
        if symbol.kind == _FUNCTION and symbol.is_defined:
            names[symbol.number - len(imports[_FUNCTION])].append(symbol.name)
    code = sections.get(_CODE, b"\0")
    bodies = list(_bodies(WasmReader(code)))
    functions = [function_between(code, *bodies[n], names[n], references) for n in sorted(names)]
    segments = list(map(ConstantData, _segments(WasmReader(sections.get(_DATA, b"\0")))))
    data = (each for each in symbols if each.kind == _DATUM and each.is_defined)
    return ObjectFile(
        functions=tuple(functions),
        code_size_bytes=sum(function.size for function in functions),
        constant_bytes=sum(each.size for each in segments),
        undefined_symbols=tuple(
            sorted(each.name for each in symbols if not each.is_defined and each.kind != _TABLE)
        ),
        constants={each.name: segments[each.number] for each in data},
    )


def _imports(reader: WasmReader) -> _Imports:
    imports: _Imports = defaultdict(list)
    for _ in reader.items():
        _module, name, kind = reader.name(), reader.name(), reader.byte()
        if kind == 0:
            imports[_FUNCTION].append(name)
            reader.unsigned()
        elif kind == 3:
            imports[_GLOBAL].append(name)
            reader.take(2)
        else:  # A table, which has a type first, or a memory.
            if kind == 1:
                imports[_TABLE].append(name)
                reader.byte()
            has_maximum = reader.byte() & 1
            reader.unsigned()  # The minimum size.
            if has_maximum:
                reader.unsigned()
    return imports


def _symbols(reader: WasmReader, imports: _Imports) -> Iterator[_Symbol]:
    reader.unsigned()  # The version.
    while reader.has_more:
        kind, table = reader.byte(), WasmReader(reader.sized())
        if kind == _SYMBOL_TABLE:
            yield from (_symbol(table, imports) for _ in table.items())


def _symbol(reader: WasmReader, imports: _Imports) -> _Symbol:
    kind, flags = reader.byte(), reader.unsigned()
    is_defined = not flags & _UNDEFINED
    if kind == _DATUM:
        name = reader.name()
        segment, _offset, _size = (reader.unsigned() if is_defined else 0 for _ in range(3))
        return _Symbol(name, kind, segment, is_defined)
    number = reader.unsigned()
    if kind == _SECTION:
        return _Symbol("", kind, number, is_defined)
    name = reader.name() if is_defined or flags & _EXPLICIT_NAME else imports[kind][number]
    return _Symbol(name, kind, number, is_defined)


def _references(reader: WasmReader, symbols: list[_Symbol]) -> Iterator[tuple[int, str]]:
    reader.unsigned()  # The section's number.
    for _ in reader.items():
        kind, offset, number = reader.byte(), reader.unsigned(), reader.unsigned()
        addend = reader.signed() if kind in _WITH_ADDEND else 0
        if kind != _TYPE_INDEX:
            yield offset, symbols[number].name + (f"{addend:+#x}" if addend else "")


def _bodies(reader: WasmReader) -> Iterator[tuple[int, int]]:
    for _ in reader.items():
        size = len(reader.sized())
        yield reader.offset - size, reader.offset


def _segments(reader: WasmReader) -> Iterator[bytes]:
    for _ in reader.items():
        # Each is active in memory 0, at an address that is written `i32.const N`, `end`.
        reader.take(2)  # The flags and `i32.const`.
        reader.signed()
        reader.byte()
        yield reader.sized()
