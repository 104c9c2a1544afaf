"""Finds the tensors that `weights: runtime` leaves to the caller, from the structure alone."""

import math
from collections.abc import Collection, Sequence

import onnx

from orchestrator.program.importers.onnx import support
from orchestrator.program.importers.onnx.flattening import FlatGraph
from orchestrator.program.importers.onnx.nodes import Node

_FLOATS = (
    *(onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE),
    *(onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16),
)
_PARAMETERS = {"Pow": (1,), "Clip": (1, 2), "Pad": (2,), "Dropout": (1,)}
"""The positions of the scalars that an op is compiled better for if it knows them."""


def trained_names(flat: FlatGraph, outputs: Sequence[str]) -> list[str]:
    """In the file's order. Some may be only in the branch of an If that is not taken."""
    counts = {n: math.prod(t.dims) for n, t in flat.weights.items() if t.data_type in _FLOATS}
    larger = [name for name, count in counts.items() if count > 1]
    # A Constant node of one element is a number in the model's formula.
    candidates = [n for n, count in counts.items() if count > (0 if n in flat.initializers else 1)]
    live = flat.sources(outputs)
    nodes = [node for node in flat.nodes if not live.isdisjoint(node.outputs)]
    fixed = flat.sources((n for node in nodes for n in support.fixed_inputs(node)), of_values=True)
    used = _used_as_data(flat, outputs, _made_from(nodes, [*flat.inputs, *larger]))
    return [name for name in candidates if name in used and name not in fixed]


def _made_from(nodes: Sequence[Node], names: Sequence[str]) -> set[str]:
    """These tensors, and all whose values depend on them."""
    readers: dict[str, set[Node]] = {}
    for node in nodes:
        for name in node.values_read:
            readers.setdefault(name, set()).add(node)
    found, pending = set(), list(names)
    while pending:
        found.add(name := pending.pop())
        pending += (made for node in readers.pop(name, ()) for made in node.outputs if made)
    return found


def _used_as_data(flat: FlatGraph, outputs: Sequence[str], data: Collection[str]) -> set[str]:
    """What the outputs' values come from, other than through a parameter that is no `data`."""
    found, pending = set(), list(outputs)
    met: set[Node] = set()
    while pending:
        found.add(name := pending.pop())
        if (node := flat.producers.get(name)) and node not in met:
            met.add(node)
            parameters = _PARAMETERS.get(node.op, ())
            read = enumerate(node.values_read)
            pending += (n for position, n in read if position not in parameters or n in data)
    return found
