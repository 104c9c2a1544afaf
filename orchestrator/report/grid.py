"""Lays out tables. Unlike rich's Table, it never truncates or wraps a name or a number."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, TypeVar

from rich.text import Text

from orchestrator.report.console import literal, stdout

Cell = Text | str | int
_Part = TypeVar("_Part")
_NARROWEST_NAME = 16
_LONG_NAME = 32
_GROUP_MARGIN = 2


class Column(NamedTuple):
    heading: str
    justify: Literal["left", "right"]
    group: str = ""
    """A heading that neighbouring columns share, above their own."""


def text_columns(*headings: str) -> list[Column]:
    """Left-aligned columns, for text."""
    return [Column(heading, "left") for heading in headings]


def number_columns(*headings: str, group: str = "") -> list[Column]:
    """Right-aligned columns, for numbers."""
    return [Column(heading, "right", group) for heading in headings]


class Grid:
    """The first column holds names. One that is too long for it gets a line of its own.

    A row of one cell is a heading for the rows below it, and may be wider than the column.
    """

    def __init__(
        self, title: Text | str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]
    ) -> None:
        self._title = title if isinstance(title, Text) else literal(title, "bold")
        self._columns = columns
        self._rows = [list(map(_cell, row)) for row in rows]
        full_rows = [row for row in self._rows if len(row) > 1]
        self._widths = [
            max([len(column.heading), *(row[i].cell_len for row in full_rows if i < len(row))])
            for i, column in enumerate(columns)
        ]
        neighbours = groupby(range(len(columns)), lambda i: columns[i].group)
        self._groups = [(group, list(places)) for group, places in neighbours if group]
        for group, places in self._groups:
            if len(self._groups) > 1:  # A lone group's heading has the whole line.
                room = sum(self._widths[i] + 1 for i in places) - 1
                self._widths[places[0]] += max(0, len(group) - room)
            self._widths[places[0]] += _GROUP_MARGIN

    def _spare(self, gap: int) -> int:
        """The terminal's width minus the table's, with `gap` spaces between columns."""
        return stdout.width - sum(self._widths) - gap * (len(self._widths) - 1)

    @property
    def fits(self) -> bool:
        return self._spare(gap=1) >= 0

    @property
    def fits_with_names_apart(self) -> bool:
        """Whether it fits once each very long name has a line of its own."""
        return self._spare(gap=1) + max(0, self._widths[0] - _LONG_NAME) >= 0

    def print(self) -> None:
        """Narrows the gaps and then the first column to fit. After that, the lines overflow."""
        gap = 2 if self._spare(gap=2) >= 0 else 1
        names, *others = self._widths
        widths = [min(names, max(names + self._spare(gap), _NARROWEST_NAME)), *others]
        rule = ("-" if stdout.options.ascii_only else "─") * (sum(widths) + gap * len(others))
        headings = [Text(column.heading, "bold") for column in self._columns]
        lines = [line for line in (self._title, self._group_line(widths, gap)) if line]
        for index, (name, *cells) in enumerate([headings, *self._rows]):
            if name.cell_len > widths[0] and cells:
                lines += [_within_terminal(name), self._line([Text(), *cells], widths, gap)]
            else:
                lines.append(self._line([name, *cells], widths, gap))
            if index == 0:
                lines.append(Text(rule, "dim"))
        stdout.print(Text("\n").join(lines), end="\n\n")

    def _group_line(self, widths: Sequence[int], gap: int) -> Text:
        """Each group's heading ends where its last column does."""
        line = ""
        for group, places in self._groups:
            end = sum(widths[: places[-1] + 1]) + gap * places[-1]
            line += group.rjust(end - len(line))
        return _within_terminal(literal(line, "bold"))

    def _line(self, cells: Sequence[Text], widths: Sequence[int], gap: int) -> Text:
        padded = []
        for cell, column, width in zip(cells, self._columns, widths, strict=False):
            room = " " * (width - cell.cell_len)
            if column.justify == "left":
                padded.append(Text.assemble(cell, room))
            else:
                padded.append(Text.assemble(room, cell))
        line = Text(" " * gap).join(padded)
        line.rstrip()
        return line


def fitting_grids(
    grid_of: Callable[[Sequence[_Part]], Grid], parts: Sequence[_Part]
) -> Iterator[Grid]:
    """Splits a table that is too wide into several, each with as many parts as fit."""
    while parts:
        count = 1
        while count < len(parts) and grid_of(parts[: count + 1]).fits_with_names_apart:
            count += 1
        yield grid_of(parts[:count])
        parts = parts[count:]


def _within_terminal(line: Text) -> Text:
    """Gives each word of a line of names its own line, if they are too long for one."""
    if line.cell_len <= stdout.width:
        return line
    return Text("\n".join(line.plain.split()), line.style)


def _cell(cell: Cell) -> Text:
    """Escapes newlines and tabs, so that a name cannot look like another row."""
    if isinstance(cell, Text):
        return cell
    return literal(str(cell).replace("\n", r"\n").replace("\t", r"\t"))
