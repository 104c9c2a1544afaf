"""Translates each ONNX op that orch compiles into steps."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.builder import NodeView
from orchestrator.program.ops.base import broadcast, resolve_axes

_TRAINING = ("expected inference, got training mode", "call model.eval() before exporting")


def _same(op: str, *keys: str) -> Callable[[NodeView], None]:
    """The translation of an ONNX op that has the same inputs and attributes as orch's `op`."""
    return lambda node: node.result(op, *node.inputs, **{key: node.attributes[key] for key in keys})


def _chain(op: str, node: NodeView) -> None:
    *others, last = node.inputs
    if others:
        node.result(op, reduce(partial(node.step, op), others), last)
    else:
        node.forward(last)


def _gemm(node: NodeView) -> None:
    def oriented(name: str, key: str) -> str:
        axes = list(range(len(node.shape(name))))
        swapped = axes[:-2] + axes[-2:][::-1]
        return node.step("transpose", name, axes=swapped) if node.attributes[key] else name

    def scaled(name: str, key: str) -> str:
        return name if node.attributes[key] == 1 else node.step("mul", name, node.attributes[key])

    a, b = oriented(node.input(0), "transA"), oriented(node.input(1), "transB")
    product = scaled(node.step("matmul", a, b), "alpha")
    if node.input(2) and node.attributes["beta"] != 0:
        node.result("add", product, scaled(node.input(2), "beta"))
    else:
        node.forward(product)


def _pow(node: NodeView) -> None:
    x, exponent = node.inputs
    if exponent in node.builder.known:
        exponent = node.new_constant(node.builder.known[exponent])
    node.result("pow", x, exponent)


def _clip(node: NodeView) -> None:
    x, low, high = map(node.input, range(3))
    if low and high:
        node.result("clip", x, low, high)
    elif low or high:
        node.result("max" if low else "min", x, low or high)
    else:
        node.forward(x)


def _layer_normalization(node: NodeView) -> None:
    x, axis, epsilon = node.input(0), node.attributes["axis"], node.attributes["epsilon"]
    node.result("layer_norm", *filter(None, node.inputs), axis=axis, epsilon=epsilon)
    mean = {"fn": "mean", "axes": list(range(len(node.shape(x))))[axis:], "keepdims": True}
    node.result("reduce", x, output=1, **mean)
    if node.needs(2):
        centred = node.step("sub", x, node.step("reduce", x, **mean))
        variance = node.step("reduce", node.step("mul", centred, centred), **mean)
        node.result("reciprocal", node.step("sqrt", node.step("add", variance, epsilon)), output=2)


def _batch_normalization(node: NodeView) -> None:
    # Before opset 14, only its further outputs tell that it is training.
    if node.attributes.get("training_mode") or len(node.outputs) > 1:
        raise Mistake(*_TRAINING)
    x, *weights = node.inputs
    channels = [-1] + [1] * (len(node.shape(x)) - 2)
    scale, bias, mean, variance = (node.step("reshape", w, shape=channels) for w in weights)
    deviation = node.step("sqrt", node.step("add", variance, node.attributes["epsilon"]))
    factor = node.step("div", scale, deviation)
    node.result("add", node.step("mul", node.step("sub", x, mean), factor), bias)


def _reduce(fn: str, node: NodeView) -> None:
    node.result("reduce", node.input(0), fn=fn, **_reduced_axes(node))


def _reduce_l2(node: NodeView) -> None:
    squares = node.step("mul", node.input(0), node.input(0))
    node.result("sqrt", node.step("reduce", squares, fn="sum", **_reduced_axes(node)))


def _reduced_axes(node: NodeView) -> dict[str, Any]:
    # An attribute before opset 18, and an input since.
    axes = node.attributes.get("axes") or node.integers(1)
    if not axes and not node.attributes.get("noop_with_empty_axes"):
        axes = list(range(len(node.shape(node.input(0)))))
    return {"axes": axes or [], "keepdims": bool(node.attributes["keepdims"])}


