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

from orchestrator.ir.matmul import Addend, Groups, Matmul, Matrix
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
    bands: tuple[Band, ...]


class Blocking(NamedTuple):
    """How a product is cut for the caches; see blocking.py. The strips are the blocks of N."""

    k: int
    """The terms that are summed in one pass over C."""
    m: int | None
    """The rows in a block, a multiple of each strip's main tile. None if M is not cut."""
    copies_b: bool
    """Each panel of B is first copied to the stack."""
    prefetches_a: bool = False
    prefetches_b: bool = False
    prefetches_c: bool = False
    groups: Groups | None = None
    """Of that copy."""

    def m_blocks(self, whole: Matmul) -> int:
        """How often each panel of B is fetched."""
        return ceil(whole.m / self.m) if self.m else 1

    def block_of(self, whole: Matmul) -> Matmul:
        """The matmul of a block of K in the middle, which adds to the partial sums in C."""
        if self.k >= whole.k:
            return whole
        old_c = Addend(1.0, whole.c, may_be_c=True)
        return replace(whole, k=self.k, addends=(old_c,), epilogue=None)

    def with_copied_b(self, block: Matmul) -> Matmul:
        """With the panel on the stack in the place of B."""
        strides = (0,) * len(block.b.strides)
        buffer = Matrix("buffer", block.b.dtype, strides, in_panels=True, groups=self.groups)
        return replace(block, b=buffer)


@dataclass(frozen=True)
class MatmulPlan:
    matmul: Matmul
    """As it is computed: perhaps transposed, and with a packed B in the layout that was chosen."""
    strips: tuple[Strip, ...]
    cycles: float = field(compare=False)
    """The cost model's estimate for one call."""
    blocking: Blocking | None = None
    flags: Flags = field(default_factory=Flags)
    packing: Packing | None = None
    """How a packable B gets its layout before the call."""

    @property
    def main_tile(self) -> Tile:
        return self.strips[0].bands[0].tile

    @property
    def strategy(self) -> str:
        return "blocked" if self.blocking else self.main_tile.strategy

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
        return ceil(self.matmul.k / self.blocking.k) if self.blocking else 1

    @property
    def buffer_bytes(self) -> int:
        """On the stack, for one panel of B."""
        if not self.blocking or not self.blocking.copies_b:
            return 0
        columns = max(strip.columns.size for strip in self.strips)
        k, groups = self.blocking.k, self.blocking.groups
        return (groups.column_bytes(k, k) if groups else k) * columns * self.matmul.b.dtype.size

    def k_blocks(self) -> list[tuple[Span, Matmul]]:
        """The matmul of each block of K. C holds the partial sums in between: the first block
        takes the addends, the others add to C, and the last one applies the epilogue."""
        whole = self.matmul
        if not self.blocking or self.pass_count == 1:
            return [(Span(whole.k, 1), whole)]
        depth, between = self.blocking.k, self.pass_count - 2
        first, middle = replace(whole, k=depth, epilogue=None), self.blocking.block_of(whole)
        last = replace(middle, k=whole.k - (between + 1) * depth, epilogue=whole.epilogue)
        counted = [(first, 1), (middle, between), (last, 1)]
        if middle == last:
            counted = [(first, 1), (middle, between + 1)]
        return [(Span(part.k, count), part) for part, count in counted if count]
