"""Evaluates one node: by a definition in this package, or else with onnx's reference evaluator.

The definitions are for the ops that onnx's evaluator lacks, gets wrong in some opset, computes in
float32 only, or takes minutes for. They also say what orch does where ONNX leaves that open.
"""

from collections.abc import Callable, Mapping

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from orchestrator.program.importers.onnx.nodes import ML, Node
from orchestrator.program.importers.onnx.oracle import (
    elementwise,
    machine_learning,
    movement,
    quantized,
    recurrent,
    resizing,
    statistics,
    windowed,
)
from orchestrator.program.reference.evaluation import widened
from orchestrator.reference.kernels import Array

_FAMILIES = (
    *(elementwise, statistics, movement, windowed, resizing),
    *(recurrent, quantized, machine_learning),
)
DEFINITIONS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    op: definition for family in _FAMILIES for op, definition in family.DEFINITIONS.items()
}
"""Each takes the node, and then its inputs, with None for one that is omitted."""

# The ops whose last bits the specification leaves to the implementation.
_INEXACT = """
    Acos Asin Atan AveragePool BatchNormalization Celu Conv ConvTranspose Cos CumSum Einsum Elu Erf
    Erfc Exp GRU Gelu Gemm GlobalAveragePool GlobalLpPool GroupNormalization HardSigmoid HardSwish
    InstanceNormalization LSTM LayerNormalization Log LogSoftmax LpNormalization MatMul Mean Mish
    Pow RMSNormalization RNN Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean
    ReduceProd ReduceSum ReduceSumSquare Resize Selu Sigmoid Sin Softmax Softplus Softsign Swish Tan
    Tanh Upsample
"""
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
"""The relative error that correct code may have in the arguments and the result of such an op."""


class Evaluator:
    def __init__(self, node: Node) -> None:
        self._node, self._outputs = node, list(filter(None, node.outputs))
        self._definition = DEFINITIONS.get(node.op)
        if not self._definition:
            graph = onnx.helper.make_graph([node.to_proto()], "node", [], [])
            opset = max(node.opset, node.schema.since_version if node.schema else 0)
            domain = ML if node.op.startswith(ML) else ""
            self._evaluator = ReferenceEvaluator(graph, opsets={domain: opset})
        self.is_inexact = node.op in _INEXACT.split()

    def in_own_types(
        self, args: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> dict[str, Array]:
        """Evaluates the node in the model's own types. With `random`, an inexact op is perturbed as
        another correct implementation might round it."""
        if not self.is_inexact:
            return self._run(args)
        dtype = args[self._node.inputs[0]].dtype
        wide = {name: widened(array) for name, array in args.items()}
        with np.errstate(all="ignore"):
            # The other inputs of a resizing decide its shape.
            noisy = self._node.inputs[: 1 if self._node.op in resizing.DEFINITIONS else None]
            results = self._run(wide | {n: perturbed(wide[n], random) for n in noisy if n})
            return {name: perturbed(each, random).astype(dtype) for name, each in results.items()}

    def in_float64(self, args: Mapping[str, Array], **keys: Array | None) -> dict[str, Array]:
        """`keys` go to the op's definition."""
        results = self._run({name: widened(array) for name, array in args.items()}, **keys)
        return {name: widened(array) for name, array in results.items()}

    def _run(self, args: Mapping[str, Array], **keys: Array | None) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            if not self._definition:
                results = self._evaluator.run(self._outputs, dict(args))
                return dict(zip(self._outputs, map(np.asarray, results), strict=True))
            made = self._definition(self._node, *map(args.get, self._node.inputs), **keys)
        pairs = zip(self._node.outputs, made if isinstance(made, tuple) else [made], strict=False)
        return {name: np.asarray(array) for name, array in pairs if name}


def perturbed(array: Array, random: np.random.Generator | None) -> Array:
    """Adds rounding noise, but not to a single integer, which may be an exponent or a range's
    end."""
    if random is None or array.dtype.kind != "f":
        return array
    if array.size == 1 and array.item().is_integer():
        return array
    return np.asarray(array * (1 + _ROUNDING * random.standard_normal(array.shape)))
