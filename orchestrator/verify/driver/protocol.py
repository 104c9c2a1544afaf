"""The two streams between the host and driver.c. Every number is 8 bytes, little-endian.

The driver reads *cases*. Each has a header, its calls, a description of each buffer, and then the
buffers' contents. A buffer that holds only its fill pattern is not sent.

The driver writes *results*. They start with a greeting, the driver's token and the address of each
function. Each case then has a report on the whole, one for each buffer, and one for each call that
returned. If all calls returned, the buffers' contents follow.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO, NamedTuple

GREETING = b"orchdrv3"
_MAX_BANNER_BYTES = 1 << 16
_AT_END = _COPY = 2**64 - 1
_MAX_MILLISECONDS = 2**31
_PAGE_BYTES = 4096
_FILL_ELEMENTS = 4096


class StridedLayout(NamedTuple):
    """The layout of a buffer with much padding: groups (matrices) of lines (rows).

    The padding is never sent. The driver fills the part that is near a line, and checks it
    afterwards. All distances are in bytes.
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
        """The offset in the padded buffer of a byte of the unpadded content."""
        number, within = divmod(byte_of_content, self.line_bytes)
        group, line = divmod(number, self.lines)
        return group * self.group_step + line * self.line_step + within


@dataclass(frozen=True)
class DriverBuffer:
    """A block of memory that the driver sets up between guard pages."""

    name: str
    content: bytes | memoryview
    fill: bytes
    """One element. The driver surrounds the buffer with copies of it, up to the guard pages."""
    offset: int | None
    """Its distance in bytes from the guard page before it. With None, it ends at the one after."""
    layout: StridedLayout | None = None

    @property
    def extent(self) -> int:
        """Bytes from the first to the last, padding included."""
        return self.layout.extent if self.layout else len(self.content)

    @property
    def memory_bytes(self) -> int:
        """About what the driver needs: the content, and the pages with lines in them."""
        if not self.layout:
            return len(self.content)
        margins = 2 * _PAGE_BYTES * self.layout.lines * self.layout.groups
        return len(self.content) + min(self.extent, len(self.content) + margins)


class Within(NamedTuple):
    """An address in a buffer."""

    buffer: str
    offset: int


class DriverCall(NamedTuple):
    function: int
    """An index into `Driver.symbols`."""
    arguments: tuple[str | Within | int, ...]
    """The name of a buffer stands for its address."""
    may_raise: bool = False
    """Whether its floating-point exceptions are none of the trial's concern."""


def copy(target: str | Within, source: str | Within, size: int) -> DriverCall:
    """The driver does this itself, between the library's calls."""
    return DriverCall(_COPY, (target, source, size))


@dataclass(frozen=True)
class Case:
    """Some buffers, and the calls to make on them."""

    buffers: tuple[DriverBuffer, ...]
    calls: tuple[DriverCall, ...]
    work: int
    """About how many multiply-adds the calls take."""
    stack_bytes: int | None = None
    """How much stack the last call may use."""
    is_exception_free: bool = False
    """Whether the data gives no cause for an invalid or a divide-by-zero exception."""
    is_setup: bool = False
    """Whether later cases depend on it, so that each new run of the driver must repeat it."""
    bounds_all: bool = False
    """Whether `stack_bytes` holds for every call."""


class Ending(IntEnum):
    """How a case ended. All but the first and the last are Linux's signal numbers."""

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
    """A bit for each clobbered register, in the order of `Convention.saved_words`."""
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
    """The results end early or are malformed."""


def write_case(stream: BinaryIO, case: Case, group: int, seconds: float) -> None:
    """After a fault or a hang, the driver skips the rest of that case's `group`."""
    index = {buffer.name: position for position, buffer in enumerate(case.buffers)}
    calls = []
    for call in case.calls:
        calls += [call.function, len(call.arguments)]
        for argument in call.arguments:
            # Each argument is a buffer's number from 1, or 0 for none, and a value to add.
            if isinstance(argument, Within):
                calls += [1 + index[argument.buffer], argument.offset]
            else:
                calls += [1 + index[argument], 0] if isinstance(argument, str) else [0, argument]
    milliseconds = min(round(1000 * seconds), _MAX_MILLISECONDS)
    words = [group, milliseconds, case.stack_bytes or 0, len(index), len(case.calls), len(calls)]
    words += calls
    sent = []
    for buffer in case.buffers:
        fill = int.from_bytes((buffer.fill * 8)[:8], "little")
        is_sent = not _is_all_fill(buffer)
        words += [buffer.extent, _AT_END if buffer.offset is None else buffer.offset, fill]
        words += [is_sent, *(buffer.layout or StridedLayout(len(buffer.content)))]
        if is_sent:
            sent.append(buffer.content)
    stream.write(struct.pack(f"<{len(words)}Q", *words))
    stream.writelines(sent)


def _is_all_fill(buffer: DriverBuffer) -> bool:
    """Whether the buffer holds only aligned copies of its fill, as outputs and scratch do."""
    size, element = len(buffer.content), len(buffer.fill)
    if size % element or (buffer.offset or 0) % element:
        return False
    stretch = buffer.fill * _FILL_ELEMENTS
    starts = range(0, size, len(stretch))
    return all(stretch.startswith(buffer.content[at : at + len(stretch)]) for at in starts)


def read_greeting(stream: BinaryIO, function_count: int) -> tuple[int, tuple[int, ...]]:
    """Returns the token and the functions' addresses, skipping any text that came before."""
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
    """The size of the case's report if all its calls return."""
    return 32 + sum(16 + len(buffer.content) for buffer in case.buffers) + 40 * len(case.calls)


def _read_words(stream: BinaryIO, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}Q", _read(stream, 8 * count))


def _read(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise BrokenResultsError
    return data
