"""A sweep's shapes: every combination of some sizes, or a list."""

import itertools
import math
from collections.abc import Iterator

from orchestrator.fields import Mistake, expected
from orchestrator.source.entry import Entry

SWEPT_KEYS = ("m", "n", "k")
_EXAMPLE = "{m: [4, 8], n: [9, 10]} or [{m: 4, n: 16}, {m: 5, n: 25}]"

Shape = dict[str, Entry]


class Sweep:
    """A list is read as several small grids, so both forms are one thing from here on."""

    def __init__(self, entry: Entry, kernel: Entry) -> None:
        if not entry.items():
            entry.complain(Mistake("expected at least one shape", f"write it like {_EXAMPLE}"))
        self._grids = [(item, grid) for item in entry.items() if (grid := _grid(item, kernel))]

    @property
    def count(self) -> int:
        return sum(math.prod(map(len, grid.values())) for _, grid in self._grids)

    def shapes(self) -> Iterator[tuple[Entry, Shape]]:
        """Each with the mapping that it comes from."""
        for item, grid in self._grids:
            for sizes in itertools.product(*grid.values()):
                yield item, dict(zip(grid, sizes, strict=True))


def _grid(item: Entry, kernel: Entry) -> dict[str, list[Entry]]:
    if not item.is_mapping or not item.node.value:
        item.complain(expected("sizes for m, n or k", item.node.value, f"write it like {_EXAMPLE}"))
        return {}
    grid = {}
    for key, sizes in item.known(SWEPT_KEYS, _EXAMPLE).items():
        grid[key] = sizes.items()
        if not grid[key]:
            sizes.complain(Mistake("expected at least one size", f"write it like {key}: [4, 8]"))
        if not kernel.child(key).is_empty:
            message = f"expected {key} in the sweep or beside it, but it is in both"
            kernel.complain(Mistake(message, f"remove one; the other is on line {sizes.line}", key))
    return grid
