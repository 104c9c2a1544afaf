"""LSTM, GRU and RNN, by the equations of the specification, with the default activations."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orchestrator.program.importers.onnx.nodes import Node
from orchestrator.program.importers.onnx.oracle.elementwise import logistic
from orchestrator.reference.kernels import Array


class _Weights(NamedTuple):
    """Those of one direction. The first axis of each is the gate."""

    w: Array
    r: Array
    w_bias: Array
    r_bias: Array
    peepholes: Array | None

    def of_input(self, gate: int, x: Array) -> Array:
        return np.asarray(x @ self.w[gate].T + self.w_bias[gate])

    def of_state(self, gate: int, h: Array) -> Array:
        return np.asarray(h @ self.r[gate].T + self.r_bias[gate])

    def gate(self, gate: int, x: Array, h: Array, c: Array | None = None) -> Array:
        peeped = 0 if c is None or self.peepholes is None else self.peepholes[gate] * c
        return np.asarray(self.of_input(gate, x) + self.of_state(gate, h) + peeped)


_Cell = Callable[[Node, _Weights, Array, Array, Array], tuple[Array, Array]]
"""From an input, the state and the cell to the next state and cell. Only an LSTM uses the cell."""


def _rnn(_: Node, weights: _Weights, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    return np.tanh(weights.gate(0, x, h)), c


def _gru(node: Node, weights: _Weights, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    update, reset = logistic(weights.gate(0, x, h)), logistic(weights.gate(1, x, h))
    if node.attributes["linear_before_reset"]:
        hidden = np.tanh(weights.of_input(2, x) + reset * weights.of_state(2, h))
    else:
        hidden = np.tanh(weights.gate(2, x, reset * h))
    return (1 - update) * hidden + update * h, c


def _lstm(_: Node, weights: _Weights, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
    taken, kept = logistic(weights.gate(0, x, h, c)), logistic(weights.gate(2, x, h, c))
    c = kept * c + taken * np.tanh(weights.gate(3, x, h))
    return logistic(weights.gate(1, x, h, c)) * np.tanh(c), c


def _run(cell: _Cell, node: Node, x: Array, w: Array, r: Array, *given: Any) -> tuple[Array, ...]:
    bias, lengths, first_h, first_c, peepholes = given + (None,) * (5 - len(given))
    is_batch_first = node.attributes.get("layout")

    def swapped(array: Array) -> Array:
        return array.swapaxes(0, 1) if is_batch_first else array

    x, (directions, rows, size) = swapped(x), r.shape
    if lengths is not None and (lengths != len(x)).any():
        raise NotImplementedError("its sequences have several lengths")
    y = np.empty((len(x), directions, x.shape[1], size))
    h, c = (np.zeros(y.shape[1:]) if s is None else swapped(s).copy() for s in (first_h, first_c))
    for d in range(directions):
        w_bias, r_bias = (np.zeros(2 * rows) if bias is None else bias[d]).reshape(2, -1, size)
        weights = _Weights(
            w[d].reshape(rows // size, size, -1),
            r[d].reshape(-1, size, size),
            w_bias,
            r_bias,
            None if peepholes is None else peepholes[d].reshape(3, size),
        )
        is_backward = d == 1 or node.attributes["direction"] == "reverse"
        for t in range(len(x))[:: -1 if is_backward else 1]:
            h[d], c[d] = cell(node, weights, x[t], h[d], c[d])
            y[t, d] = h[d]
    return np.moveaxis(y, 2, 0) if is_batch_first else y, swapped(h), swapped(c)


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "RNN": partial(_run, _rnn),
    "GRU": partial(_run, _gru),
    "LSTM": partial(_run, _lstm),
}
