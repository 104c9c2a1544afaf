"""The layouts in which a plan reads a factor. numpy applies them to a constant at build time."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.ir.matmul import Groups, Matrix
from orchestrator.ir.strides import Shape


class Panels(NamedTuple):
    """`number` neighbouring panels, each `columns` wide and as deep as K."""

    columns: int
    number: int


@dataclass(frozen=True)
class Packing:
    """A copy of B, one panel after the other, which emitted code can make too. Only groups of int8
    have padding. Any other packed size is the same for every plan, and so for every target."""

    source: Matrix
    target: Matrix
    """If it is u8 and the source i8, 128 is added to each element."""
    batch: Shape
    """The matmul's batch loops, with 1 for each along which B stays the same."""
    k: int
    panels: tuple[Panels, ...]
    width: int
    """The lanes with which emitted code copies."""
    run: int | None = None
    """Of the matmul, if the target is in groups."""

    @property
    def count(self) -> int:
        """The elements of the copy."""
        depth = self.target.n if self.target.groups else self.k
        return prod(self.batch) * depth * sum(columns * number for columns, number in self.panels)

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        """`array` is the memory that holds the source."""
        flat, source = np.ascontiguousarray(array).reshape(-1), self.source
        shape = (*self.batch, self.k, sum(columns * number for columns, number in self.panels))
        strides = [step * flat.itemsize for step in (*source.batch, source.k, source.n)]
        given = np.lib.stride_tricks.as_strided(flat, shape, strides, writeable=False)
        matrices = given.reshape(prod(self.batch), *shape[-2:])
        if self.target.groups:
            return self._in_groups(matrices, self.target.groups)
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
        if self.target.dtype is not source.dtype:
            packed = packed.view(np.uint8) ^ 128
        return packed.reshape(-1)

    def _in_groups(self, matrices: NDArray[Any], groups: Groups) -> NDArray[Any]:
        count, run = len(matrices), self.run or self.k
        runs = matrices.reshape(count, self.k // run, run, -1)
        zeros_at = [run - run % groups.terms] * (groups.padded(run) - run)
        padded = np.insert(runs, zeros_at, 0, axis=2) if zeros_at else runs
        by_group = padded.reshape(count, -1, groups.terms, runs.shape[-1]).swapaxes(2, 3)
        sums = (128 * matrices.sum(1, dtype=np.int64)).astype("<i4")
        pieces, first = [], 0
        for columns, number in self.panels:
            for _ in range(number):
                own = slice(first, first := first + columns)
                if groups.has_sums:
                    pieces.append(np.ascontiguousarray(sums[:, own]).view(matrices.dtype))
                pieces.append(by_group[:, :, own].reshape(count, -1))
        return np.concatenate(pieces, axis=1).reshape(-1)


@dataclass(frozen=True)
class Selection:
    """Only these elements of a sparse constant."""

    source: Matrix
    offsets: tuple[int, ...]

    @property
    def count(self) -> int:
        return len(self.offsets)

    def apply(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(-1)[list(self.offsets)]
