"""Lays a table out so that nothing in it is ever cut short."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from orchestrator.report.actions import defused
from orchestrator.report.console import literal, stdout

Cell = Text | str | int
_NARROWEST_NAME = 16
# rich's own stand-in adds bars between the columns.
_ASCII_RULE = box.Box(str(box.SIMPLE_HEAD).replace("─", "-"), ascii=True)


class Column(NamedTuple):
    heading: str
    justify: Literal["left", "right"]


def words(*headings: str) -> list[Column]:
    return [Column(heading, "left") for heading in headings]


def figures(*headings: str) -> list[Column]:
    return [Column(heading, "right") for heading in headings]


class Grid:
    """The first column holds names, and is the only one that may continue on another line."""

    def __init__(
        self, title: Text | str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]
    ) -> None:
        self._title = title if isinstance(title, Text) else literal(title, "bold")
        self._columns = columns
        self._rows = [[c if isinstance(c, Text) else literal(str(c)) for c in row] for row in rows]
        self._widths = [
            max([len(column.heading), *(row[i].cell_len for row in self._rows if i < len(row))])
            for i, column in enumerate(columns)
        ]

    def _spare(self, gap: int) -> int:
        return stdout.width - sum(self._widths) - gap * (len(self._widths) - 1)

    @property
    def fits(self) -> bool:
        return self._spare(gap=1) >= 0

    def print(self) -> None:
        gap = 2 if self._spare(gap=2) >= 0 else 1
        names, *others = self._widths
        widths = [min(names, max(names + self._spare(gap), _NARROWEST_NAME)), *others]
        table = Table(
            box=_ASCII_RULE if stdout.options.ascii_only else box.SIMPLE_HEAD,
            show_edge=False,
            padding=(0, gap - 1, 0, 0),
            pad_edge=False,
            border_style="dim",
        )
        for column, width in zip(self._columns, widths, strict=True):
            table.add_column(column.heading, justify=column.justify, width=width, overflow="fold")
        for row in self._rows:
            table.add_row(*row)
        # In a window that is too narrow even so, rich would drop digits. Let the lines run over.
        options = stdout.options.update(width=sum(widths) + gap * (len(widths) - 1))
        stdout.print(self._title)
        for segments in stdout.render_lines(table, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            # Folding may have brought a name's `::` to the start of a line.
            stdout.print(line if defused(line.plain) == line.plain else literal(line.plain))
        stdout.print()
