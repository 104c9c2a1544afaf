"""Where each matrix's pointer stands, and the loops that move them together."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from llvmlite import ir

from orchestrator.codegen.builder.vectors import Vectors
from orchestrator.ir.matmul import RUNTIME, Axis, Matrix
from orchestrator.planner.plan import Span

Cursor = Mapping[Matrix, ir.Value]
_Item = TypeVar("_Item")


def moved(vectors: Vectors, at: Cursor, axis: Axis, distance: int) -> Cursor:
    return {
        matrix: vectors.address(pointer, matrix.stride(axis) * distance)
        for matrix, pointer in at.items()
    }


def walk(
    vectors: Vectors, at: Cursor, axis: Axis, pieces: Iterable[tuple[Span, _Item]]
) -> Iterator[tuple[Cursor, _Item]]:
    """Emits a loop for each span, one after the other along `axis`. What the caller emits on
    receiving a cursor is that loop's body."""
    flow = vectors.flow
    moving = [matrix for matrix in at if matrix.stride(axis)]
    pointers = [at[matrix] for matrix in moving]
    left: list[ir.Value] = []
    for span, item in pieces:
        if span.count is None:
            left = left or [flow.number(RUNTIME)]
            loop = flow.while_fits(span.size, left, pointers)
        elif span.overlap:
            left = [flow.number(span.count * span.size - span.overlap)]
            loop = flow.until(left, pointers)
        else:
            loop = flow.repeat(span.count, pointers)
        with loop:
            here = dict(zip(moving, pointers, strict=True))
            yield {**at, **here}, item
            if span.overlap:
                pointers[:] = _step_within(vectors, here, axis, span.size, left)
            else:
                pointers[:] = moved(vectors, here, axis, span.size).values()


def each(vectors: Vectors, at: Cursor, axis: Axis, span: Span) -> Iterator[Cursor]:
    return (here for here, _ in walk(vectors, at, axis, [(span, None)]))


def _step_within(
    vectors: Vectors, at: Cursor, axis: Axis, size: int, left: list[ir.Value]
) -> list[ir.Value]:
    """Moves by `size`, or by less if the next piece would then pass the end; by 0 at the end."""
    builder, number = vectors.builder, vectors.flow.number
    beyond = builder.sub(left[0], number(size))
    step = builder.select(builder.icmp_unsigned("<", beyond, number(size)), beyond, number(size))
    left[0] = builder.select(
        builder.icmp_unsigned("==", step, number(0)), step, builder.sub(left[0], step)
    )
    return [
        builder.gep(
            pointer, [builder.mul(step, number(matrix.stride(axis)))], source_etype=vectors.element
        )
        for matrix, pointer in at.items()
    ]
