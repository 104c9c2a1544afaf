"""Finds the tensors that `weights: runtime` leaves to the caller."""

from collections.abc import Collection, Sequence

from orchestrator.program.importers.tflite.network import READ_NO_VALUES, Network
from orchestrator.program.importers.tflite.variables import Flow

_PARAMETERS = {"POW": 1, "PAD": 2, "PADV2": 2}
"""The position of a scalar that an operator is compiled better for if it knows it."""


def trained_names(
    network: Network, flow: Flow, outputs: Sequence[str], asked_for: Collection[str]
) -> list[str]:
    """In the file's order. `asked_for` has the tensors whose values a translation needs."""
    floats = {
        name: each.data.size
        for name, each in network.tensors.items()
        if each.data is not None and each.data.dtype.kind == "f" and name not in network.inputs
    }
    operators = [each for each in flow.operators if each.kind not in READ_NO_VALUES]
    data = {*network.inputs, *flow.nexts, *(name for name, count in floats.items() if count > 1)}
    for operator in operators:
        if not data.isdisjoint(operator.inputs):
            data.update(operator.outputs)
    used, fixed = {*outputs, *flow.nexts.values()}, set(asked_for)
    for operator in reversed(operators):
        if not fixed.isdisjoint(operator.outputs):
            fixed.update(operator.inputs)
        if not used.isdisjoint(operator.outputs):
            parameter, read = _PARAMETERS.get(operator.kind), enumerate(operator.inputs)
            used.update(name for position, name in read if position != parameter or name in data)
    return [name for name, count in floats.items() if count and name in used and name not in fixed]
