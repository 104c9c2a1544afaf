"""The cost model's second half: what a strip loses where its operands are not in the L1 cache.

It counts the lines that come from L2, and from *memory*, which is everything beyond L2. They
travel while the tiles compute, so the slower of the two sets the pace. On top of that, a tile
stalls for the lines that no prefetcher has asked for in time. The cycles below were fitted to
timings of large products, and only have to rank the plans.
"""

from dataclasses import dataclass
from enum import IntEnum
from math import ceil, gcd

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import typical
from orchestrator.planner import caches
from orchestrator.planner.caches import PAGE_BYTES, PREFETCHED_STREAMS, Piece
from orchestrator.planner.plan import Blocking, Strip
from orchestrator.planner.spans import trip_counts
from orchestrator.planner.tiles.base import Tile
from orchestrator.target.core import Caches, LineCost

_L2_SHARE = 0.75
_LINES_TO_NOTICE_A_RUN = 8
"""A CPU's own prefetcher is up to speed only after so many."""
_SHARE_STILL_LATE = 0.25
"""Of a run's further lines. The prefetcher stops at the end of each page."""
_FIRST_TLB_SHARE_FOR_B = 0.75
_SECOND_TLB_SHARE_FOR_A = 0.5
"""The rows of C take the rest."""

# For one line.
_PREFETCH_CYCLES = 0.25
_TLB_MISS_CYCLES = 0.2
_SPLIT_LOAD_CYCLES = 0.4
"""Its vectors reach into the next line."""
_CONFLICT_CYCLES = 1.0
"""It was pushed out by others that lie whole pages from it."""

# For one element of A.
_CROWDED_CYCLES = 4
_CROWDED_BY_PREFETCHES_CYCLES = 0.2
"""Only some cores bring a prefetch for L2 into L1 too."""


class Level(IntEnum):
    """Where a line comes from."""

    L1 = 1
    L2 = 2
    MEMORY = 3

    def cost(self, sizes: Caches) -> LineCost:
        if self is Level.L1:
            return LineCost(0, 0)
        return sizes.from_l2 if self is Level.L2 else sizes.from_memory

    @property
    def nearer(self) -> "Level":
        return Level.L2 if self is Level.MEMORY else Level.L1

    @staticmethod
    def holding(size: float, sizes: Caches) -> "Level":
        if sizes.fits_l1(size):
            return Level.L1
        return Level.L2 if size <= _L2_SHARE * sizes.l2_bytes else Level.MEMORY


@dataclass
class _Traffic:
    sizes: Caches
    transfer_cycles: float = 0
    stall_cycles: float = 0

    def read(self, piece: Piece, level: Level, times: float, is_prefetched: bool = False) -> None:
        self.transfer_cycles += times * piece.lines * level.cost(self.sizes).transfer
        late_lines = 0.0
        if piece.runs > PREFETCHED_STREAMS:
            late_lines = min(piece.lines, piece.runs * _LINES_TO_NOTICE_A_RUN)
        late_lines += _SHARE_STILL_LATE * (piece.lines - late_lines)
        source = level.nearer if is_prefetched else level
        self.stall_cycles += times * late_lines * source.cost(self.sizes).stall
        if is_prefetched:
            self.stall_cycles += times * piece.lines * _PREFETCH_CYCLES


def with_misses(
    cycles: float, matmul: Matmul, strip: Strip, blocking: Blocking | None, sizes: Caches
) -> float:
    """`cycles` is what the strip takes, over all of M and K, if nothing misses L1."""
    home = Level.holding(caches.operand_bytes(matmul), sizes)
    if home is Level.L1:
        return cycles
    blocking = blocking or Blocking(max(matmul.k, 1), None, copies_b=False)
    traffic = _Traffic(sizes)
    _read_a(traffic, matmul, strip, blocking, home, sizes)
    _read_b(traffic, matmul, strip, blocking, home, sizes)
    _update_c(traffic, matmul, strip, blocking, home, sizes)
    faster, slower = sorted((cycles, traffic.transfer_cycles))
    streaming = _stream_cycles(matmul, strip.bands[0].tile) * _tile_count(strip)
    return slower + 0.1 * faster + traffic.stall_cycles + streaming


def _read_a(
    traffic: _Traffic, matmul: Matmul, strip: Strip, blocking: Blocking, home: Level, sizes: Caches
) -> None:
    """The first strip brings a block of A from its `home`, and the others find it in a cache."""
    a, tile, rows = matmul.a, strip.bands[0].tile, blocking.m or typical(matmul.m)
    block = Piece.of(a, (rows, a.m), (blocking.k, a.k))
    blocks = typical(matmul.m) / rows * matmul.k / blocking.k
    as_the_first = min(1, tile.columns / typical(matmul.n))
    # Only if B leaves room for it does it stay in L1.
    beside_b = block.footprint + blocking.k * tile.columns * matmul.b.dtype.size
    cached = min(home, Level.holding(beside_b, sizes))
    if a.k != 1:
        # A tile takes a few elements from each of many lines. If those do not stay in L1, the
        # next tile must read them again.
        of_a_tile = Piece.of(a, (tile.rows, a.m), (blocking.k, a.k))
        if not sizes.fits_l1(of_a_tile.footprint):
            block, blocks = of_a_tile, blocks * rows / tile.rows
    traffic.read(block, home, blocks * as_the_first, blocking.prefetches_a)
    traffic.read(block, cached, blocks * (1 - as_the_first), blocking.prefetches_a)
    page_walks = blocks * block.pages
    if block.pages <= _SECOND_TLB_SHARE_FOR_A * sizes.second_tlb_pages:
        page_walks *= as_the_first if home is Level.MEMORY else 0
    traffic.stall_cycles += page_walks * sizes.page_walk_cycles
    if a.k == 1 and tile.k_lanes == 1:
        for_each_element = _crowding_cycles(matmul, tile, blocking.prefetches_a, sizes)
        traffic.stall_cycles += typical(matmul.m) * matmul.k * for_each_element


