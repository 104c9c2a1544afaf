"""LSTM, GRU and RNN. orch's ops have ONNX's order of gates, and run in one direction."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.nodes import EXPORT_AGAIN
from orchestrator.program.importers.onnx.translations.view import NodeView, Translation, Unsupported

_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_LENGTHS, _STATES = 4, (5, 6)
"""Positions among the inputs."""


def _recurrent(op: str, node: NodeView) -> None:
    directions = _REVERSED[node.attributes["direction"]]
    if [node.shape(name)[:-2] for name in node.inputs[:3]][1:] != [(len(directions),)] * 2:
        message = f"expected weights for {len(directions)} directions"
        raise Mistake(message, EXPORT_AGAIN)
    x = _swapped_if_batch_first(node, node.x, [1, 0, 2])
    (steps, batch, _), size = node.shape(x), node.shape(node.input(2))[-1]
    if any(length != steps for length in node.integers(_LENGTHS) or ()):
        raise Unsupported("with sequence_lens that are not the whole length")
    keys: dict[str, Any] = {"cells": True} if node.needs(2) else {}
    if op == "gru":
        keys["linear_before_reset"] = bool(node.attributes["linear_before_reset"])
    runs = [
        node.step(op, x, *_args_of_direction(node, number), reverse=is_reversed, **keys)
        for number, is_reversed in enumerate(directions)
    ]
    if node.needs(0):
        states = [node.reshape(node.part(run, 2, 0, size), steps, 1, batch, size) for run in runs]
        node.forward(_swapped_if_batch_first(node, _joined(node, states, 1), [2, 0, 1, 3]))
    for output in filter(node.needs, (1, 2)):
        last = [
            node.part(
                node.part(run, 0, 0 if is_reversed else steps - 1), 2, (output - 1) * size, size
            )
            for run, is_reversed in zip(runs, directions, strict=True)
        ]
        node.forward(_swapped_if_batch_first(node, _joined(node, last, 0), [1, 0, 2]), output)


def _args_of_direction(node: NodeView, number: int) -> list[str | float]:
    """The weights, and the biases, first states and peepholes up to the last that is given."""
    args: list[str | float] = []
    for position, name in enumerate(node.inputs):
        if position in (0, _LENGTHS):
            continue
        if name and position in _STATES:
            name = _swapped_if_batch_first(node, name, [1, 0, 2])
        args.append(node.reshape(node.part(name, 0, number), *node.shape(name)[1:]) if name else 0)
    return args


def _swapped_if_batch_first(node: NodeView, name: str, axes: Sequence[int]) -> str:
    return node.step("transpose", name, axes=axes) if node.attributes.get("layout") else name


def _joined(node: NodeView, parts: Sequence[str], axis: int) -> str:
    return node.step("concat", *parts, axis=axis) if len(parts) > 1 else parts[0]


TRANSLATIONS: dict[str, Translation] = {
    op: partial(_recurrent, op.lower()) for op in ("LSTM", "GRU", "RNN")
}
