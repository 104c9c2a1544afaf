"""A packed layout of B. Emitted code applies it at run time, and numpy at build time."""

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
    """A copy of B, one panel after the other. It has no padding, so the packed size is the same
    for every plan and can stand in a header that all targets share."""

    source: Matrix
    target: Matrix
    batch: Shape
    """The matmul's batch loops, with 1 for each along which B stays the same."""
    k: int
    panels: tuple[Panels, ...]
    width: int
    """The lanes with which emitted code copies."""

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """`array` holds the source's matrices, row-major and one after the other."""
        matrices = array.reshape(prod(self.batch), self.k, -1)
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
