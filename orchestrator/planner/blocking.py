"""Cache blocking: K is taken in blocks, so that a block of B stays in the cache while all rows of
A pass by. The block lies in panels, into which it is first copied unless it came packed."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from orchestrator.ir.matmul import Matmul, Matrix
from orchestrator.planner import caches, cost
from orchestrator.planner.constraints import Constraints
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.spans import Span, cut
from orchestrator.planner.strategies import outer_rows
from orchestrator.planner.tiling import CostedStrip, fill_cached_strip, plans_from

_LARGEST_BLOCK_BYTES = 60 * 1024
_L2_SHARE_FOR_A_BLOCK = 1 / 8
"""The rows of A and C that pass by must not push it out."""
_DEPTH_MULTIPLE = 16
_MOST_VECTORS_IN_A_PANEL = 6


def blocked(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    if not _may_gain(matmul, constraints):
        return
    n, width, budget = matmul.n, constraints.width, _block_bytes(matmul, constraints)
    for vectors in range(1, min(ceil(n / width), _MOST_VECTORS_IN_A_PANEL) + 1):
        panel_width = min(vectors * width, n)
        for panels in (1, 2, 4, 8):
            deepest = budget // (panels * panel_width * matmul.b.dtype.size)
            depth = _even_depth(matmul.k, deepest)
            if panels * panel_width > n or not depth:
                break
            if constraints.keeps_order and depth < matmul.k:
                break
            yield from _plans(matmul, constraints, panel_width, panels, depth)


def block_of_b(matmul: Matmul, depth: int) -> Matrix:
    """One block of B, as it lies in the buffer on the stack."""
    no_batch = (0,) * len(matmul.batch)
    return Matrix("buffer", matmul.b.dtype, (*no_batch, 0, depth, 0), in_panels=True)


def _may_gain(matmul: Matmul, constraints: Constraints) -> bool:
    if matmul.m < 4 or matmul.k < 2 or matmul.n < 2 or constraints.width == 1:
        return False
    fits_half_of_l1 = constraints.facts.caches.fits_l1(2 * caches.b_bytes(matmul))
    return not fits_half_of_l1 or not matmul.b.is_contiguous_along_n


def _block_bytes(matmul: Matmul, constraints: Constraints) -> int:
    facts, size = constraints.facts, _LARGEST_BLOCK_BYTES
    if facts.caches.l1_bytes:
        in_l2 = int(facts.caches.l2_bytes * _L2_SHARE_FOR_A_BLOCK)
        size = min(size, max(in_l2, facts.caches.l1_bytes // 2))
    if matmul.b.in_panels:
        return size
    # The stack also holds saved registers, an activation's spills, and padding for alignment.
    reserved = 2 * facts.register_count * facts.register_bytes + 512
    return min(size, constraints.stack_bytes - reserved)


def _even_depth(k: int, deepest: int) -> int:
    """The depth that cuts K into the fewest blocks, all nearly alike; 0 if none is deep enough."""
    if k <= deepest:
        return k
    deepest -= deepest % _DEPTH_MULTIPLE
    if deepest <= 0:
        return 0
    blocks = ceil(k / deepest)
    return _DEPTH_MULTIPLE * ceil(k / blocks / _DEPTH_MULTIPLE)


def _plans(
    matmul: Matmul, constraints: Constraints, panel_width: int, panels: int, depth: int
) -> Iterator[MatmulPlan]:
    facts, copies_blocks, passes = constraints.facts, not matmul.b.in_panels, matmul.k / depth
    block = replace(matmul, k=depth, b=block_of_b(matmul, depth))

    def choices(columns: Span, side_by_side: int) -> list[CostedStrip]:
        row = outer_rows(columns.size // side_by_side, constraints)[0]
        found = []
        for strip, cycles, fetch_cycles in fill_cached_strip(block, columns, row, constraints):
            cycles *= side_by_side
            cycles += caches.pass_cycles(matmul, columns.size, depth, facts.caches)
            if copies_blocks:
                cycles += cost.packing_cycles(matmul, columns.size, depth, constraints.width, facts)
            wide = strip._replace(panels=side_by_side)
            found.append(CostedStrip(wide, cycles * passes, fetch_cycles))
        return found

    strips = []
    for span in cut(matmul.n, panel_width * panels):
        whole_panels, rest = divmod(span.size, panel_width)
        if whole_panels:
            strips.append(choices(Span(whole_panels * panel_width, span.count), whole_panels))
        if rest:
            strips.append(choices(Span(rest, span.count), 1))
    for plan in plans_from(matmul, strips):
        yield replace(plan, k_block=depth, copies_blocks=copies_blocks)
