"""The cost model: the registers that a tile needs, and the cycles that it takes.

One machine stands for all: a wide out-of-order core, narrowed by the target's facts. The cycles
only have to rank the plans for one shape.
"""

from dataclasses import dataclass
from math import ceil, gcd

from orchestrator.dtypes import DType
from orchestrator.kernels.product import RUNTIME, Matrix, Product
from orchestrator.kernels.tiles import Chunk, DotTile, FlatTile, OuterTile, Tile
from orchestrator.target.model import VectorFacts

MULTIPLY_ADDS_PER_CYCLE = 2
VECTOR_OPERATIONS_PER_CYCLE = 2.7
SHUFFLES_PER_CYCLE = 1.5
LOADS_PER_CYCLE = 2
STORES_PER_CYCLE = 1
INSTRUCTIONS_PER_CYCLE = 5
MULTIPLY_ADD_LATENCY = 4
REORDER_WINDOW = 128
"""Instructions across which the core overlaps one tile's chains with the next one's."""
TILE_OVERHEAD = 1.0
FIRST_LEVEL_BYTES = 32 * 1024
SECOND_LEVEL_BYTES = 384 * 1024
"""The share of it that one strip of B can count on."""
LINE_BYTES = 64
PAGE_BYTES = 4096
INTEGER_REGISTERS = 6
"""What the pointers and counters leave for scalar i32 arithmetic."""
TYPICAL_COUNT = 64
"""What the cost model takes a run-time count to be."""


def typical(size: int) -> int:
    return TYPICAL_COUNT if size == RUNTIME else size


@dataclass(frozen=True)
class Work:
    arithmetic: float = 0
    loads: float = 0
    shuffles: float = 0
    stores: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.arithmetic + other.arithmetic,
            self.loads + other.loads,
            self.shuffles + other.shuffles,
            self.stores + other.stores,
        )

    def __mul__(self, times: float) -> "Work":
        return Work(
            self.arithmetic * times, self.loads * times, self.shuffles * times, self.stores * times
        )

    @property
    def instructions(self) -> float:
        return self.arithmetic + self.loads + self.shuffles + self.stores

    @property
    def cycles(self) -> float:
        """The busiest unit sets the pace, but no schedule hides the others' work entirely."""
        busiest = max(
            self.arithmetic / MULTIPLY_ADDS_PER_CYCLE,
            (self.arithmetic + self.shuffles) / VECTOR_OPERATIONS_PER_CYCLE,
            self.shuffles / SHUFFLES_PER_CYCLE,
            self.loads / LOADS_PER_CYCLE,
            self.stores / STORES_PER_CYCLE,
            self.instructions / INSTRUCTIONS_PER_CYCLE,
        )
        return busiest + 0.08 * self.instructions


def fits(tile: Tile, product: Product, facts: VectorFacts) -> bool:
    """Whether the tile can do without spills."""
    lanes = facts.lanes(product.dtype)
    available = facts.register_count
    if tile.width == 1:
        available = facts.scalar_register_count or available
    if product.dtype is DType.I32 and _has_scalars(tile):
        available = INTEGER_REGISTERS
    return _registers(tile, product, facts) * ceil(tile.width / lanes) <= available


def tile_cycles(tile: Tile, product: Product, facts: VectorFacts) -> float:
    steps = ceil(product.k / tile.k_lanes)
    step = _step_work(tile, product, facts)
    if not (facts.has_fma and product.dtype.is_float):
        step += Work(arithmetic=step.arithmetic / 2)
    loop, epilogue = step * steps, _epilogue_work(tile, product, facts)
    whole = loop + epilogue
    exposed = min(1.0, whole.instructions / REORDER_WINDOW)
    chain = MULTIPLY_ADD_LATENCY * ceil(steps / tile.k_split) * exposed
    # A long loop leaves the epilogue nothing to overlap with.
    serial = 0.5 * exposed * epilogue.cycles
    slower, faster = max(whole.cycles, chain), min(whole.cycles, chain)
    return slower + 0.1 * faster + serial + TILE_OVERHEAD + _stream_cycles(tile, product)


