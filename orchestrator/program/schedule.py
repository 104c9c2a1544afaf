"""A program as the calls that compute it. It is the same for every target, and so is the header."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Computation
from orchestrator.program.buffers import Address, Temporary
from orchestrator.program.model import Program
from orchestrator.program.profile import Counter


@dataclass(frozen=True)
class Call:
    computation: Computation
    arguments: tuple[Address, ...]
    """In the order of the computation's parameters, so the result is the last."""
    steps: tuple[int, ...]
    """The graph's steps that it computes, by index. A profile counts it under the first."""


@dataclass(frozen=True)
class ScanLoop:
    """The steps of a recurrence. Each address in its body moves by its own stride."""

    count: int
    body: tuple[Call, ...]

    def calls(self) -> Iterator[Call]:
        """Those of one iteration."""
        return iter(self.body)


@dataclass(frozen=True)
class RerolledLoop:
    """A loop. Its iterations make the same calls, with other temporaries and weights."""

    iterations: tuple[tuple[Call, ...], ...]

    def calls(self) -> Iterator[Call]:
        """In the order in which they run."""
        return chain.from_iterable(self.iterations)


class Scratch(NamedTuple):
    """The caller's memory for temporaries. All is in bytes."""

    size: int
    alignment: int
    offsets: Mapping[Temporary, int]


@dataclass(frozen=True)
class Schedule:
    program: Program
    body: tuple[Call | ScanLoop | RerolledLoop, ...]
    scratch: Scratch
    """It has no offsets until memory is planned."""
    counters: tuple[Counter, ...] | None = None
    """None unless the program is profiled."""

    def calls(self) -> Iterator[Call]:
        """In the order in which they first run."""
        for each in self.body:
            if isinstance(each, Call):
                yield each
            else:
                yield from each.calls()

    @cached_property
    def symbols(self) -> dict[Computation, str]:
        """A function for each different computation. The dot keeps it apart from users' names."""
        symbols: dict[Computation, str] = {}
        for call in self.calls():
            work = call.computation
            if isinstance(work, Matmul):
                kind = "conv" if work.window else "gemm"
            else:
                kind = work.reduction or ("gather" if work.index else "map")
            symbols.setdefault(work, f"{self.program.symbol}.{kind}{len(symbols)}")
        return symbols

    def steps_by_function(self) -> dict[str, list[str]]:
        """The names of the steps that each function computes, in the graph's order."""
        indices: dict[str, set[int]] = {symbol: set() for symbol in self.symbols.values()}
        for call in self.calls():
            indices[self.symbols[call.computation]].update(call.steps)
        steps = self.program.graph.steps
        return {symbol: [steps[i].name for i in sorted(each)] for symbol, each in indices.items()}
