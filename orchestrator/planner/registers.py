"""The registers that a tile needs."""

from math import ceil, gcd

from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Product
from orchestrator.planner.tiles import DotTile, FlatTile, OuterTile, Tile
from orchestrator.target.model import VectorFacts

INTEGER_REGISTERS = 6
"""What the pointers and counters leave for scalar i32 arithmetic."""


def fits(tile: Tile, product: Product, facts: VectorFacts) -> bool:
    """Whether the tile can do without spills."""
    if product.dtype in facts.emulated_types:
        return accumulators(tile) * tile.k_split == 1  # Each call takes the registers back.
    lanes = facts.lanes(product.dtype)
    available = facts.register_count
    if tile.width == 1:
        available = facts.scalar_register_count or available
        available //= ceil(product.dtype.size / facts.scalar_register_bytes)
    if product.dtype is DType.I32 and _has_scalars(tile):
        available = INTEGER_REGISTERS
    return _registers(tile, product, facts) * ceil(tile.width / lanes) <= available


def accumulators(tile: Tile) -> int:
    if isinstance(tile, OuterTile):
        return tile.rows * len(tile.chunks)
    if isinstance(tile, FlatTile):
        return ceil(tile.rows * tile.columns / tile.filled)
    return tile.rows * b_vectors(tile)


def b_vectors(tile: Tile) -> int:
    """The different vectors of B in one step."""
    if isinstance(tile, FlatTile):
        return min(accumulators(tile), tile.columns // gcd(tile.columns, tile.filled))
    if isinstance(tile, OuterTile):
        return len(tile.chunks)
    return ceil(tile.columns * tile.k_lanes / tile.width)


def flat_windows(tile: FlatTile, product: Product) -> int:
    """The loads of A from which one vector is shuffled together."""
    straddles = tile.filled % tile.columns != 0
    rows = min(tile.rows, ceil(tile.filled / tile.columns) + straddles)
    return min(rows, ceil(((rows - 1) * product.a.m + 1) / tile.width))


def _has_scalars(tile: Tile) -> bool:
    return tile.width == 1 or (isinstance(tile, OuterTile) and tile.chunks[-1].width == 1)


def _registers(tile: Tile, product: Product, facts: VectorFacts) -> int:
    of_b = b_vectors(tile)
    held_b = of_b * ceil(product.k / tile.k_lanes) if tile.keeps_b else of_b
    if isinstance(tile, FlatTile):
        operands = held_b + accumulators(tile) * flat_windows(tile, product) + 2
    elif isinstance(tile, OuterTile) and facts.multiplies_by_lane:
        operands = held_b + tile.rows + 1
    elif isinstance(tile, OuterTile) and tile.by_columns:
        operands = tile.rows + 1
    else:
        operands = (held_b if tile.rows > 1 or tile.keeps_b else 1) + 1
    if isinstance(tile, OuterTile):
        operands += tile.shuffled_rows
    if not facts.fuses(product.dtype):
        operands += 1
    if product.dtype is DType.I32 and not facts.has_integer_multiply:
        operands += of_b + 3
    if _gathers_b(tile, product):
        operands += 2
    return accumulators(tile) * tile.k_split + operands


def _gathers_b(tile: Tile, product: Product) -> bool:
    if isinstance(tile, OuterTile):
        last = tile.chunks[-1]
        return last.active < last.width or (tile.columns > 1 and not product.b.runs_along_n)
    return isinstance(tile, DotTile) and (product.k % tile.terms != 0 or tile.terms < tile.width)
