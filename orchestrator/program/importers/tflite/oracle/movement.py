"""Operators that only move elements, and those that make a tensor from a shape."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from orchestrator.program.importers.tflite.oracle.call import Call
from orchestrator.reference.kernels import Array


def _reshape(call: Call) -> Array:
    if call.has(1) and call[1].ndim == 1:
        return call[0].reshape(call.integers(1))
    return call[0].reshape([size for size in call.options["new_shape"] or () if size])


def _slice(call: Call) -> Array:
    x = call[0][tuple(slice(start, None) for start in call.integers(1))]
    return x[tuple(slice(None if count < 0 else count) for count in call.integers(2))]


def _strided_slice(call: Call) -> Array:
    """The masks are how TensorFlow writes Python's subscripts down."""
    options = call.options
    index: list[Any] = []
    for i, (begin, end, stride) in enumerate(zip(*map(call.integers, (1, 2, 3)), strict=True)):
        bit = 1 << i
        start = None if options["begin_mask"] & bit else begin
        stop = None if options["end_mask"] & bit else end + begin * options["offset"]
        if options["ellipsis_mask"] & bit:
            index.append(...)
        elif options["new_axis_mask"] & bit:
            index.append(np.newaxis)
        elif options["shrink_axis_mask"] & bit:
            index.append(start or 0)
        else:
            index.append(slice(start, stop, stride))
    return np.asarray(call[0][tuple(index)])


def _split_v(call: Call) -> list[Array]:
    x, sizes, axis = call[0], call[1].ravel(), call.integer(2)
    sizes = np.where(sizes < 0, x.shape[axis] - sizes[sizes >= 0].sum(), sizes)
    return np.split(x, sizes.cumsum()[:-1], axis)


def _in_range(indices: Array, size: int) -> Array:
    """A negative index counts from the end, and one that is out of range takes the nearest."""
    indices = indices.astype(np.int64)
    return np.asarray(np.clip(np.where(indices < 0, indices + size, indices), 0, size - 1))


def _gathered(table: Array, indices: Array, axis: int, batch_axes: int = 0) -> Array:
    if not batch_axes:
        return np.asarray(table.take(_in_range(indices, table.shape[axis]), axis))
    pairs = zip(table, indices, strict=True)
    return np.stack([_gathered(*pair, axis - 1, batch_axes - 1) for pair in pairs])


def _gather(call: Call) -> Array:
    table, indices, batch_axes = call[0], call[1], call.options["batch_dims"]
    batch_axes = batch_axes if batch_axes >= 0 else indices.ndim + batch_axes
    return _gathered(table, indices, call.options["axis"] % table.ndim, batch_axes)


def _gather_nd(call: Call) -> Array:
    table = call[0]
    return np.asarray(table[tuple(map(_in_range, np.moveaxis(call[1], -1, 0), table.shape))])


def _one_hot(call: Call) -> Array:
    is_hot = np.equal.outer(call[0], np.arange(call.integer(1)))
    values: Array = np.where(is_hot, call[2].item(), call[3].item())
    return np.moveaxis(values, -1, call.options["axis"])


def _pad(call: Call) -> Array:
    x, fill = call[0], call[2].reshape(()) if call.has(2) else 0
    return np.pad(x, call[1].reshape(-1, 2), constant_values=fill) if x.ndim else x


def _mirror_pad(call: Call) -> Array:
    return np.pad(
        call[0], call[1].reshape(-1, 2), "symmetric" if call.options["mode"] else "reflect"
    )


def _phases(block: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """For each place in a block, the index that takes it from every block of an image."""
    for starts in np.ndindex(*block):
        yield (slice(None), *(slice(at, None, n) for at, n in zip(starts, block, strict=True)))


def _apart(x: Array, block: Sequence[int], axis: int) -> Array:
    return np.concatenate([x[phase] for phase in _phases(block)], axis)


def _interleaved(x: Array, block: Sequence[int], axis: int) -> Array:
    parts = np.split(x, np.prod(block), axis)
    y = np.empty(np.multiply(parts[0].shape, (1, *block, 1)), x.dtype)
    for phase, part in zip(_phases(block), parts, strict=True):
        y[phase] = part
    return y


def _space_to_batch(call: Call) -> Array:
    padded = np.pad(call[0], [(0, 0), *call[2].reshape(-1, 2).tolist(), (0, 0)])
    return _apart(padded, call.integers(1), 0)


def _batch_to_space(call: Call) -> Array:
    crops = (slice(before, -after or None) for before, after in call[2].reshape(-1, 2).tolist())
    return _interleaved(call[0], call.integers(1), 0)[(slice(None), *crops)]


def _range(call: Call) -> Array:
    start, limit, delta = (each.item() for each in call.arrays)
    if isinstance(start, int):
        return np.arange(start, limit, delta)
    own = np.dtype(call.result_types[0]).type
    return np.asarray(start + delta * np.arange(np.ceil(own(limit - start) / own(delta))))


DEFINITIONS: dict[str, Callable[[Call], Array | list[Array]]] = {
    "RESHAPE": _reshape,
    "SQUEEZE": lambda call: call[0].squeeze(tuple({*(call.options["squeeze_dims"] or ())}) or None),
    "EXPAND_DIMS": lambda call: np.expand_dims(call[0], call.integer(1)),
    "TRANSPOSE": lambda call: call[0].transpose(call.integers(1)),
    "CONCATENATION": lambda call: np.concatenate(call.arrays, call.options["axis"]),
    "PACK": lambda call: np.stack(call.arrays, call.options["axis"]),
    "UNPACK": lambda call: list(np.moveaxis(call[0], call.options["axis"], 0)),
    "SPLIT": lambda call: np.split(call[1], len(call.result_types), call.integer(0)),
    "SPLIT_V": _split_v,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "REVERSE_V2": lambda call: np.flip(
        call[0], tuple({axis % call[0].ndim for axis in call.integers(1)})
    ),
    "TILE": lambda call: np.tile(call[0], call.integers(1)),
    "BROADCAST_TO": lambda call: np.broadcast_to(call[0], call.integers(1)),
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "EMBEDDING_LOOKUP": lambda call: _gathered(call[1], call[0], 0),
    "ONE_HOT": _one_hot,
    "PAD": _pad,
    "PADV2": _pad,
    "MIRROR_PAD": _mirror_pad,
    "SPACE_TO_DEPTH": lambda call: _apart(call[0], [call.options["block_size"]] * 2, 3),
    "DEPTH_TO_SPACE": lambda call: _interleaved(call[0], [call.options["block_size"]] * 2, 3),
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SHAPE": lambda call: np.array(call[0].shape),
    "RANK": lambda call: np.array(call[0].ndim),
    "BROADCAST_ARGS": lambda call: np.array(np.broadcast_shapes(*map(call.integers, (0, 1)))),
    "FILL": lambda call: np.full(call.integers(0), call[1]),
    "ZEROS_LIKE": lambda call: np.zeros_like(call[0]),
    "RANGE": _range,
}