def _stream_cycles(tile: Tile, product: Product) -> float:
    """What is read once, from beyond the first-level cache, comes fastest in few streams."""
    size, rows = product.dtype.size, typical(product.m) * typical(product.n)
    if tile.k_lanes == 1 or 1 not in (product.m, product.n) or tile.finishes_each_sum:
        return 0
    streams = accumulators(tile)
    lines = streams * product.k * size / LINE_BYTES
    return 0.05 * max(0, streams - 8) * lines if rows * product.k * size > FIRST_LEVEL_BYTES else 0


def kept_b_cycles(tile: Tile, product: Product, facts: VectorFacts) -> float:
    """What it costs, once in a strip, to load the B that the tile keeps."""
    return (_b_work(tile, product, facts) * ceil(product.k / tile.k_lanes)).cycles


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


def packing_cycles(product: Product, columns: int, depth: int, width: int) -> float:
    vectors = depth * ceil(columns / width)
    rounds = 0 if product.b.n == 1 else width.bit_length() - 1
    return 20 + Work(loads=vectors, shuffles=vectors * rounds, stores=1.5 * vectors).cycles


def pass_cycles(product: Product, columns: int, depth: int) -> float:
    """Bringing a strip's A and C in from beyond the first-level cache."""
    rows = typical(product.m)
    if rows * product.k * product.dtype.size <= FIRST_LEVEL_BYTES:
        return 0
    return rows * (depth + 2 * columns) * product.dtype.size / LINE_BYTES * 0.5


def _has_scalars(tile: Tile) -> bool:
    return tile.width == 1 or (isinstance(tile, OuterTile) and tile.chunks[-1].width == 1)


def accumulators(tile: Tile) -> int:
    if isinstance(tile, OuterTile):
        return tile.rows * len(tile.chunks)
    if isinstance(tile, FlatTile):
        return ceil(tile.rows * tile.columns / tile.filled)
    return tile.rows * _b_vectors(tile)


