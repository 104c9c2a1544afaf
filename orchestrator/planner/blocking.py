"""Cache blocking, after Goto and van de Geijn's GEBP.

K is taken in blocks, so that a panel of B, one tile wide, stays in L1 while the rows of A pass by.
M is taken in blocks, so that those rows stay in L2 from one panel to the next.

            k                 panel
        +-------+---+       +---+---+---+         +---+---+---+
      m | in L2 |   |     k |L1 |   |   |       m |   |   |   |
        +-------+   |  x    +---+---+---+   ->    +---+---+---+
        |     A     |       |     B     |         |     C     |
        +-----------+       +-----------+         +-----------+

A is read where it lies, since a stack has no room for a copy of its block. The panel is copied
there if its own rows would collide in the cache, or are not contiguous.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from math import ceil

from orchestrator.ir.matmul import Matmul
from orchestrator.ir.sizes import RUNTIME
from orchestrator.planner import caches, cost, int8
from orchestrator.planner.caches import PREFETCHED_STREAMS
from orchestrator.planner.constraints import Constraints
from orchestrator.planner.plan import Blocking, MatmulPlan, Strip
from orchestrator.planner.spans import Span, cut
from orchestrator.planner.strategies import outer_rows
from orchestrator.planner.tiles.base import Tile
from orchestrator.planner.tiling import CostedStrip, fill_cached_strip, plans_from
from orchestrator.planner.traffic import Level, with_misses
from orchestrator.target.dot_products import DotProduct

_LARGEST_PANEL_BYTES = 60 * 1024
_L2_SHARE_FOR_A_PANEL = 1 / 4
_L2_SHARE_FOR_A = 1 / 2
_DEPTH_MULTIPLE = 16
_LEAST_DEPTH_TO_PREFETCH = 32
_ROW_MULTIPLE = 24
"""Most heights of a tile divide it."""
_MOST_VECTORS_IN_A_PANEL = 6
_FEWEST_ROWS_THAT_REUSE_B = 4


def blocked(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    if matmul.k < 2 or matmul.n < 2 or matmul.c.dtype is not matmul.accumulator or matmul.window:
        return
    for copies_b in _ways_to_read_b(matmul, constraints):
        for vectors in range(1, _MOST_VECTORS_IN_A_PANEL + 1):
            columns = min(vectors * constraints.width, matmul.n)
            for depth in _depths(matmul, constraints, columns, copies_b):
                yield from _plans(matmul, constraints, columns, Blocking(depth, None, copies_b))
            if columns == matmul.n:
                break
    if not matmul.b.is_packable and matmul.m > 1:
        yield from _copied_into_groups(matmul, constraints)


def _copied_into_groups(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """Only a copy brings an int8 B into the order that a dot-product instruction reads."""
    for instruction in int8.instructions_for(matmul, constraints):
        of_all = Blocking(matmul.k, None, copies_b=True, groups=int8.groups_for(instruction))
        for columns in int8.panel_widths(of_all.with_copied_b(matmul), constraints, instruction):
            for depth in _depths(matmul, constraints, columns, copies_b=True):
                if (matmul.k % depth or depth) >= instruction.terms:
                    of_k = of_all._replace(k=depth)
                    yield from _plans(matmul, constraints, columns, of_k, instruction)


def _ways_to_read_b(matmul: Matmul, constraints: Constraints) -> Iterator[bool]:
    """Whether B is copied, for each way that may beat a plan without blocks."""
    b, fits_l1 = matmul.b, constraints.facts.caches.fits_l1(caches.operand_bytes(matmul))
    if b.is_contiguous_along_n and not fits_l1:
        yield False
    if b.is_packable or matmul.m < _FEWEST_ROWS_THAT_REUSE_B or constraints.width == 1:
        return
    if not (b.is_contiguous_along_n and fits_l1):
        yield True


def _depths(matmul: Matmul, constraints: Constraints, columns: int, copies_b: bool) -> list[int]:
    """For a panel that takes half of L1; and for one in L2, which makes fewer passes over C."""
    facts, k = constraints.facts, matmul.k
    sizes = [_LARGEST_PANEL_BYTES]
    if in_l1 := facts.caches.l1_bytes // 2:
        in_l2 = min(_LARGEST_PANEL_BYTES, int(facts.caches.l2_bytes * _L2_SHARE_FOR_A_PANEL))
        sizes = [in_l1, max(in_l1, in_l2)]
    if copies_b:
        # The stack also holds saved registers, an activation's spills, and padding for alignment.
        reserved = 2 * facts.register_count * facts.register_bytes + 512
        if matmul.widens:
            reserved += columns * _DEPTH_MULTIPLE  # For the padding of groups, and their sums.
        sizes = [min(size, constraints.stack_bytes - reserved) for size in sizes]
    depths = [_even_depth(k, size // (columns * matmul.b.dtype.size)) for size in sizes]
    if matmul.m < _FEWEST_ROWS_THAT_REUSE_B and not matmul.b.in_panels and not copies_b:
        # One tile takes all rows, so nothing is reused. But so few rows of B are read in order.
        depths = [min(k, PREFETCHED_STREAMS)]
    least = k if constraints.keeps_order else 1
    return [depth for depth in dict.fromkeys(depths) if depth >= least]


def _even_depth(k: int, deepest: int) -> int:
    """0 if no block is deep enough."""
    return k if k <= deepest else _even_block(k, deepest, _DEPTH_MULTIPLE)


def _even_block(length: int, most: int, multiple: int) -> int:
    """The size that cuts `length` into the fewest blocks, all nearly alike; 0 if there is none."""
    most -= most % multiple
    if most <= 0:
        return 0
    return multiple * ceil(length / ceil(length / most) / multiple)


def _plans(
    matmul: Matmul,
    constraints: Constraints,
    panel_width: int,
    of_k: Blocking,
    instruction: DotProduct | None = None,
) -> Iterator[MatmulPlan]:
    """The plans with this panel and these blocks of K."""
    facts, passes = constraints.facts, matmul.k / of_k.k
    block = of_k.block_of(matmul)
    if of_k.copies_b:
        block = of_k.with_copied_b(block)

    @cache
    def in_l1(columns: Span) -> list[CostedStrip]:
        row: Tile
        if instruction:
            row = int8.grouped_row(columns.size, constraints, instruction)
        else:
            row = outer_rows(block, columns.size, constraints)[0]
        ways = fill_cached_strip(block, columns, row, constraints)
        # A low tile may suit the caches, but it leaves the load units no slack for any miss.
        tallest = max((each.strip.bands[0].tile.rows for each in ways), default=0)
        return [each for each in ways if 2 * each.strip.bands[0].tile.rows > tallest]

    def choices(columns: Span, blocking: Blocking) -> list[CostedStrip]:
        copying = 0.0
        if blocking.copies_b:
            once = cost.packing_cycles(matmul, columns.size, blocking.k, constraints.width, facts)
            copying = once * passes * blocking.m_blocks(matmul)
        found = []
        for strip, cycles, fetch_cycles in in_l1(columns):
            if not blocking.m or _suits_blocks(strip, blocking.m):
                cycles = with_misses(cycles * passes, matmul, strip, blocking, facts.caches)
                found.append(CostedStrip(strip, cycles + copying, fetch_cycles))
        return found

    for blocking in _with_rows_and_prefetches(matmul, constraints, of_k):
        strips = [choices(columns, blocking) for columns in cut(matmul.n, panel_width)]
        for plan in plans_from(matmul, strips):
            yield replace(plan, blocking=blocking)


def _suits_blocks(strip: Strip, rows: int) -> bool:
    """Every block of M runs the same code: the main tile while it fits, then one for the rest."""
    main, *rest = (band.rows for band in strip.bands)
    return rows % main.size == 0 and all(span.count == 1 for span in rest)


def _with_rows_and_prefetches(
    matmul: Matmul, constraints: Constraints, of_k: Blocking
) -> Iterator[Blocking]:
    a, b, c, facts = matmul.a, matmul.b, matmul.c, constraints.facts
    row_blocks: list[int | None] = [None]
    most_rows = int(facts.caches.l2_bytes * _L2_SHARE_FOR_A) // (of_k.k * a.dtype.size)
    if _ROW_MULTIPLE <= most_rows < matmul.m != RUNTIME:
        row_blocks.append(_even_block(matmul.m, most_rows, _ROW_MULTIPLE))
    # What is in L2 comes soon enough by itself, and a single or a short tile has no time to spare.
    is_far = Level.holding(caches.operand_bytes(matmul), facts.caches) is Level.MEMORY
    has_time = matmul.m >= _FEWEST_ROWS_THAT_REUSE_B and of_k.k >= _LEAST_DEPTH_TO_PREFETCH
    prefetches = is_far and has_time and facts.has_prefetch
    ways_for_a = (False, True) if prefetches and a.k == 1 else (False,)
    for rows, prefetches_a in product(row_blocks, ways_for_a):
        blocking = of_k._replace(
            m=rows,
            prefetches_a=prefetches_a,
            prefetches_b=prefetches and (b.is_contiguous_along_n or b.k == 1),
            prefetches_c=prefetches and c.n == 1 and of_k.k < matmul.k,
        )
        if blocking != Blocking(matmul.k, None, copies_b=False):
            yield blocking
