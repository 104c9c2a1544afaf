"""The host's copy of a kernel's operand.

A long stride can leave gigabytes of padding, so such an operand is stored without it, and the
driver puts each row in its place.
"""

import math
import mmap
from dataclasses import replace

import numpy as np

from orchestrator.kernels.operand import Operand
from orchestrator.reference.kernels import Array
from orchestrator.verify.cases import operands
from orchestrator.verify.cases.operands import POISON, Placement
from orchestrator.verify.driver.protocol import DriverBuffer, Report, StridedLayout

_LITTLE_PADDING = 1 << 12
"""Up to this many elements of padding are simply stored and sent with the rest."""


class OperandMemory:
    """One operand's data, at first zeros. Write the values to `elements`, then call `finish`."""

    def __init__(self, operand: Operand) -> None:
        self._given, self._poison = operand, POISON[operand.dtype]
        self._layout: StridedLayout | None = None
        self.operand = operand
        """The operand as it lies in `array`, which may be without its padding."""
        if not operand.is_read and not operand.is_written:
            # The kernel may not touch it at all, so it needs no memory.
            self.operand = replace(operand, shape=(0,), strides=(1,))
        elif operand.extent > math.prod(n for _, n, _ in _axes(operand)) + _LITTLE_PADDING:
            self.operand, self._layout = _without_padding(operand)
        self.array: Array = np.zeros(self.operand.extent, operand.dtype.numpy_name)

    @property
    def elements(self) -> Array:
        return operands.elements(self.array, self.operand)

    def finish(self) -> None:
        """Fills the padding with poison, or the whole operand if it must not be read."""
        is_poison = np.ones(self.array.size, bool)
        if self.operand.is_read:
            operands.distinct(operands.elements(is_poison, self.operand))[...] = False
        bits = f"<u{self.array.itemsize}"
        np.copyto(self.array.view(bits), np.frombuffer(self._poison, bits), where=is_poison)
        if self._layout and self.operand.is_read and _may_overlap(self._layout):
            self._agree_where_lines_overlap()

    def _agree_where_lines_overlap(self) -> None:
        """Gives the same value to all elements that will share an address in the driver.

        It writes the elements to their real places and reads them back.
        """
        # Only the pages that are written take memory.
        pages = mmap.mmap(-1, self._given.extent * self.array.itemsize)
        real = operands.elements(np.frombuffer(pages, self.array.dtype), self._given)
        operands.distinct(real)[...] = operands.distinct(self.elements)
        operands.distinct(self.elements)[...] = operands.distinct(real)

    def buffer(self, placement: Placement) -> DriverBuffer:
        offset = placement.offset(self.array.itemsize)
        content = self.array.view(np.uint8).data
        return DriverBuffer(self.operand.name, content, self._poison, offset, self._layout)

    def after(self, report: Report) -> Array:
        """The content of `array` after the call."""
        return np.frombuffer(report.contents[self.operand.name], self.array.dtype)

    def forbidden_change(self, after: Array, writes: bool) -> str | None:
        place = operands.first_change(self.operand, self.array, after, writes)
        if place is None:
            return None
        if self._layout:
            place = self._layout.place_of(place * after.itemsize) // after.itemsize
        return operands.describe_change(self.operand.name, place, in_padding=writes)


def _axes(operand: Operand) -> list[tuple[int, int, int]]:
    """The stride, length and index of each axis that changes the address, sorted by stride."""
    every = zip(operand.strides, operand.shape, range(len(operand.shape)), strict=True)
    return sorted((stride, length, axis) for stride, length, axis in every if stride and length > 1)


def _without_padding(operand: Operand) -> tuple[Operand, StridedLayout]:
    """The operand with tight strides, and the layout with which the driver restores the padding.

    Only a gemm's matrices have padding, so there are contiguous lines and at most two more axes.
    """
    strides, count = [0] * len(operand.shape), 1
    line_bytes = element_bytes = operand.dtype.size
    repeats: list[int] = []
    for stride, length, axis in _axes(operand):
        strides[axis] = count
        count *= length
        if not repeats and stride * element_bytes == line_bytes:
            line_bytes *= length
        else:
            repeats += [length, stride * element_bytes]
    return replace(operand, strides=tuple(strides)), StridedLayout(line_bytes, *repeats)


def _may_overlap(layout: StridedLayout) -> bool:
    """Whether lines can share elements, as batches do that are windows on one signal."""
    group_bytes = (layout.lines - 1) * layout.line_step + layout.line_bytes
    return layout.line_step < layout.line_bytes or 0 < layout.group_step < group_bytes
