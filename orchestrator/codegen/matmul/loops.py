"""The loops around a matmul's tiles. They are the same for every strategy:

    for each point of the batch loops                          matmul.batch0, ...
        for each strip of columns                              matmul.n
            for each block of K                                matmul.k_block
                copy the block of B into panels, if planned    pack.*
                for each tile of rows                          matmul.m
                    for each panel of the strip                matmul.panel
                        sum the tile along K                   matmul.k
                        apply the epilogue, and store

On the right are the loops' names in the LLVM IR. A loop with one iteration is not emitted.
"""

from dataclasses import replace

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.matmul.epilogue import finish_tile, prefetch_c
from orchestrator.codegen.matmul.packing import emit_packing
from orchestrator.codegen.matmul.tile import load_kept_b, sum_along_k
from orchestrator.ir.matmul import Axis, Matmul, Matrix
from orchestrator.ir.packing import Packing, Panels
from orchestrator.ir.sizes import RUNTIME
from orchestrator.planner.blocking import block_of_b
from orchestrator.planner.caches import LINE_BYTES
from orchestrator.planner.plan import MatmulPlan, Strip
from orchestrator.planner.spans import Span


def emit_matmul(vectors: VectorBuilder, start: Cursor, plan: MatmulPlan) -> None:
    matmul, flow = plan.matmul, vectors.flow
    buffer = flow.stack_buffer(plan.buffer_bytes, LINE_BYTES) if plan.copies_blocks else None
    if matmul.m == RUNTIME:
        # With a count of 0 nothing may be read, but B is loaded and packed ahead of the rows.
        flow.return_if_count_is_zero()
    strips = [(strip.columns, strip) for strip in plan.strips]
    for product in start.nested_loops("matmul.batch", dict(enumerate(matmul.batch))):
        for top, strip in product.loops("matmul.n", Axis.N, strips):
            b = matmul.b
            if b.in_panels:
                # A block further down in a panel starts so many of the panel's rows later.
                b = b.with_strides(n=b.n, k=strip.panel_width)
            top, whole = _with_b(top, matmul, b, top[matmul.b])
            for at, block in top.loops("matmul.k_block", Axis.K, plan.k_blocks(whole)):
                if buffer is not None:
                    at, block = _pack_block(vectors, at, block, strip, buffer)
                _emit_strip(vectors, at, block, strip, prefetches=plan.pass_count > 1)


def _emit_strip(
    vectors: VectorBuilder, top: Cursor, matmul: Matmul, strip: Strip, prefetches: bool
) -> None:
    first = strip.bands[0].tile
    kept_b = load_kept_b(vectors, top, matmul, first) if first.keeps_b else None
    for left, tile in top.loops("matmul.m", Axis.M, strip.bands):
        for corner in left.loop("matmul.panel", Axis.N, Span(tile.columns, strip.panels)):
            if prefetches:
                # C has left the cache by the time that the next block of K adds to it.
                prefetch_c(vectors, corner, matmul, tile)
            sums = sum_along_k(vectors, corner, matmul, tile, kept_b if tile.keeps_b else None)
            finish_tile(vectors, corner, matmul, tile, sums)


def _pack_block(
    vectors: VectorBuilder, at: Cursor, matmul: Matmul, strip: Strip, buffer: ir.Value
) -> tuple[Cursor, Matmul]:
    packed = block_of_b(matmul, matmul.k)
    panels = (Panels(strip.panel_width, strip.panels),)
    packing = Packing(matmul.b, packed, (), matmul.k, panels, strip.bands[0].tile.width)
    emit_packing(vectors, at[matmul.b], buffer, packing)
    return _with_b(at, matmul, packed, buffer)


def _with_b(at: Cursor, matmul: Matmul, b: Matrix, pointer: ir.Value) -> tuple[Cursor, Matmul]:
    """The cursor and the matmul, with another matrix in the place of B."""
    others = {access: each for access, each in at.pointers.items() if access != matmul.b}
    return Cursor(at.flow, {b: pointer, **others}), replace(matmul, b=b)
