"""Lays out tables. Unlike rich's Table, it never truncates or wraps a name or a number."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from rich.text import Text

from orchestrator.report.console import literal, stdout

Cell = Text | str | int
_NARROWEST_NAME = 16


class Column(NamedTuple):
    heading: str
    justify: Literal["left", "right"]


def text_columns(*headings: str) -> list[Column]:
    """Left-aligned columns, for text."""
    return [Column(heading, "left") for heading in headings]


def number_columns(*headings: str) -> list[Column]:
    """Right-aligned columns, for numbers."""
    return [Column(heading, "right") for heading in headings]


class Grid:
    """The first column holds names. One that is too long for it gets a line of its own."""

    def __init__(
        self, title: Text | str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]
    ) -> None:
        self._title = title if isinstance(title, Text) else literal(title, "bold")
        self._columns = columns
        self._rows = [list(map(_cell, row)) for row in rows]
        self._widths = [
            max([len(column.heading), *(row[i].cell_len for row in self._rows if i < len(row))])
            for i, column in enumerate(columns)
        ]

    def _spare(self, gap: int) -> int:
        """The terminal's width minus the table's, with `gap` spaces between columns."""
        return stdout.width - sum(self._widths) - gap * (len(self._widths) - 1)

    @property
    def fits(self) -> bool:
        return self._spare(gap=1) >= 0

    def print(self) -> None:
        """Narrows the gaps and then the first column to fit. After that, the lines overflow."""
        gap = 2 if self._spare(gap=2) >= 0 else 1
        names, *others = self._widths
        widths = [min(names, max(names + self._spare(gap), _NARROWEST_NAME)), *others]
        rule = ("-" if stdout.options.ascii_only else "─") * (sum(widths) + gap * len(others))
        headings = [Text(column.heading, "bold") for column in self._columns]
        lines = [self._title, self._line(headings, widths, gap), Text(rule, "dim")]
        for name, *cells in self._rows:
            if name.cell_len > widths[0] and cells:
                lines += [name, self._line([Text(), *cells], widths, gap)]
            else:
                lines.append(self._line([name, *cells], widths, gap))
        stdout.print(Text("\n").join(lines), end="\n\n")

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


def _cell(cell: Cell) -> Text:
    """Escapes newlines and tabs, so that a name cannot look like another row."""
    if isinstance(cell, Text):
        return cell
    return literal(str(cell).replace("\n", r"\n").replace("\t", r"\t"))
