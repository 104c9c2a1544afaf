"""A program as the calls that compute it. It is the same for every target, and so is the header."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.frames import FrameNest, FrameRecurrence
from orchestrator.ir.linalg import Factorization, Substitution
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Computation
from orchestrator.names import PACK_SUFFIX, RESET_SUFFIX
from orchestrator.program.buffers import Address, Temporary, Weights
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


class RingPlace(NamedTuple):
    position: int
    """The offset in the state of its position."""
    offset: int
    """That of its first row's first frame."""
    length: int
    rows: int
    dtype: DType


class RingAccess(NamedTuple):
    ring: RingPlace
    delay: int
    dilation: int


@dataclass(frozen=True)
class FrameCall(Call):
    """Its arguments go into its row of a table."""

    rings: tuple[RingAccess | None, ...]
    """For each argument."""


class Transfer(NamedTuple):
    """Between one of the caller's tensors, which is [outer, frames, inner], and its rows."""

    position: int
    rows: Address
    dtype: DType
    outer: int
    inner: int


@dataclass(frozen=True)
class FrameLoop:
    """A stream's passes. Each reads some frames, makes the calls, and writes the results."""

    lane_type: DType | None
    frames: int | None
    """None for as many as the caller gives."""
    body: tuple[Call, ...]
    rings: tuple[RingPlace, ...] = ()
    """Those that move on after each pass."""
    inputs: tuple[Transfer, ...] = ()
    outputs: tuple[Transfer, ...] = ()

    def calls(self) -> Iterator[Call]:
        return iter(self.body)


Body = tuple[Call | ScanLoop | RerolledLoop | FrameLoop, ...]


def calls_of(body: Body) -> Iterator[Call]:
    """In the order in which they first run."""
    for each in body:
        if isinstance(each, Call):
            yield each
        else:
            yield from each.calls()


def with_each_call(body: Body, change: Callable[[Call], Call]) -> Body:
    """For a body that is not rerolled yet. A stream's frames stay as they are."""

    def changed(each: Call | ScanLoop) -> Call | ScanLoop:
        if isinstance(each, Call):
            return change(each)
        return replace(each, body=tuple(map(change, each.body)))

    return tuple(changed(each) if isinstance(each, Call | ScanLoop) else each for each in body)


class Arena(NamedTuple):
    """A block of the caller's memory. All is in bytes."""

    size: int = 0
    alignment: int = 1
    offsets: Mapping[Temporary, int] = {}
    """Of the temporaries in it, once memory is planned."""


@dataclass(frozen=True)
class Schedule:
    program: Program
    body: Body
    scratch: Arena = field(default_factory=Arena)
    counters: tuple[Counter, ...] | None = None
    """None unless the program is profiled."""
    reset: Body | None = None
    state: Arena = field(default_factory=Arena)
    state_offsets: Mapping[str, int] = field(default_factory=dict)
    """Of the graph's own state, by name."""
    pack: Body | None = None
    weights: Arena = field(default_factory=Arena)
    """The packed weights. `pack` has no scratch, so its temporaries follow them."""
    baked: Weights | None = None
    """In the place of the caller's packed weights, for a stream that has none."""

    @property
    def bodies(self) -> dict[str, Body]:
        """By what follows the program's symbol in the name of their function."""
        bodies = {"": self.body, RESET_SUFFIX: self.reset, PACK_SUFFIX: self.pack}
        return {suffix: body for suffix, body in bodies.items() if body is not None}

    def calls(self) -> Iterator[Call]:
        return chain.from_iterable(map(calls_of, self.bodies.values()))

    @cached_property
    def symbols(self) -> dict[Computation, str]:
        """A function for each different computation. The dot keeps it apart from users' names."""
        symbols: dict[Computation, str] = {}
        for call in self.calls():
            work = call.computation
            symbols.setdefault(work, f"{self.program.symbol}.{_kind(work)}{len(symbols)}")
        return symbols

    def steps_by_function(self) -> dict[str, list[str]]:
        """The names of the steps that each function computes, in the graph's order."""
        indices: dict[str, set[int]] = {symbol: set() for symbol in self.symbols.values()}
        for call in self.calls():
            indices[self.symbols[call.computation]].update(call.steps)
        steps = self.program.graph.steps
        return {symbol: [steps[i].name for i in sorted(each)] for symbol, each in indices.items()}


def _kind(work: Computation) -> str:
    if isinstance(work, Matmul):
        return "conv" if work.window else "gemm"
    if isinstance(work, Factorization):
        return work.method
    if isinstance(work, Substitution):
        return "solve"
    if isinstance(work, FrameNest):
        return "frames"
    if isinstance(work, FrameRecurrence):
        return "cell"
    return work.reduction or ("gather" if work.index else "map")
