"""How a piece of a matrix lies in the caches: its lines, and the room that they take."""

from math import gcd
from typing import NamedTuple

from orchestrator.ir.matmul import Matmul, Matrix
from orchestrator.ir.sizes import is_runtime, typical
from orchestrator.planner.tiles.base import Tile
from orchestrator.target.core import Caches

LINE_BYTES = 64
PAGE_BYTES = 4096
"""Addresses that lie a multiple of this apart share a set of the L1 cache."""
PREFETCHED_STREAMS = 8
"""The runs of memory that a CPU's own prefetcher can be relied on to follow at once."""

_L1_SHARE_FOR_B = 0.75
"""A and C pass through the rest."""


class Piece(NamedTuple):
    """A rectangle of a matrix, as the runs of neighbouring addresses that it is made of."""

    runs: float
    run_bytes: float
    distance: int
    """The bytes from one run to the next."""

    @classmethod
    def of(cls, matrix: Matrix, *axes: tuple[int, int]) -> "Piece":
        """Each of its two axes is a length and a stride."""
        steps = [(stride_bytes(matrix, stride), typical(n) if stride else 1) for n, stride in axes]
        (step, length), (distance, runs) = sorted(steps)
        run_bytes = (length - 1) * min(step, LINE_BYTES) + matrix.dtype.size
        if runs == 1 or distance <= run_bytes:
            return cls(1, run_bytes + (runs - 1) * distance, 0)
        return cls(runs, run_bytes, distance)

    @property
    def lines(self) -> float:
        """Runs that do not start with a line take a part of one more."""
        if not self.distance:
            return self.run_bytes / LINE_BYTES
        straddling = LINE_BYTES - gcd(self.distance, LINE_BYTES)
        each = max(self.run_bytes + straddling, LINE_BYTES)
        return self.runs * min(each, self.distance) / LINE_BYTES

    @property
    def pages(self) -> float:
        """Those that it touches only in part, and so needs an entry of the TLB for little data."""
        return self.runs * min(1, self.distance / PAGE_BYTES)

    @property
    def alignment(self) -> int:
        """The largest power of two that the runs lie apart, up to a page."""
        return gcd(self.distance, PAGE_BYTES) if self.distance else 0

    @property
    def footprint(self) -> float:
        """The bytes of cache that it takes up. Runs that lie a power of two apart map to only a
        few of the cache's sets, so each of them counts as that power of two."""
        return max(self.lines * LINE_BYTES, self.runs * self.alignment)


def stride_bytes(matrix: Matrix, stride: int) -> int:
    """Where the stride depends on the run-time count, this is the worst case, a page. Callers
    often pass a power of two, and a plan for that case loses little at other counts."""
    return PAGE_BYTES if is_runtime(stride) else abs(stride) * matrix.dtype.size


def operand_bytes(matmul: Matmul) -> int:
    """Of A, B and C in one product of the batch."""
    m, n = typical(matmul.m), typical(matmul.n)
    a, b = _elements(matmul, matmul.a, m, matmul.a.m), _elements(matmul, matmul.b, n, matmul.b.n)
    return a * matmul.a.dtype.size + b * matmul.b.dtype.size + m * n * matmul.c.dtype.size


def _elements(matmul: Matmul, factor: Matrix, lines: int, distance: int) -> int:
    """Neighbouring windows share most of theirs."""
    if not factor.window:
        return lines * matmul.k
    return min(lines * matmul.k, matmul.run_count * (lines * distance + matmul.run))


def panel_of_b(matmul: Matmul, columns: int) -> Piece:
    """What every tile of a strip reads."""
    b = matmul.b.within_panel(columns)
    return Piece.of(b, (matmul.k, b.k), (columns, b.n))


def panel_stays_in_l1(matmul: Matmul, columns: int, caches: Caches) -> bool:
    return caches.fits_l1(panel_of_b(matmul, columns).footprint / _L1_SHARE_FOR_B)


def waits_for_b(matmul: Matmul, tile: Tile, caches: Caches) -> bool:
    """Whether L2 sets the tile's pace, and not the load units."""
    if matmul.m == 1:
        # No second tile reads the panel, so only the next call could find it in L1.
        return not caches.fits_l1(operand_bytes(matmul))
    return not panel_stays_in_l1(matmul, tile.columns, caches)
