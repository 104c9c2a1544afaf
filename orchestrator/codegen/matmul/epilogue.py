"""From a tile's sums to C."""

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Reader, offsets_of, store_computed
from orchestrator.codegen.builder.vectors import Vectors, width_of
from orchestrator.codegen.expr import evaluate_all
from orchestrator.ir.expr import argument
from orchestrator.ir.math.functions import ACTIVATIONS
from orchestrator.ir.matmul import Product
from orchestrator.planner.caches import LINE_BYTES
from orchestrator.planner.loop_nest import side_by_side
from orchestrator.planner.tiles import Tile


def finish(
    vectors: Vectors, at: Cursor, product: Product, tile: Tile, values: list[ir.Value]
) -> None:
    """Every load comes before the first store: vectors may overlap, and an addend may be C."""
    results = tile.results()
    if product.alpha != 1:
        values = [vectors.multiply(x, vectors.constant(product.alpha, width_of(x))) for x in values]
    for scale, matrix, _ in product.addends:
        wanted = [offsets_of(matrix, lanes) for lanes in results]
        reader = Reader(vectors, at[matrix], wanted, Idle.CHEAPEST)
        values = [
            _add_scaled(vectors, value, scale, reader.load(offsets))
            for value, offsets in zip(values, wanted, strict=True)
        ]
    if product.activation:
        formula = ACTIVATIONS[product.activation](argument(0), product.dtype)
        spare = 0 if tile.keeps_b else vectors.facts.register_count - len(values)
        together = side_by_side(formula, spare)
        values = evaluate_all(vectors, formula, ([value] for value in values), together)
    places = [offsets_of(product.c, lanes) for lanes in results]
    store_computed(vectors, at[product.c], zip(places, values, strict=True))


def prefetch_result(vectors: Vectors, at: Cursor, product: Product, tile: Tile) -> None:
    line = LINE_BYTES // product.dtype.size
    for row in range(tile.rows):
        for column in range(0, tile.columns, line):
            vectors.prefetch(at[product.c], product.c.offset((row, column, 0)))


def _add_scaled(vectors: Vectors, value: ir.Value, scale: float, addend: ir.Value) -> ir.Value:
    if scale == 1:
        return vectors.add(value, addend)
    return vectors.multiply_add(addend, vectors.constant(scale, width_of(addend)), value)
