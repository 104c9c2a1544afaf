"""Ops that combine or search the elements along some axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.program.importers.onnx.translations.view import NodeView, Translation, same
from orchestrator.program.ops.base import resolve_axes


def reduction_keys(node: NodeView) -> dict[str, Any]:
    # An attribute before opset 18, and an input since.
    axes = node.attributes.get("axes") or node.integers(1)
    if not axes and not node.attributes.get("noop_with_empty_axes"):
        axes = list(range(len(node.shape(node.x))))
    return {"axes": axes or [], "keepdims": bool(node.attributes["keepdims"])}


def _reduce(fn: str, node: NodeView) -> None:
    node.result("reduce", node.x, fn=fn, **reduction_keys(node))


def _mean(node: NodeView) -> None:
    if node.dtype(node.x).kind == "f":
        _reduce("mean", node)
        return
    count = math.prod(node.shape(node.x)) // math.prod(node.result_shape)
    node.result("div", node.step("reduce", node.x, fn="sum", **reduction_keys(node)), count)


def _l1(node: NodeView) -> None:
    node.result("reduce", node.step("abs", node.x), fn="sum", **reduction_keys(node))


def _sum_square(node: NodeView) -> None:
    node.result("reduce", node.step("mul", node.x, node.x), fn="sum", **reduction_keys(node))


def _l2(node: NodeView) -> None:
    node.require_floats()
    squares = node.step("mul", node.x, node.x)
    node.result("sqrt", node.step("reduce", squares, fn="sum", **reduction_keys(node)))


def _log_sum(node: NodeView) -> None:
    node.require_floats()
    node.result("log", node.step("reduce", node.x, fn="sum", **reduction_keys(node)))


def _log_sum_exp(node: NodeView) -> None:
    node.require_floats()
    axes, limit = reduction_keys(node), float(np.finfo(node.dtype(node.x)).max)
    largest = node.step("reduce", node.x, fn="max", **axes | {"keepdims": True})
    # A finite shift keeps an infinite element from becoming NaN.
    shift = node.step("clip", largest, min=-limit, max=limit)
    powers = node.step("exp", node.step("sub", node.x, shift))
    logarithm = node.step("log", node.step("reduce", powers, fn="sum", **axes))
    node.result("add", logarithm, node.reshape(shift, *node.result_shape))


def _places(node: NodeView) -> Sequence[int]:
    return list(range(2, len(node.shape(node.x))))


def _global_pool(fn: str, node: NodeView) -> None:
    node.result("reduce", node.x, fn=fn, axes=_places(node), keepdims=True)


def _global_lp_pool(node: NodeView) -> None:
    powers = node.step("pow", node.step("abs", node.x), node.attributes["p"])
    total = node.step("reduce", powers, fn="sum", axes=_places(node), keepdims=True)
    node.result("pow", total, 1 / node.attributes["p"])


def _search(op: str, node: NodeView) -> None:
    switches = {key: bool(node.attributes[key]) for key in ("keepdims", "select_last_index")}
    node.result(op, node.x, axis=node.axis(), **switches)


def _hardmax(node: NodeView) -> None:
    axis, dtype = node.axis(), BY_NUMPY_NAME[node.dtype(node.x).name]
    winners = node.step("argmax", node.x, axis=axis)
    node.result("one_hot", winners, depth=node.shape(node.x)[axis], axis=axis, dtype=dtype)


def _cumulative_sum(node: NodeView) -> None:
    x, shape = node.x, node.shape(node.x)
    (axis,) = resolve_axes(node.integers(1) or [], shape, "axis")

    def in_order(name: str) -> str:
        is_reversed = node.attributes["reverse"]
        return node.step("slice", name, axes=[axis], steps=[-1]) if is_reversed else name

    sums = node.step("cumsum", in_order(x), axis=axis)
    if node.attributes["exclusive"]:
        pads = [int(each == axis) for each in range(2 * len(shape))]
        sums = node.part(node.step("pad", sums, pads=pads), axis, 0, shape[axis])
    node.forward(in_order(sums))


TRANSLATIONS: dict[str, Translation] = {
    **{f"Reduce{fn.title()}": partial(_reduce, fn) for fn in ("sum", "prod", "max", "min")},
    "ReduceMean": _mean,
    "ReduceL1": _l1,
    "ReduceL2": _l2,
    "ReduceSumSquare": _sum_square,
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
    "GlobalAveragePool": partial(_global_pool, "mean"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "GlobalLpPool": _global_lp_pool,
    "ArgMax": partial(_search, "argmax"),
    "ArgMin": partial(_search, "argmin"),
    "Hardmax": _hardmax,
    "Softmax": same("softmax", "axis"),
    "LogSoftmax": same("log_softmax", "axis"),
    "CumSum": _cumulative_sum,
}
