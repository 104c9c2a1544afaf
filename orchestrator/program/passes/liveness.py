"""Finds which bytes of each temporary are live at each moment.

A moment is a call, or a whole loop. A byte is live from the first moment that uses it to the last.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.strides import Access, Layout, Shape
from orchestrator.program.buffers import Buffer, Temporary
from orchestrator.program.schedule import Body, Call, FrameLoop, calls_of

_Moment = list[tuple[Temporary, range]]
"""The bytes that are used together."""


class Phase(NamedTuple):
    """From the moment `first` to the moment `last`, these bytes of a temporary are live."""

    first: int
    last: int
    live: range


def used_whole(buffers: Iterable[Buffer]) -> _Moment:
    return [(each, range(each.size)) for each in buffers if isinstance(each, Temporary)]


def moments_of(body: Body) -> Iterator[_Moment]:
    """A loop counts as one moment, since each iteration needs what the ones before have read."""
    for each in body:
        if isinstance(each, Call):
            yield used_by(each)
            continue
        addresses = [address for call in calls_of((each,)) for address in call.arguments]
        if isinstance(each, FrameLoop):
            addresses += [transfer.rows for transfer in (*each.inputs, *each.outputs)]
        yield used_whole(address.buffer for address in addresses)


def used_by(call: Call) -> _Moment:
    """In the order of its arguments. Where strides do not tell, all of a temporary is used."""
    work, reaches = call.computation, list[range | None]()
    if isinstance(work, LoopNest):
        reaches = [_reach(each, work.sizes) for each in work.accesses]
        if work.index:
            reaches[0] = None
    elif isinstance(work, Matmul):
        sizes = (*work.batch, work.m, work.n, work.k)
        by_name = {each.name: _reach(each, sizes) for each in work.matrices if not each.window}
        reaches = [by_name.get(name) for name in work.parameters]
    return [
        (buffer, moved(reach, offset) if reach else range(buffer.size))
        for (buffer, offset, _), reach in zip(
            call.arguments, reaches or [None] * len(call.arguments), strict=True
        )
        if isinstance(buffer, Temporary)
    ]


def _reach(access: Access, sizes: Shape) -> range:
    """The bytes from its lowest element to its highest, counted from its pointer."""
    below = sum(min(0, (n - 1) * step) for n, step in zip(sizes, access.strides, strict=True))
    extent = Layout(sizes, tuple(map(abs, access.strides))).extent
    return moved(range(extent * access.dtype.size), below * access.dtype.size)


def moved(part: range, distance: int) -> range:
    return range(part.start + distance, part.stop + distance)


def _hull(a: range, b: range) -> range:
    return range(min(a.start, b.start), max(a.stop, b.stop))


def shared(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def live_phases(moments: Iterable[_Moment]) -> dict[Temporary, list[Phase]]:
    """In the order of their first use."""
    uses: dict[Temporary, list[tuple[int, range]]] = defaultdict(list)
    for index, moment in enumerate(moments):
        for temporary, part in moment:
            uses[temporary].append((index, part))
    return {temporary: _phases_of(each) for temporary, each in uses.items()}


def _phases_of(uses: Sequence[tuple[int, range]]) -> list[Phase]:
    """At each use and between two, those bytes are live that are used both before and after."""
    moments, parts = zip(*uses, strict=True)
    so_far = list(accumulate(parts, _hull))
    from_then_on = list(accumulate(reversed(parts), _hull))[::-1]
    stages = [
        Phase(moments[before], moments[after], shared(so_far[before], from_then_on[after]))
        for before in range(len(uses))
        for after in range(before, min(before + 2, len(uses)))
    ]
    runs = (list(run) for live, run in groupby(stages, lambda each: each.live) if live)
    return [run[0]._replace(last=run[-1].last) for run in runs]
