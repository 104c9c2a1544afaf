"""Finds a signal's frames in memory, given its function's row of the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder, vector_of, width_of
from orchestrator.ir.frames import RING_MARGIN, SPAN, Column, Form, Memory, Signal, columns_of

TABLE_ENTRY = ir.IntType(32)
PARAMETERS = ("row", *Memory, "frames")
"""Of each of a stream's functions."""
_BYTE = ir.IntType(8)


@dataclass(frozen=True)
class RowPointer:
    """Points at a frame of one of a signal's rows, or at an element of a uniform one."""

    vectors: VectorBuilder
    """Of the signal's type."""
    pointer: ir.Value
    pitch: ir.Value | int
    """The elements from one row to the next."""

    def down(self, rows: ir.Value | int) -> "RowPointer":
        flow, builder = self.vectors.flow, self.vectors.builder
        if isinstance(rows, int) and rows == 0:
            return self
        if isinstance(rows, int) and isinstance(self.pitch, int):
            return self.along(rows * self.pitch)
        factors = (flow.index(n) if isinstance(n, int) else n for n in (rows, self.pitch))
        return self.along(builder.mul(*factors))

    def along(self, elements: ir.Value | int) -> "RowPointer":
        if isinstance(elements, int):
            return replace(self, pointer=self.vectors.address(self.pointer, elements))
        element = self.vectors.element
        return replace(
            self, pointer=self.vectors.builder.gep(self.pointer, [elements], source_etype=element)
        )

    def load(self, offset: int, width: int) -> ir.Value:
        if not self.vectors.facts.multiplies_by_lane:
            # LLVM would move neighbouring loads together, and spill what they displace.
            self.vectors.flow.barrier()
        return self.vectors.load(self.pointer, offset, width)

    def broadcast(self, offset: int, width: int) -> ir.Value:
        return self.vectors.shuffle(self.load(offset, 1), None, [0] * width)

    def store(self, value: ir.Value, offset: int) -> None:
        self.vectors.store(value, self.pointer, offset)


class Table:
    """Each entry is loaded where it is needed, so that it holds no register in between."""

    def __init__(
        self, vectors: VectorBuilder, arguments: Mapping[str, ir.Value], signals: Sequence[Signal]
    ) -> None:
        self._vectors, self._arguments = vectors, arguments
        self._flow, self._builder = vectors.flow, vectors.builder
        self._columns = {each: number for number, each in enumerate(columns_of(signals))}
        self.frames = arguments["frames"]

    def entry(self, signal: Signal, column: Column) -> ir.Value:
        row = self._arguments["row"]
        return self._load(self._flow.advance(row, TABLE_ENTRY, self._columns[signal, column]))

    def start(self, signal: Signal) -> RowPointer:
        """Of its first row. In a ring, that is position 0."""
        pointer = self._within(signal.memory, self.entry(signal, Column.OFFSET))
        pitch = 1 if signal.form is Form.UNIFORM else SPAN
        if signal.form is Form.RING:
            pitch = self._builder.add(
                self.entry(signal, Column.LENGTH), self._flow.index(RING_MARGIN)
            )
        return RowPointer(self._vectors.of_type(signal.dtype), pointer, pitch)

    def first_frame(self, signal: Signal) -> RowPointer:
        """The first that the pass reads in its first row."""
        start = self.start(signal)
        return start.along(self.oldest_tap(signal)) if signal.form is Form.RING else start

    def destinations(self, signal: Signal) -> list[RowPointer]:
        """Where the pass writes its first row. For a ring there are two, which are the same unless
        the pass is near an end: storing twice costs less than a branch that is hard to predict."""
        start, builder, index = self.start(signal), self._builder, self._flow.index
        if signal.form is not Form.RING:
            return [start]
        position, length = self._position(signal), self.entry(signal, Column.LENGTH)
        is_at_start = builder.icmp_signed("<", position, index(SPAN))
        behind = builder.sub(position, length)
        is_at_end = builder.icmp_signed(">", behind, index(-SPAN))
        second = builder.select(is_at_end, behind, position)
        second = builder.select(is_at_start, builder.add(position, length), second)
        return [start.along(position), start.along(second)]

    def oldest_tap(self, signal: Signal) -> ir.Value:
        builder = self._builder
        place = builder.sub(self._position(signal), self.entry(signal, Column.DELAY))
        wrapped = builder.add(place, self.entry(signal, Column.LENGTH))
        return builder.select(builder.icmp_signed("<", place, self._flow.index(0)), wrapped, place)

    def next_tap(self, signal: Signal, place: ir.Value) -> ir.Value:
        step, length = (self.entry(signal, each) for each in (Column.DILATION, Column.LENGTH))
        return moved_in_ring(self._builder, place, step, length)

    def with_real_frames(self, vector: ir.Value) -> ir.Value:
        """Puts the first frame into the idle lanes of a short pass. Whatever is computed there is
        then as safe as for a real frame."""
        if (width := width_of(vector)) == 1:
            return vector
        builder, vectors = self._builder, self._vectors
        count = builder.trunc(self.frames, TABLE_ENTRY)
        lane_numbers = vector_of(TABLE_ENTRY, width)(list(range(width)))
        counts = builder.insert_element(lane_numbers.type(ir.Undefined), count, TABLE_ENTRY(0))
        first = [0] * width
        counts, repeated = (vectors.shuffle(each, each, first) for each in (counts, vector))
        return builder.select(builder.icmp_signed("<", lane_numbers, counts), vector, repeated)

    def _position(self, signal: Signal) -> ir.Value:
        return self._load(self._within(Memory.STATE, self.entry(signal, Column.POSITION)))

    def _within(self, memory: Memory, offset: ir.Value) -> ir.Value:
        return self._builder.gep(self._arguments[memory], [offset], source_etype=_BYTE)

    def _load(self, pointer: ir.Value) -> ir.Value:
        return self._builder.zext(self._builder.load(pointer, typ=TABLE_ENTRY), self._flow.index)


def moved_in_ring(
    builder: ir.IRBuilder, place: ir.Value, step: ir.Value, length: ir.Value
) -> ir.Value:
    moved = builder.add(place, step)
    return builder.select(
        builder.icmp_unsigned("<", moved, length), moved, builder.sub(moved, length)
    )
