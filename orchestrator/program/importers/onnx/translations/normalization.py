"""Normalisations."""

from typing import Any

from orchestrator.program.importers.onnx.translations.view import NodeView, Translation, same


def _mean_from_axis(node: NodeView) -> dict[str, Any]:
    axes = list(range(node.axis(), len(node.shape(node.x))))
    return {"fn": "mean", "axes": axes, "keepdims": True}


def _root_mean_square(node: NodeView, x: str) -> str:
    mean = node.step("reduce", node.step("mul", x, x), **_mean_from_axis(node))
    return node.step("sqrt", node.step("add", mean, node.attributes["epsilon"]))


def _layer(node: NodeView) -> None:
    x, epsilon = node.x, node.attributes["epsilon"]
    node.result("layer_norm", *filter(None, node.inputs), axis=node.axis(), epsilon=epsilon)
    node.result("reduce", x, output=1, **_mean_from_axis(node))
    if node.needs(2):
        centred = node.step("sub", x, node.step("reduce", x, **_mean_from_axis(node)))
        node.result("reciprocal", _root_mean_square(node, centred), output=2)


def _rms(node: NodeView) -> None:
    x, scale = node.inputs
    normal = node.step("div", x, _root_mean_square(node, x))
    node.result("mul", node.cast(normal, node.dtype(scale)), scale)


def _batch(node: NodeView) -> None:
    def per_channel(name: str) -> str:
        # In opset 7, there may be a number for each place too.
        places = [1] * (len(node.shape(x)) - 1 - len(node.shape(name)))
        return node.reshape(node.cast(name, node.dtype(x)), *node.shape(name), *places)

    x, *weights = node.inputs
    scale, bias, mean, variance = map(per_channel, weights)
    deviation = node.step("sqrt", node.step("add", variance, node.attributes["epsilon"]))
    factor = node.step("div", scale, deviation)
    node.result("add", node.step("mul", node.step("sub", x, mean), factor), bias)


def normalize(node: NodeView, x: str, norm: str, axis: int) -> None:
    """Divides by the MAX, L1 or L2 along an axis, wherever that is not 0."""
    along = {"axes": [axis], "keepdims": True}
    if norm == "MAX":
        size = node.step("reduce", x, fn="max", **along)
    elif norm == "L1":
        size = node.step("reduce", node.step("abs", x), fn="sum", **along)
    else:
        size = node.step("sqrt", node.step("reduce", node.step("mul", x, x), fn="sum", **along))
    node.result("div", x, node.step("where", node.step("equal", size, 0), 1, size))


def _lp(node: NodeView) -> None:
    normalize(node, node.x, f"L{node.attributes['p']}", node.axis())


TRANSLATIONS: dict[str, Translation] = {
    "LayerNormalization": _layer,
    "RMSNormalization": _rms,
    "BatchNormalization": _batch,
    "InstanceNormalization": same("instance_norm", "epsilon"),
    "GroupNormalization": same("group_norm", "epsilon", "num_groups"),
    "LpNormalization": _lp,
}
