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
from orchestrator.program.importers.tflite.translations import TRANSLATIONS
from orchestrator.program.importers.tflite.variables import Flow

_WIDENING = ("DEQUANTIZE", "CAST")
_QUANTISED_WEIGHTS, _QUANTISED = "quantised weights", "quantised activations"
_OWN_STATE = "tensors in which an operator keeps its own state between calls"
_OF_VARIABLES = (HANDLE, READ, ASSIGN)


def refusals(network: Network, flow: Flow) -> Iterator[Mistake]:
    """Yields one Mistake, or none."""
    operators, tensors = defaultdict(list), defaultdict(list)
    used: list[str] = []
    for operator in flow.operators:
        names = (*operator.inputs, *operator.outputs)
        used += (n for n in names if n not in flow.nexts or operator.kind not in _OF_VARIABLES)
        if operator.kind not in TRANSLATIONS and operator.kind not in _OF_VARIABLES:
            operators[ascii(abridged(operator.kind))[1:-1]].append(operator.label)
    halves = _widened_halves(network, flow.operators)
    for name in dict.fromkeys(filter(None, used)):
        if name not in halves and (fault := _fault(network.tensors[name])):
            tensors[fault].append(repr(abridged(name.split(";")[0])))
    if not operators and not tensors:
        return
    found = "; ".join([*_counted(dict(sorted(operators.items()))), *_counted(tensors)])
    suggestion = "docs/tflite.md lists the operators and the types that orch compiles"
    if tensors.keys() & {_QUANTISED_WEIGHTS, _QUANTISED}:
        suggestion = f"convert the model in float32 or with float16 weights; {suggestion}"
    if "WHILE" in operators:
        suggestion = f"give a Keras LSTM or GRU unroll=True; {suggestion}"
    yield Mistake(f"expected only supported operators and tensors, got {found}", suggestion)


def _counted(places: Mapping[str, Sequence[str]]) -> Iterator[str]:
    return (tally(what, len(each), each[0]) for what, each in places.items())


def _fault(tensor: TensorInfo) -> str | None:
    if tensor.is_variable:
        return _OWN_STATE
    if tensor.is_quantised:
        return _QUANTISED if tensor.data is None else _QUANTISED_WEIGHTS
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
