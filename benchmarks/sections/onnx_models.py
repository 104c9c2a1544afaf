"""ONNX models with seeded weights, in the nodes that PyTorch's exporter writes for them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.sections.stand_ins import Bottleneck
from orchestrator.reference.kernels import Array

_OPSET, _IR_VERSION = 20, 10


class _Writer:
    """Builds a model whose input is called x. Each method returns the name of its result."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._random = np.random.default_rng(0)

    def constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def weights(self, *shape: int, inputs: int) -> str:
        return self.constant(self._random.standard_normal(shape, np.float32) / inputs**0.5)

    def node(self, op: str, *inputs: str | int | list[int], **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(np.array(x, np.int64)) for x in inputs]
        self._nodes.append(helper.make_node(op, names, [f"t{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def transpose(self, x: str, *axes: int) -> str:
        return self.node("Transpose", x, perm=axes)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, list(shape))

    def gemm(self, x: str, k: int, n: int) -> str:
        """nn.Linear, on a matrix."""
        weights, bias = self.weights(n, k, inputs=k), self.weights(n, inputs=k)
        return self.node("Gemm", x, weights, bias, transB=1)

    def linear(self, x: str, k: int, n: int) -> str:
        """nn.Linear, on more axes."""
        product = self.node("MatMul", x, self.weights(k, n, inputs=k))
        return self.node("Add", product, self.weights(n, inputs=k))

    def conv(
        self, x: str, k: int, n: int, taps: int = 1, strides: Sequence[int] = (1, 1), group: int = 1
    ) -> str:
        """nn.Conv2d, with its batch normalisation folded in."""
        inputs = k // group * taps * taps
        weights = self.weights(n, k // group, taps, taps, inputs=inputs)
        keys = {"strides": strides, "pads": [taps // 2] * 4, "group": group}
        return self.node("Conv", x, weights, self.weights(n, inputs=inputs), **keys)

    def add_and_norm(self, x: str, y: str, width: int) -> str:
        scale, bias = self.weights(width, inputs=1), self.weights(width, inputs=width)
        return self.node("LayerNormalization", self.node("Add", x, y), scale, bias)

    def model(self, x_shape: list[int], y: str, y_shape: list[int]) -> onnx.ModelProto:
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
            for name, shape in (("x", x_shape), (y, y_shape))
        )
        graph = helper.make_graph(self._nodes, "model", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def dense_network(*widths: int) -> onnx.ModelProto:
    """nn.Linear layers with nn.Tanh between them, at batch 1."""
    w, y = _Writer(), "x"
    for layer, (k, n) in enumerate(pairwise(widths)):
        y = w.gemm(w.node("Tanh", y) if layer else y, k, n)
    return w.model([1, widths[0]], y, [1, widths[-1]])


def encoder_layer(tokens: int, width: int, heads: int, hidden: int) -> onnx.ModelProto:
    """nn.TransformerEncoderLayer(width, heads, hidden, batch_first=True), at batch 1."""
    w = _Writer()
    mixed = _attention(w, w.transpose("x", 1, 0, 2), tokens, width, heads)
    attended = w.add_and_norm("x", w.transpose(mixed, 1, 0, 2), width)
    fed = w.linear(w.node("Relu", w.linear(attended, width, hidden)), hidden, width)
    return w.model([1, tokens, width], w.add_and_norm(attended, fed, width), [1, tokens, width])


def _attention(w: _Writer, x: str, tokens: int, width: int, heads: int) -> str:
    depth = width // heads
    joint = w.node("Unsqueeze", w.reshape(w.linear(x, width, 3 * width), tokens, 1, 3, width), [0])
    stacked = w.node("Squeeze", w.transpose(joint, 3, 1, 2, 0, 4), [-2])
    q, k, v = (
        w.transpose(w.reshape(w.node("Gather", stacked, part), tokens, heads, depth), 1, 0, 2)
        for part in range(3)
    )
    q, v = (w.reshape(each, 1, heads, tokens, depth) for each in (q, v))
    k = w.reshape(w.transpose(k, 0, 2, 1), 1, heads, depth, tokens)
    scale = w.constant(np.array([depth**-0.25], np.float32))
    scores = w.node("MatMul", w.node("Mul", q, scale), w.node("Mul", k, scale))
    mixed = w.transpose(w.node("MatMul", w.node("Softmax", scores), v), 2, 0, 1, 3)
    return w.reshape(w.gemm(w.reshape(mixed, tokens, width), width, width), tokens, 1, width)


def mobilenet_v3(height: int, width: int, blocks: Sequence[Bottleneck]) -> onnx.ModelProto:
    """A narrow MobileNetV3-small for lines of text, whose blocks stride along the height only."""
    w, channels = _Writer(), 8
    x = w.node("HardSwish", w.conv("x", 3, channels, 3, (2, 2)))
    for taps, inner, filters, stride, is_gated, activation in blocks:
        y = w.node(activation, w.conv(x, channels, inner))
        y = w.node(activation, w.conv(y, inner, inner, taps, (stride, 1), inner))
        if is_gated:
            squeezed = w.node("Relu", w.conv(w.node("GlobalAveragePool", y), inner, inner // 4))
            y = w.node("Mul", y, w.node("HardSigmoid", w.conv(squeezed, inner // 4, inner)))
        y = w.conv(y, inner, filters)
        x, channels = w.node("Add", x, y) if (stride, filters) == (1, channels) else y, filters
    x = w.node("HardSwish", w.conv(x, channels, 200))
    x = w.node("GlobalAveragePool", w.node("MaxPool", x, kernel_shape=(2, 2), strides=(2, 2)))
    y = w.node("Softmax", w.gemm(w.node("Flatten", x), 200, 2))
    return w.model([1, 3, height, width], y, [1, 2])
