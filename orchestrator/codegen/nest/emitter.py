"""What the emitters of loop nests share: their loops, their loads and their stores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.memory import Idle, Loader, Offsets, store_all, store_computed
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.expr import evaluate_lazily
from orchestrator.codegen.nest.totals import Totals
from orchestrator.ir.strides import Access
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.spans import Span
from orchestrator.planner.vectors import Chunk

_NAME = "nest.i"


class Emitter(ABC):
    """An axis of None is a loop with one iteration."""

    def __init__(self, vectors: VectorBuilder, plan: NestPlan) -> None:
        self.vectors, self.plan, self.nest = vectors, plan, plan.nest
        nest = plan.nest
        if nest.body.operations or nest.reduction == "prod":
            self.idle = Idle.REPEATED
        else:
            self.idle = Idle.CHEAPEST if nest.reduction else Idle.UNDEFINED
        self.only_copies = self.idle is Idle.UNDEFINED

    @abstractmethod
    def emit(self, start: Cursor) -> None:
        """All that lies inside the outer parallel loops."""

    def size(self, axis: int | None) -> int:
        return 1 if axis is None else self.nest.sizes[axis]

    def loops(
        self, start: Cursor, axis: int | None, spans: Sequence[Span]
    ) -> Iterator[tuple[Cursor, int]]:
        """Yields the cursor and the length of each span's piece."""
        if axis is None:
            yield start, 1
        elif axis in self.plan.written_out:
            done = 0
            for span in spans:
                for _ in range(span.count or 0):
                    yield start.moved(axis, done), span.size
                    done += span.size
        else:
            yield from start.pieces(f"{_NAME}{axis}", axis, spans)

    def pieces(
        self, start: Cursor, axis: int, size: int, count: int, totals: Totals | None = None
    ) -> Iterator[Cursor]:
        """One loop over `count` pieces of an axis, through which the totals are carried."""
        if count <= 1 or axis in self.plan.written_out:
            return (start.moved(axis, number * size) for number in range(count))
        carried = totals.carried() if totals else None
        return start.loop(f"{_NAME}{axis}", axis, Span(size, count), carried)

    def points(
        self, start: Cursor, axes: Sequence[int], totals: Totals | None = None
    ) -> Iterator[Cursor]:
        """One element at a time along each of these axes, from the outermost."""
        if not axes:
            yield start
            return
        for at in self.pieces(start, axes[0], 1, self.size(axes[0]), totals):
            yield from self.points(at, axes[1:], totals)

    def offsets(self, access: Access, chunk: Chunk, first: int = 0) -> Offsets:
        axis = self.plan.vector_axis
        stride = 0 if axis is None else access.strides[axis]
        return tuple(None if i is None else first + i * stride for i in chunk.positions())

    def load(self, at: Cursor, access: Access, wanted: list[Offsets]) -> Iterator[ir.Value]:
        """Each load is emitted only when it is asked for."""
        loader = Loader(self.vectors.of_type(access.dtype), at[access], wanted, self.idle)
        return map(loader.load, wanted)

    def evaluate(self, loads: Iterable[Iterable[ir.Value]]) -> Iterator[ir.Value]:
        """The body's values, given the vectors of each input. They too are emitted on demand, so
        that a term need not wait in a register for the others."""
        arguments = zip(*loads, strict=True)
        return evaluate_lazily(self.vectors, self.nest.body, arguments, self.plan.interleaved)

    def terms(self, at: Cursor, chunks: Sequence[Chunk]) -> Iterator[ir.Value]:
        """The body's value for each chunk of the vector axis."""
        return self.evaluate(
            self.load(at, access, [self.offsets(access, chunk) for chunk in chunks])
            for access in self.nest.inputs
        )

    def store(self, at: Cursor, results: list[tuple[Offsets, ir.Value]]) -> None:
        store = store_all if self.only_copies else store_computed
        store(self.vectors, at[self.nest.result], results)

    def store_chunks(self, at: Cursor, chunks: Sequence[Chunk], values: Iterable[ir.Value]) -> None:
        places = [self.offsets(self.nest.result, chunk) for chunk in chunks]
        self.store(at, list(zip(places, values, strict=True)))
