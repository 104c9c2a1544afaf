"""Normalisations, softmax, and other ops over whole axes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.reference.kernels import Array


def _trailing_axes(node: Node, x: Array) -> tuple[int, ...]:
    return tuple(range(x.ndim))[node.attributes["axis"] :]


def _per_channel(weights: Array, x: Array) -> Array:
    return weights.reshape(weights.shape + (1,) * (x.ndim - 1 - weights.ndim))


def _layer(node: Node, x: Array, scale: Array, bias: Array | None = None) -> tuple[Array, ...]:
    axes = _trailing_axes(node, x)
    mean = x.mean(axes, keepdims=True)
    inverse = 1 / np.sqrt(x.var(axes, keepdims=True) + node.attributes["epsilon"])
    return (x - mean) * inverse * scale + (0 if bias is None else bias), mean, inverse


def _rms(node: Node, x: Array, scale: Array) -> Array:
    squares = np.square(x).mean(_trailing_axes(node, x), keepdims=True)
    return np.asarray(x / np.sqrt(squares + node.attributes["epsilon"]) * scale)


def _batch(node: Node, x: Array, *weights: Array) -> Array:
    if node.attributes.get("training_mode"):
        raise ValueError("it is in training mode")
    scale, bias, mean, variance = (_per_channel(each, x) for each in weights)
    return np.asarray((x - mean) / np.sqrt(variance + node.attributes["epsilon"]) * scale + bias)


def _group(node: Node, x: Array, *weights: Array) -> Array:
    """InstanceNormalization has a group for each channel. In opset 18, weights are per group."""
    groups = x.reshape(len(x), node.attributes.get("num_groups") or x.shape[1], -1)
    deviation = np.sqrt(groups.var(2, keepdims=True) + node.attributes["epsilon"])
    normal = ((groups - groups.mean(2, keepdims=True)) / deviation).reshape(x.shape)
    scale, bias = (_per_channel(each.repeat(x.shape[1] // len(each)), x) for each in weights)
    return np.asarray(normal * scale + bias)


def _lp(node: Node, x: Array) -> Array:
    norm = np.linalg.norm(x, node.attributes["p"], node.attributes["axis"], keepdims=True)
    return np.where(norm == 0, x, x / norm)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True)
    # Without the largest term, which is 1 and would round the small ones away.
    others = np.where(_hardmax(x, axis) == 1, 0 * shifted, np.exp(shifted))
    return np.asarray(shifted - np.log1p(others.sum(axis, keepdims=True)))


def _hardmax(x: Array, axis: int) -> Array:
    result = np.zeros_like(x)
    np.put_along_axis(result, x.argmax(axis, keepdims=True), 1, axis)
    return result


def _along_axis(function: Callable[[Array, int], Array], node: Node, x: Array) -> Array:
    axis = node.attributes["axis"]
    if node.opset >= 13:
        return function(x, axis)
    return function(x.reshape(math.prod(x.shape[:axis]), -1), 1).reshape(x.shape)


def _reduce(function: Callable[..., Array], node: Node, x: Array, axes: Any = None) -> Array:
    listed = tuple(node.attributes.get("axes", ()) if axes is None else axes.tolist())
    every = () if node.attributes.get("noop_with_empty_axes") else None
    result = function(x, axis=listed or every, keepdims=bool(node.attributes["keepdims"]))
    return np.asarray(result).astype(x.dtype, copy=False)


def _log_sum_exp(x: Array, axis: Any, keepdims: bool) -> Array:
    shift = np.nan_to_num(x.max(axis, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    result = np.log(np.exp(x - shift).sum(axis, keepdims=True)) + shift
    return np.asarray(result if keepdims else result.squeeze(axis))


def _mean(x: Array, **keys: Any) -> Array:
    if x.dtype.kind == "f":
        return np.asarray(x.mean(**keys))
    total = x.sum(dtype=x.dtype, **keys)
    count = x.size // total.size
    return np.asarray(total // count + ((total < 0) & (total % count != 0)))


def _global_lp_pool(node: Node, x: Array) -> Array:
    p = node.attributes["p"]
    return np.asarray((np.abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p))


def _cumulative_sum(node: Node, x: Array, axis: Array) -> Array:
    terms = x.swapaxes(0, axis.item())[:: -1 if node.attributes["reverse"] else 1]
    if node.attributes["exclusive"]:
        terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
    sums = terms.cumsum(0, x.dtype)
    return sums[:: -1 if node.attributes["reverse"] else 1].swapaxes(0, axis.item())


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "LayerNormalization": _layer,
    "RMSNormalization": _rms,
    "BatchNormalization": _batch,
    "InstanceNormalization": _group,
    "GroupNormalization": _group,
    "LpNormalization": _lp,
    "Softmax": partial(_along_axis, softmax),
    "LogSoftmax": partial(_along_axis, _log_softmax),
    "Hardmax": partial(_along_axis, _hardmax),
    "ReduceMean": partial(_reduce, _mean),
    "ReduceL1": partial(_reduce, lambda x, **keys: np.abs(x).sum(**keys)),
    "ReduceSumSquare": partial(_reduce, lambda x, **keys: np.square(x).sum(**keys)),
    "ReduceLogSumExp": partial(_reduce, _log_sum_exp),
    "GlobalAveragePool": lambda _, x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda _, x: x.max(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalLpPool": _global_lp_pool,
    "CumSum": _cumulative_sum,
}
