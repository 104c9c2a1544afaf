"""The contents of an object file, in terms that all formats share."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
class MachineFunction:
    symbols: tuple[str, ...]
    """Its name, then its aliases."""
    runs: tuple[Run, ...]
    references: dict[int, str]
    """The symbol that each relocation refers to, by offset."""

    @property
    def size(self) -> int:
        return sum(len(run.data) for run in self.runs)


@dataclass(frozen=True, eq=False)
class ConstantData:
    """Read-only data that a linker keeps or drops as a whole."""

    content: bytes

    @property
    def size(self) -> int:
        return len(self.content)


@dataclass(frozen=True)
class ObjectFile:
    functions: tuple[MachineFunction, ...]
    code_size_bytes: int
    constant_bytes: int
    undefined_symbols: tuple[str, ...]
    constants: Mapping[str, ConstantData]
    """Keyed by every name that a relocation may use for one."""
    literals: Mapping[str, bytes] = field(default_factory=dict)
    """Where literals share one of `constants`: each one's own bytes, by the names for it."""
    labels: Mapping[str, int] = field(default_factory=dict)
    """The offset of each place within a function that a relocation may name, as RISC-V's do."""

    @cached_property
    def by_symbol(self) -> dict[str, MachineFunction]:
        return {symbol: function for function in self.functions for symbol in function.symbols}

    def reached_from(self, *symbols: str) -> list[MachineFunction]:
        """The functions themselves, then those that they call, directly or not."""
        reached = list(dict.fromkeys(self.by_symbol[each] for each in symbols))
        seen = set(reached)
        for function in reached:
            for callee in map(self.by_symbol.get, function.references.values()):
                if callee and callee not in seen:
                    seen.add(callee)
                    reached.append(callee)
        return reached

    def constant_bytes_of(self, functions: Iterable[MachineFunction]) -> int:
        """The bytes of read-only data that a linker keeps for these functions."""
        names = {name.partition("+")[0] for each in functions for name in each.references.values()}
        kept = {self.constants[name] for name in names if name in self.constants}
        return sum(each.size for each in kept)

    def content_of(self, *symbols: str) -> list[object]:
        """All code and constants that these functions reach, as a value to compare with that of
        another object. Labels are numbered across an object, so what they name replaces them."""
        return [
            (each.runs, [(at, self._referent(name)) for at, name in each.references.items()])
            for each in self.reached_from(*symbols)
        ]

    def _referent(self, name: str) -> object:
        base, _, offset = name.partition("+")
        if name in self.literals:
            return self.literals[name]
        if name in self.labels:
            return self.labels[name]
        return (self.constants[base].content, offset) if base in self.constants else name


References = Sequence[tuple[int, str]]
"""A section's relocations in ascending order, each as an offset and a symbol."""


def function_between(
    section: bytes, start: int, end: int, symbols: Sequence[str], references: References
) -> MachineFunction:
    """The function in this range of a section, which must hold no data."""
    runs = (Run(0, Content.CODE, section[start:end]),)
    return MachineFunction(tuple(symbols), runs, references_between(references, start, end))


def references_between(references: References, start: int, end: int) -> dict[int, str]:
    inside = slice(bisect_left(references, (start,)), bisect_left(references, (end,)))
    return {address - start: name for address, name in references[inside]}


def cut_at_symbols(
    section: bytes, symbols: Iterable[tuple[int, str]], references: Iterable[tuple[int, str]]
) -> Iterator[MachineFunction]:
    """Splits a section into functions, for formats whose symbols have no sizes. Each runs up to the
    next symbol, and so includes any padding."""
    aliases, ordered = defaultdict(list), sorted(references)
    for start, name in symbols:
        if not 0 <= start < len(section):
            raise BuildError(f"the object is damaged: {name} starts outside its section")
        aliases[start].append(name)
    for start, end in pairwise([*sorted(aliases), len(section)]):
        yield function_between(section, start, end, aliases[start], ordered)
