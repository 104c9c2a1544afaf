"""Output that can be pasted into the docs."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1
) -> None:
    """The columns after the first `text_columns` hold figures, and are aligned right."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * width for width in widths[:text_columns]]
    rule += [":".rjust(width, "-") for width in widths[text_columns:]]
    print(f"### {title}\n")
    for row in (cells[0], rule, *cells[1:]):
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print(f"| {' | '.join(padded)} |")
    print(flush=True)


def summary(ratios: Sequence[float]) -> list[tuple[str, str]]:
    """The title and the figure of each row that ends a table of ratios."""
    figures = {"geometric mean": geometric_mean, "minimum": min} if ratios else {}
    return [(f"**{title}**", f"{figure(ratios):.2f}") for title, figure in figures.items()]
