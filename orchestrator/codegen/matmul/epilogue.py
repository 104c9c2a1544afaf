"""From a tile's sums to C: the scale, the addends, the epilogue and the stores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Loader, Offsets, offsets_of, store_computed
from orchestrator.codegen.builder.vectors import VectorBuilder, width_of
from orchestrator.codegen.expr import evaluate_each
from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Epilogue, Matmul, Matrix
from orchestrator.planner.loop_nest import most_interleaved
from orchestrator.planner.tiles.base import Lanes, Tile


def load_first_addend(
    vectors: VectorBuilder, corner: Cursor, matmul: Matmul, tile: Tile
) -> tuple[list[ir.Value] | None, Matmul]:
    """What int8's sums can start from, which saves clearing them and an addition. Also returns
    the matmul with only the other addends."""
    if not (matmul.widens and matmul.k and tile.sums_are_results and matmul.addends):
        return None, matmul
    (scale, matrix, _), *others = matmul.addends
    if scale != 1 or matmul.alpha != 1:
        return None, matmul
    loads = _load_like_c(vectors, corner, matrix, tile.results(), Idle.CHEAPEST)
    return list(loads), replace(matmul, addends=tuple(others))


def finish_tile(
    vectors: VectorBuilder, corner: Cursor, matmul: Matmul, tile: Tile, sums: Iterator[ir.Value]
) -> None:
    """`sums` may emit each one's last multiply-add only when it is asked for."""
    results = tile.results()
    places = [offsets_of(matmul.c, lanes) for lanes in results]
    if _may_store_each_at_once(matmul, tile, places):
        for each in zip(places, _linear_part(vectors, corner, matmul, results, sums), strict=True):
            store_computed(vectors.of_type(matmul.c.dtype), corner[matmul.c], [each])
        return
    free_registers = 0 if tile.keeps_b else vectors.facts.register_count - len(results)
    finish_sums(vectors, corner, matmul, results, list(sums), free_registers)


def finish_sums(
    vectors: VectorBuilder,
    corner: Cursor,
    matmul: Matmul,
    results: list[Lanes],
    sums: list[ir.Value],
    free_registers: int,
) -> None:
    """`results` says which elements of C each of the `sums` holds."""
    # Every load comes before the first store, since vectors may overlap and an addend may be C.
    values = list(_linear_part(vectors, corner, matmul, results, sums))
    if matmul.epilogue:
        values = _apply_epilogue(vectors, corner, matmul.epilogue, results, values, free_registers)
    places = [offsets_of(matmul.c, lanes) for lanes in results]
    stored = zip(places, values, strict=True)
    store_computed(vectors.of_type(matmul.c.dtype), corner[matmul.c], stored)


def _may_store_each_at_once(matmul: Matmul, tile: Tile, places: list[Offsets]) -> bool:
    """A burst of stores would leave the multipliers idle. But an addend needs a spare register,
    which only a memory operand does without, and idle lanes need the stores in a certain order."""
    if not tile.is_peeled or matmul.epilogue or matmul.alpha != 1:
        return False
    cells = [offset for offsets in places for offset in offsets]
    if None in cells or matmul.c.n != 1:
        return False
    is_only_old_c = all(each.scale == 1 and each.matrix == matmul.c for each in matmul.addends)
    return not matmul.addends or (is_only_old_c and len(set(cells)) == len(cells))


def _linear_part(
    vectors: VectorBuilder,
    corner: Cursor,
    matmul: Matmul,
    results: list[Lanes],
    sums: Iterable[ir.Value],
) -> Iterator[ir.Value]:
    """Each sum times alpha, plus the addends."""
    addends = [
        (scale, _load_like_c(vectors, corner, matrix, results, Idle.CHEAPEST))
        for scale, matrix, _ in matmul.addends
    ]
    for value in sums:
        if matmul.alpha != 1:
            value = vectors.multiply(value, vectors.constant(matmul.alpha, width_of(value)))
        for scale, loads in addends:
            value = _add_scaled(vectors, value, scale, next(loads))
        yield value


def _apply_epilogue(
    vectors: VectorBuilder,
    corner: Cursor,
    epilogue: Epilogue,
    results: list[Lanes],
    sums: list[ir.Value],
    free_registers: int,
) -> list[ir.Value]:
    if not epilogue.cannot_raise_exceptions:
        # An idle lane holds any number, such as a 0 to divide by. So it copies a real result.
        sums = [
            vectors.fill_idle_lanes(value, [point is None for point in lanes])
            for value, lanes in zip(sums, results, strict=True)
        ]
    if not vectors.dtype.is_float and not vectors.facts.has_conditional_moves:
        # The epilogue branches, and LLVM would put off the later sums until after it has.
        for value in sums:
            vectors.flow.keep_alive(value)
    inputs = [
        _load_like_c(vectors, corner, each, results, Idle.REPEATED) for each in epilogue.inputs
    ]
    arguments: Iterable[Sequence[ir.Value]] = zip(sums, *inputs, strict=True)
    if epilogue.function.float_types and not vectors.dtype.is_float:
        floats = vectors.of_type(DType.F32)
        arguments = ([floats.widen(value) for value in each] for each in arguments)
    interleaved = most_interleaved(epilogue.function, free_registers)
    return evaluate_each(vectors, epilogue.function, arguments, interleaved)


def _load_like_c(
    vectors: VectorBuilder, corner: Cursor, matrix: Matrix, results: list[Lanes], idle: Idle
) -> Iterator[ir.Value]:
    """A vector for each of the results. Each load is emitted only when it is asked for."""
    wanted = [offsets_of(matrix, lanes) for lanes in results]
    return map(Loader(vectors.of_type(matrix.dtype), corner[matrix], wanted, idle).load, wanted)


def _add_scaled(
    vectors: VectorBuilder, value: ir.Value, scale: float, addend: ir.Value
) -> ir.Value:
    if scale == 1:
        return vectors.add(value, addend)
    return vectors.multiply_add(addend, vectors.constant(scale, width_of(addend)), value)
