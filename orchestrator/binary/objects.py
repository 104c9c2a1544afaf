"""An object file, whatever its format."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from orchestrator.errors import BuildError


class Content(Enum):
    CODE = auto()
    THUMB = auto()
    DATA = auto()


class Run(NamedTuple):
    """Bytes of one kind, `offset` bytes into their function."""

    offset: int
    content: Content
    data: bytes


@dataclass(frozen=True, eq=False)
class Function:
    symbols: tuple[str, ...]
    """Its name, then its aliases."""
    runs: tuple[Run, ...]
    references: dict[int, str]
    """What the linker fills in, by offset."""

    @property
    def size(self) -> int:
        return sum(len(run.data) for run in self.runs)


@dataclass(frozen=True, eq=False)
class Constant:
    """Read-only data that a linker keeps or drops as a whole."""

    size: int


@dataclass(frozen=True)
class ObjectFile:
    functions: tuple[Function, ...]
    code_size_bytes: int
    constant_bytes: int
    undefined_symbols: tuple[str, ...]
    constants: Mapping[str, Constant]
    """By each name that a reference to it may have."""

    @cached_property
    def by_symbol(self) -> dict[str, Function]:
        return {symbol: function for function in self.functions for symbol in function.symbols}

    def reached_from(self, symbol: str) -> list[Function]:
        """The function itself, then those that it calls, directly or not."""
        reached = [self.by_symbol[symbol]]
        seen = set(reached)
        for function in reached:
            for callee in map(self.by_symbol.get, function.references.values()):
                if callee and callee not in seen:
                    seen.add(callee)
                    reached.append(callee)
        return reached

    def constant_bytes_of(self, functions: Iterable[Function]) -> int:
        """What a linker keeps of this object's read-only data for them."""
        names = {name.partition("+")[0] for each in functions for name in each.references.values()}
        kept = {self.constants[name] for name in names if name in self.constants}
        return sum(each.size for each in kept)


References = Sequence[tuple[int, str]]
"""The places in a section that the linker fills in, in order, and with what."""


def function_between(
    section: bytes, start: int, end: int, symbols: Sequence[str], references: References
) -> Function:
    """One that is all code."""
    runs = (Run(0, Content.CODE, section[start:end]),)
    return Function(tuple(symbols), runs, references_between(references, start, end))


def references_between(references: References, start: int, end: int) -> dict[int, str]:
    inside = slice(bisect_left(references, (start,)), bisect_left(references, (end,)))
    return {address - start: name for address, name in references[inside]}


def cut_at_symbols(
    section: bytes, symbols: Iterable[tuple[int, str]], references: Iterable[tuple[int, str]]
) -> Iterator[Function]:
    """Where symbols have no sizes, a function runs up to the next, with any padding."""
    aliases, ordered = defaultdict(list), sorted(references)
    for start, name in symbols:
        if not 0 <= start < len(section):
            raise BuildError(f"the object is damaged: {name} starts outside its section")
        aliases[start].append(name)
    for start, end in pairwise([*sorted(aliases), len(section)]):
        yield function_between(section, start, end, aliases[start], ordered)
