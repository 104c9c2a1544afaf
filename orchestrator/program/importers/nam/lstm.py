"""An LSTM model as steps, on tensors of [time, 1, features]."""

import numpy as np

from orchestrator.program.importers.nam.config import Lstm
from orchestrator.program.importers.nam.steps import Steps

_FILES_GATES, _OPS_GATES = "ifgo", "iofg"


def add_lstm(steps: Steps, config: Lstm, signal: str) -> str:
    size = config.hidden_size
    x = steps("sequence", "reshape", signal, shape=[-1, 1, 1])
    # The op takes two biases, and the file has only their sum.
    zeros = steps.constant("no_bias", np.zeros(4 * size, np.float32))
    for index in range(config.num_layers):
        name, inputs = f"layer{index}", steps.shape(x)[2]
        matrix, bias = (_reordered(steps, f"{name}.{each}", size) for each in ("weight", "bias"))
        w = steps.part(f"{name}.w", matrix, 1, 0, inputs)
        r = steps.part(f"{name}.r", matrix, 1, inputs, inputs + size)
        biases = steps(f"{name}.biases", "concat", bias, zeros)
        x = steps(name, "lstm", x, w, r, biases, f"{name}.initial_h", f"{name}.initial_c")
    column = steps("head.column", "reshape", "head.weight", shape=[size, 1])
    return steps("head", "add", steps("head.product", "matmul", x, column), "head.bias")


def _reordered(steps: Steps, name: str, size: int) -> str:
    gates = {
        gate: steps.part(f"{name}.{gate}", name, 0, index * size, (index + 1) * size)
        for index, gate in enumerate(_FILES_GATES)
    }
    return steps(f"{name}.{_OPS_GATES}", "concat", *(gates[gate] for gate in _OPS_GATES))
