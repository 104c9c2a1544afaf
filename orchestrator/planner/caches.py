"""The cycles that a plan loses where its operands do not fit the L1 cache.

Every tile of a strip reads the same columns of B. So what matters most is whether those stay in
L1 from one tile to the next.
"""

from math import gcd

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import is_runtime, typical
from orchestrator.planner.tiles.base import Tile
from orchestrator.target.core import Caches

LINE_BYTES = 64

_PAGE_BYTES = 4096
_L2_CYCLES_PER_LINE = 3
_L2_SHARE_FOR_B = 0.75
"""A and C pass through the rest."""
_PREFETCHED_STREAMS = 8


def b_bytes(matmul: Matmul) -> int:
    return matmul.k * typical(matmul.n) * matmul.b.dtype.size


def b_row_distance(matmul: Matmul, tile: Tile) -> int:
    """The bytes from one of the tile's rows of B to the next.

    Where that depends on the run-time count, this is the worst case, a page. Callers often pass a
    power of two, and a plan for that case loses little at other counts.
    """
    stride = matmul.b.within_panel(tile.columns).k
    return _PAGE_BYTES if is_runtime(stride) else stride * matmul.b.dtype.size


def strip_stays_in_l1(matmul: Matmul, tile: Tile, caches: Caches) -> bool:
    return caches.fits_l1(_strip_footprint(matmul, tile))


def waits_for_b(matmul: Matmul, tile: Tile, caches: Caches) -> bool:
    """Whether L2 sets the tile's pace, and not the load units."""
    if matmul.m == 1:
        # No second tile reads the strip, so only the next call could find it in L1.
        return not caches.fits_l1(b_bytes(matmul))
    return not strip_stays_in_l1(matmul, tile, caches)


def miss_cycles(matmul: Matmul, tile: Tile, caches: Caches) -> float:
    """What one tile loses in waiting for B. The prefetcher hides nearly all of it where B's rows
    follow each other, and less where they lie apart, above all once they outgrow L2 too."""
    if strip_stays_in_l1(matmul, tile, caches):
        return 0
    lines = _strip_lines(matmul, tile)
    if b_row_distance(matmul, tile) <= tile.columns * matmul.b.dtype.size:
        return lines * 0.05
    room = max(_L2_SHARE_FOR_B * caches.l2_bytes, caches.l1_bytes)
    overflow = min(max(_strip_footprint(matmul, tile) / room - 1, 0), 3)
    return (lines + matmul.k) * (0.05 + 0.2 * overflow)


def refill_cycles(matmul: Matmul, tile: Tile, caches: Caches) -> float:
    """The least that one tile takes, however few its rows, if B comes from L2."""
    if strip_stays_in_l1(matmul, tile, caches):
        return 0
    return _strip_lines(matmul, tile) * _L2_CYCLES_PER_LINE


def pass_cycles(matmul: Matmul, columns: int, depth: int, caches: Caches) -> float:
    """To read A, and to read and write C, in one pass down a strip."""
    rows, size = typical(matmul.m), matmul.a.dtype.size
    if caches.fits_l1(rows * matmul.k * size):
        return 0
    return rows * (depth * size + 2 * columns * matmul.c.dtype.size) / LINE_BYTES * 0.5


def stream_cycles(matmul: Matmul, tile: Tile, caches: Caches) -> float:
    """A large matrix times a vector is read once, one stream for each accumulator of a dot tile.
    This is the penalty for more streams than the prefetcher follows."""
    if tile.k_lanes == 1 or 1 not in (matmul.m, matmul.n) or tile.finishes_each_sum:
        return 0
    row_bytes = matmul.k * matmul.a.dtype.size
    if caches.fits_l1(typical(matmul.m) * typical(matmul.n) * row_bytes):
        return 0
    lines = tile.accumulators * row_bytes / LINE_BYTES
    return 0.05 * max(0, tile.accumulators - _PREFETCHED_STREAMS) * lines


def _strip_lines(matmul: Matmul, tile: Tile) -> float:
    return matmul.k * tile.columns * matmul.b.dtype.size / LINE_BYTES


def _strip_footprint(matmul: Matmul, tile: Tile) -> int:
    """The bytes of cache that the strip's B takes up. Rows that lie a power of two apart map to
    only a few of the cache's sets, so each of them counts as that power of two."""
    row_bytes = tile.columns * matmul.b.dtype.size
    if distance := b_row_distance(matmul, tile):
        row_bytes = max(row_bytes, gcd(distance, _PAGE_BYTES))
    return matmul.k * row_bytes
