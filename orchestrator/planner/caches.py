"""The cycles that a plan loses to the caches."""

from math import gcd

from orchestrator.ir.matmul import Product, typical
from orchestrator.planner.registers import accumulators
from orchestrator.planner.tiles import Tile

FIRST_LEVEL_BYTES = 32 * 1024
SECOND_LEVEL_BYTES = 384 * 1024
"""The share of it that one strip of B can count on."""
LINE_BYTES = 64
CYCLES_PER_LINE = 3
"""From the second-level cache, in the cost model's cycles."""
PAGE_BYTES = 4096


def b_bytes(product: Product) -> int:
    return product.k * typical(product.n) * product.dtype.size


def keeps_strip(product: Product, tile: Tile) -> bool:
    """Whether the strip's B stays in the first-level cache from one tile to the next."""
    return _occupied_bytes(product, tile) <= FIRST_LEVEL_BYTES


def miss_cycles(product: Product, tile: Tile) -> float:
    """What one tile loses when the strip's B does not stay in the first-level cache. No prefetcher
    follows rows far when they lie apart."""
    if keeps_strip(product, tile):
        return 0
    lines = _strip_lines(product, tile)
    if product.b.within_tile(tile.columns).k <= tile.columns:
        return lines * 0.05
    crowding = _occupied_bytes(product, tile) / SECOND_LEVEL_BYTES - 1
    return (lines + product.k) * (0.05 + 0.2 * min(max(crowding, 0), 3))


def refill_cycles(product: Product, tile: Tile) -> float:
    """The least that one tile takes, however few its rows, when B comes from the next cache."""
    return 0 if keeps_strip(product, tile) else _strip_lines(product, tile) * CYCLES_PER_LINE


def waits_for_b(product: Product, tile: Tile) -> bool:
    """Whether the next cache sets the tile's pace, and not the load units."""
    if product.m == 1:
        return b_bytes(product) > FIRST_LEVEL_BYTES
    return not keeps_strip(product, tile)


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


def _strip_lines(product: Product, tile: Tile) -> float:
    return product.k * tile.columns * product.dtype.size / LINE_BYTES


def _occupied_bytes(product: Product, tile: Tile) -> int:
    """Rows of B that lie a power of two apart compete for a few of a cache's sets."""
    size, b = product.dtype.size, product.b.within_tile(tile.columns)
    return product.k * max(tile.columns * size, gcd(b.k * size, PAGE_BYTES) if b.k else 0)
