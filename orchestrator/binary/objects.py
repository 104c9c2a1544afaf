"""An object file, whatever its format."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple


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


@dataclass(frozen=True)
class ObjectFile:
    functions: tuple[Function, ...]
    code_size_bytes: int
    constant_bytes: int
    undefined_symbols: tuple[str, ...]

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
