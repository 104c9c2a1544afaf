"""Plans a stream's functions. Like a loop nest's, these plans go by rules."""

from dataclasses import dataclass
from math import ceil, gcd
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.frames import SPAN, FrameNest, FrameRecurrence
from orchestrator.ir.sizes import power_of_two_below
from orchestrator.options import Options
from orchestrator.planner.constraints import Flags
from orchestrator.planner.loop_nest import most_interleaved
from orchestrator.planner.vectors import vector_width
from orchestrator.target.model import CpuFacts

_MOST_VECTORS = 4
_MOST_ROWS = 8
_MOST_STEPS = 4
"""Of the innermost reduced loop, in one iteration."""
_MOST_GATE_VECTORS = 12


class PassSizes(NamedTuple):
    """The frames that a pass may take. All functions of a stream agree on them."""

    lanes: int
    vectors: tuple[int, ...]
    """From the most down to 1. Only a pass of one vector may have idle lanes."""

    @classmethod
    def of(cls, lane_type: DType | None, options: Options, facts: CpuFacts) -> "PassSizes":
        lanes = _lanes(lane_type, options, facts)
        most = 1 if options.optimize_for_size else min(_MOST_VECTORS, SPAN // lanes)
        return cls(lanes, tuple(most >> halvings for halvings in range(most.bit_length())))


class RowBand(NamedTuple):
    """`number` tiles of `rows` rows each, one after the other."""

    number: int
    rows: int


@dataclass(frozen=True)
class FrameNestPlan:
    nest: FrameNest
    flags: Flags
    sizes: PassSizes
    bands: tuple[tuple[RowBand, ...], ...]
    """For each number of vectors."""
    steps: int
    registers: int
    """Those that a tile's totals leave decide how many go through its function at once."""

    strategy = "frames"

    @property
    def tile_shape(self) -> str:
        return f"{self.bands[0][0].rows}x{self.sizes.vectors[0] * self.sizes.lanes}"

    def describe_loops(self) -> list[str]:
        lanes, lines = self.sizes.lanes, []
        for vectors, bands in zip(self.sizes.vectors, self.bands, strict=True):
            rows = " + ".join(f"{band.number} x {band.rows}" for band in bands)
            lines.append(f"{vectors * lanes} frames: rows {rows}")
        return [*lines, f"lanes={lanes} unroll={self.steps} registers={self.registers}"]


@dataclass(frozen=True)
class RecurrencePlan:
    recurrence: FrameRecurrence
    flags: Flags
    frame_lanes: int
    """Those of the stream's other functions, which read its result."""
    lanes: int
    vectors: int
    """So many of the units go through a phase together."""
    steps: int
    interleaved: int

    strategy = "cell"

    @property
    def chunks(self) -> int:
        return ceil(self.recurrence.cell.size / (self.lanes * self.vectors))

    @property
    def stays_in_registers(self) -> bool:
        return self.recurrence.cell.size <= self.lanes

    @property
    def tile_shape(self) -> str:
        return f"1x{self.lanes * self.vectors}"

    def describe_loops(self) -> list[str]:
        place = "registers" if self.stays_in_registers else "memory"
        return [
            f"units: {self.chunks} x {self.lanes * self.vectors}, kept in {place}",
            f"lanes={self.lanes} unroll={self.steps} interleave={self.interleaved}",
        ]


def plan_frame_nest(nest: FrameNest, options: Options, facts: CpuFacts) -> FrameNestPlan:
    sizes = PassSizes.of(nest.lane_type, options, facts)
    registers = _registers(nest.result.dtype, sizes.lanes, facts)
    bands = []
    for vectors in sizes.vectors:
        if options.optimize_for_size:
            most = 1
        elif nest.fold:
            most = max(1, most_interleaved(nest.fold, registers) // vectors)
        elif nest.terms:
            most = _rows_that_fit(vectors, registers - (not facts.has_fma or options.bit_exact))
        else:
            # So many that the vectors go through the function in whole groups.
            together = most_interleaved(nest.function, registers)
            most = together // gcd(together, vectors)
        bands.append(_even_bands(nest.rows, most))
    return FrameNestPlan(nest, Flags.of(options), sizes, tuple(bands), _steps(options), registers)


def plan_recurrence(work: FrameRecurrence, options: Options, facts: CpuFacts) -> RecurrencePlan:
    cell, frame_lanes = work.cell, _lanes(work.lane_type, options, facts)
    lanes = min(_lanes(work.dtype, options, facts), cell.panel)
    registers = _registers(work.dtype, lanes, facts)
    values = max(len(phase.gates) for phase in cell.phases)
    fitting = max(1, min(_MOST_GATE_VECTORS, registers - 4) // values)
    vectors = 1 if options.optimize_for_size else min(ceil(cell.size / lanes), fitting)
    if vectors * lanes < cell.size:  # There is a loop over chunks, and none may span two panels.
        vectors = min(power_of_two_below(vectors), cell.panel // lanes)
    functions = [update.function for phase in cell.phases for update in phase.updates]
    free = registers - vectors * (values - 1)
    interleaved = min(most_interleaved(each, free) for each in functions)
    flags = Flags.of(options)
    return RecurrencePlan(work, flags, frame_lanes, lanes, vectors, _steps(options), interleaved)


def _lanes(dtype: DType | None, options: Options, facts: CpuFacts) -> int:
    """A vector that is narrower than the CPU computes would have idle lanes."""
    lanes = vector_width(dtype, options, facts) if dtype else 1
    return lanes if dtype and lanes * dtype.size >= facts.narrowest_vector_bytes else 1


def _registers(dtype: DType, lanes: int, facts: CpuFacts) -> int:
    if lanes > 1 or not facts.scalar_register_count:
        return facts.register_count
    return facts.scalar_register_count // ceil(dtype.size / facts.scalar_register_bytes)


def _steps(options: Options) -> int:
    return options.k_tiling_factor or (1 if options.optimize_for_size else _MOST_STEPS)


def _rows_that_fit(vectors: int, registers: int) -> int:
    """Beside the totals, a step holds the fewer of its weights and its vectors, and one more."""
    counts = range(1, _MOST_ROWS + 1)
    return max((n for n in counts if n * vectors + min(n, vectors) < registers), default=1)


def _even_bands(rows: int, most: int) -> tuple[RowBand, ...]:
    """As few tiles as possible, and none much smaller than the others."""
    tiles = ceil(rows / most)
    size, larger = divmod(rows, tiles)
    return tuple(b for b in (RowBand(larger, size + 1), RowBand(tiles - larger, size)) if b.number)
