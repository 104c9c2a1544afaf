"""The ops of the ai.onnx.ml domain in which scikit-learn's scalers and linear models come."""

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.nodes import ML
from orchestrator.program.importers.onnx.translations.indexing import gather
from orchestrator.program.importers.onnx.translations.normalization import normalize
from orchestrator.program.importers.onnx.translations.view import NodeView, Translation, Unsupported


def _scaler(node: NodeView) -> None:
    x = node.x if node.dtype(node.x).kind == "f" else node.cast(node.x, np.float32)
    for op, key in (("sub", "offset"), ("mul", "scale")):
        if values := node.attributes.get(key):
            x = node.step(op, x, node.new_constant(values, node.dtype(x)))
    node.forward(node.cast(x, np.float32))


def _normalizer(node: NodeView) -> None:
    normalize(node, node.cast(node.x, np.float32), node.attributes["norm"], -1)


def _binarizer(node: NodeView) -> None:
    x = node.x if node.dtype(node.x).kind == "f" else node.cast(node.x, np.float64)
    is_above = node.step("greater", x, node.attributes["threshold"])
    node.result("cast", is_above, dtype=BY_NUMPY_NAME[node.dtype(node.x).name])


def _imputer(node: NodeView) -> None:
    kind = "float" if node.dtype(node.x).kind == "f" else "int64"
    missing = node.attributes[f"replaced_value_{kind}"]
    if np.isnan(missing):
        is_missing = node.step("isnan", node.x)
    else:
        is_missing = node.step("equal", node.x, node.new_constant(missing))
    values = node.new_constant(node.attributes[f"imputed_value_{kind}s"])
    node.result("where", is_missing, values, node.x)


def _one_hot_encoder(node: NodeView) -> None:
    """An unknown category gives zeros, also where a runtime would stop with an error."""
    if "cats_int64s" not in node.attributes:
        raise Unsupported("in string")
    x = node.reshape(node.cast(node.x, np.int64), *node.shape(node.x), 1)
    is_hot = node.step("equal", x, node.new_constant(node.attributes["cats_int64s"], np.int64))
    node.result("cast", is_hot, dtype=DType.F32)


def _array_feature_extractor(node: NodeView) -> None:
    table, shape = node.x, node.shape(node.x)
    if node.dtype(table).kind == "O":
        if len(shape) != 1:
            raise Unsupported("in string")
        table = node.new_constant(np.arange(shape[0]), np.int64)
    node.result("reshape", gather(node, table, -1), shape=[*(shape[:-1] or [1]), -1])


def _scores(node: NodeView) -> str:
    """[samples, rows of coefficients]."""
    features, coefficients = node.shape(node.x)[-1], node.attributes["coefficients"]
    if len(node.shape(node.x)) > 2 or len(coefficients) % features:
        message = f"expected samples that fit {len(coefficients)} coefficients"
        raise Mistake(f"{message}, got {list(node.shape(node.x))}", "check the values in dims")
    x = node.reshape(node.cast(node.x, np.float32), -1, features)
    weights = node.new_constant(np.reshape(coefficients, (-1, features)).T, np.float32)
    scores = node.step("matmul", x, weights)
    if intercepts := node.attributes.get("intercepts"):
        scores = node.step("add", scores, node.new_constant(intercepts, np.float32))
    return scores


def _check_count(node: NodeView, scores: str, wanted: int) -> None:
    if (count := node.shape(scores)[1]) != wanted:
        message = f"expected coefficients for {wanted} results, but they make {count}"
        raise Mistake(message, "check the number of features in dims")


def _linear_regressor(node: NodeView) -> None:
    _check_count(node, scores := _scores(node), node.attributes["targets"])
    node.forward(scores)


def _linear_classifier(node: NodeView) -> None:
    names, scores = node.attributes.get("classlabels_strings"), _scores(node)
    labels = list(range(len(names))) if names else node.attributes["classlabels_ints"]
    transform = node.attributes["post_transform"]
    if len(labels) == 2 and node.shape(scores)[1] == 1:
        if node.needs(1) and transform != "LOGISTIC":
            raise Unsupported(f"with one row and post_transform {transform}: runtimes disagree")
        winners = node.step("greater", node.reshape(scores, -1), 0)
        winners = node.step("cast", winners, dtype=DType.I64)
        scores = node.step("concat", node.step("neg", scores), scores, axis=1)
    else:
        _check_count(node, scores, len(labels))
        winners = node.step("argmax", scores, axis=1)
    if labels == list(range(len(labels))):
        node.forward(winners)
    else:
        node.result("gather", node.new_constant(labels, np.int64), winners)
    if transform == "NONE":
        node.forward(scores, 1)
    else:
        node.result("sigmoid" if transform == "LOGISTIC" else "softmax", scores, output=1)


TRANSLATIONS: dict[str, Translation] = {
    f"{ML}.Scaler": _scaler,
    f"{ML}.Normalizer": _normalizer,
    f"{ML}.Binarizer": _binarizer,
    f"{ML}.Imputer": _imputer,
    f"{ML}.OneHotEncoder": _one_hot_encoder,
    f"{ML}.ArrayFeatureExtractor": _array_feature_extractor,
    f"{ML}.LinearRegressor": _linear_regressor,
    f"{ML}.LinearClassifier": _linear_classifier,
    f"{ML}.ZipMap": lambda node: node.forward(node.x),
}
