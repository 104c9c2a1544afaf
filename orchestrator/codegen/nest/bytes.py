"""Copies and fills of rows of bytes, in whole vectors or words."""

from collections.abc import Iterator

from llvmlite import ir

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import vector_of
from orchestrator.codegen.nest.emitter import Emitter
from orchestrator.ir.sizes import power_of_two_above, power_of_two_below
from orchestrator.planner.spans import cut

_BYTE = ir.IntType(8)
_SHORTEST_VECTOR_BYTES = 16
"""Fewer go as an integer. LLVM would widen the lanes of such a vector, or take it apart."""
_BYTES_IN_AN_ITERATION = 8
"""Where they must go one by one."""


class ByteMoving(Emitter):
    """The plan's lanes are the bytes of a vector or of a word. Where a word must be aligned, the
    code looks at the pointers, since a caller's bytes may start anywhere."""

    def emit(self, start: Cursor) -> None:
        plan, flow = self.plan, self.vectors.flow
        if plan.width == 1 or not plan.checks_alignment:
            self._move(start, plan.width, plan.vectors)
            return
        builder, low_bits = flow.builder, flow.index(0)
        for access in self.nest.accesses:
            if access.strides[-1]:
                low_bits = builder.or_(low_bits, builder.ptrtoint(start[access], flow.index))
        rest = builder.and_(low_bits, flow.index(plan.width - 1))
        with builder.if_else(builder.icmp_unsigned("==", rest, flow.index(0))) as (aligned, other):
            with aligned:
                self._move(start, plan.width, plan.vectors)
            with other:
                self._move(start, 1, _BYTES_IN_AN_ITERATION)

    def _move(self, start: Cursor, width: int, count: int) -> None:
        """In pieces of `width` bytes, and `count` of those in an iteration."""
        (source,), axis = self.nest.inputs, self.plan.vector_axis
        vectors, builder = self.vectors, self.vectors.builder
        fill = None if source.strides[-1] else vectors.load(start[source], 0, 1)
        repeated = {} if fill is None else self._repeated(fill, width)
        done = 0
        for at, length in self.loops(start, axis, cut(self.size(axis), width * count)):
            for offset, size in self._pieces(length, width, done):
                alignment = size if self.plan.checks_alignment else 1
                if fill is None:
                    address = vectors.address(at[source], offset)
                    value = builder.load(address, align=alignment, typ=_piece_type(size))
                else:
                    value = repeated[size]
                builder.store(value, vectors.address(at[self.nest.result], offset), align=alignment)
            done += length

    def _pieces(self, length: int, width: int, before: int) -> Iterator[tuple[int, int]]:
        """The start and size of each. At least `before` bytes precede them."""
        may_overlap = not (self.nest.is_in_place or self.plan.checks_alignment)
        done = 0
        while rest := length - done:
            size = min(width, power_of_two_below(rest))
            if may_overlap and size < rest < width and power_of_two_above(rest) <= before + length:
                size = power_of_two_above(rest)
                done = length - size
            yield done, size
            done += size

    def _repeated(self, byte: ir.Value, width: int) -> dict[int, ir.Value]:
        """The byte all over a piece of each size. LLVM drops those that are not used."""
        builder, sizes = self.vectors.builder, [1 << n for n in range(width.bit_length())]
        short = [size for size in sizes if size < _SHORTEST_VECTOR_BYTES]
        word = _piece_type(short[-1])
        spread = builder.mul(builder.zext(byte, word), word(int.from_bytes(b"\1" * short[-1])))
        pieces = {size: builder.trunc(spread, _piece_type(size)) for size in short}
        return pieces | {n: self.vectors.shuffle(byte, None, [0] * n) for n in sizes[len(short) :]}


def _piece_type(size: int) -> ir.Type:
    return ir.IntType(8 * size) if size < _SHORTEST_VECTOR_BYTES else vector_of(_BYTE, size)
