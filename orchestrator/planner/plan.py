"""A matmul's plan: how C is covered with tiles. Its code depends on this and the target alone.

C is cut into strips of columns, and each strip into bands of rows. Within a band all tiles are
alike, so a band is one emitted loop.

             strip: 2 x 16 columns      strip: 1 x 5
            +-----------+-----------+   +-----+
    band:   | tile 4x16 | tile 4x16 |   | 6x5 |
    2 x 4   +-----------+-----------+   |     |
    rows    | tile 4x16 | tile 4x16 |   +-----+
            +-----------+-----------+   | 5x5 |
    1 x 3   | tile 3x16 | tile 3x16 |   |     |
            +-----------+-----------+   +-----+
"""

from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple

from orchestrator.ir.matmul import Addend, Matmul
from orchestrator.ir.packing import Packing
from orchestrator.ir.sizes import RUNTIME
from orchestrator.planner.constraints import Flags
from orchestrator.planner.spans import Span
from orchestrator.planner.tiles.base import Tile


class Band(NamedTuple):
    rows: Span
    tile: Tile


class Strip(NamedTuple):
    """Its columns are finished from top to bottom before the next ones are begun."""

    columns: Span
    panels: int
    """The tiles side by side in it. Only a plan that takes K in blocks has more than one."""
    bands: tuple[Band, ...]

    @property
    def panel_width(self) -> int:
        return self.columns.size // self.panels


@dataclass(frozen=True)
class MatmulPlan:
    matmul: Matmul
    """As it is computed: perhaps transposed, and with a packed B in the layout that was chosen."""
    strips: tuple[Strip, ...]
    cycles: float = field(compare=False)
    """The cost model's estimate for one call."""
    k_block: int | None = None
    """If K is taken in blocks, the terms that are summed in one pass over a strip."""
    copies_blocks: bool = False
    """Each block of B is first copied into panels on the stack."""
    flags: Flags = field(default_factory=Flags)
    packing: Packing | None = None
    """How a packable B gets its layout before the call."""

    @property
    def main_tile(self) -> Tile:
        return self.strips[0].bands[0].tile

    @property
    def strategy(self) -> str:
        return "blocked" if self.k_block else self.main_tile.strategy

    @property
    def tile_shape(self) -> str:
        return self.main_tile.shape

    @property
    def preferred_alignment(self) -> int:
        return self.main_tile.width * self.matmul.accumulator.size

    @property
    def count_span(self) -> int | None:
        """How much of a run-time count one iteration of the main loop takes."""
        if self.matmul.m == RUNTIME:
            return max(band.rows.size for strip in self.strips for band in strip.bands)
        if self.matmul.n == RUNTIME:
            return max(strip.columns.size for strip in self.strips)
        return 1 if self.matmul.takes_count else None

    @property
    def pass_count(self) -> int:
        """How often each element of C is written."""
        return ceil(self.matmul.k / self.k_block) if self.k_block else 1

    @property
    def buffer_bytes(self) -> int:
        """For one block of B."""
        columns = max(strip.columns.size for strip in self.strips)
        return (self.k_block or 0) * columns * self.matmul.b.dtype.size

    def k_blocks(self, whole: Matmul) -> list[tuple[Span, Matmul]]:
        """The matmul of each block of K. C holds the partial sums in between: the first block
        takes the addends, the others add to C, and the last one applies the epilogue."""
        if self.pass_count == 1:
            return [(Span(whole.k, 1), whole)]
        depth, between = self.k_block or 0, self.pass_count - 2
        first = replace(whole, k=depth, epilogue=None)
        middle = replace(first, addends=(Addend(1.0, whole.c, may_be_c=True),))
        last = replace(middle, k=whole.k - (between + 1) * depth, epilogue=whole.epilogue)
        counted = [(first, 1), (middle, between), (last, 1)]
        if middle == last:
            counted = [(first, 1), (middle, between + 1)]
        return [(Span(part.k, count), part) for part, count in counted if count]
