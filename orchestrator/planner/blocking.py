"""Cache blocking: strips whose B is taken a block of K at a time, from panels."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from orchestrator.ir.matmul import Matrix, Product
from orchestrator.planner import caches, cost
from orchestrator.planner.plan import Span, spans
from orchestrator.planner.strategies import Candidate, joined, outer_rows
from orchestrator.planner.tiling import Priced, Rules, best_strip

BLOCK_BYTES = 60 * 1024
"""More gains nothing: the block has to share the second-level cache with A and C."""
SHALLOWEST_BLOCK = 16


def blocked(product: Product, rules: Rules) -> Iterator[Candidate]:
    """B is copied to the stack, unless it came in panels."""
    if not _may_gain(product, rules):
        return
    budget = BLOCK_BYTES if product.b.in_panels else min(BLOCK_BYTES, _stack_for_b(rules))
    for vectors in range(1, min(ceil(product.n / rules.width), 6) + 1):
        panel = min(vectors * rules.width, product.n)
        for panels in (1, 2, 4, 8):
            deepest = budget // (panel * panels * product.dtype.size)
            depth = _depth(product.k, deepest)
            if panels * panel > product.n or not depth or (rules.keeps_order and depth < product.k):
                break
            yield _candidate(product, rules, panel, panels, depth)


def _may_gain(product: Product, rules: Rules) -> bool:
    if product.m < 4 or product.k < 2 or product.n < 2 or rules.width == 1:
        return False
    is_large = caches.b_bytes(product) > caches.FIRST_LEVEL_BYTES / 2
    return is_large or not product.b.runs_along_n


def _stack_for_b(rules: Rules) -> int:
    """What is left beside saved registers, alignment and an activation's spills."""
    registers = rules.facts.register_count * rules.facts.register_bytes
    return rules.stack_bytes - 2 * registers - 512


def _depth(k: int, deepest: int) -> int:
    """Blocks of nearly one depth; 0 if they would be too shallow."""
    if k <= deepest:
        return k
    deepest -= deepest % SHALLOWEST_BLOCK
    if deepest <= 0:
        return 0
    return SHALLOWEST_BLOCK * ceil(k / ceil(k / deepest) / SHALLOWEST_BLOCK)


def _candidate(product: Product, rules: Rules, panel: int, panels: int, depth: int) -> Candidate:
    packs, passes = not product.b.in_panels, product.k / depth
    block = replace(product, k=depth, b=Matrix("buffer", n=depth, in_panels=True))

    def strip(columns: Span, count: int) -> Priced:
        row = outer_rows(columns.size // count, rules)[0]
        cycles, found = best_strip(block, columns, row, rules, resident=True)
        cycles = cycles * count + caches.pass_cycles(product, columns.size, depth)
        if packs:
            cycles += cost.packing_cycles(product, columns.size, depth, rules.width)
        return Priced(cycles * passes, found._replace(panels=count))

    strips = []
    for span in spans(product.n, panel * panels, even=False):
        whole, rest = divmod(span.size, panel)
        if whole:
            strips.append(strip(Span(whole * panel, span.count), whole))
        if rest:
            strips.append(strip(Span(rest, span.count), 1))
    return joined(product, strips)._replace(k_block=depth, packs_b=packs)
