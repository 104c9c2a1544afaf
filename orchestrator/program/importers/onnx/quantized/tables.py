"""Functions of one quantised tensor, as tables with an entry for each of its 256 levels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from orchestrator.program.importers.onnx.constants import fold_node
from orchestrator.program.importers.onnx.inference import ResultType
from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.program.importers.onnx.quantized.grids import Goal, Quantized
from orchestrator.program.importers.onnx.translations.view import NodeView
from orchestrator.reference.kernels import Array

_FUNCTIONS = """
    Abs Acos Add Asin Atan Celu Clip Cos Div Elu Erf Exp Gelu HardSigmoid HardSwish Identity
    LeakyRelu Log Max Min Mish Mul Neg PRelu Pow Reciprocal Relu Selu Sigmoid Sin Softplus Softsign
    Sqrt Sub Swish Tan Tanh
"""
FUNCTIONS = frozenset(_FUNCTIONS.split())

_LEVELS = np.arange(256, dtype=np.uint8).view(np.int8)
"""In this order each level is its own index, since a negative index counts from the end."""


class Table(NamedTuple):
    levels: str
    """The name of the i8 tensor that picks the values."""
    values: Array

    @classmethod
    def of(cls, tensor: Quantized) -> "Table":
        return cls(tensor.levels, tensor.grid.values(_LEVELS))

    def look_up(self, node: NodeView, goal: Goal) -> str:
        entries = node.new_constant(goal.levels(self.values), np.int8)
        return node.step("gather", entries, self.levels, axis=0)


def tabulated(node: Node, args: Mapping[str, Table | Array]) -> Table | None:
    """The node's result, if its args are single numbers and tables of one tensor."""
    sources = {each.levels for each in args.values() if isinstance(each, Table)}
    if len(sources) != 1 or any(not isinstance(a, Table) and a.size != 1 for a in args.values()):
        return None
    arrays = {n: a.values if isinstance(a, Table) else a.reshape(()) for n, a in args.items()}
    results = {node.outputs[0]: ResultType(np.dtype(np.float64), _LEVELS.shape)}
    return Table(sources.pop(), fold_node(node, arrays, results)[node.outputs[0]])
