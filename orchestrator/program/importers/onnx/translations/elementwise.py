"""Arithmetic, activations, comparisons and casts."""

from functools import partial, reduce

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.program.importers.onnx.nodes import numpy_type
from orchestrator.program.importers.onnx.translations.view import (
    NodeView,
    Translation,
    Unsupported,
    same,
)

_MOST_FACTORS = 64


def _chain(op: str, node: NodeView) -> None:
    *others, last = node.inputs
    if others:
        node.result(op, reduce(partial(node.step, op), others), last)
    else:
        node.forward(last)


def _mean(node: NodeView) -> None:
    node.result("div", reduce(partial(node.step, "add"), node.inputs), len(node.inputs))


def _mod(node: NodeView) -> None:
    if node.dtype(node.x).kind == "f":
        raise Unsupported(f"in {node.dtype(node.x)}")
    node.result("mod", *node.inputs, fmod=bool(node.attributes["fmod"]))


def _pow(node: NodeView) -> None:
    x, exponent = node.inputs
    if node.dtype(x).kind == "f":
        node.result("pow", x, node.cast(exponent, node.dtype(x)))
        return
    count = node.builder.known.get(exponent)
    if count is None or count.size != 1 or count.item() not in range(1, _MOST_FACTORS + 1):
        raise Unsupported("of integers, unless the exponent is a small constant")
    product = reduce(partial(node.step, "mul"), [x] * int(count.item()))
    node.result("reshape", product, shape=node.result_shape)


def _clip(node: NodeView) -> None:
    x, low, high = map(node.input, range(3))
    if low and high:
        node.result("clip", x, low, high)
    elif low or high:
        node.result("max" if low else "min", x, low or high)
    else:
        node.forward(x)


def _softsign(node: NodeView) -> None:
    node.result("div", node.x, node.step("add", node.step("abs", node.x), 1))


def _swish(node: NodeView) -> None:
    alpha = node.attributes["alpha"]
    scaled = node.x if alpha == 1 else node.step("mul", node.x, alpha)
    node.result("mul", node.x, node.step("sigmoid", scaled))


def _thresholded_relu(node: NodeView) -> None:
    node.result("where", node.step("greater", node.x, node.attributes["alpha"]), node.x, 0)


def _is_inf(node: NodeView) -> None:
    largest = float(np.finfo(node.dtype(node.x)).max)
    above, below = node.attributes["detect_positive"], node.attributes["detect_negative"]
    if above:
        node.result("greater", node.step("abs", node.x) if below else node.x, largest)
    else:
        # Without either kind it is always false, as x < x is.
        node.result("less", node.x, -largest if below else node.x)


def _cast(node: NodeView) -> None:
    like = node.input(1)
    dtype = node.dtype(like) if like else numpy_type(node.attributes["to"])
    if dtype == node.dtype(node.x):
        node.forward(node.x)
    else:
        node.result("cast", node.x, dtype=BY_NUMPY_NAME[dtype.name])


def _dropout(node: NodeView) -> None:
    if node.constant(2) and node.constant(1) != 0:
        raise Unsupported("in training mode: call model.eval() before exporting")
    node.forward(node.x)
    if node.needs(1):
        node.result("broadcast_to", node.new_constant(1, bool), output=1, shape=node.shape(node.x))


# orch's name is the same in lower case.
_ALIKE = """
    Add Sub Mul Div Neg Abs Sqrt Reciprocal Exp Log Erf Erfc Sin Cos Tan Asin Acos Atan Floor Ceil
    Round Sign Relu PRelu Sigmoid Tanh Softplus Mish Equal Less Greater IsNaN Where
"""
TRANSLATIONS: dict[str, Translation] = {
    **{op: same(op.lower()) for op in _ALIKE.split()},
    "Min": partial(_chain, "min"),
    "Max": partial(_chain, "max"),
    "Sum": partial(_chain, "add"),
    "Mean": _mean,
    "Mod": _mod,
    "Pow": _pow,
    "LeakyRelu": same("leaky_relu", "alpha"),
    "ThresholdedRelu": _thresholded_relu,
    "Elu": same("elu", "alpha"),
    "Selu": same("selu", "alpha", "gamma"),
    "Celu": same("celu", "alpha"),
    "Clip": _clip,
    "HardSigmoid": same("hard_sigmoid", "alpha", "beta"),
    "HardSwish": same("hard_swish"),
    "Softsign": _softsign,
    "Swish": _swish,
    "Gelu": same("gelu", "approximate"),
    "LessOrEqual": same("less_equal"),
    "GreaterOrEqual": same("greater_equal"),
    "IsInf": _is_inf,
    **{op: same(f"logical_{op.lower()}") for op in ("And", "Or", "Xor", "Not")},
    "Identity": lambda node: node.forward(node.x),
    "Dropout": _dropout,
    "Cast": _cast,
    "CastLike": _cast,
}
