"""Undoes the 128 that was added to each element of an unsigned B. See `int8.unsigned_weights`."""

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, WideningLoader
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.matmul.tile import loops_over_taps
from orchestrator.ir.matmul import Axis, Matmul
from orchestrator.planner.spans import cut

_TERMS_IN_AN_ITERATION = 16


def correction_of_row(vectors: VectorBuilder, start: Cursor, matmul: Matmul) -> ir.Value:
    """What each sum of the one row starts from: -128 times the sum of that row of A."""
    a, total = matmul.a, [vectors.constant(0, 1)]
    spans = cut(matmul.run, _TERMS_IN_AN_ITERATION)
    for run in loops_over_taps(Cursor(start.flow, {a: start[a]}), matmul.window, total):
        for at, terms in run.pieces("matmul.row_sum", Axis.K, spans, total):
            wanted = [(k * a.k,) for k in range(terms)]
            loader = WideningLoader(vectors.of_type(a.dtype), at[a], wanted, Idle.UNDEFINED)
            for offsets in wanted:
                total[0] = vectors.add(total[0], loader.load(offsets))
    return vectors.multiply(total[0], vectors.constant(-128, 1))
