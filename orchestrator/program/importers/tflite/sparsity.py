"""Expands weights that a file stores without their zeros."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orchestrator.reference.kernels import Array


class Level(NamedTuple):
    """One axis, in the order of storage. It is dense, or compressed like the rows of CSR."""

    size: int
    segments: Array | None = None
    """Where each entry of the level above has its first entry of this one."""
    indices: Array | None = None


def densify(
    values: Array,
    shape: Sequence[int],
    order: Sequence[int],
    blocked: Sequence[int],
    levels: Sequence[Level],
) -> Array:
    """The `blocked` axes are cut into blocks, whose own axes are numbered after the tensor's.
    `order` lists all axes from the outermost. Raises a ValueError or an IndexError on a misfit."""
    rank = len(shape)
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise ValueError("order")
    sizes, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for number, axis in enumerate(blocked):
        block = levels[order.index(rank + number)].size
        if not 0 <= axis < rank or block < 1 or sizes[axis] % block:
            raise ValueError("blocks")
        sizes, strides = [*sizes, block], [*strides, strides[axis]]
        sizes[axis], strides[axis] = sizes[axis] // block, strides[axis] * block
    if min(sizes, default=1) < 1:
        raise ValueError("shape")
    places = np.zeros(1, np.int64)
    for axis, (_, segments, indices) in zip(order, levels, strict=True):
        if segments is None or indices is None:
            if len(places) * sizes[axis] > math.prod(shape):
                raise ValueError("repeats")
            places = np.add.outer(places, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts = np.diff(segments)
        is_inside = (indices >= 0) & (indices < sizes[axis])
        if counts.sum() != len(indices) or (counts < 0).any() or not is_inside.all():
            raise ValueError("indices")
        places = places.repeat(counts) + indices * strides[axis]
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values.reshape(places.shape)
    return dense.reshape(shape)
