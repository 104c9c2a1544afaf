"""How a loop nest is vectorised and unrolled.

A *vertical* plan puts different results in a vector's lanes. A *horizontal* one puts terms of one
result there, and combines the lanes at the end.
"""

from dataclasses import dataclass

from orchestrator.ir.loop_nest import LoopNest
from orchestrator.planner.constraints import Flags


@dataclass(frozen=True)
class NestPlan:
    nest: LoopNest
    flags: Flags
    vector_axis: int | None
    """The loop along which the lanes lie; None for scalar code."""
    width: int
    min_width: int | None
    vectors: int = 1
    """The unroll factor of that loop."""
    partial_totals: int = 1
    """In a vertical reduction, the sets of totals that take the terms in turn."""
    interleaved: int = 1
    """The vectors that go through the body together, operation by operation."""
    block_axis: int | None = None
    """A second loop, of which `block_rows` iterations are transposed in registers. Those are the
    totals of short rows, or an input that is contiguous along this loop."""
    block_rows: int = 1
    steps: int = 1
    """The terms that each total takes in one iteration of a reduced loop."""
    rows_in_a_vector: int = 1
    """In a horizontal block, the rows that lie side by side in one vector."""
    folded_rows: int = 1
    """In a vertical reduction, so many short rows are read as one long row. Its totals are folded
    to the length of a short one at the end."""
    written_out: tuple[int, ...] = ()
    """The loops of a reduction that become straight code."""
    checks_alignment: bool = False
    """Bytes are moved as words only where the pointers turn out to be aligned."""

    @property
    def is_horizontal(self) -> bool:
        return self.vector_axis is not None and self.nest.reduces(self.vector_axis)

    @property
    def reduced_axes(self) -> list[int]:
        return [axis for axis in range(len(self.nest.sizes)) if self.nest.reduces(axis)]

    @property
    def tests_for_nan(self) -> bool:
        """A comparison drops a NaN, so a minimum or maximum has to look for it."""
        is_ordering = self.nest.reduction in ("min", "max")
        return is_ordering and self.nest.dtype.is_float and not self.flags.fast_math

    @property
    def row_lanes(self) -> int:
        """The lanes of a vector that lie along the vector axis."""
        return self.width // self.rows_in_a_vector

    @property
    def strategy(self) -> str:
        if self.width == 1:
            return "scalar"
        return "horizontal" if self.is_horizontal else "vertical"

    @property
    def tile_shape(self) -> str:
        return f"{self.partial_totals * self.block_rows}x{self.vectors * self.row_lanes}"

    @property
    def preferred_alignment(self) -> int:
        return self.width * self.nest.dtype.size

    def describe_loops(self) -> list[str]:
        """For the plan's text, which must show every choice."""
        lines = [] if self.vector_axis is None else [f"i{self.vector_axis}: {self._lanes_text()}"]
        if self.block_axis is not None:
            lines.append(f"i{self.block_axis}: {self.block_rows} at once, transposed in registers")
        if self.steps > 1:
            lines.append(f"{self.steps} terms at a time for each total")
        if self.written_out:
            lines.append(f"written out: {', '.join(f'i{axis}' for axis in self.written_out)}")
        return lines

    def _lanes_text(self) -> str:
        words = [f"lanes={self.width}", f"unroll={self.vectors}"]
        if self.min_width:
            words.append(f"min-lanes={self.min_width}")
        counts = {
            "interleave": self.interleaved,
            "partial-totals": self.partial_totals,
            "rows-in-a-vector": self.rows_in_a_vector,
            "folded-rows": self.folded_rows,
        }
        if self.checks_alignment:
            words.append("if-aligned")
        words += [f"{name}={count}" for name, count in counts.items() if count > 1]
        return " ".join(words)
