"""The strategies for int8 alone. Without a dot-product instruction, or where the layouts do not
suit it, the usual tiles widen each int8 factor to int32."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from math import ceil, prod

from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Groups, Matmul
from orchestrator.ir.sizes import power_of_two_above
from orchestrator.planner import instruction_count
from orchestrator.planner.constraints import Constraints
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.spans import Span, cut
from orchestrator.planner.strategies import outer_products
from orchestrator.planner.tiles.dot_product import GroupedDotTile, GroupedTile
from orchestrator.planner.tiling import CostedStrip, fill_strip, plans_from
from orchestrator.planner.vectors import Chunk, cut_into_chunks
from orchestrator.target.dot_products import DotProduct

_MOST_VECTORS_IN_A_ROW = 8


def instructions_for(matmul: Matmul, constraints: Constraints) -> list[DotProduct]:
    """Those that can read this A, each with the widths that the options allow."""
    if not matmul.widens or matmul.is_depthwise or matmul.a.k != 1:
        return []
    found: dict[tuple[str, int], DotProduct] = {}
    for each in constraints.facts.dot_products:
        least = 1 if each.has_scalar_sums else constraints.min_width or 1
        lanes = tuple(n for n in each.lanes if least <= n <= constraints.width)
        suits_width = lanes and each.has_vector_factors == (constraints.width > 1)
        suits_b = matmul.b.has_narrow_range or not each.needs_narrow_b
        if suits_width and suits_b and each.terms <= matmul.run:
            found.setdefault((each.name, each.terms), each._replace(lanes=lanes))
    return list(found.values())


def groups_for(instruction: DotProduct) -> Groups:
    return Groups(instruction.terms, has_sums=instruction.needs_unsigned_a)


def grouped_products(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """GEBP on a B in groups, or with scalar sums on one that is contiguous along K."""
    for instruction in instructions_for(matmul, constraints):
        is_readable = instruction.has_scalar_sums and matmul.b.k == 1 and not matmul.b.is_packable
        if matmul.b.groups == groups_for(instruction) or is_readable:
            yield from _grouped_plans(matmul, constraints, instruction)


def grouped_dot_products(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """Vectors along K, where both A and B are contiguous that way."""
    if matmul.b.k != 1 or matmul.b.groups:
        return
    for instruction in instructions_for(matmul, constraints):
        widths = [n for n in instruction.lanes if 1 < n <= matmul.run // instruction.terms]
        for width, size in product(widths, (1, 2, 4)):
            choices = []
            for span in cut(matmul.n, size):
                row = GroupedDotTile(
                    rows=1, columns=span.size, width=width, instruction=instruction
                )
                choices.append(fill_strip(matmul, span, row, constraints))
            yield from plans_from(matmul, choices)


def unsigned_weights(matmul: Matmul, constraints: Constraints) -> Iterator[MatmulPlan]:
    """Thumb-1 loads an unsigned byte in one instruction, and a signed one in two. So B is packed
    with 128 added, and 128 times the sum of a row of A is taken off each of that row's results."""
    if not (constraints.facts.byte_reach and matmul.widens and matmul.b.in_panels and matmul.k):
        return
    if matmul.is_depthwise or matmul.takes_count:
        return
    by_rows = replace(matmul, b=replace(matmul.b, dtype=DType.U8)).with_rows_in_batch()
    row_sums = prod(by_rows.batch) * instruction_count.row_sum_instructions(matmul)
    for plan in outer_products(by_rows, constraints):
        yield replace(plan, cycles=plan.cycles + row_sums)


def panel_widths(matmul: Matmul, constraints: Constraints, instruction: DotProduct) -> list[int]:
    """The numbers of columns that fit the registers."""
    width = _result_width(instruction, constraints)
    counts = range(1, min(ceil(matmul.n / width), _MOST_VECTORS_IN_A_ROW) + 1)
    rows = (grouped_row(min(n * width, matmul.n), constraints, instruction) for n in counts)
    return [row.columns for row in rows if row.fits(matmul, constraints.facts)]


def grouped_row(columns: int, constraints: Constraints, instruction: DotProduct) -> GroupedTile:
    width = _result_width(instruction, constraints)
    chunks = cut_into_chunks(columns, width, None, may_overlap=True)
    least = width if instruction.has_scalar_sums else min(instruction.lanes)
    if chunks[-1].width < least:
        active = min(least, columns)
        chunks = (*chunks[:-1], Chunk(columns - active, power_of_two_above(least), active))
    return GroupedTile(
        rows=1, columns=columns, width=chunks[0].width, chunks=chunks, instruction=instruction
    )


def _result_width(instruction: DotProduct, constraints: Constraints) -> int:
    return constraints.width if instruction.has_scalar_sums else max(instruction.lanes)


def _grouped_plans(
    matmul: Matmul, constraints: Constraints, instruction: DotProduct
) -> Iterator[MatmulPlan]:
    @cache
    def choices(columns: Span) -> list[CostedStrip]:
        row = grouped_row(columns.size, constraints, instruction)
        return fill_strip(matmul, columns, row, constraints)

    for size in panel_widths(matmul, constraints, instruction):
        yield from plans_from(matmul, [choices(columns) for columns in cut(matmul.n, size)])
