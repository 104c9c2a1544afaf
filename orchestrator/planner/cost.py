"""The cost model: the cycles that a tile takes.

One machine stands for all: a wide out-of-order core, narrowed by the target's facts. The cycles
only have to rank the plans for one shape.
"""

from dataclasses import dataclass
from math import ceil

from orchestrator.ir.matmul import Matrix, Product
from orchestrator.planner.caches import stream_cycles
from orchestrator.planner.registers import accumulators, b_vectors, flat_windows
from orchestrator.planner.tiles import (
    SHUFFLE_LANES,
    Chunk,
    DotTile,
    FlatTile,
    OuterTile,
    Tile,
    shuffled_steps,
)
from orchestrator.target.model import VectorFacts

MULTIPLY_ADDS_PER_CYCLE = 2
VECTOR_OPERATIONS_PER_CYCLE = 2.7
SHUFFLES_PER_CYCLE = 1.5
LOADS_PER_CYCLE = 1.8
"""There are two units, but they are never both full while the multipliers are."""
STORES_PER_CYCLE = 1
INSTRUCTIONS_PER_CYCLE = 5
MULTIPLY_ADD_LATENCY = 4
REORDER_WINDOW = 128
"""Instructions across which the core overlaps one tile's chains with the next one's."""
STORE_QUEUE_BYTES = 1024
"""In one burst, each store past these holds up the next tile."""
STORE_STALL_CYCLES = 2
TILE_OVERHEAD = 1.0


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


def tile_cycles(tile: Tile, product: Product, facts: VectorFacts) -> float:
    steps = ceil(product.k / tile.k_lanes)
    step = _step_work(tile, product, facts)
    if not facts.fuses(product.dtype):
        step += Work(arithmetic=step.arithmetic / 2)
    loop, epilogue = step * steps, _epilogue_work(tile, product, facts)
    whole = loop + epilogue
    exposed = min(1.0, whole.instructions / REORDER_WINDOW)
    chain = MULTIPLY_ADD_LATENCY * ceil(steps / tile.k_split) * exposed
    # A long loop leaves the epilogue nothing to overlap with.
    serial = 0.5 * exposed * epilogue.cycles
    queued = STORE_QUEUE_BYTES // (tile.width * product.dtype.size)
    serial += STORE_STALL_CYCLES * max(0, min(epilogue.stores, accumulators(tile)) - queued)
    slower, faster = max(whole.cycles, chain), min(whole.cycles, chain)
    return slower + 0.1 * faster + serial + TILE_OVERHEAD + stream_cycles(tile, product)


def kept_b_cycles(tile: Tile, product: Product, facts: VectorFacts) -> float:
    """What it costs, once in a strip, to load the B that the tile keeps."""
    return (_b_work(tile, product, facts) * ceil(product.k / tile.k_lanes)).cycles


def packing_cycles(product: Product, columns: int, depth: int, width: int) -> float:
    vectors = depth * ceil(columns / width)
    rounds = 0 if product.b.n == 1 else width.bit_length() - 1
    return 20 + Work(loads=vectors, shuffles=vectors * rounds, stores=1.5 * vectors).cycles


def _step_work(tile: Tile, product: Product, facts: VectorFacts) -> Work:
    work = Work(arithmetic=accumulators(tile))
    if isinstance(tile, FlatTile):
        windows = flat_windows(tile, product)
        # Where every vector starts with a row, all of them share one pattern for each step.
        patterns = min(1, b_vectors(tile) / accumulators(tile))
        if product.a.m == tile.columns in (2, SHUFFLE_LANES):
            patterns = 0  # No row crosses a group, so the pattern is in the instruction.
        each = Work(loads=patterns + windows / product.k, shuffles=1.5 * windows - 0.5)
        work += each * accumulators(tile)
    elif isinstance(tile, DotTile) or tile.width == 1 or facts.has_broadcast_load:
        work += Work(loads=tile.rows)
    else:
        work += Work(loads=tile.rows, shuffles=tile.rows / 2)
    if isinstance(tile, OuterTile) and facts.multiplies_by_lane:
        work = Work(arithmetic=work.arithmetic, loads=tile.rows / _lane_loads(tile, product))
    elif isinstance(tile, OuterTile) and tile.shuffled_rows:
        work += Work(loads=1 / SHUFFLE_LANES - 1, shuffles=1) * _shuffles_per_step(tile, product.k)
    return work if tile.keeps_b else work + _b_work(tile, product, facts)


def _shuffles_per_step(tile: OuterTile, k: int) -> float:
    iterations, remainder = tile.loop(k)
    steps = iterations * shuffled_steps(tile.k_steps) + shuffled_steps(remainder)
    return tile.shuffled_rows * steps / k


def _lane_loads(tile: Tile, product: Product) -> int:
    """The elements of A that one load brings."""
    along = tile.k_steps if product.a.k == 1 else tile.rows
    return min(along, tile.width) if 1 in (product.a.k, product.a.m) else 1


def _b_work(tile: Tile, product: Product, facts: VectorFacts) -> Work:
    if isinstance(tile, OuterTile):
        packed = product.b.in_panels or product.b.k == tile.columns
        return _row_work(tile, product.b, packed, facts)
    if isinstance(tile, DotTile):
        pieces = _dot_pieces(tile, product.b.within_tile(tile.columns))
        shuffles = 0 if pieces == 1 and tile.terms == tile.width else 1.5 * pieces - 0.5
        return Work(loads=pieces, shuffles=shuffles) * b_vectors(tile)
    pieces = 1 if product.b.runs_along_n else tile.columns
    return Work(loads=pieces, shuffles=pieces) * b_vectors(tile)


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
        if not matrix.runs_along_n:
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
        if tile.columns > 1 and not c.runs_along_n:
            pieces = tile.rows * tile.columns
        access = Work(loads=pieces, shuffles=max(0, pieces - vectors))
    if isinstance(tile, DotTile):
        folds = sum(ceil(sums / (2 << power)) for power in range(tile.terms.bit_length() - 1))
        work += Work(
            arithmetic=1.5 * folds, shuffles=2.5 * folds + vectors * (tile.terms < tile.width)
        )
        if product.k % tile.terms and not (facts.has_masks and tile.terms == tile.width):
            work += Work(shuffles=1) * (tile.rows + b_vectors(tile))
    work += (access + Work(arithmetic=vectors)) * len(product.addends)
    return work + Work(stores=access.loads, shuffles=access.shuffles)
