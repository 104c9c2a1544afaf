"""Whole networks at batch 1, against Eigen with fixed sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from benchmarks.commands import build
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table
from benchmarks.peers import compile_peer, pointer_table
from orchestrator.bench.native import Library
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload
from orchestrator.errors import OrchError
from orchestrator.reference.kernels import Array
from orchestrator.target import catalog

_ACTIVATIONS = {
    "relu": (lambda x: np.maximum(x, 0), "cwiseMax(0.0f)"),
    "tanh": (np.tanh, "array().tanh().matrix()"),
}
_EIGEN_ORDERS = {"ColMajor": np.asarray, "RowMajor": np.transpose}
"""Each of Eigen's storage orders, with the function that lays our weights out in it. Eigen's
matrix has a row for each output. Both orders are timed, and the faster counts."""


@dataclass(frozen=True)
class Network:
    """Dense layers with a bias each. All but the last have the activation."""

    widths: tuple[int, ...]
    activation: str

    def __str__(self) -> str:
        return f"{'-'.join(map(str, self.widths))} {self.activation}"

    def layers(self) -> list[tuple[Array, Array]]:
        normal = np.random.default_rng(0).standard_normal
        return [
            (normal((k, n), np.float32) / k**0.5, normal(n, np.float32) / 10)
            for k, n in pairwise(self.widths)
        ]

    def evaluate(self, x: Array) -> Array:
        *hidden, (last_weights, last_bias) = self.layers()
        x = x.astype(np.float64)
        for weights, bias in hidden:
            x = _ACTIVATIONS[self.activation][0](x @ weights + bias)
        return x @ last_weights + last_bias

    def program(self, folder: Path) -> dict[str, Any]:
        constants, steps, last = {}, {}, "x"
        for i, layer in enumerate(self.layers()):
            for name, array in zip((f"w{i}", f"b{i}"), layer, strict=True):
                constants[name] = str(folder / f"{name}.npy")
                np.save(constants[name], array)
            if i:
                steps[f"h{i}"] = {"op": self.activation, "args": [last]}
                last = f"h{i}"
            steps[f"p{i}"] = {"op": "matmul", "args": [last, f"w{i}"]}
            steps[f"s{i}"] = {"op": "add", "args": [f"p{i}", f"b{i}"]}
            last = f"s{i}"
        inputs = {"x": {"dtype": "f32", "shape": [1, self.widths[0]]}}
        return {"inputs": inputs, "constants": constants, "steps": steps, "outputs": [last]}

    def eigen_function(self, order: str) -> str:
        lines = [f"Map<Vector<float, {self.widths[0]}>, Aligned64> h0(x);"]
        for i, (k, n) in enumerate(pairwise(self.widths)):
            vector, is_last = f"Vector<float, {n}>", i == len(self.widths) - 2
            weights = f"Map<Matrix<float, {n}, {k}, {order}>, Aligned64>(p[{2 * i}])"
            total = f"(h{i + 1} + Map<{vector}, Aligned64>(p[{2 * i + 1}]))"
            lines += [
                f"Map<{vector}, Aligned64> h{i + 1}(y);" if is_last else f"{vector} h{i + 1};",
                f"h{i + 1}.noalias() = {weights} * h{i};",
                f"h{i + 1} = {total}{'' if is_last else '.' + _ACTIVATIONS[self.activation][1]};",
            ]
        return f'extern "C" void {order}_net(float *x, float *y, float **p) {{ {" ".join(lines)} }}'


def print_networks(networks: Sequence[Network], isas: Sequence[IsaSetting], scratch: Path) -> None:
    rows = []
    for isa in isas:
        for network in networks:
            times = _compare(network, isa, Path(mkdtemp(dir=scratch)))
            ours, theirs = times.pop("orch"), min(times.values())
            rows.append(
                [network, isa.title, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}"]
            )
    header = ["network", "instructions", "orch", "Eigen", "× Eigen"]
    print_table("Networks, f32, batch 1: ns a call", header, rows, text_columns=2)


def _compare(network: Network, isa: IsaSetting, folder: Path) -> dict[str, float]:
    built = build(folder, isa.target, programs={"net": network.program(folder)})
    target, workload = catalog.load(isa.target), ProgramWorkload(built.manifest.programs[0])
    ours = built.load()
    functions = map(network.eigen_function, _EIGEN_ORDERS)
    source = "\n".join(["#include <Eigen/Core>", "using namespace Eigen;", *functions])
    eigen = Library(compile_peer("Eigen", source, isa, "c++"))
    (x, y), calls = workload.tensors, {"orch": workload.call(ours, target, folder)}
    stored = {
        order: pointer_table(*(lay(array) for layer in network.layers() for array in layer))
        for order, lay in _EIGEN_ORDERS.items()
    }
    for order, (table, _) in stored.items():
        calls[order] = eigen.call(f"{order}_net", x.ctypes.data, y.ctypes.data, table.ctypes.data)
    timer, expected = Timer(target, folder), network.evaluate(x)
    for name, call in calls.items():
        y[...] = np.nan
        timer.run(call)
        if not np.allclose(y, expected, rtol=0, atol=1e-5):
            raise OrchError(f"{name} is wrong on the network {network}")
    return timer.best_times(calls)
