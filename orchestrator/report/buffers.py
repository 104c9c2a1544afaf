"""The memory that the callers of a recipe's programs provide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.manifest import Manifest, ProgramRecord
from orchestrator.report.grid import Cell, Grid, figures, words


class _Buffer(NamedTuple):
    role: str
    name: str
    type: str
    size_bytes: int
    required_alignment: int


def print_buffers(builds: Sequence[Manifest]) -> None:
    """One table for each program. Builds mostly agree on a buffer, and then share its row."""
    tables: dict[str, dict[_Buffer, int]] = defaultdict(lambda: defaultdict(int))
    for build in builds:
        for program in build.programs:
            fastest = tables[program.symbol]
            for buffer, preferred in _buffers(program):
                fastest[buffer] = max(fastest[buffer], preferred)
    columns = [*words("buffer", "role", "type"), *figures("bytes", "align")]
    for symbol, fastest in tables.items():
        rows: list[list[Cell]] = [
            [b.name, b.role, b.type, b.size_bytes, f"{b.required_alignment}/{preferred}"]
            for b, preferred in fastest.items()
        ]
        Grid(f"Buffers of {symbol}", columns, rows).print()


def _buffers(program: ProgramRecord) -> Iterator[tuple[_Buffer, int]]:
    for role, ports in (("argument", program.arguments), ("result", program.results)):
        for port in ports:
            kind = f"{port.dtype}{port.shape}"
            buffer = _Buffer(role, port.name, kind, port.size_bytes, port.required_alignment)
            yield buffer, port.preferred_alignment
    alignment = program.scratch_alignment
    yield _Buffer("scratch", "scratch", "-", program.scratch_bytes, alignment), alignment
