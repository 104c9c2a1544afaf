"""Turns the calls for one frame into those for a pass, and gives rows and rings their places.

A call keeps one of its parallel loops, as its rows. It is repeated for each point of the others,
which costs only rows of the table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.frames import (
    RING_MARGIN,
    SPAN,
    Form,
    FrameComputation,
    FrameRecurrence,
    Memory,
    Signal,
)
from orchestrator.ir.strides import Access, Layout, Shape, merge_axes
from orchestrator.program.buffers import Address, Allocator, Ring, Temporary, View
from orchestrator.program.passes.memory_planning import assign_offsets
from orchestrator.program.schedule import Body, Call, FrameCall, RingAccess, RingPlace, ScanLoop
from orchestrator.program.stream.frame_nests import as_frame_nest

_LINE_FRAMES = 16
"""So many floats fill a cache line."""


class Staging:
    def __init__(
        self,
        lane_type: DType | None,
        body: Body,
        inputs: Sequence[View],
        outputs: Sequence[View],
        uniform: Sequence[View],
        state: Allocator,
    ) -> None:
        """`uniform` has the temporaries that hold the same for all frames."""
        self._lane_type = lane_type
        self._uniform = {each.address.buffer for each in uniform}
        calls = list(_written_out(body))
        moments = [
            [each.address.buffer for each in inputs],
            *([each.buffer for each in call.arguments] for call in calls),
            [each.address.buffer for each in outputs],
        ]
        self._rows = assign_offsets(
            [each for each in moment if each not in self._uniform] for moment in moments
        )
        self._all_rows = Temporary(self._rows.size * SPAN)
        rings = [each for each in dict.fromkeys(chain(*moments)) if isinstance(each, Ring)]
        positions = [state.reserve(DType.I32.size) for _ in rings]
        self._places = {r: _place(r, at, state) for r, at in zip(rings, positions, strict=True)}
        self.rings = tuple(self._places.values())
        self.calls = tuple(each for call in calls for each in self._widened(call))

    def rows_of(self, view: View) -> View:
        """The rows of a whole temporary, with all their frames."""
        return View((view.extent, SPAN), (SPAN, 1), view.dtype, self._in_rows(view.address))

    def _widened(self, call: Call) -> Iterator[FrameCall]:
        work = call.computation
        if isinstance(work, FrameRecurrence):
            signals = tuple(map(self._signal, work.signals, call.arguments))
            work = replace(work.with_signals(signals), lane_type=self._lane_type)
            yield self._call(work, call.arguments, [0] * len(signals), call.steps)
            return
        nest, parallel, addresses = as_frame_nest(call)
        count = len(parallel)
        layouts = merge_axes([Layout(parallel, each.strides[:count]) for each in nest.signals])
        axis = _row_axis(layouts, [self._form(each) for each in addresses], len(nest.terms))
        strides = [
            (0 if axis is None else layout.strides[axis], *each.strides[count:])
            for each, layout in zip(nest.signals, layouts, strict=True)
        ]
        signals = tuple(
            self._signal(Access(each.name, each.dtype, own), address)
            for each, own, address in zip(nest.signals, strides, addresses, strict=True)
        )
        dilations = [max(Ring.split(stride)[0] for stride in own) for own in strides]
        shape: Shape = layouts[0].shape
        rows = 1 if axis is None else shape[axis]
        nest = replace(nest.with_signals(signals), lane_type=self._lane_type, rows=rows)
        for point in np.ndindex(*(1 if at == axis else size for at, size in enumerate(shape))):
            moved = [
                address.plus(signal.dtype.size * sum(map(int.__mul__, point, layout.strides)))
                for address, signal, layout in zip(addresses, signals, layouts, strict=True)
            ]
            yield self._call(nest, moved, dilations, call.steps)

    def _form(self, address: Address) -> Form:
        if isinstance(address.buffer, Ring):
            return Form.RING
        return Form.ROWS if address.buffer in self._rows.offsets else Form.UNIFORM

    def _signal(self, access: Access, address: Address) -> Signal:
        buffer, parts = address.buffer, [Ring.split(each) for each in access.strides]
        memory = Memory.STATE if isinstance(buffer, Ring) else Memory.SCRATCH
        return Signal(
            access.name,
            access.dtype,
            tuple(rows for _, rows in parts),
            self._form(address),
            buffer if isinstance(buffer, Memory) else memory,
            next((loop for loop, (frames, _) in enumerate(parts) if frames), None),
        )

    def _call(
        self,
        work: FrameComputation,
        addresses: Sequence[Address],
        dilations: Sequence[int],
        steps: tuple[int, ...],
    ) -> FrameCall:
        placed: list[Address] = []
        rings: list[RingAccess | None] = []
        for address, dilation in zip(addresses, dilations, strict=True):
            if isinstance(address.buffer, Ring):
                ring, size = self._places[address.buffer], address.buffer.dtype.size
                frame, row = Ring.split(address.offset // size)
                offset = ring.offset + row * (ring.length + RING_MARGIN) * size
                placed.append(Address(Memory.STATE, offset))
                rings.append(RingAccess(ring, address.buffer.history - frame, dilation))
            else:
                placed.append(
                    self._in_rows(address) if self._form(address) is Form.ROWS else address
                )
                rings.append(None)
        return FrameCall(work, tuple(placed), steps, tuple(rings))

    def _in_rows(self, address: Address) -> Address:
        assert isinstance(address.buffer, Temporary)
        return Address(self._all_rows, (self._rows.offsets[address.buffer] + address.offset) * SPAN)


def _written_out(body: Body) -> Iterator[Call]:
    """A recurrence along another axis than time is a loop within each frame."""
    for each in body:
        if isinstance(each, ScanLoop):
            for number in range(each.count):
                for call in each.body:
                    moved = (Address(b, start + number * step) for b, start, step in call.arguments)
                    yield replace(call, arguments=tuple(moved))
        else:
            assert isinstance(each, Call)
            yield each


def _row_axis(layouts: Sequence[Layout], forms: Sequence[Form], terms: int) -> int | None:
    """Best is a loop along which a term's frames stay the same, so that the rows of a tile share
    their loads. One that steps through time cannot be the rows."""

    def merit(axis: int) -> tuple[bool, int]:
        pairs = zip(layouts[:terms], forms, strict=False)
        is_shared = any(form is not Form.UNIFORM and not own.strides[axis] for own, form in pairs)
        return is_shared, layouts[0].shape[axis]

    axes = range(len(layouts[0].shape))
    timeless = [a for a in axes if not any(Ring.split(each.strides[a])[0] for each in layouts)]
    return max(timeless, key=merit, default=None)


def _place(ring: Ring, position: int, state: Allocator) -> RingPlace:
    """Rows lie an odd number of cache lines apart, so that they fall in different sets."""
    length = max(ring.history + SPAN, 2 * SPAN)
    length += (_LINE_FRAMES - length - RING_MARGIN) % (2 * _LINE_FRAMES)
    start = state.reserve((SPAN + ring.rows * (length + RING_MARGIN)) * ring.dtype.size)
    return RingPlace(position, start + SPAN * ring.dtype.size, length, ring.rows, ring.dtype)
