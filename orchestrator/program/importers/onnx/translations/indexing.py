"""Ops that read or write at indices."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.program.importers.onnx.translations.view import NodeView, Translation, Unsupported
from orchestrator.reference.kernels import Array

_LARGEST_SCATTER = 1 << 20
"""A scatter becomes a table with an entry for each element of its result."""


def gather(node: NodeView, table: str, axis: int) -> str:
    """The indices are the second input. A constant one that is out of range is a mistake."""
    if node.is_constant(1):
        return node.step("take", table, indices=node.integers(1), axis=axis)
    return node.step("gather", table, node.input(1), axis=axis)


def _gather(node: NodeView) -> None:
    node.result("reshape", gather(node, node.x, node.axis()), shape=node.result_shape)


def _gather_elements(node: NodeView) -> None:
    table, indices = node.inputs
    for axis, size in enumerate(node.shape(indices)):
        if axis != node.axis():
            table = node.part(table, axis, 0, size)
    node.result("take_along_axis", table, indices, axis=node.axis())


def _gather_nd(node: NodeView) -> None:
    """Joins each tuple of indices into the number of a row."""
    (table, indices), batch_rank = node.inputs, node.attributes["batch_dims"]
    batch, depth = math.prod(node.shape(table)[:batch_rank]), node.shape(indices)[-1]
    sizes = node.shape(table)[batch_rank : batch_rank + depth]
    tuples = node.reshape(node.cast(indices, np.int64), batch, -1, depth)
    row = node.new_constant(np.arange(batch).reshape(-1, 1, 1), np.int64)
    for position, size in enumerate(sizes):
        index = node.step("clip", node.part(tuples, 2, position), -size, size - 1)
        index = node.step(
            "where", node.step("less", index, 0), node.step("add", index, size), index
        )
        row = node.step("add", node.step("mul", row, size), index)
    rows = node.step("gather", node.reshape(table, batch * math.prod(sizes), -1), row, axis=0)
    node.result("reshape", rows, shape=node.result_shape)


def _one_hot(node: NodeView) -> None:
    indices, _, values = node.inputs
    if node.dtype(indices).kind == "f":
        indices = node.cast(indices, np.int64)
    (depth,) = node.integers(1) or [0]
    keys = {"depth": depth, "axis": node.attributes["axis"]}
    if node.is_constant(2) and node.builder.known[values].tolist() == [0, 1]:
        node.result("one_hot", indices, dtype=BY_NUMPY_NAME[node.dtype(values).name], **keys)
    else:
        is_hot = node.step("one_hot", indices, dtype=DType.BOOL, **keys)
        node.result("where", is_hot, node.part(values, 0, 1), node.part(values, 0, 0))


def element_places(indices: Array, axis: int) -> tuple[Array, ...]:
    """The numpy index of what GatherElements reads and ScatterElements writes."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


def tuple_places(indices: Array, _: int = 0) -> tuple[Array, ...]:
    """The numpy index of what ScatterND writes."""
    return tuple(np.moveaxis(indices, -1, 0))


def _scatter(places: Callable[[Array, int], tuple[Array, ...]], node: NodeView) -> None:
    """With constant indices, each result is a known element of the data or of the updates."""
    (x, _, updates), indices = node.inputs, node.constant(1)
    assert indices is not None
    count, new = math.prod(node.shape(x)), math.prod(node.shape(updates))
    if (reduction := node.attributes.get("reduction", "none")) != "none":
        raise Unsupported(f"with reduction {reduction!r}")
    if max(count, new) > _LARGEST_SCATTER:
        raise Unsupported(f"of more than {_LARGEST_SCATTER} elements")
    sources = np.arange(count).reshape(node.shape(x))
    numbers = np.arange(count, count + new).reshape(node.shape(updates))
    sources[places(indices, node.attributes.get("axis", 0))] = numbers
    joined = node.step(
        "concat", *(node.reshape(n, -1) for n in (x, updates) if 0 not in node.shape(n))
    )
    taken = node.step("take", joined, indices=sources.ravel().tolist())
    node.result("reshape", taken, shape=node.result_shape)


TRANSLATIONS: dict[str, Translation] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "ScatterElements": partial(_scatter, element_places),
    "ScatterND": partial(_scatter, tuple_places),
}
