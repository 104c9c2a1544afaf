"""The cycles that a plan loses to the caches."""

from math import gcd

from orchestrator.kernels.product import Product, typical
from orchestrator.kernels.registers import accumulators
from orchestrator.kernels.tiles import Tile

FIRST_LEVEL_BYTES = 32 * 1024
SECOND_LEVEL_BYTES = 384 * 1024
"""The share of it that one strip of B can count on."""
LINE_BYTES = 64
CYCLES_PER_LINE = 3
"""From the second-level cache, in the cost model's cycles."""
PAGE_BYTES = 4096


def miss_cycles(product: Product, tile: Tile) -> float:
    """What one tile loses when the strip's B does not stay in the first-level cache. Rows that lie
    a power of two apart compete for a few of its sets, and no prefetcher follows them far."""
    size, b = product.dtype.size, product.b.within_tile(tile.columns)
    row_bytes, stride = tile.columns * size, b.k * size
    occupied = max(row_bytes, gcd(stride, PAGE_BYTES)) if stride > row_bytes else row_bytes
    if product.k * occupied <= FIRST_LEVEL_BYTES:
        return 0
    lines = product.k * row_bytes / LINE_BYTES
    if stride <= row_bytes:
        return lines * 0.05
    crowding = product.k * occupied / SECOND_LEVEL_BYTES - 1
    return (lines + product.k) * (0.05 + 0.2 * min(max(crowding, 0), 3))


def refill_cycles(product: Product, tile: Tile) -> float:
    """The least that one tile takes, however few its rows, when B comes from the next cache."""
    if not miss_cycles(product, tile):
        return 0
    return product.k * tile.columns * product.dtype.size / LINE_BYTES * CYCLES_PER_LINE


def waits_for_b(product: Product, tile: Tile) -> bool:
    """Whether the next cache sets the tile's pace, and not the load units."""
    if product.m == 1:
        return product.k * typical(product.n) * product.dtype.size > FIRST_LEVEL_BYTES
    return miss_cycles(product, tile) > 0


def pass_cycles(product: Product, columns: int, depth: int) -> float:
    """Bringing a strip's A and C in from beyond the first-level cache."""
    rows = typical(product.m)
    if rows * product.k * product.dtype.size <= FIRST_LEVEL_BYTES:
        return 0
    return rows * (depth + 2 * columns) * product.dtype.size / LINE_BYTES * 0.5


def stream_cycles(tile: Tile, product: Product) -> float:
    """What is read once, from beyond the first-level cache, comes fastest in few streams."""
    size, rows = product.dtype.size, typical(product.m) * typical(product.n)
    if tile.k_lanes == 1 or 1 not in (product.m, product.n) or tile.finishes_each_sum:
        return 0
    streams = accumulators(tile)
    lines = streams * product.k * size / LINE_BYTES
    return 0.05 * max(0, streams - 8) * lines if rows * product.k * size > FIRST_LEVEL_BYTES else 0
