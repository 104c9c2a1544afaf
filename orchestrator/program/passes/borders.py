"""Lays out a padded tensor, and cuts its border into the few parts that calls fill.

Where only windows read it, the border after one row is also the border before the next:

    . . . . .
    . a b c      The first dot of each row ends the row above.
    . d e f
    . . . . .    In memory, the dots are one run at each end, and a gap between any two rows.
"""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.ir.strides import Layout, merge_axes
from orchestrator.program.buffers import Address, Temporary, View, temporary_for
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Pad, Range, Windows


def padded_temporary(pad: Pad, lowered: Lowered) -> View:
    if pad in lowered.outputs or not all(isinstance(each, Windows) for each in lowered.users[pad]):
        return temporary_for(pad)
    strides = [1]
    for size, widths in zip(pad.shape[:0:-1], pad.widths[:0:-1], strict=True):
        strides.insert(0, strides[0] * (size - min(widths)))
    layout = Layout(pad.shape, tuple(strides))
    buffer = Temporary(layout.extent * pad.dtype.size)
    return View(pad.shape, layout.strides, pad.dtype, Address(buffer, 0))


def inside(pad: Pad) -> list[Range]:
    return [
        Range(before, 1, size)
        for (before, _), size in zip(pad.widths, pad.operands[0].shape, strict=True)
    ]


def borders(pad: Pad, whole: View) -> Iterator[View]:
    buffer, strides = whole.address.buffer, list(filter(None, whole.strides))
    is_alone = isinstance(buffer, Temporary) and buffer.size == whole.extent * whole.dtype.size
    if is_alone and strides == sorted(strides, reverse=True):
        return _gaps(whole, whole.sliced(inside(pad)))
    return _boxes(pad, whole)


def _gaps(whole: View, middle: View) -> Iterator[View]:
    """The memory that `middle` leaves out: between its parts along each axis, and at the ends."""

    def runs(start: int, outer: Layout, length: int) -> View:
        address = whole.address.plus(start * whole.dtype.size)
        return replace(
            whole, shape=(*outer.shape, length), strides=(*outer.strides, 1), address=address
        )

    head = (middle.address.offset - whole.address.offset) // whole.dtype.size
    (merged,) = merge_axes([middle])
    for axis, (size, stride) in enumerate(zip(merged.shape, merged.strides, strict=True)):
        part = Layout(merged.shape[axis + 1 :], merged.strides[axis + 1 :]).extent
        if stride > part:
            outer = Layout((*merged.shape[:axis], size - 1), merged.strides[: axis + 1])
            yield runs(head + part, outer, stride - part)
    end = head + middle.extent
    ends = [(start, length) for start, length in ((0, head), (end, whole.extent - end)) if length]
    if head and head == whole.extent - end:
        yield runs(0, Layout((2,), (end,)), head)
    else:
        yield from (runs(start, Layout((), ()), length) for start, length in ends)


def _boxes(pad: Pad, whole: View) -> Iterator[View]:
    """The border as disjoint boxes, two for each axis."""
    ranges = [Range(0, 1, size) for size in pad.shape]
    for axis, middle in enumerate(inside(pad)):
        before, after = pad.widths[axis]
        for start, length in ((0, before), (before + middle.length, after)):
            if length:
                yield whole.sliced([*ranges[:axis], Range(start, 1, length), *ranges[axis + 1 :]])
        ranges[axis] = middle
