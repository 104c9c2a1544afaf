"""The computations of a stream. Each works on a few frames at once, with time in the lanes.

A stream cuts a call into *passes* of at most `SPAN` frames. Within a pass, each element of a
frame has a *row* of its own, in which the frames follow each other. So the work for one frame
becomes that for a vector of frames by widening each number, and weights are broadcast.

A tensor whose past is needed lies in a *ring*, one for each of its rows:

    │ slack │◄─────────────── length ───────────────►│ mirror │ slack
    ├───────┼────────┬───────────────┬───────┬───────┼────────┼───────
    │       │ 0      │  older frames │ pass  │       │ 0      │
                                     ▲ position

The mirror repeats the first `SPAN` frames, so that every tap is one unaligned load, wherever it
starts. A pass that writes near either end writes a second time, `length` away; what that puts
outside the mirror falls in the slack, which nothing reads. So nothing is ever moved.

Layers that differ only in their places, rings and dilations share one function. It reads those
from its row of a table, whose columns are `columns_of` its signals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.sizes import round_up
from orchestrator.ir.strides import Access, Shape

SPAN = 32
RING_MARGIN = 2 * SPAN
"""What a ring's row has beyond its length. Neighbouring rows share their slack."""
PANEL = 16
"""A recurrence's weights lie in panels of at most so many units, which fill the widest vector."""


class Memory(StrEnum):
    STATE = "state"
    SCRATCH = "scratch"
    WEIGHTS = "weights"


class Form(StrEnum):
    UNIFORM = "uniform"
    """The same for all frames, as weights are."""
    ROWS = "rows"
    RING = "ring"


class Column(StrEnum):
    OFFSET = "offset"
    """In bytes, from the start of the signal's memory to its first row."""
    POSITION = "position"
    """The offset in the state of the ring's position, an i32."""
    LENGTH = "length"
    DELAY = "delay"
    """In frames, of the oldest tap."""
    DILATION = "dilation"


@dataclass(frozen=True)
class Signal(Access):
    """Its strides count rows, or elements if it is uniform."""

    form: Form = Form.ROWS
    memory: Memory = Memory.SCRATCH
    tap_loop: int | None = None
    """Of a ring: the loop, by its index among the strides, whose steps go forward in time."""


def columns_of(signals: Sequence[Signal]) -> list[tuple[Signal, Column]]:
    return [
        (signal, column)
        for signal in signals
        for column in (Column if signal.form is Form.RING else [Column.OFFSET])
    ]


@dataclass(frozen=True)
class FrameNest:
    """For each row and each frame:

        total = bias, and then fold(total, terms...) at each point of the reduced loops
        result = function(total, inputs...)

    Strides are along the rows, and then along the reduced loops. Without terms there is no total.
    """

    lane_type: DType | None
    """The type that sets the lanes for the whole stream. None if its floats are of two types."""
    rows: int
    result: Signal
    function: ScalarFunction
    inputs: tuple[Signal, ...] = ()
    reduced: Shape = ()
    terms: tuple[Signal, ...] = ()
    fold: ScalarFunction | None = None
    """None for the sum of the products of two terms."""
    bias: Signal | float | None = None
    """None for an empty sum."""

    @property
    def signals(self) -> tuple[Signal, ...]:
        bias = [self.bias] if isinstance(self.bias, Signal) else []
        return (*self.terms, *bias, *self.inputs, self.result)

    def with_signals(self, signals: Sequence[Signal]) -> "FrameNest":
        """In the order of `signals`."""
        count, first_input = len(self.terms), len(signals) - 1 - len(self.inputs)
        return replace(
            self,
            terms=tuple(signals[:count]),
            bias=signals[count] if isinstance(self.bias, Signal) else self.bias,
            inputs=tuple(signals[first_input:-1]),
            result=signals[-1],
        )


class Gate(NamedTuple):
    """A bias for each unit, plus any products with the input and with the phase's source."""

    reads_input: bool = True
    reads_source: bool = True


class Update(NamedTuple):
    """values[target] = function(values[source] for each source)"""

    target: int
    function: ScalarFunction
    sources: tuple[int, ...]


class Phase(NamedTuple):
    """Gates, and what follows from them unit by unit. Its values are the cell's slots, and then its
    own gates."""

    source: int
    """The slot of which every gate needs all units."""
    gates: tuple[Gate, ...]
    updates: tuple[Update, ...]


@dataclass(frozen=True)
class Cell:
    """One frame of an LSTM, GRU or RNN. It has `slots` numbers for each of `size` units."""

    size: int
    slots: int
    phases: tuple[Phase, ...]
    results: int = 1
    """So many of the first slots are its result."""

    @property
    def panel(self) -> int:
        """At least four, since x86 computes no fewer lanes."""
        return min(PANEL, max(4, 1 << (self.size - 1).bit_length()))

    @property
    def padded_size(self) -> int:
        """The units beyond `size` repeat the last, so that they raise no exception of their own."""
        return round_up(self.size, self.panel)


@dataclass(frozen=True)
class FrameRecurrence:
    """Takes a cell through the frames one by one. Here the units are in the lanes."""

    lane_type: DType | None
    cell: Cell
    input_size: int
    input: Signal
    slots: Signal
    """[slots, padded size]"""
    weights: tuple[Signal, ...]
    """For each phase its bias, input weights and source weights: [panels, terms, gates, panel]."""
    spare: Signal
    """Room for a copy of one slot."""
    result: Signal

    @property
    def dtype(self) -> DType:
        return self.input.dtype

    @property
    def signals(self) -> tuple[Signal, ...]:
        return (self.input, self.slots, *self.weights, self.spare, self.result)

    def with_signals(self, signals: Sequence[Signal]) -> "FrameRecurrence":
        """In the order of `signals`."""
        x, slots, *weights, spare, result = signals
        return replace(
            self, input=x, slots=slots, weights=tuple(weights), spare=spare, result=result
        )

    def weights_of(self, phase: int) -> tuple[Signal, ...]:
        count = len(self.weights) // len(self.cell.phases)
        return self.weights[phase * count :][:count]


FrameComputation = FrameNest | FrameRecurrence
