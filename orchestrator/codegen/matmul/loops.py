"""The loop nest of a matrix product, for every strategy.

for each product of the batch
    for each strip of columns
        for each block of K
            copy the block of B into panels, if the plan says so
            for each band of rows, for each panel: multiply, finish
"""

from dataclasses import replace

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor, each, walk
from orchestrator.codegen.builder.vectors import Vectors
from orchestrator.codegen.matmul.epilogue import finish, prefetch_result
from orchestrator.codegen.matmul.packing import emit_packing
from orchestrator.codegen.matmul.tile import load_b, multiply
from orchestrator.ir.matmul import RUNTIME, Axis, Matrix, Product
from orchestrator.planner.caches import LINE_BYTES
from orchestrator.planner.plan import Packing, Plan, Span, Strip


def emit_product(vectors: Vectors, start: Cursor, plan: Plan) -> None:
    product = plan.product
    buffer = None
    if plan.packs_b:
        buffer = vectors.flow.stack_buffer(plan.buffer_bytes, LINE_BYTES)
    if product.m == RUNTIME:
        # The other counts are the outermost loops to touch memory, but B is loaded and packed
        # ahead of the rows.
        vectors.flow.return_if_count_is_zero()
    batches = Span(1, None if product.batch == RUNTIME else product.batch)
    strips = [(strip.columns, strip) for strip in plan.strips]
    for batch in each(vectors, start, Axis.BATCH, batches):
        for top, strip in walk(vectors, batch, Axis.N, strips):
            b = product.b._replace(k=strip.panel_width) if product.b.in_panels else product.b
            top, whole = _with_b(top, product, b, top[product.b])
            for at, part in walk(vectors, top, Axis.K, plan.passes(whole)):
                if buffer is not None:
                    at, part = _pack_block(vectors, at, part, strip, buffer)
                _emit_strip(vectors, at, part, strip, plan.prefetches)


def _with_b(at: Cursor, product: Product, b: Matrix, pointer: ir.Value) -> tuple[Cursor, Product]:
    others = {matrix: value for matrix, value in at.items() if matrix != product.b}
    return {b: pointer, **others}, replace(product, b=b)


def _pack_block(
    vectors: Vectors, at: Cursor, product: Product, strip: Strip, buffer: ir.Value
) -> tuple[Cursor, Product]:
    packed = Matrix("buffer", n=product.k, in_panels=True)
    panels = (Span(strip.panel_width, strip.panels),)
    packing = Packing(product.b, packed, product.k, 1, panels, strip.bands[0].tile.width)
    emit_packing(vectors, {product.b: at[product.b], packed: buffer}, packing)
    return _with_b(at, product, packed, buffer)


def _emit_strip(
    vectors: Vectors, top: Cursor, product: Product, strip: Strip, prefetches: bool
) -> None:
    first = strip.bands[0].tile
    kept_b = load_b(vectors, top, product, first) if first.keeps_b else None
    for left, tile in walk(vectors, top, Axis.M, strip.bands):
        for corner in each(vectors, left, Axis.N, Span(tile.columns, strip.panels)):
            if prefetches:
                prefetch_result(vectors, corner, product, tile)
            sums = multiply(vectors, corner, product, tile, kept_b if tile.keeps_b else None)
            finish(vectors, corner, product, tile, sums)
