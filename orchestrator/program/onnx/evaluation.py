"""One node at a time in onnx's reference evaluator, with the ops replaced where that is wrong."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from orchestrator.kernels.reference import Array

# In float32, their last bits would depend on the host's numpy.
_INEXACT = """
    BatchNormalization Cos CumSum Elu Erf Exp Gelu Gemm LayerNormalization Log LogSoftmax MatMul
    Pow ReduceL2 ReduceMean ReduceProd ReduceSum Sigmoid Sin Softmax Softplus Tanh
"""
_erf = np.vectorize(math.erf, otypes=[np.float64])


class Erf(OpRun):
    """onnx's rounds to float32."""

    def _run(self, x: Array) -> tuple[Array]:
        return (_erf(x),)


class Gelu(OpRun):
    """onnx's has float32 coefficients."""

    def _run(self, x: Array, approximate: str) -> tuple[Array]:
        if approximate == "tanh":
            return (x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),)
        return (x / 2 * (1 + _erf(x / math.sqrt(2))),)


class LayerNormalization(OpRun):
    """onnx's computes in float32."""

    def _run(self, x: Array, scale: Array, bias: Any = None, **keys: Any) -> tuple[Array, ...]:
        axes = tuple(range(x.ndim))[keys["axis"] :]
        mean = x.mean(axes, keepdims=True)
        inverse = 1 / np.sqrt(x.var(axes, keepdims=True) + float(keys["epsilon"]))
        return (x - mean) * inverse * scale + (0 if bias is None else bias), mean, inverse


class BatchNormalization(OpRun):
    """Before opset 14, onnx's mixes the batch's own statistics in, as if it were training."""

    def _run(self, x: Array, *weights: Array, **keys: Any) -> tuple[Array]:
        if keys["training_mode"]:
            raise ValueError("it is in training mode")
        scale, bias, mean, variance = (np.expand_dims(w, [*range(1, x.ndim - 1)]) for w in weights)
        return ((x - mean) / np.sqrt(variance + float(keys["epsilon"])) * scale + bias,)


class Evaluator:
    def __init__(self, node: onnx.NodeProto, opset: int) -> None:
        self._node, self._outputs = node, list(filter(None, node.output))
        graph = onnx.helper.make_graph([node], "node", [], [])
        replaced = [Erf, Gelu, LayerNormalization, BatchNormalization]
        self._evaluator = ReferenceEvaluator(graph, opsets={"": opset}, new_ops=replaced)

    def in_own_types(self, args: Mapping[str, Array]) -> dict[str, Array]:
        if self._node.op_type not in _INEXACT.split():
            return self._run(args)
        dtype = args[self._node.input[0]].dtype
        with np.errstate(all="ignore"):
            return {name: each.astype(dtype) for name, each in self.in_float64(args).items()}

    def in_float64(self, args: Mapping[str, Array]) -> dict[str, Array]:
        return self._run({name: _widened(array) for name, array in args.items()})

    def _run(self, args: Mapping[str, Array]) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            results = self._evaluator.run(self._outputs, dict(args))
        return dict(zip(self._outputs, map(np.asarray, results), strict=True))


def _widened(array: Array) -> Array:
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array
