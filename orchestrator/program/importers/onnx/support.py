"""Which nodes orch takes, as far as their ops and attributes tell, and the list of the others."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from onnx import TensorProto

from orchestrator.fields import Mistake, abridged
from orchestrator.program.importers.naming import tally
from orchestrator.program.importers.onnx.constants import FOLDED
from orchestrator.program.importers.onnx.nodes import ML, Node, type_name
from orchestrator.program.importers.onnx.translations import TRANSLATIONS

_QUANTIZATION_INPUTS = {
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), (1, 2)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 3)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (1, 2, 4, 5, 6, 7)),
}
"""The positions of the scales and zero points."""
SUPPORTED = frozenset([*TRANSLATIONS, *FOLDED, *_QUANTIZATION_INPUTS, "If", "Upsample", "Scatter"])

_FIXED_INPUTS = {
    **dict.fromkeys(("Reshape", "Expand", "Squeeze", "Unsqueeze", "Split", "Tile"), (1,)),
    **dict.fromkeys(("CumSum", "OneHot", "Upsample", "Scatter"), (1,)),
    **dict.fromkeys(("ScatterElements", "ScatterND"), (1,)),
    **dict.fromkeys((op for op in TRANSLATIONS if op.startswith("Reduce")), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (4,)),
    **_QUANTIZATION_INPUTS,
    "If": (0,),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Dropout": (2,),
}
"""The positions of the inputs that must be known at build time."""

_AUTO_PAD = {"auto_pad": ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}
_RECURRENT = {"direction": ("forward", "reverse", "bidirectional"), "clip": (), "layout": (0, 1)}
_COORDINATES = """
    half_pixel half_pixel_symmetric pytorch_half_pixel tf_half_pixel_for_nn align_corners asymmetric
"""
_CHOICES: dict[str, Mapping[str, Sequence[Any]]] = {
    **dict.fromkeys(("Conv", "ConvTranspose", "MaxPool", "AveragePool"), _AUTO_PAD),
    **dict.fromkeys(("ConvInteger", "QLinearConv"), _AUTO_PAD),
    "QuantizeLinear": {"block_size": (0,), "precision": (0, TensorProto.FLOAT)},
    "DequantizeLinear": {"block_size": (0,)},
    **{op: {"mode": ("DCR", "CRD")} for op in ("DepthToSpace", "SpaceToDepth")},
    "Resize": {
        "mode": ("nearest", "linear"),
        "antialias": (0,),
        "coordinate_transformation_mode": _COORDINATES.split(),
        "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    },
    "Upsample": {"mode": ("nearest", "linear", "bilinear")},
    "Pad": {"mode": ("constant", "edge", "reflect", "wrap")},
    "LSTM": {
        **_RECURRENT,
        "input_forget": (0,),
        "activations": [["Sigmoid", "Tanh", "Tanh"] * count for count in (1, 2)],
    },
    "GRU": {**_RECURRENT, "activations": [["Sigmoid", "Tanh"] * count for count in (1, 2)]},
    "RNN": {**_RECURRENT, "activations": [["Tanh"] * count for count in (1, 2)]},
    "LpNormalization": {"p": (1, 2)},
    "Constant": {"sparse_value": ()},
    f"{ML}.Normalizer": {"norm": ("MAX", "L1", "L2")},
    f"{ML}.LinearRegressor": {"post_transform": ("NONE",)},
    f"{ML}.LinearClassifier": {"post_transform": ("NONE", "LOGISTIC", "SOFTMAX")},
}
"""The values that an attribute may be set to."""
_CAST_TYPES = """
    float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool string
"""
_OTHER_QUANTIZATIONS = ("DynamicQuantize", "com.microsoft.QLinear", "com.microsoft.QGemm")
TRAINING = "in training mode: call model.eval() before exporting"


def fixed_inputs(node: Node) -> list[str]:
    """The inputs that must be known at build time."""
    is_compiled = node.op in TRANSLATIONS or node.op in _FIXED_INPUTS
    names = map(node.input, _FIXED_INPUTS.get(node.op, ())) if is_compiled else node.values_read
    return list(filter(None, names))


def unfixed_inputs(node: Node, varying: Collection[str]) -> list[str]:
    """The inputs that must be constant, and are not."""
    return [name for name in fixed_inputs(node) if name in varying]


def unfixed_reason(node: Node, name: str) -> str:
    if node.op not in _FIXED_INPUTS:
        return "supported only on constants, and here it depends on the model's inputs"
    role = "condition" if node.op == "If" else f"input {abridged(repr(name))}"
    return f"its {role} must be constant, and here it depends on the model's inputs"


def unsupported_settings(node: Node, needed: Collection[str]) -> Iterator[str]:
    for key, choices in _CHOICES.get(node.op, {}).items():
        if key in node.given and (value := node.attributes[key]) not in choices:
            yield f"with {key} {abridged(repr(value))}" if choices else f"with {key}"
    if node.op == "Cast" and "to" in node.given:
        if (wanted := type_name(node.given["to"].i)) not in _CAST_TYPES.split():
            yield f"to {wanted}"
    elif node.op == "MaxPool" and any(name in needed for name in node.outputs[1:]):
        yield "with its indices"
    elif node.op == "AveragePool" and _has_disputed_divisors(node):
        yield "with dilations, ceil_mode and count_include_pad, where runtimes disagree"
    # Before opset 14, only its further outputs tell that it is training.
    elif node.op == "BatchNormalization" and (
        node.attributes.get("training_mode") or len(node.outputs) > 1
    ):
        yield TRAINING


def _has_disputed_divisors(pool: Node) -> bool:
    """ONNX's own test counts the taps beyond the pads there, and ONNX Runtime does not."""
    keys = pool.attributes
    is_dilated = "dilations" in pool.given and max(pool.given["dilations"].ints, default=1) > 1
    return is_dilated and bool(keys.get("ceil_mode") and keys["count_include_pad"])


class Refusals:
    """The nodes that are not supported, by their op and the reason, if the op is not enough."""

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], list[str]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self._labels.values()))

    def add(self, node: Node, reason: str = "") -> None:
        self._labels[node.op, reason].append(node.label)

    def mistake(self) -> Mistake:
        found = "; ".join(self._describe(*key) for key in sorted(self._labels))
        suggestion = "docs/onnx.md lists the ops; with outputs, nodes that others need are ignored"
        if ("Loop", "") in self._labels:
            suggestion = f"give a Keras LSTM or GRU unroll=True; {suggestion}"
        if any(op.startswith(_OTHER_QUANTIZATIONS) for op, _ in self._labels):
            suggestion = f"quantise with quantize_static and QuantFormat.QDQ; {suggestion}"
        if any(op == "com.microsoft.QuantizeLinear" for op, _ in self._labels):
            suggestion = f"quantise without UseQDQContribOps; {suggestion}"
        return Mistake(f"expected only supported ops, got {found}", suggestion)

    def _describe(self, op: str, reason: str) -> str:
        labels = self._labels[op, reason]
        # An If is one node for each of its outputs.
        count = len(set(labels) if op == "If" else labels)
        return tally(ascii(op)[1:-1], count, labels[0]) + (f" ({reason})" if reason else "")
