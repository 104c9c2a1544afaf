"""Finds all that orch does not compile in a file, for one message."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.fields import Mistake, abridged
from orchestrator.program.importers.naming import tally
from orchestrator.program.importers.tflite.network import (
    ASSIGN,
    HANDLE,
    READ,
    Network,
    Operator,
    TensorInfo,
)
from orchestrator.program.importers.tflite.translations import TRANSLATIONS, quantized
from orchestrator.program.importers.tflite.variables import Flow

_WIDENING = ("DEQUANTIZE", "CAST")
_OWN_STATE = "tensors in which an operator keeps its own state between calls"
_QUANTISED = "quantised "
_OF_VARIABLES = (HANDLE, READ, ASSIGN)


def refusals(network: Network, flow: Flow) -> Iterator[Mistake]:
    """Yields one Mistake, or none."""
    operators, tensors = defaultdict(list), defaultdict(list)
    users: dict[str, Operator] = {}
    for operator in flow.operators:
        names = (*operator.inputs, *operator.outputs)
        for name in filter(None, names):
            if name not in flow.nexts or operator.kind not in _OF_VARIABLES:
                users.setdefault(name, operator)
        if lacking := _lacking(network, operator):
            operators[lacking].append(operator.label)
    halves = _widened_halves(network, flow.operators)
    for name, user in users.items():
        if name not in halves and (fault := _fault(network.tensors[name])):
            tensors[fault].append(f"{abridged(name.split(';')[0])!r} in {user.title}")
    if not operators and not tensors:
        return
    found = "; ".join([*_counted(dict(sorted(operators.items()))), *_counted(tensors)])
    suggestion = "docs/tflite.md lists the operators and the types that orch compiles"
    if not tensors and all(each.startswith(_QUANTISED) for each in operators):
        way = "denylisted_ops of TensorFlow's QuantizationDebugger"
        suggestion = f"leave these operators in float, with {way}; {suggestion}"
    elif any(network.tensors[name].quantization for name in users):
        suggestion = f"convert the model in int8 or in float32; {suggestion}"
    if "WHILE" in operators:
        suggestion = f"give a Keras LSTM or GRU unroll=True; {suggestion}"
    yield Mistake(f"expected only supported operators and tensors, got {found}", suggestion)


def _lacking(network: Network, operator: Operator) -> str | None:
    """What to call the operator, if it has no translation."""
    kind = operator.kind
    if kind in _OF_VARIABLES:
        return None
    if kind not in TRANSLATIONS and kind not in quantized.TRANSLATIONS:
        return ascii(abridged(kind))[1:-1]
    if network.is_quantized(operator):
        return None if kind in quantized.TRANSLATIONS else _QUANTISED + kind
    return None if kind in TRANSLATIONS else f"{kind} without scales"


def _counted(places: Mapping[str, Sequence[str]]) -> Iterator[str]:
    return (tally(what, len(each), each[0]) for what, each in places.items())


def _fault(tensor: TensorInfo) -> str | None:
    if tensor.is_variable:
        return _OWN_STATE
    return None if tensor.type_name in BY_NUMPY_NAME else f"tensors of {tensor.type_name}"


def _widened_halves(network: Network, live: Sequence[Operator]) -> set[str]:
    """The weights in float16 that are only stored so: nothing computes in that type."""
    tensors = network.tensors
    stored = {name for name, each in tensors.items() if each.data is not None}
    stored.update(name for each in live if each.kind == "DENSIFY" for name in each.outputs)
    computed_with = {
        name for each in live if each.kind not in (*_WIDENING, "DENSIFY") for name in each.inputs
    }
    return {name for name in stored - computed_with if tensors[name].type_name == "float16"}
