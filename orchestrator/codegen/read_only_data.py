"""The data that a build's programs read. It is assembled into a library member of its own."""

import hashlib
from dataclasses import dataclass

from orchestrator.program.buffers import Weights


@dataclass(frozen=True)
class OffsetTable:
    """The addresses that change from one iteration of a program's loop to the next.

    An entry has 32 bits. A number is an offset into the caller's memory. A symbol stands for the
    distance from the table to those weights, which the linker works out, so that nothing is
    relocated when the code is loaded; on wasm it stands for their address. The table ships beside
    the weights, because on x86-64 Mach-O such a distance must lie within one object.
    """

    entries: tuple[int | str, ...]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(" ".join(map(str, self.entries)).encode()).digest()

    @property
    def size(self) -> int:
        return 4 * len(self.entries)


Data = Weights | OffsetTable


class ReadOnlyData:
    """Collects it for all programs of a build. Equal weights get one symbol."""

    def __init__(self) -> None:
        self._weights: dict[Weights, str] = {}
        self._tables: dict[str, OffsetTable] = {}

    def add_weights(self, stem: str, weights: Weights) -> str:
        return self._weights.setdefault(weights, _symbol(stem, weights))

    def add_table(self, stem: str, table: OffsetTable) -> str:
        symbol = _symbol(stem, table)
        self._tables[symbol] = table
        return symbol

    def by_symbol(self) -> dict[str, Data]:
        return {**{symbol: each for each, symbol in self._weights.items()}, **self._tables}


def _symbol(stem: str, data: Data) -> str:
    """It has a digest of the bytes, so that code links only with the weights it was built for."""
    return f"{stem}.{data.digest.hex()[:16]}"
