"""Evaluates one node with onnx's reference evaluator, replacing the ops that it gets wrong.

Only the verifier may use this. If the compiler shared it, a bug here would go unnoticed.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from orchestrator.reference.kernels import Array

# The ops whose last bits the specification leaves to the implementation.
_INEXACT = """
    BatchNormalization Cos CumSum Elu Erf Exp Gelu Gemm LayerNormalization Log LogSoftmax MatMul
    Pow Range ReduceL2 ReduceMean ReduceProd ReduceSum Sigmoid Sin Softmax Softplus Tanh
"""
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
"""The relative error that correct code may have in the arguments and the result of such an op."""
_erf = np.vectorize(math.erf, otypes=[np.float64])


class Erf(OpRun):
    """onnx's version rounds to float32."""

    def _run(self, x: Array) -> tuple[Array]:
        return (_erf(x),)


class Gelu(OpRun):
    """onnx's version has float32 coefficients."""

    def _run(self, x: Array, approximate: str) -> tuple[Array]:
        if approximate == "tanh":
            return (x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),)
        return (x / 2 * (1 + _erf(x / math.sqrt(2))),)


class LayerNormalization(OpRun):
    """onnx's version computes in float32."""

    def _run(self, x: Array, scale: Array, bias: Any = None, **keys: Any) -> tuple[Array, ...]:
        axes = tuple(range(x.ndim))[keys["axis"] :]
        mean = x.mean(axes, keepdims=True)
        inverse = 1 / np.sqrt(x.var(axes, keepdims=True) + float(keys["epsilon"]))
        return (x - mean) * inverse * scale + (0 if bias is None else bias), mean, inverse


class BatchNormalization(OpRun):
    """Before opset 14, onnx's version mixes in the batch's own statistics, as in training."""

    def _run(self, x: Array, *weights: Array, **keys: Any) -> tuple[Array]:
        if keys["training_mode"]:
            raise ValueError("it is in training mode")
        scale, bias, mean, variance = (np.expand_dims(w, [*range(1, x.ndim - 1)]) for w in weights)
        return ((x - mean) / np.sqrt(variance + float(keys["epsilon"])) * scale + bias,)


class Slice(OpRun):
    """onnx's version follows Python, where a backward slice from before the start is empty."""

    def _run(
        self, x: Array, starts: Array, ends: Array, axes: Any = None, steps: Any = None
    ) -> tuple[Array]:
        for position in range(len(starts)):
            axis = position if axes is None else int(axes[position])
            step, size = 1 if steps is None else int(steps[position]), x.shape[axis]
            bounds = int(starts[position]), int(ends[position])
            start, end = (n + size if n < 0 else n for n in bounds)
            if step > 0:
                start, end = min(max(start, 0), size), min(max(end, 0), size)
            else:
                start, end = min(max(start, 0), size - 1), min(max(end, -1), size - 1)
            x = np.take(x, np.array(range(start, end, step), int), axis)
        return (x,)


class Evaluator:
    def __init__(self, node: onnx.NodeProto, opset: int) -> None:
        self._node, self._outputs = node, list(filter(None, node.output))
        graph = onnx.helper.make_graph([node], "node", [], [])
        replaced = [Erf, Gelu, LayerNormalization, BatchNormalization, Slice]
        self._evaluator = ReferenceEvaluator(graph, opsets={"": opset}, new_ops=replaced)
        self.is_inexact = node.op_type in _INEXACT.split()

    def in_own_types(
        self, args: Mapping[str, Array], random: np.random.Generator | None = None
    ) -> dict[str, Array]:
        """Evaluates the node in the model's own types. With `random`, an inexact op is perturbed as
        another correct implementation might round it."""
        if not self.is_inexact:
            return self._run(args)
        dtype = args[self._node.input[0]].dtype
        wide = {name: _widened(array) for name, array in args.items()}
        with np.errstate(all="ignore"):
            results = self._run({name: _perturbed(each, random) for name, each in wide.items()})
            return {name: _perturbed(each, random).astype(dtype) for name, each in results.items()}

    def in_float64(self, args: Mapping[str, Array]) -> dict[str, Array]:
        return self._run({name: _widened(array) for name, array in args.items()})

    def _run(self, args: Mapping[str, Array]) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            results = self._evaluator.run(self._outputs, dict(args))
        return dict(zip(self._outputs, map(np.asarray, results), strict=True))


def _widened(array: Array) -> Array:
    return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


def _perturbed(array: Array, random: np.random.Generator | None) -> Array:
    """Adds rounding noise, but not to a single integer, which may be an exponent or a range's
    end."""
    if random is None or array.dtype.kind != "f":
        return array
    if array.size == 1 and array.item().is_integer():
        return array
    return np.asarray(array * (1 + _ROUNDING * random.standard_normal(array.shape)))