def _crowding_cycles(matmul: Matmul, tile: Tile, prefetches: bool, sizes: Caches) -> float:
    """Each step reads one element of each row of A, so the rows' lines must stay in L1 for many
    steps. Too many in one set push each other out, and so, less often, do the next tile's."""
    alignment = gcd(caches.stride_bytes(matmul.a, matmul.a.m) or 1, PAGE_BYTES)

    def share_missing(rows: int) -> float:
        return max(0, 1 - sizes.l1_ways * PAGE_BYTES / (rows * alignment))

    cycles = share_missing(tile.rows) * _CROWDED_CYCLES
    return cycles + share_missing(2 * tile.rows) * _CROWDED_BY_PREFETCHES_CYCLES * prefetches


def _read_b(
    traffic: _Traffic, matmul: Matmul, strip: Strip, blocking: Blocking, home: Level, sizes: Caches
) -> None:
    """A panel comes from its `home` once for each block of M, and every further tile rereads it."""
    tile, columns, passes = strip.bands[0].tile, strip.columns.size, matmul.k / blocking.k
    m_blocks = blocking.m_blocks(matmul)
    block = blocking.block_of(matmul)
    source = caches.panel_of_b(block, columns)
    traffic.read(source, home, passes * m_blocks, blocking.prefetches_b)

    if blocking.copies_b:
        block = blocking.with_copied_b(block)
    if tile.keeps_b:
        return
    panel, rereads = caches.panel_of_b(block, columns), passes * (_tile_count(strip) - m_blocks)
    for_each_line = 0.0
    if panel.distance % (tile.width * matmul.b.dtype.size):
        for_each_line += _SPLIT_LOAD_CYCLES
    if panel.pages > _FIRST_TLB_SHARE_FOR_B * sizes.first_tlb_pages:
        for_each_line += _TLB_MISS_CYCLES
    if not caches.panel_stays_in_l1(block, columns, sizes):
        traffic.read(panel, max(Level.L2, Level.holding(panel.footprint, sizes)), rereads)
        for_each_line += panel.alignment / PAGE_BYTES * _CONFLICT_CYCLES
    traffic.stall_cycles += rereads * panel.lines * for_each_line


def _update_c(
    traffic: _Traffic, matmul: Matmul, strip: Strip, blocking: Blocking, home: Level, sizes: Caches
) -> None:
    """Each block of K passes over all of C. A line of it is read, and later written back."""
    c, passes = matmul.c, ceil(matmul.k / blocking.k)
    own = Piece.of(c, (matmul.m, c.m), (strip.columns.size, c.n))
    m, n = typical(matmul.m), typical(matmul.n)
    in_a_pass = m * n * c.dtype.size + blocking.k * (m + n) * matmul.a.dtype.size
    between = min(home, Level.holding(in_a_pass, sizes))
    # The first pass only stores, which holds nothing up.
    traffic.transfer_cycles += 2 * own.lines * home.cost(sizes).transfer
    updates = max(passes - 1, 0)
    traffic.read(own, between, updates, blocking.prefetches_c)
    traffic.transfer_cycles += updates * own.lines * between.cost(sizes).transfer
    if blocking.prefetches_c:
        # A tile asks for all of its lines at once, and that burst holds up its own loads.
        traffic.stall_cycles += updates * own.lines * between.cost(sizes).stall / 2
    if c.n != 1 and strip.columns.size > 1:
        # Each column of a tile is stored to a line of its own.
        scattered = passes * _tile_count(strip) * strip.columns.size
        traffic.stall_cycles += scattered * (_CONFLICT_CYCLES + home.cost(sizes).stall)


def _stream_cycles(matmul: Matmul, tile: Tile) -> float:
    """A large matrix times a vector is read once, one stream for each accumulator of a dot tile.
    This is one tile's penalty for more streams than the prefetcher follows."""
    if tile.k_lanes == 1 or 1 not in (matmul.m, matmul.n) or tile.finishes_each_sum:
        return 0
    lines = tile.accumulators * matmul.k * matmul.a.dtype.size / caches.LINE_BYTES
    return 0.05 * max(0, tile.accumulators - PREFETCHED_STREAMS) * lines


def _tile_count(strip: Strip) -> float:
    return sum(trip_counts([band.rows for band in strip.bands]))
