"""Loops that move a computation's pointers together.

Emitted code has no index variables: each loop advances the pointers themselves. The loops here are
generators that yield once for each loop that they emit. So a Python `for` over one of them reads
like the loop that comes out, and what is emitted in its body is that loop's body.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from llvmlite import ir

from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.codegen.builder.llvm import element_type
from orchestrator.ir.sizes import RUNTIME
from orchestrator.ir.strides import Access
from orchestrator.planner.spans import Span

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Cursor:
    """Where each pointer stands. An axis is an index into the accesses' strides."""

    flow: ControlFlow
    pointers: Mapping[Access, ir.Value]

    def __getitem__(self, access: Access) -> ir.Value:
        return self.pointers[access]

    def moved(self, axis: int, distance: int) -> "Cursor":
        pointers = {
            access: self.flow.advance(
                pointer, element_type(access.dtype), access.strides[axis] * distance
            )
            for access, pointer in self.pointers.items()
        }
        return Cursor(self.flow, pointers)

    def moved_by(self, axis: int, distance: ir.Value) -> "Cursor":
        builder, pointers = self.flow.builder, {}
        for access, pointer in self.pointers.items():
            elements = builder.mul(distance, self.flow.size(access.strides[axis]))
            element = element_type(access.dtype)
            pointers[access] = builder.gep(pointer, [elements], source_etype=element)
        return Cursor(self.flow, pointers)

    def loop(
        self, name: str, axis: int, span: Span, totals: list[ir.Value] | None = None
    ) -> Iterator["Cursor"]:
        """One loop. In its body the caller replaces `totals`, which are carried through it."""
        return (here for here, _ in self.loops(name, axis, [(span, None)], totals))

    def pieces(
        self, name: str, axis: int, spans: Iterable[Span], totals: list[ir.Value] | None = None
    ) -> Iterator[tuple["Cursor", int]]:
        """One loop for each span, as in `loops`. Its body gets the size of the span's pieces."""
        return self.loops(name, axis, [(span, span.size) for span in spans], totals)

    def loops(
        self,
        name: str,
        axis: int,
        spans: Iterable[tuple[Span, _Item]],
        totals: list[ir.Value] | None = None,
        length: ir.Value | None = None,
    ) -> Iterator[tuple["Cursor", _Item]]:
        """One loop for each span, each going on where the one before has stopped. The item that
        came with a span is handed back in its body. Spans without a count share `length`, which
        by default is the run-time count."""
        flow, totals = self.flow, [] if totals is None else totals
        moving = [access for access in self.pointers if access.strides[axis]]
        carried = [*(self[access] for access in moving), *totals]
        remaining: list[ir.Value] = []
        for span, item in spans:
            if span.count is None:
                remaining = remaining or [flow.size(RUNTIME) if length is None else length]
                loop = flow.while_fits(name, span.size, remaining, carried)
            elif span.overlap:
                remaining = [flow.size(span.count * span.size - span.overlap)]
                loop = flow.until_zero(name, remaining, carried)
            else:
                loop = flow.repeat(name, span.count, carried)
            with loop:
                here = Cursor(flow, dict(zip(moving, carried, strict=False)))
                totals[:] = carried[len(moving) :]
                yield Cursor(flow, {**self.pointers, **here.pointers}), item
                if span.overlap:
                    after = here._moved_within(axis, span.size, remaining)
                else:
                    after = here.moved(axis, span.size)
                carried[:] = [*after.pointers.values(), *totals]
            totals[:] = carried[len(moving) :]

    def blocks(
        self, name: str, axis: int, length: int, size: int
    ) -> Iterator[tuple["Cursor", ir.Value]]:
        """One loop over blocks of `size`, of which the last may be shorter. Its body gets the
        block's length, so that it is emitted only once."""
        flow, builder = self.flow, self.flow.builder
        moving = [access for access in self.pointers if access.strides[axis]]
        carried, remaining = [self[access] for access in moving], [flow.size(length)]
        with flow.until_zero(name, remaining, carried):
            here = Cursor(flow, dict(zip(moving, carried, strict=True)))
            is_short = builder.icmp_unsigned("<", remaining[0], flow.size(size))
            taken = builder.select(is_short, remaining[0], flow.size(size))
            yield Cursor(flow, {**self.pointers, **here.pointers}), taken
            remaining[0] = builder.sub(remaining[0], taken)
            carried[:] = here.moved(axis, size).pointers.values()

    def nested_loops(self, name: str, sizes: Mapping[int, int]) -> Iterator["Cursor"]:
        """One element at a time along each of these axes, from the outermost. Each loop is named
        `name` and its axis."""
        if not sizes:
            yield self
            return
        (axis, size), *inner = sizes.items()
        span = Span(1, None if size == RUNTIME else size)
        for here in self.loop(f"{name}{axis}", axis, span):
            yield from here.nested_loops(name, dict(inner))

    def _moved_within(self, axis: int, size: int, remaining: list[ir.Value]) -> "Cursor":
        """Moves by `size`, or by less if the next piece would then pass the end of the axis. After
        the last piece it sets `remaining` to 0, which ends the loop."""
        builder, size_value, zero = self.flow.builder, self.flow.size(size), self.flow.size(0)
        beyond = builder.sub(remaining[0], size_value)
        step = builder.select(builder.icmp_unsigned("<", beyond, size_value), beyond, size_value)
        was_last = builder.icmp_unsigned("==", step, zero)
        remaining[0] = builder.select(was_last, step, builder.sub(remaining[0], step))
        return self.moved_by(axis, step)
