"""The tables of the buffers that programs take."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.manifest import Manifest, ProgramRecord
from orchestrator.report.grid import Cell, Grid, number_columns, text_columns


class _BufferRow(NamedTuple):
    role: str
    name: str
    type: str
    size_bytes: int | str
    required_alignment: int


def print_buffers(builds: Sequence[Manifest]) -> None:
    """Prints a table of the buffers that each program's caller provides.

    Builds that agree on a buffer share its row, which shows their largest preferred alignment.
    """
    tables: dict[str, dict[_BufferRow, int]] = defaultdict(lambda: defaultdict(int))
    for build in builds:
        for program in build.programs:
            fastest = tables[program.symbol]
            for buffer, preferred in _buffers(program):
                fastest[buffer] = max(fastest[buffer], preferred)
    columns = [*text_columns("buffer", "role", "type"), *number_columns("bytes", "align")]
    for symbol, fastest in tables.items():
        rows: list[list[Cell]] = [
            [b.name, b.role, b.type, b.size_bytes, f"{b.required_alignment}/{preferred}"]
            for b, preferred in fastest.items()
        ]
        Grid(f"Buffers of {symbol}", columns, rows).print()


def _buffers(program: ProgramRecord) -> Iterator[tuple[_BufferRow, int]]:
    """Yields each buffer with its preferred alignment."""
    for role, ports in (("argument", program.arguments), ("result", program.results)):
        for port in ports:
            size = port.size_bytes if port.time_axis is None else f"{port.size_bytes} a frame"
            buffer = _BufferRow(role, port.name, port.written_type, size, port.required_alignment)
            yield buffer, port.preferred_alignment
    for name, size, alignment in program.memories:
        yield _BufferRow(name, name, "-", size, alignment), alignment
