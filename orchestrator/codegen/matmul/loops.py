"""The loops around a matmul's tiles. They are the same for every strategy:

    for each point of the batch loops                              matmul.batch0, ...
        for each block of K                                        matmul.k_block
            for each block of M                                    matmul.m_block
                for each strip of columns                          matmul.n
                    copy the panel of B to the stack, if planned   pack.*
                    for each tile of rows                          matmul.m
                        sum the tile along K                       matmul.k
                        apply the epilogue, and store

On the right are the loops' names in the LLVM IR. A loop with one iteration is not emitted.
"""

from collections.abc import Iterator
from dataclasses import replace

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.matmul.epilogue import finish_tile, load_first_addend
from orchestrator.codegen.matmul.packing import emit_packing
from orchestrator.codegen.matmul.prefetch import Prefetcher
from orchestrator.codegen.matmul.row_sum import correction_of_row
from orchestrator.codegen.matmul.steps import load_kept_b
from orchestrator.codegen.matmul.tile import sum_along_k
from orchestrator.ir.matmul import Axis, Matmul, Matrix
from orchestrator.ir.packing import Packing, Panels
from orchestrator.ir.sizes import RUNTIME
from orchestrator.planner.caches import LINE_BYTES
from orchestrator.planner.plan import Blocking, MatmulPlan, Strip
from orchestrator.planner.spans import Span


def emit_matmul(vectors: VectorBuilder, start: Cursor, plan: MatmulPlan) -> None:
    matmul, flow = plan.matmul, vectors.flow
    buffer = flow.stack_buffer(plan.buffer_bytes, LINE_BYTES) if plan.buffer_bytes else None
    if matmul.m == RUNTIME:
        # With a count of 0 nothing may be read, but B is loaded and packed ahead of the rows.
        flow.return_if_count_is_zero()
    strips = [(strip.columns, strip) for strip in plan.strips]
    for product in start.nested_loops("matmul.batch", dict(enumerate(matmul.batch))):
        correction = correction_of_row(vectors, product, matmul) if matmul.has_unsigned_b else None
        views = {_b_of_strip(plan, strip): product[matmul.b] for strip in plan.strips}
        for corner, block, rows in _blocks(_with_b(product, matmul.b, views), plan):
            for top, strip in corner.loops("matmul.n", Axis.N, strips):
                own = replace(block, b=_b_of_strip(plan, strip))
                prefetcher = Prefetcher(vectors, top, own, strip, plan.blocking)
                if plan.blocking and buffer is not None:
                    top, own = _copy_panel(vectors, top, own, strip, plan.blocking, buffer)
                _emit_strip(vectors, top, own, strip, rows, correction, prefetcher)


def _blocks(start: Cursor, plan: MatmulPlan) -> Iterator[tuple[Cursor, Matmul, ir.Value | None]]:
    """Yields each block's corner, its matmul, and its number of rows if M is cut."""
    most_rows = plan.blocking.m if plan.blocking else None
    for at, block in start.loops("matmul.k_block", Axis.K, plan.k_blocks()):
        if most_rows:
            for corner, rows in at.blocks("matmul.m_block", Axis.M, block.m, most_rows):
                yield corner, block, rows
        else:
            yield at, block, None


def _emit_strip(
    vectors: VectorBuilder,
    top: Cursor,
    matmul: Matmul,
    strip: Strip,
    rows: ir.Value | None,
    correction: ir.Value | None,
    prefetcher: Prefetcher,
) -> None:
    bands = [(span if rows is None else Span(span.size, None), tile) for span, tile in strip.bands]
    first = strip.bands[0].tile
    kept_b = load_kept_b(vectors, top, matmul, first) if first.keeps_b else None
    for corner, tile in top.loops("matmul.m", Axis.M, bands, prefetcher.carried, rows):
        prefetcher.before_tile(corner, tile)
        own_b = kept_b if tile.keeps_b else None
        addend, rest = load_first_addend(vectors, corner, matmul, tile)
        if correction:
            corrected = [vectors.add(each, correction) for each in addend or ()]
            addend = corrected or [correction] * tile.columns
        sums = sum_along_k(vectors, corner, matmul, tile, own_b, addend, prefetcher)
        finish_tile(vectors, corner, rest, tile, sums)


def _copy_panel(
    vectors: VectorBuilder,
    top: Cursor,
    block: Matmul,
    strip: Strip,
    blocking: Blocking,
    buffer: ir.Value,
) -> tuple[Cursor, Matmul]:
    """Returns the cursor and the matmul that read the copy."""
    copied, panels = blocking.with_copied_b(block), (Panels(strip.columns.size, 1),)
    packing = Packing(block.b, copied.b, (), block.k, panels, strip.bands[0].tile.width)
    emit_packing(vectors, top[block.b], buffer, packing)
    return _with_b(top, block.b, {copied.b: buffer}), copied


def _b_of_strip(plan: MatmulPlan, strip: Strip) -> Matrix:
    """In a panel, a block further down starts so many of the panel's own rows later. So panels of
    each width have a pointer of their own."""
    b = plan.matmul.b
    if b.in_panels and plan.pass_count > 1:
        return b.with_strides(n=b.n, k=strip.columns.size)
    return b


def _with_b(at: Cursor, b: Matrix, in_its_place: dict[Matrix, ir.Value]) -> Cursor:
    others = [(access, each) for access, each in at.pointers.items() if access != b]
    return Cursor(at.flow, dict([*in_its_place.items(), *others]))
