"""Where elements lie in memory. Strides are always counted in elements.

A `Layout` has a stride for each of a tensor's own axes. An `Access` has one for each loop of a
computation, which is the same thing once the tensor is broadcast to those loops.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

from orchestrator.dtypes import DType

Shape = tuple[int, ...]


def tight_strides(shape: Shape) -> tuple[int, ...]:
    """Row-major, without padding."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Layout:
    shape: Shape
    strides: tuple[int, ...]

    @staticmethod
    def tight(shape: Shape) -> "Layout":
        return Layout(shape, tight_strides(shape))

    @property
    def extent(self) -> int:
        """Elements from the first to the last, padding included."""
        if 0 in self.shape:
            return 0
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    @property
    def used_strides(self) -> tuple[int, ...]:
        """With 0 for an axis of length 1, whose stride is never used."""
        return tuple(step if n > 1 else 0 for n, step in zip(self.shape, self.strides, strict=True))

    def broadcast(self, shape: Shape) -> Self:
        """As numpy does it: new axes, and axes of length 1, get the stride 0."""
        new_axes = len(shape) - len(self.shape)
        return replace(self, shape=shape, strides=(0,) * new_axes + self.used_strides)

    def transposed(self, axes: Sequence[int]) -> Self:
        shape = tuple(self.shape[axis] for axis in axes)
        return replace(self, shape=shape, strides=tuple(self.strides[axis] for axis in axes))

    def reshaped(self, shape: Shape) -> Self | None:
        """None if no strides give that shape, because a new axis would not be evenly spaced."""
        assert prod(shape) == prod(self.shape)
        (merged,) = merge_axes([self])
        runs = list(zip(merged.shape, merged.strides, strict=True))
        # From the innermost axis out, each new axis takes a factor of the current run's length.
        left, stride, strides = 1, 0, list[int]()
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.insert(0, stride)
            left, stride = left // size, stride * size
        return replace(self, shape=shape, strides=tuple(strides))


def merge_axes(layouts: Sequence[Layout]) -> list[Layout]:
    """The same layouts, which have one shape, with as few axes as possible. Axes of length 1 go,
    and an axis merges with the next if it continues that one in every layout."""
    shape: list[int] = []
    strides: list[list[int]] = []
    for axis, size in enumerate(layouts[0].shape):
        if size == 1:
            continue
        steps = [layout.strides[axis] for layout in layouts]
        if strides and strides[-1] == [size * step for step in steps]:
            shape[-1] *= size
            strides[-1] = steps
        else:
            shape.append(size)
            strides.append(steps)
    return [Layout(tuple(shape), tuple(row[i] for row in strides)) for i in range(len(layouts))]


@dataclass(frozen=True)
class Access:
    """A pointer parameter, and how far it moves in one iteration of each loop."""

    name: str
    dtype: DType
    strides: tuple[int, ...]
