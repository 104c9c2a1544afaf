"""The ops of the ai.onnx.ml domain. A label that is a string comes as the index of its class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from orchestrator.program.importers.onnx.nodes import ML, Node
from orchestrator.program.importers.onnx.oracle.elementwise import logistic
from orchestrator.program.importers.onnx.oracle.movement import clamped
from orchestrator.program.importers.onnx.oracle.statistics import softmax
from orchestrator.reference.kernels import Array

_TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "NONE": lambda scores: scores,
    "LOGISTIC": logistic,
    "SOFTMAX": lambda scores: softmax(scores, 1),
}


def _scaler(node: Node, x: Array) -> Array:
    offset, scale = node.attributes.get("offset") or 0.0, node.attributes.get("scale") or 1.0
    return np.asarray((x - np.array(offset)) * scale)


def _normalizer(node: Node, x: Array) -> Array:
    x = x.astype(np.float64)
    if (norm := node.attributes["norm"]) == "MAX":
        size = x.max(-1, keepdims=True)
    else:
        size = np.linalg.norm(x, {"L1": 1, "L2": 2}[norm], -1, keepdims=True)
    return np.where(size == 0, x, x / size)


def _imputer(node: Node, x: Array) -> Array:
    keys = node.attributes
    if x.dtype.kind != "f":
        values = np.array(keys["imputed_value_int64s"], x.dtype)
        return np.where(x == keys["replaced_value_int64"], values, x)
    missing = keys["replaced_value_float"]
    is_missing = (x == missing) | (np.isnan(x) & np.isnan(missing))
    return np.where(is_missing, keys["imputed_value_floats"], x)


def _one_hot_encoder(node: Node, x: Array) -> Array:
    whole = np.trunc(np.where(np.isnan(x), 0, x)) if x.dtype.kind == "f" else x
    return np.asarray(whole[..., None] == node.attributes["cats_int64s"], np.float64)


def _array_feature_extractor(_: Node, x: Array, indices: Array) -> Array:
    table = np.arange(len(x)) if x.dtype.kind == "O" else x
    return np.atleast_2d(table[..., clamped(indices.ravel(), x.shape[-1])])


def _linear(node: Node, x: Array) -> Array:
    coefficients = np.reshape(node.attributes["coefficients"], (-1, x.shape[-1]))
    return np.asarray(np.atleast_2d(x) @ coefficients.T + (node.attributes.get("intercepts") or 0))


def _linear_regressor(node: Node, x: Array) -> Array:
    return _TRANSFORMS[node.attributes["post_transform"]](_linear(node, x))


def _linear_classifier(node: Node, x: Array) -> tuple[Array, Array]:
    scores, names = _linear(node, x), node.attributes.get("classlabels_strings")
    labels = np.arange(len(names)) if names else np.array(node.attributes["classlabels_ints"])
    is_binary = (len(labels), scores.shape[1]) == (2, 1)
    winners = (scores[:, 0] > 0).astype(int) if is_binary else scores.argmax(1)
    scores = np.hstack([-scores, scores]) if is_binary else scores
    return labels[winners], _TRANSFORMS[node.attributes["post_transform"]](scores)


DEFINITIONS: dict[str, Callable[..., Any]] = {
    f"{ML}.Scaler": _scaler,
    f"{ML}.Normalizer": _normalizer,
    f"{ML}.Binarizer": lambda node, x: (x > node.attributes["threshold"]).astype(x.dtype),
    f"{ML}.Imputer": _imputer,
    f"{ML}.OneHotEncoder": _one_hot_encoder,
    f"{ML}.ArrayFeatureExtractor": _array_feature_extractor,
    f"{ML}.LinearRegressor": _linear_regressor,
    f"{ML}.LinearClassifier": _linear_classifier,
    f"{ML}.ZipMap": lambda _, scores: scores,
}
