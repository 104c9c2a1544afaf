"""The memory that a program works in, and views of it.

A buffer is one of the caller's arguments, a temporary in the caller's scratch memory, weights in
read-only data, the caller's state or packed weights as a whole, or one of a stream's rings.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.ir.frames import Memory
from orchestrator.ir.packing import Packing, Selection
from orchestrator.ir.sizes import power_of_two_above, round_up
from orchestrator.ir.strides import Layout, Shape, tight_strides
from orchestrator.program.primitives import Range, Value, ranges_along

_WIDEST_VECTOR_BYTES = 64


class Argument(NamedTuple):
    """An input or an output, by its place in the C signature."""

    position: int


@dataclass(frozen=True, eq=False)
class Temporary:
    size: int
    """In bytes."""


@dataclass(frozen=True)
class Weights:
    """Two that have the same elements in the same order are equal, and are stored once."""

    digest: bytes
    name: str = field(compare=False)
    array: NDArray[Any] = field(compare=False, repr=False)
    packing: Packing | Selection | None = field(default=None, compare=False)
    """Applied anew whenever the bytes are asked for, so that no second copy stays in memory."""

    @classmethod
    def of(cls, name: str, array: NDArray[Any]) -> "Weights":
        return cls(_digest(array), name, array)

    def packed(self, packing: Packing | Selection) -> "Weights":
        return replace(self, digest=_digest(packing.apply(self.array)), packing=packing)

    @property
    def size(self) -> int:
        return self.packing.count * self.array.itemsize if self.packing else self.array.nbytes

    def content(self) -> memoryview:
        """Every target is little-endian."""
        array = self.packing.apply(self.array) if self.packing else self.array
        return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).data.cast("B")


def _digest(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


@dataclass(frozen=True, eq=False)
class Ring:
    """The latest frames of a tensor, from the oldest on. In a view of it they lie `FRAME` apart,
    so far that no two axes merge, and that `split` can tell frames from rows."""

    dtype: DType
    rows: int
    history: int
    """The frames before the newest."""

    FRAME: ClassVar = 1 << 40

    @classmethod
    def split(cls, elements: int) -> tuple[int, int]:
        """A stride or an offset, as frames and rows."""
        frames = (elements + cls.FRAME // 2) // cls.FRAME
        return frames, elements - frames * cls.FRAME


Buffer = Argument | Temporary | Weights | Memory | Ring


class Address(NamedTuple):
    buffer: Buffer
    offset: int
    """In bytes."""
    stride: int = 0
    """In the body of a loop, the bytes by which it moves with each iteration."""

    def plus(self, size: int) -> "Address":
        return self._replace(offset=self.offset + size)


@dataclass(frozen=True)
class View(Layout):
    """A tensor in a buffer. Reshaping, transposing and slicing change only the view."""

    dtype: DType
    address: Address
    """Of its first element."""

    def __post_init__(self) -> None:
        # So that two views of the same elements are equal.
        object.__setattr__(self, "strides", self.used_strides)

    @classmethod
    def of_whole(cls, buffer: Buffer, dtype: DType, shape: Shape) -> "View":
        return cls(shape, tight_strides(shape), dtype, Address(buffer, 0))

    def sliced(self, ranges: Sequence[Range]) -> "View":
        pairs = list(zip(ranges, self.strides, strict=True))
        skipped = sum(taken.start * stride for taken, stride in pairs)
        return View(
            tuple(taken.length for taken in ranges),
            tuple(taken.step * stride for taken, stride in pairs),
            self.dtype,
            self.address.plus(skipped * self.dtype.size),
        )

    def sliced_axis(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        return self.sliced(ranges_along(self.shape, axis, Range(start, step, length)))

    def row_by_row(self, first: int = 0) -> "View":
        """For the body of a loop, which takes the next part along the first axis each time."""
        buffer, offset, _ = self.address
        stride = self.strides[0] * self.dtype.size
        address = Address(buffer, offset + first * stride, stride)
        return View(self.shape[1:], self.strides[1:], self.dtype, address)


def temporary_for(value: Value | View) -> View:
    buffer = Temporary(prod(value.shape) * value.dtype.size)
    return View.of_whole(buffer, value.dtype, value.shape)


def alignment_for(size: int) -> int:
    """Nothing about a target comes in, so that one header suits them all."""
    return min(_WIDEST_VECTOR_BYTES, power_of_two_above(size))


class Allocator:
    """Lays out the state or the packed weights, one thing after the other."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._end = memory, 0
        self.alignment = 1

    @property
    def size(self) -> int:
        return round_up(self._end, self.alignment)

    def reserve(self, size: int) -> int:
        """Returns the offset."""
        offset = round_up(self._end, alignment_for(size))
        self._end, self.alignment = offset + size, max(self.alignment, alignment_for(size))
        return offset

    def place(self, value: Value, room_for: Value | None = None) -> View:
        """`room_for` is a larger value that starts with this one."""
        offset = self.reserve(prod((room_for or value).shape) * value.dtype.size)
        whole = View.of_whole(self._memory, value.dtype, value.shape)
        return replace(whole, address=whole.address.plus(offset))
