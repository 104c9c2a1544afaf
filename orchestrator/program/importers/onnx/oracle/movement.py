"""Ops that move or pick elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.program.importers.onnx.oracle.elementwise import cast
from orchestrator.reference.kernels import Array


def _listed(node: Node, key: str, given: Array | None) -> list[int]:
    """What is an attribute in old opsets, and an input in later ones."""
    return list(node.attributes.get(key, ()) if given is None else given.ravel().tolist())


def _slice(node: Node, x: Array, *given: Array | None) -> Array:
    """Unlike in Python, a backward slice from before the start has the first element."""
    keys, padded = ("starts", "ends", "axes", "steps"), [*given, *[None] * 4]
    starts, ends, axes, steps = (_listed(node, *each) for each in zip(keys, padded, strict=False))
    for position, bounds in enumerate(zip(starts, ends, strict=True)):
        axis = axes[position] if axes else position
        step, size = steps[position] if steps else 1, x.shape[axis]
        start, end = (n + size if n < 0 else n for n in bounds)
        if step > 0:
            start, end = min(max(start, 0), size), min(max(end, 0), size)
        else:
            start, end = min(max(start, 0), size - 1), min(max(end, -1), size - 1)
        x = np.take(x, np.array(range(start, end, step), int), axis)
    return x


def _pad(node: Node, x: Array, pads: Any = None, value: Any = None, axes: Any = None) -> Array:
    widths, mode = _listed(node, "pads", pads), node.attributes["mode"]
    value = node.attributes.get("value", 0) if value is None else value.item()
    for position, axis in enumerate(_listed(node, "axes", axes) or range(x.ndim)):
        before, after = widths[position], widths[position + len(widths) // 2]
        if before or after:
            moved = np.moveaxis(x, axis, 0)
            added = [(max(before, 0), max(after, 0)), *[(0, 0)] * (x.ndim - 1)]
            # A constant may be taken away again. The other modes repeat only what is left.
            if mode == "constant":
                moved = _cropped(np.pad(moved, added, constant_values=value), before, after)
            else:
                moved = np.pad(_cropped(moved, before, after), added, mode)
            x = np.moveaxis(moved, 0, axis)
    return x


def _cropped(x: Array, before: int, after: int) -> Array:
    return x[max(-before, 0) : len(x) - max(-after, 0)]


def _squeeze(node: Node, x: Array, axes: Array | None = None) -> Array:
    is_given = axes is not None or "axes" in node.attributes
    return x.squeeze(tuple(_listed(node, "axes", axes)) if is_given else None)


def clamped(indices: Array, size: int) -> Array:
    """An index that is out of range takes the nearest element."""
    return np.asarray(np.clip(indices.astype(np.int64), -size, size - 1))


def _gather(node: Node, x: Array, indices: Array) -> Array:
    axis = node.attributes["axis"]
    return np.asarray(x.take(clamped(indices, x.shape[axis]), axis))


def _coordinates(node: Node, x: Array, indices: Array) -> tuple[Array, ...]:
    axis = node.attributes["axis"] % x.ndim
    grid = np.indices(indices.shape)
    return (*grid[:axis], clamped(indices, x.shape[axis]), *grid[axis + 1 :])


def _gather_nd(node: Node, x: Array, indices: Array) -> Array:
    batch_rank = node.attributes.get("batch_dims", 0)
    batch = np.indices(indices.shape[:-1])[:batch_rank]
    picks = (clamped(indices[..., k], x.shape[batch_rank + k]) for k in range(indices.shape[-1]))
    return np.asarray(x[(*batch, *picks)])


def _scatter_elements(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    result, places = x.copy(), _coordinates(node, x, indices)
    if (reduction := node.attributes.get("reduction", "none")) == "none":
        result[places] = updates
        return result
    combine = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}.get(reduction, np.add)
    combine.at(result, places, updates)
    if reduction != "mean":
        return result
    counts = np.ones_like(x)
    np.add.at(counts, places, 1)
    return np.asarray(result / counts if x.dtype.kind == "f" else result // counts)


def _one_hot(node: Node, indices: Array, depth: Array, values: Array) -> Array:
    size, wanted = int(depth.item()), cast(indices, np.dtype(np.int64))
    is_hot = np.equal.outer(np.where(wanted < 0, wanted + size, wanted), np.arange(size))
    return np.asarray(values[np.moveaxis(is_hot, -1, node.attributes["axis"]).astype(int)])


def _trilu(node: Node, x: Array, k: Array | None = None) -> Array:
    """numpy's triu and tril overflow for a k near the ends of int64."""
    rows, columns = np.indices(x.shape[-2:])
    compare = np.greater_equal if node.attributes["upper"] else np.less_equal
    return np.where(compare(columns - rows, 0 if k is None else k.item()), x, x.dtype.type(0))


def _expand(_: Node, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist())))


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "Slice": _slice,
    "Pad": _pad,
    "Squeeze": _squeeze,
    "Unsqueeze": lambda node, x, axes=None: np.expand_dims(x, _listed(node, "axes", axes)),
    "Expand": _expand,
    "Trilu": _trilu,
    "Gather": _gather,
    "GatherElements": lambda node, x, indices: x[_coordinates(node, x, indices)],
    "GatherND": _gather_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "OneHot": _one_hot,
}
