"""Where a tensor's elements lie. Reshaping, transposing and slicing change only that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from orchestrator.ir.loop_nest import loops_over, merged
from orchestrator.kernels.operand import tight_strides
from orchestrator.program.graph import Shape
from orchestrator.program.primitives import Range
from orchestrator.program.weights import Blob


class Parameter(NamedTuple):
    """An argument or a result, by its place in the C signature."""

    position: int


@dataclass(frozen=True, eq=False)
class Temporary:
    size: int
    """In bytes."""


Buffer = Parameter | Temporary | Blob


@dataclass(frozen=True)
class View:
    """The offset and the strides are in elements. An axis of length 1 has the stride 0."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    def __post_init__(self) -> None:
        pairs = zip(self.shape, self.strides, strict=True)
        object.__setattr__(self, "strides", tuple(step if n > 1 else 0 for n, step in pairs))

    @classmethod
    def tight(cls, buffer: Buffer, shape: Shape) -> "View":
        return cls(buffer, 0, shape, tight_strides(shape))

    def broadcast(self, shape: Shape) -> "View":
        added = (0,) * (len(shape) - len(self.shape))
        return replace(self, shape=shape, strides=added + self.strides)

    def transposed(self, axes: Sequence[int]) -> "View":
        shape, strides = (tuple(each[a] for a in axes) for each in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def sliced(self, ranges: Sequence[Range]) -> "View":
        pairs = list(zip(ranges, self.strides, strict=True))
        return View(
            self.buffer,
            self.offset + sum(taken.start * stride for taken, stride in pairs),
            tuple(taken.length for taken in ranges),
            tuple(taken.step * stride for taken, stride in pairs),
        )

    def reshaped(self, shape: Shape) -> "View | None":
        """None if no strides give that shape: a new axis would span two evenly spaced runs."""
        assert prod(shape) == prod(self.shape)
        runs = merged(loops_over(self.shape, [self.strides]))
        left, stride, strides = 1, 0, list[int]()
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, (stride,) = runs.pop()
            if left % size:
                return None
            strides.insert(0, stride)
            left, stride = left // size, stride * size
        return replace(self, shape=shape, strides=tuple(strides))