def _b_vectors(tile: Tile) -> int:
    """The different vectors of B in one step."""
    if isinstance(tile, FlatTile):
        return min(accumulators(tile), tile.columns // gcd(tile.columns, tile.filled))
    if isinstance(tile, OuterTile):
        return len(tile.chunks)
    return ceil(tile.columns * tile.k_lanes / tile.width)


def _registers(tile: Tile, product: Product, facts: VectorFacts) -> int:
    of_b = _b_vectors(tile)
    held_b = of_b * ceil(product.k / tile.k_lanes) if tile.keeps_b else of_b
    if isinstance(tile, FlatTile):
        operands = held_b + accumulators(tile) * _flat_windows(tile, product) + 2
    elif isinstance(tile, OuterTile) and facts.multiplies_by_lane:
        operands = held_b + tile.rows + 1
    elif isinstance(tile, OuterTile) and tile.by_columns:
        operands = tile.rows + 1
    else:
        operands = (held_b if tile.rows > 1 or tile.keeps_b else 1) + 1
    if not (facts.has_fma and product.dtype.is_float):
        operands += 1
    if product.dtype is DType.I32 and not facts.has_integer_multiply:
        operands += of_b + 3
    if _gathers_b(tile, product):
        operands += 2
    return accumulators(tile) * tile.k_split + operands


def _gathers_b(tile: Tile, product: Product) -> bool:
    if isinstance(tile, OuterTile):
        last = tile.chunks[-1]
        return last.active < last.width or (tile.columns > 1 and not _is_contiguous(product.b))
    return isinstance(tile, DotTile) and (product.k % tile.terms != 0 or tile.terms < tile.width)


def _is_contiguous(matrix: Matrix) -> bool:
    return matrix.n == 1 or matrix.in_panels


def _step_work(tile: Tile, product: Product, facts: VectorFacts) -> Work:
    work = Work(arithmetic=accumulators(tile))
    if isinstance(tile, FlatTile):
        windows = _flat_windows(tile, product)
        # Where every vector starts with a row, all of them share one pattern for each step.
        patterns = min(1, _b_vectors(tile) / accumulators(tile))
        if product.a.m == tile.columns and 16 % (tile.columns * product.dtype.size) == 0:
            patterns = 0  # A shuffle within 16 bytes has its pattern in the instruction.
        each = Work(loads=patterns + windows / product.k, shuffles=1.5 * windows - 0.5)
        work += each * accumulators(tile)
    elif isinstance(tile, DotTile) or tile.width == 1 or facts.has_broadcast_load:
        work += Work(loads=tile.rows)
    else:
        work += Work(loads=tile.rows, shuffles=tile.rows / 2)
    if isinstance(tile, OuterTile) and facts.multiplies_by_lane:
        work = Work(arithmetic=work.arithmetic, loads=tile.rows / _lane_loads(tile, product))
    return work if tile.keeps_b else work + _b_work(tile, product, facts)


def _lane_loads(tile: Tile, product: Product) -> int:
    """The elements of A that one load brings."""
    along = tile.k_steps if product.a.k == 1 else tile.rows
    return min(along, 16 // product.dtype.size) if 1 in (product.a.k, product.a.m) else 1


def _flat_windows(tile: FlatTile, product: Product) -> int:
    """The loads of A from which one vector is shuffled together."""
    straddles = tile.filled % tile.columns != 0
    rows = min(tile.rows, ceil(tile.filled / tile.columns) + straddles)
    return min(rows, ceil(((rows - 1) * product.a.m + 1) / tile.width))


def _b_work(tile: Tile, product: Product, facts: VectorFacts) -> Work:
    if isinstance(tile, OuterTile):
        packed = product.b.in_panels or product.b.k == tile.columns
        return _row_work(tile, product.b, packed, facts)
    if isinstance(tile, DotTile):
        pieces = _dot_pieces(tile, product.b.within_tile(tile.columns))
        shuffles = 0 if pieces == 1 and tile.terms == tile.width else 1.5 * pieces - 0.5
        return Work(loads=pieces, shuffles=shuffles) * _b_vectors(tile)
    pieces = 1 if _is_contiguous(product.b) else tile.columns
    return Work(loads=pieces, shuffles=pieces) * _b_vectors(tile)


def _dot_pieces(tile: DotTile, b: Matrix) -> int:
    """The loads from which one vector of B is put together."""
    columns = min(tile.columns, tile.columns_per_vector)
    if b.k == 1:
        return columns
    if b.n == 1 and b.k == tile.columns == tile.columns_per_vector:
        return 1
    return tile.terms * (columns.bit_count() if b.n == 1 else columns)


def _row_work(tile: OuterTile, matrix: Matrix, rows_adjoin: bool, facts: VectorFacts) -> Work:
    """Loading one row of a tile."""

    def pieces(chunk: Chunk) -> int:
        if not _is_contiguous(matrix):
            return chunk.active
        return 1 if rows_adjoin or facts.has_masks else chunk.active.bit_count()

    loads = sum(pieces(chunk) for chunk in tile.chunks)
    return Work(loads=loads, shuffles=1.5 * (loads - len(tile.chunks)))


def _epilogue_work(tile: Tile, product: Product, facts: VectorFacts) -> Work:
    c, sums = product.c, accumulators(tile)
    work = Work(arithmetic=sums * (tile.k_split - 1))
    rows_adjoin = c.m == tile.columns and tile.rows > 1
    if isinstance(tile, OuterTile):
        vectors = sums
        access = _row_work(tile, c, rows_adjoin, facts) * tile.rows
    else:
        vectors = ceil(sums / tile.k_lanes)
        pieces = vectors if rows_adjoin else tile.rows * tile.columns.bit_count()
        if tile.columns > 1 and not _is_contiguous(c):
            pieces = tile.rows * tile.columns
        access = Work(loads=pieces, shuffles=max(0, pieces - vectors))
    if isinstance(tile, DotTile):
        folds = sum(ceil(sums / (2 << power)) for power in range(tile.terms.bit_length() - 1))
        work += Work(arithmetic=folds, shuffles=2.5 * folds + vectors * (tile.terms < tile.width))
        if product.k % tile.terms and not (facts.has_masks and tile.terms == tile.width):
            work += Work(shuffles=1) * (tile.rows + _b_vectors(tile))
    work += (access + Work(arithmetic=vectors)) * len(product.addends)
    return work + Work(stores=access.loads, shuffles=access.shuffles)
