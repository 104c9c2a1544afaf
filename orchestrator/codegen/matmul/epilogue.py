"""From a tile's sums to C: the scale, the addends, the epilogue and the stores."""

from collections.abc import Iterator

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Loader, offsets_of, store_computed
from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.codegen.expr import evaluate_each
from orchestrator.ir.matmul import Epilogue, Matmul, Matrix
from orchestrator.planner.loop_nest import most_interleaved
from orchestrator.planner.tiles.base import Tile


def finish_tile(
    vectors: VectorBuilder, corner: Cursor, matmul: Matmul, tile: Tile, sums: list[ir.Value]
) -> None:
    """Every load comes before the first store, since vectors may overlap and an addend may be C."""
    values = sums
    if matmul.alpha != 1:
        values = [vectors.multiply(x, vectors.constant(matmul.alpha, width_of(x))) for x in values]
    for scale, matrix, _ in matmul.addends:
        addends = _load_like_c(vectors, corner, matrix, tile, Idle.CHEAPEST)
        values = [_add_scaled(vectors, x, scale, y) for x, y in zip(values, addends, strict=True)]
    if matmul.epilogue:
        values = _apply_epilogue(vectors, corner, matmul.epilogue, tile, values)
    places = [offsets_of(matmul.c, lanes) for lanes in tile.results()]
    results = zip(places, values, strict=True)
    store_computed(vectors.of_type(matmul.c.dtype), corner[matmul.c], results)


def _apply_epilogue(
    vectors: VectorBuilder, corner: Cursor, epilogue: Epilogue, tile: Tile, sums: list[ir.Value]
) -> list[ir.Value]:
    if not epilogue.cannot_raise_exceptions:
        # An idle lane holds any number, such as a 0 to divide by. So it copies a real result.
        sums = [
            vectors.fill_idle_lanes(value, [point is None for point in lanes])
            for value, lanes in zip(sums, tile.results(), strict=True)
        ]
    inputs = [_load_like_c(vectors, corner, each, tile, Idle.REPEATED) for each in epilogue.inputs]
    free_registers = 0 if tile.keeps_b else vectors.facts.register_count - len(sums)
    interleaved = most_interleaved(epilogue.function, free_registers)
    return evaluate_each(vectors, epilogue.function, zip(sums, *inputs, strict=True), interleaved)


def _load_like_c(
    vectors: VectorBuilder, corner: Cursor, matrix: Matrix, tile: Tile, idle: Idle
) -> Iterator[ir.Value]:
    """A vector for each of the tile's results. Each load is emitted only when it is asked for."""
    wanted = [offsets_of(matrix, lanes) for lanes in tile.results()]
    return map(Loader(vectors.of_type(matrix.dtype), corner[matrix], wanted, idle).load, wanted)


def _add_scaled(
    vectors: VectorBuilder, value: ir.Value, scale: float, addend: ir.Value
) -> ir.Value:
    if scale == 1:
        return vectors.add(value, addend)
    return vectors.multiply_add(addend, vectors.constant(scale, width_of(addend)), value)
