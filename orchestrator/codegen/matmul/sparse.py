"""A product whose A is a constant with many zeros and ones; planner/sparse.py has the terms.

    for each point of the batch loops                     matmul.batch0, ...
        for each few columns                              sparse.n
            for each row of A, written out
                for each element that is not zero, written out
                    add it times that row of B
                apply the epilogue, and store

A symmetric product takes one column at a time, stops at the diagonal, and stores each sum twice.
"""

from collections.abc import Sequence
from contextlib import ExitStack

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Loader, offsets_of
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.matmul.epilogue import finish_sums
from orchestrator.ir.matmul import Axis, Point
from orchestrator.ir.sparsity import Term
from orchestrator.planner.spans import cut
from orchestrator.planner.sparse import SparsePlan
from orchestrator.planner.tiles.base import Lanes, row_lanes
from orchestrator.planner.vectors import cut_exactly

_NEAR_BYTES = 1020
"""The furthest that every instruction set reaches from a pointer in one load."""


def emit_sparse(vectors: VectorBuilder, start: Cursor, plan: SparsePlan) -> None:
    matmul = plan.matmul
    for product in start.nested_loops("matmul.batch", dict(enumerate(matmul.batch))):
        if matmul.is_symmetric:
            _emit_triangle(vectors, product, plan)
            continue
        for top, columns in product.pieces("sparse.n", Axis.N, cut(matmul.n, plan.columns)):
            lines = _Lines(vectors, top, plan, columns)
            for row, terms in enumerate(plan.sparsity.lines):
                finish_sums(vectors, top, matmul, lines.lanes(row), lines.sums(terms), 0)


def _emit_triangle(vectors: VectorBuilder, start: Cursor, plan: SparsePlan) -> None:
    matmul, flow = plan.matmul, vectors.flow
    rows, is_computed = list(enumerate(plan.sparsity.lines)), "<="
    if matmul.is_transposed:  # The user's upper triangle is then the lower one.
        rows, is_computed = rows[::-1], ">="
    with flow.count_up("sparse.n", flow.index(0), flow.index(matmul.n), 1) as column:
        top, mirrored = start.moved_by(Axis.N, column), start.moved_by(Axis.M, column)
        lines = _Lines(vectors, top, plan, 1)
        with ExitStack() as nested:
            for row, terms in rows:
                goes_on = vectors.builder.icmp_unsigned(is_computed, flow.index(row), column)
                nested.enter_context(flow.when("sparse.line", goes_on, []))
                sums = lines.sums(terms)
                finish_sums(vectors, top, matmul, [(Point(row, 0),)], sums, 0)
                finish_sums(vectors, mirrored, matmul, [(Point(0, row),)], sums, 0)


class _Lines:
    """The sums of one iteration."""

    def __init__(self, vectors: VectorBuilder, top: Cursor, plan: SparsePlan, columns: int) -> None:
        self._vectors, self._b, self._keeps_b = vectors, plan.matmul.b, plan.keeps_b
        self._chunks = cut_exactly(columns, plan.width)
        self._numbers = _Reach(vectors, top[plan.matmul.a])
        self._rows_of_b = _Reach(vectors, top[self._b])
        self._kept: dict[int, list[ir.Value]] = {}

    def lanes(self, row: int) -> list[Lanes]:
        return [row_lanes(chunk, row) for chunk in self._chunks]

    def sums(self, terms: Sequence[Term]) -> list[ir.Value]:
        vectors, sums = self._vectors, list[ir.Value | None]([None] * len(self._chunks))
        widths = [vectors.computed_width(chunk.width) for chunk in self._chunks]
        # A one comes first, since the sum can start as a mere copy.
        for term in sorted(terms, key=lambda term: term.slot is not None):
            row = self._row_of_b(term.k)
            if term.slot is None:
                row = list(map(vectors.builder.fneg, row)) if term.is_minus_one else row
                pairs = zip(sums, row, strict=True)
                sums = [x if total is None else vectors.add(total, x) for total, x in pairs]
                continue
            loader = Loader(vectors, self._numbers.at(term.slot), [(0,)], Idle.CHEAPEST)
            factors = [loader.broadcast_from_wider((0,) * n, widths[0]) for n in widths]
            sums = list(map(vectors.accumulate, row, factors, sums))
        pairs = zip(sums, widths, strict=True)
        return [vectors.constant(0, n) if total is None else total for total, n in pairs]

    def _row_of_b(self, k: int) -> list[ir.Value]:
        if k not in self._kept or not self._keeps_b:
            wanted = [offsets_of(self._b, lanes) for lanes in self.lanes(0)]
            pointer = self._rows_of_b.at(k * self._b.k)
            loader = Loader(self._vectors, pointer, wanted, Idle.CHEAPEST)
            self._kept[k] = list(map(loader.load, wanted))
        return self._kept[k]


class _Reach:
    """One pointer, which moves whenever the next load is too far from it. Otherwise LLVM would
    work out every far address ahead of the loop, and spill them."""

    def __init__(self, vectors: VectorBuilder, pointer: ir.Value) -> None:
        self._vectors, self._pointer, self._offset = vectors, pointer, 0

    def at(self, offset: int) -> ir.Value:
        vectors, distance = self._vectors, offset - self._offset
        is_far = abs(distance) * vectors.dtype.size > _NEAR_BYTES
        if is_far and not vectors.facts.has_memory_operands:
            self._pointer = vectors.flow.opaque(vectors.address(self._pointer, distance))
            self._offset, distance = offset, 0
        return vectors.address(self._pointer, distance)
