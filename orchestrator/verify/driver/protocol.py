"""The two streams between the host and driver/driver.c. Every number is 8 bytes, little-endian.

cases    for each case: a header, its calls, its buffers' descriptions, their content (but
         for those that hold nothing but their fill)
results  a greeting, the driver's token and each function's address; then for each case: a
         report, one for each buffer, one for each call that returned and, if all did, the
         buffers' content
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO, NamedTuple

GREETING = b"orchdrv3"
_MAX_BANNER_BYTES = 1 << 16
_AT_END = 2**64 - 1
_MAX_MILLISECONDS = 2**31
_PAGE_BYTES = 4096
_FILL_ELEMENTS = 4096


class StridedLayout(NamedTuple):
    """Where the content of a buffer with much padding goes: in lines, which come in groups.

    The padding is never sent. The driver fills that which is near a line, and looks at it
    afterwards. All distances are in bytes, and multiples of 4.
    """

    line_bytes: int
    lines: int = 1
    line_step: int = 0
    groups: int = 1
    group_step: int = 0

    @property
    def extent(self) -> int:
        return self.place_of(self.groups * self.lines * self.line_bytes - 1) + 1

    def place_of(self, byte_of_content: int) -> int:
        number, within = divmod(byte_of_content, self.line_bytes)
        group, line = divmod(number, self.lines)
        return group * self.group_step + line * self.line_step + within


@dataclass(frozen=True)
class DriverBuffer:
    name: str
    content: bytes | memoryview
    fill: bytes
    """One element. The driver surrounds the buffer with copies of it, up to the guard pages."""
    offset: int | None
    """Bytes after a guard page; None puts the buffer's end flush against one."""
    layout: StridedLayout | None = None

    @property
    def extent(self) -> int:
        """Bytes from the first to the last, padding included."""
        return self.layout.extent if self.layout else len(self.content)

    @property
    def memory_bytes(self) -> int:
        """About what the driver needs for it: the content, and the pages that lines lie in."""
        if not self.layout:
            return len(self.content)
        margins = 2 * _PAGE_BYTES * self.layout.lines * self.layout.groups
        return len(self.content) + min(self.extent, len(self.content) + margins)


class DriverCall(NamedTuple):
    function: int
    arguments: tuple[str | int, ...]
    """The name of a buffer stands for its address."""


@dataclass(frozen=True)
class Case:
    buffers: tuple[DriverBuffer, ...]
    calls: tuple[DriverCall, ...]
    work: int
    """About how many multiply-adds the calls take."""
    stack_bytes: int | None = None
    """What the last call may use."""
    is_exception_free: bool = False
    """Whether the data gives no cause for an invalid or a divide-by-zero exception."""
    is_setup: bool = False
    """Whether later cases depend on it, so that each new run of the driver must repeat it."""


class Ending(IntEnum):
    """Linux's signal numbers, but for the first and the last."""

    RETURNED = 0
    ILLEGAL_INSTRUCTION = 4
    TRAP = 5
    BUS_ERROR = 7
    ARITHMETIC_FAULT = 8
    MEMORY_FAULT = 11
    OUT_OF_TIME = 27
    SKIPPED = 255


class BufferReport(NamedTuple):
    address: int
    stray_write: int
    """The address of a changed byte beside the buffer or between its lines, or 0."""


class CallReport(NamedTuple):
    result: int
    stack_bytes: int
    lost_registers: int
    """Bit 0 is the stack pointer; the others follow the trampoline's order."""
    wrote_callers_frame: int
    exceptions: int
    """Bit 0 is invalid, and bit 1 divide-by-zero. 0 where the CPU or emulator keeps no flags."""


@dataclass(frozen=True)
class Report:
    ending: Ending
    fault_address: int
    stack_pointer: int
    buffers: tuple[BufferReport, ...]
    calls: tuple[CallReport, ...]
    contents: dict[str, bytes]


class BrokenResultsError(Exception):
    """The results end early, or make no sense."""


def write_case(stream: BinaryIO, case: Case, group: int, seconds: float) -> None:
    """After a fault or a hang, the driver skips the rest of that case's `group`."""
    index = {buffer.name: position for position, buffer in enumerate(case.buffers)}
    calls = []
    for call in case.calls:
        calls += [call.function, len(call.arguments)]
        for argument in call.arguments:
            calls += [1, index[argument]] if isinstance(argument, str) else [0, argument]
    milliseconds = min(round(1000 * seconds), _MAX_MILLISECONDS)
    words = [group, milliseconds, case.stack_bytes or 0, len(index), len(case.calls), len(calls)]
    words += calls
    sent = []
    for buffer in case.buffers:
        fill = int.from_bytes((buffer.fill * 8)[:8], "little")
        is_sent = not _is_all_fill(buffer)
        words += [buffer.extent, _AT_END if buffer.offset is None else buffer.offset, fill]
        words += [is_sent, *(buffer.layout or StridedLayout(len(buffer.content)))]
        sent += [buffer.content] if is_sent else []
    stream.write(struct.pack(f"<{len(words)}Q", *words))
    stream.writelines(sent)


def _is_all_fill(buffer: DriverBuffer) -> bool:
    """As results and scratch are. They must start where a copy of the fill does."""
    size, element = len(buffer.content), len(buffer.fill)
    if size % element or (buffer.offset or 0) % element:
        return False
    stretch = buffer.fill * _FILL_ELEMENTS
    starts = range(0, size, len(stretch))
    return all(stretch.startswith(buffer.content[at : at + len(stretch)]) for at in starts)


def read_greeting(stream: BinaryIO, function_count: int) -> tuple[int, tuple[int, ...]]:
    """The token and the addresses. A user's command may have printed something first."""
    start = stream.read(_MAX_BANNER_BYTES).find(GREETING)
    if start < 0:
        raise BrokenResultsError
    stream.seek(start + len(GREETING))
    [token] = _read_words(stream, 1)
    return token, _read_words(stream, function_count)


def read_report(stream: BinaryIO, case: Case) -> Report:
    ending, returned, fault_address, stack_pointer = _read_words(stream, 4)
    has_returned = ending == Ending.RETURNED
    if ending not in tuple(Ending) or returned > len(case.calls):
        raise BrokenResultsError
    if has_returned and returned != len(case.calls):
        raise BrokenResultsError
    return Report(
        Ending(ending),
        fault_address,
        stack_pointer,
        tuple(BufferReport(*_read_words(stream, 2)) for _ in case.buffers),
        tuple(CallReport(*_read_words(stream, 5)) for _ in range(returned)),
        {b.name: _read(stream, len(b.content)) for b in case.buffers if has_returned},
    )


def report_bytes(case: Case) -> int:
    """What `read_report` reads if all calls returned."""
    return 32 + sum(16 + len(buffer.content) for buffer in case.buffers) + 40 * len(case.calls)


def _read_words(stream: BinaryIO, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}Q", _read(stream, 8 * count))


def _read(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise BrokenResultsError
    return data
