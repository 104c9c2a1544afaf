"""Lazy evaluation of large results in an ONNX model, one part at a time.

Computed at once, each would be a float64 array of twice its tensor's size, plus numpy's
temporaries.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from orchestrator.ir.strides import Shape
from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.program.reference.slabs import MOST_ELEMENTS, Index, spans_along
from orchestrator.reference.kernels import Array

_ELEMENTWISE = """
    Abs Acos Add Asin Atan Celu Clip Cos Div Elu Erf Erfc Exp Gelu HardSigmoid HardSwish Identity
    LeakyRelu Log Max Min Mish Mul Neg PRelu Pow Reciprocal Relu Selu Sigmoid Sin Softplus Sqrt Sub
    Sum Swish Tan Tanh
"""
_MOST_DEPTH = 64
"""The longest chain of deferred nodes. Evaluating each takes a few frames of Python's stack."""
_ALL = slice(None)

_Spans = tuple[slice, ...]
_Compute = Callable[[Mapping[str, Array]], Array]


class Deferred:
    """A node's result that is not computed yet. Indexing it with slices computes that part."""

    dtype = np.dtype(np.float64)

    def __init__(
        self, node: Node, args: "Mapping[str, Array | Deferred]", compute: _Compute
    ) -> None:
        self._node, self._args, self._compute = node, dict(args), compute
        self.shape: Shape = _result_shape(node, [args[name].shape for name in node.inputs if name])
        self.depth: int = 1 + max(getattr(each, "depth", 0) for each in args.values())
        self._whole: Array | None = None
        self._last: tuple[_Spans, Array] | None = None

    def __getitem__(self, index: Index) -> Array:
        spans: _Spans = tuple(each for each in index if each is not ...)
        spans += (_ALL,) * (len(self.shape) - len(spans))
        if self._whole is not None or all(span == _ALL for span in spans):
            return self.whole()[spans]
        # A residual connection asks for the same part twice.
        if not self._last or self._last[0] != spans:
            self._last = spans, self._part(spans)
        return self._last[1]

    def whole(self) -> Array:
        if self._whole is None:
            axis = int(np.argmax(self.shape))
            largest = max(math.prod(each.shape) for each in (self, *self._args.values()))
            whole = np.empty(self.shape)
            for span in spans_along(self.shape[axis], largest):
                spans = [_ALL] * len(self.shape)
                spans[axis] = span
                whole[tuple(spans)] = self._part(tuple(spans))
            self._whole, self._args, self._last, self.depth = whole, {}, None, 0
        return self._whole

    def _part(self, spans: _Spans) -> Array:
        parts = {}
        for name, wanted in zip(self._node.inputs, _sources(self._node, spans), strict=False):
            if name:
                shape = self._args[name].shape
                # Axes are matched from the last one, and an axis of size 1 is broadcast.
                ends = zip(wanted[len(wanted) - len(shape) :], shape, strict=True)
                index: Index = (*(span if size > 1 else _ALL for span, size in ends), ...)
                parts[name] = self._args[name][index]
        return self._compute(parts)


def can_defer(node: Node, args: Mapping[str, Array | Deferred]) -> bool:
    """Whether it is large, and each part of its result needs only parts of its arguments."""
    if any(each.dtype.kind != "f" for each in args.values()):
        return False
    shapes = [args[name].shape for name in node.inputs if name]
    if node.op in ("Gemm", "MatMul"):
        if len(args) < len(shapes) or min(map(len, shapes[:2])) < 2:
            return False
    elif node.op not in _ELEMENTWISE.split():
        return False
    is_large = max(map(math.prod, [*shapes, _result_shape(node, shapes)])) > MOST_ELEMENTS
    return is_large and all(getattr(each, "depth", 0) < _MOST_DEPTH for each in args.values())


def whole(value: Array | Deferred) -> Array:
    return value.whole() if isinstance(value, Deferred) else value


def _result_shape(node: Node, shapes: Sequence[Shape]) -> Shape:
    if node.op not in ("Gemm", "MatMul"):
        return np.broadcast_shapes(*shapes)
    a, b = (shapes[i][:: _order(node, key)] for i, key in enumerate(("transA", "transB")))
    return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])


def _sources(node: Node, spans: _Spans) -> list[_Spans]:
    """The part of each argument that this part of the result needs."""
    if node.op not in ("Gemm", "MatMul"):
        return [spans] * len(node.inputs)
    *batch, rows, columns = spans
    a, b = (*batch, rows, _ALL), (*batch, _ALL, columns)
    return [a[:: _order(node, "transA")], b[:: _order(node, "transB")], spans]


def _order(node: Node, transposed: str) -> int:
    """A slice step that reverses the axes if the node has this attribute set."""
    return -1 if node.attributes.get(transposed) else 1
