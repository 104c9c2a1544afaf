"""The layouts in which a plan reads a factor. numpy applies them to a constant at build time."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.ir.matmul import Matrix
from orchestrator.ir.strides import Shape


class Panels(NamedTuple):
    """`number` neighbouring panels, each `columns` wide and as deep as K."""

    columns: int
    number: int


@dataclass(frozen=True)
class Packing:
    """A copy of B, one panel after the other, which emitted code can make too. It has no padding,
    so the packed size is the same for every plan and can stand in a header that all targets
    share."""

    source: Matrix
    target: Matrix
    batch: Shape
    """The matmul's batch loops, with 1 for each along which B stays the same."""
    k: int
    panels: tuple[Panels, ...]
    width: int
    """The lanes with which emitted code copies."""

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """`array` is the memory that holds the source."""
        flat, source = np.ascontiguousarray(array).reshape(-1), self.source
        shape = (*self.batch, self.k, sum(columns * number for columns, number in self.panels))
        strides = [step * flat.itemsize for step in (*source.batch, source.k, source.n)]
        given = np.lib.stride_tricks.as_strided(flat, shape, strides, writeable=False)
        matrices = given.reshape(prod(self.batch), *shape[-2:])
        packed = np.empty((len(matrices), matrices[0].size), array.dtype)
        first = 0
        for columns, number in self.panels:
            last = first + number * columns
            panels = matrices[:, :, first:last].reshape(-1, self.k, number, columns)
            in_panel = self.target.within_panel(columns)
            steps = (packed.shape[1], in_panel.k, columns * self.target.n, in_panel.n)
            places = np.lib.stride_tricks.as_strided(
                packed[:, first * self.target.n :],
                panels.shape,
                [step * array.itemsize for step in steps],
            )
            places[...] = panels
            first = last
        return packed.reshape(-1)


@dataclass(frozen=True)
class Selection:
    """Only these elements of a sparse constant."""

    source: Matrix
    offsets: tuple[int, ...]

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(-1)[list(self.offsets)]
