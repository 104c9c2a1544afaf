"""The loop along K for one tile of any kind.

    accumulators = 0, or an addend, or the first step if it is peeled
    for each run of a convolution's window, or once for all of K:    matmul.tap0, ...
        repeat (its terms) // (those in one iteration) times:        matmul.k
            `tile.k_steps` steps, written out
            advance the pointers to A and B
        the steps for the terms that are left, written out
    add up the sets of accumulators, if `tile.k_split` made several
    add up the lanes, if several worked on one element

docs/architecture.md explains it over a diagram.
"""

from collections.abc import Iterator

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Loader
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.matmul.grouped_steps import GroupedSteps
from orchestrator.codegen.matmul.prefetch import Prefetcher
from orchestrator.codegen.matmul.steps import Accumulators, Steps
from orchestrator.ir.matmul import Axis, Matmul, Matrix, Window
from orchestrator.ir.strides import Access
from orchestrator.planner.spans import Span
from orchestrator.planner.tiles.base import Tile
from orchestrator.planner.tiles.dot_product import DotProductTile


def sum_along_k(
    vectors: VectorBuilder,
    corner: Cursor,
    matmul: Matmul,
    tile: Tile,
    kept_b: Loader | None,
    addend: list[ir.Value] | None,
    prefetcher: Prefetcher,
) -> Iterator[ir.Value]:
    """The sums over all of K: one vector for each of `tile.results()`. For a peeled tile it yields
    each right after its last multiply-add, so that the caller's stores come among those."""
    if matmul.k == 0:
        for lanes in tile.results():
            yield vectors.constant(0, vectors.computed_width(len(lanes)))
        return
    if isinstance(tile, DotProductTile):
        steps: Steps = GroupedSteps(vectors, matmul, tile)
    else:
        steps = Steps(vectors, matmul, tile, kept_b)
    pointers: dict[Access, ir.Value] = {steps.a: corner[matmul.a], steps.b: corner[matmul.b]}
    if not vectors.facts.vector_loads_have_offsets:
        # LLVM would compute all of B's addresses ahead of the loop over rows, and spill them.
        pointers = {matrix: corner.flow.anchored(each) for matrix, each in pointers.items()}
    start, accumulators = steps.begin(Cursor(corner.flow, pointers), addend)
    run = tile.run(matmul)
    terms_before, iterations, terms_after = tile.k_loop(run)
    for at in loops_over_taps(start, matmul.window if run < matmul.k else None, accumulators):
        if terms_before:
            steps.emit(at, terms_before, accumulators)
            at = at.moved(Axis.K, terms_before)
        if iterations:
            at = _loop_along_run(steps, at, tile, iterations, accumulators, prefetcher)
        if tile.is_peeled:
            yield from steps.emit_lazily(at, terms_after, accumulators)
            return
        if terms_after:
            steps.emit(at, terms_after, accumulators)
    yield from steps.results(accumulators)


def loops_over_taps(
    start: Cursor, window: Window | None, accumulators: Accumulators
) -> Iterator[Cursor]:
    """The loops over a window's taps. The other factor just goes on along K."""
    if not window:
        yield start
        return
    # Here the axes are those loops.
    accesses = [
        Access(each.name, each.dtype, each.tap_strides(window))
        for each in start.pointers
        if isinstance(each, Matrix)
    ]

    def from_axis(axis: int, at: Cursor) -> Iterator[Cursor]:
        if axis == len(window.taps):
            yield Cursor(at.flow, {m: at[a] for m, a in zip(start.pointers, accesses, strict=True)})
            return
        span = Span(1, window.taps[axis].length)
        for here in at.loop(f"matmul.tap{axis}", axis, span, accumulators):
            yield from from_axis(axis + 1, here)

    yield from from_axis(
        0, Cursor(start.flow, dict(zip(accesses, start.pointers.values(), strict=True)))
    )


def _loop_along_run(
    steps: Steps,
    start: Cursor,
    tile: Tile,
    iterations: int,
    accumulators: Accumulators,
    prefetcher: Prefetcher,
) -> Cursor:
    """Replaces `accumulators`, and returns where the pointers then stand."""
    terms, count = tile.k_steps * tile.step_terms, len(accumulators)
    carried = [*start.pointers.values(), *accumulators, *prefetcher.carried]
    with start.flow.repeat("matmul.k", iterations, carried) as iterations_left:
        a_pointer, b_pointer, *others = carried
        accumulators[:], prefetcher.carried[:] = others[:count], others[count:]
        at = Cursor(start.flow, {steps.a: a_pointer, steps.b: b_pointer})
        # Ahead of the steps: LLVM would sink multiply-adds past its branch, but not loads.
        prefetcher.in_loop_along_k(a_pointer, tile, iterations_left)
        steps.emit(at, terms, accumulators)
        at = at.moved(Axis.K, terms)
        carried[:] = [*at.pointers.values(), *accumulators, *prefetcher.carried]
    return at