def _reshape(node: NodeView) -> None:
    node.result("reshape", node.input(0), shape=node.result_shapes[node.outputs[0]])


def _expand(node: NodeView) -> None:
    x, whole = node.input(0), node.result_shapes[node.outputs[0]]
    sizes = broadcast([node.shape(x), (1,) * len(whole)])
    if sizes == whole:
        _reshape(node)
        return
    added = [new if new != old else 1 for old, new in zip(sizes, whole, strict=True)]
    node.result("mul", x, node.new_constant(np.broadcast_to(1, added)))


def _transpose(node: NodeView) -> None:
    node.result("transpose", node.input(0), axes=node.attributes.get("perm"))


def _concat(node: NodeView) -> None:
    filled = (name for name in node.inputs if 0 not in node.shape(name))
    node.result("concat", *filled, axis=node.attributes["axis"])


def _split(node: NodeView) -> None:
    x, count = node.input(0), len(node.outputs)
    (axis,) = resolve_axes([node.attributes["axis"]], node.shape(x), "axis")
    start = 0
    for output, size in enumerate(node.integers(1) or [-(-node.shape(x)[axis] // count)] * count):
        node.result("slice", x, output=output, starts=[start], ends=[start + size], axes=[axis])
        start += size


def _slice(node: NodeView) -> None:
    starts, ends, axes, steps = map(node.integers, range(1, 5))
    shape = node.shape(node.input(0))
    sizes = (shape[axis] for axis in resolve_axes(axes or range(len(starts or ())), shape, "axes"))
    # Going backwards from before the first element, ONNX takes that element and Python none.
    starts = [max(start, -size) for start, size in zip(starts or (), sizes, strict=False)]
    node.result("slice", node.input(0), starts=starts, ends=ends, axes=axes, steps=steps)


def _gather(node: NodeView) -> None:
    taken = node.step("take", node.input(0), indices=node.integers(1), axis=node.attributes["axis"])
    node.result("reshape", taken, shape=node.result_shapes[node.outputs[0]])


def _identity(node: NodeView) -> None:
    """Also serves for casts. The importer has already refused those that change the type."""
    node.forward(node.input(0))


def _dropout(node: NodeView) -> None:
    if node.constant(2) and node.constant(1) != 0:
        raise Mistake(*_TRAINING)
    _identity(node)


TRANSLATIONS: dict[str, Callable[[NodeView], None]] = {
    "Gemm": _gemm,
    "MatMul": _same("matmul"),
    "Add": _same("add"),
    "Sub": _same("sub"),
    "Mul": _same("mul"),
    "Div": _same("div"),
    "Neg": _same("neg"),
    "Abs": _same("abs"),
    "Min": partial(_chain, "min"),
    "Max": partial(_chain, "max"),
    "Sum": partial(_chain, "add"),
    "Pow": _pow,
    "Sqrt": _same("sqrt"),
    "Reciprocal": _same("reciprocal"),
    "Exp": _same("exp"),
    "Log": _same("log"),
    "Erf": _same("erf"),
    "Relu": _same("relu"),
    "LeakyRelu": _same("leaky_relu", "alpha"),
    "Elu": _same("elu", "alpha"),
    "Clip": _clip,
    "Sigmoid": _same("sigmoid"),
    "Tanh": _same("tanh"),
    "Softplus": _same("softplus"),
    "Gelu": _same("gelu", "approximate"),
    "Softmax": _same("softmax", "axis"),
    "LogSoftmax": _same("log_softmax", "axis"),
    "LayerNormalization": _layer_normalization,
    "BatchNormalization": _batch_normalization,
    "ReduceSum": partial(_reduce, "sum"),
    "ReduceMean": partial(_reduce, "mean"),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMin": partial(_reduce, "min"),
    "ReduceL2": _reduce_l2,
    "Reshape": _reshape,
    "Flatten": _reshape,
    "Squeeze": _reshape,
    "Unsqueeze": _reshape,
    "Expand": _expand,
    "Transpose": _transpose,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Identity": _identity,
    "Dropout": _dropout,
    "Cast": _identity,
    "CastLike": _identity,
}
