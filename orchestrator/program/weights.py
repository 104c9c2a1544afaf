"""A program's read-only data, laid out only when its bytes are asked for."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.planner.plan import Packing


@dataclass(frozen=True)
class Blob:
    """Two with the same elements in the same order are equal."""

    digest: bytes
    array: NDArray[Any] = field(compare=False, repr=False)
    packing: Packing | None = field(default=None, compare=False)

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Blob":
        return cls(hashlib.sha256(np.ascontiguousarray(array).data).digest(), array)

    def packed(self, packing: Packing | None) -> "Blob":
        """Plans that differ may well lay it out alike, and then share it."""
        if packing is None:
            return self
        return replace(self, digest=Blob.of(_pack(self.array, packing)).digest, packing=packing)

    @property
    def size(self) -> int:
        return self.array.nbytes

    def content(self) -> memoryview:
        """Every target is little-endian."""
        laid = _pack(self.array, self.packing) if self.packing else self.array
        return np.ascontiguousarray(laid, laid.dtype.newbyteorder("<")).reshape(-1).data.cast("B")


def _pack(array: NDArray[Any], packing: Packing) -> NDArray[Any]:
    """What the plan's pack function would make of `array`."""
    matrices, target = array.reshape(packing.batch, packing.k, -1), packing.target
    packed, column = np.empty(array.size, array.dtype), 0
    for span in packing.panels:
        count, panel = span.count or 0, target.within_tile(span.size)
        shape = (packing.batch, packing.k, count, span.size)
        steps = (target.batch, panel.k, span.size * target.n, panel.n)
        start, *strides = (each * array.itemsize for each in (column * target.n, *steps))
        places: NDArray[Any] = np.ndarray(shape, array.dtype, packed, start, strides)
        places[...] = matrices[:, :, column : column + count * span.size].reshape(shape)
        column += count * span.size
    return packed


@dataclass(frozen=True)
class OffsetTable:
    """32-bit entries: a number, or how far the data of some symbol lies from the table. The linker
    works that out, so nothing is relocated when the code is loaded. The table ships beside the
    weights, because on x86-64 Mach-O LLVM takes such a distance only within one object.
    On wasm, an entry is the data's address instead."""

    entries: tuple[int | str, ...]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(" ".join(map(str, self.entries)).encode()).digest()

    @property
    def size(self) -> int:
        return 4 * len(self.entries)


def data_symbol(stem: str, data: Blob | OffsetTable) -> str:
    """The name says what the bytes are, so code links with no weights but those it was made for."""
    return f"{stem}.{data.digest.hex()[:16]}"
