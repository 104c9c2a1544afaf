"""Emits the loop over a stream's passes, and the tables that its functions read.

while frames are left                           pass
  count = the largest size of pass that fits
  copy the inputs' frames to their rows         pass.read
  make the calls
  copy the results' rows to the outputs         pass.write
  move each ring's position on                  pass.rings
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.codegen.stream.signals import TABLE_ENTRY, moved_in_ring
from orchestrator.ir.frames import SPAN, Column, FrameComputation, columns_of
from orchestrator.planner.frames import PassSizes
from orchestrator.program.buffers import Address, Argument
from orchestrator.program.schedule import FrameCall, FrameLoop, RingPlace, Transfer

_BYTE = ir.IntType(8)


def table_row(call: FrameCall, offset_of: Callable[[Address], int]) -> list[int]:
    assert isinstance(call.computation, FrameComputation)
    signals, entries = call.computation.signals, {}
    for signal, address, access in zip(signals, call.arguments, call.rings, strict=True):
        entries[signal, Column.OFFSET] = offset_of(address)
        if access:
            entries[signal, Column.POSITION] = access.ring.position
            entries[signal, Column.LENGTH] = access.ring.length
            entries[signal, Column.DELAY] = access.delay
            entries[signal, Column.DILATION] = access.dilation
    return [entries[each] for each in columns_of(signals)]


def define_table(module: ir.Module, entries: Sequence[int]) -> ir.Value:
    """Equal tables, such as those of a call and of its reset, are stored once."""
    content = np.array(entries, "<u4").tobytes()
    symbol = f"orch.table{hashlib.sha256(content).hexdigest()[:16]}"
    return module.globals.get(symbol) or llvm.Bytes(module, symbol, content, 4)


class PassEmitter:
    def __init__(
        self, flow: ControlFlow, sizes: PassSizes, pointer: Callable[[Address], ir.Value]
    ) -> None:
        self._flow, self._builder = flow, flow.builder
        self._sizes, self._pointer = sizes, pointer

    @contextmanager
    def passes(self, loop: FrameLoop, frames: ir.Value, state: ir.Value) -> Iterator[ir.Value]:
        """Gives the frames of each pass, to a body that makes the calls."""
        flow, builder, left = self._flow, self._builder, [frames]
        if loop.frames == 1 and not loop.rings:
            yield frames
            return
        has_frames = builder.icmp_unsigned("!=", frames, flow.index(0))
        with flow.when("passes", has_frames, []), flow.until_zero("pass", left, []):
            count = self._count(left[0])
            for transfer in loop.inputs:
                self._transfer(transfer, frames, left[0], count, is_input=True)
            yield count
            for transfer in loop.outputs:
                self._transfer(transfer, frames, left[0], count, is_input=False)
            if loop.rings:
                self._move_on(loop.rings, state, count)
            left[0] = builder.sub(left[0], count)

    def _count(self, left: ir.Value) -> ir.Value:
        count = left
        for vectors in reversed(self._sizes.vectors):
            size = self._flow.index(vectors * self._sizes.lanes)
            count = self._builder.select(self._builder.icmp_unsigned(">=", left, size), size, count)
        return count

    def _transfer(
        self, transfer: Transfer, frames: ir.Value, left: ir.Value, count: ir.Value, is_input: bool
    ) -> None:
        flow, builder, index = self._flow, self._builder, self._flow.index
        element, inner = llvm.element_type(transfer.dtype), transfer.inner

        def skip(pointer: ir.Value, skipped: ir.Value) -> ir.Value:
            return builder.gep(pointer, [builder.mul(skipped, index(inner))], source_etype=element)

        tensor = self._pointer(Address(Argument(transfer.position), 0))
        outer = [skip(tensor, builder.sub(frames, left)), self._pointer(transfer.rows)]
        name = "pass.read" if is_input else "pass.write"
        with flow.repeat(f"{name}.outer", transfer.outer, outer):
            row = list(outer)
            with flow.repeat(f"{name}.inner", inner, row):
                self._copy_row(name, transfer, row[0], row[1], count, is_input)
                row[:] = [flow.advance(row[0], element, 1), flow.advance(row[1], element, SPAN)]
            outer[:] = [skip(outer[0], frames), row[1]]

    def _copy_row(
        self,
        name: str,
        transfer: Transfer,
        tensor: ir.Value,
        row: ir.Value,
        count: ir.Value,
        is_input: bool,
    ) -> None:
        flow, builder, lanes = self._flow, self._builder, self._sizes.lanes
        element, size = llvm.element_type(transfer.dtype), transfer.dtype.size
        left, carried = [count], [tensor, row]

        def copy(width: int) -> None:
            source, target = carried if is_input else carried[::-1]
            kind = ir.VectorType(element, width) if width > 1 else element
            builder.store(builder.load(source, align=size, typ=kind), target, align=size)
            steps = (width * transfer.inner, width)
            carried[:] = [flow.advance(p, element, n) for p, n in zip(carried, steps, strict=True)]

        if is_input and lanes > 1:
            # The idle lanes of a short pass get its first frame.
            first = builder.load(tensor, align=size, typ=element)
            vector = ir.VectorType(element, lanes)(ir.Undefined)
            vector = builder.insert_element(vector, first, TABLE_ENTRY(0))
            builder.store(llvm.shuffle(builder, vector, vector, [0] * lanes), row, align=size)
        if transfer.inner == 1 and lanes > 1:
            with flow.while_fits(f"{name}.vectors", lanes, left, carried):
                copy(lanes)
        with flow.while_fits(name, 1, left, carried):
            copy(1)

    def _move_on(self, rings: Sequence[RingPlace], state: ir.Value, count: ir.Value) -> None:
        flow, builder = self._flow, self._builder
        lengths = define_table(builder.module, [each.length for each in rings])
        # The positions lie side by side.
        carried = [flow.advance(state, _BYTE, rings[0].position), lengths]
        step = builder.trunc(count, TABLE_ENTRY)
        with flow.repeat("pass.rings", len(rings), carried):
            position, length = (builder.load(each, typ=TABLE_ENTRY) for each in carried)
            builder.store(moved_in_ring(builder, position, step, length), carried[0])
            carried[:] = [flow.advance(each, TABLE_ENTRY, 1) for each in carried]
