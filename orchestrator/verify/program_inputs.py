"""Inputs that make a program show what it computes."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orchestrator.kernels.reference import Array
from orchestrator.program.graph import Graph, Shape
from orchestrator.program.reference import expectations

_FEWEST_DRAWS, _MOST_DRAWS = 4, 48
_MOST_ATTEMPTS = 128
_WORK_FOR_ALL_DRAWS = 1 << 29
_WORK_OF_A_STEP = 1 << 17
"""What numpy's call overhead is worth."""
_WIDE = "normal * 4"

# Each scale wakes other relu units and saturates other tanh units; log and sqrt need one sign.
_DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, Shape], Array]] = {
    "normal": lambda random, shape: random.normal(0, 1, shape),
    _WIDE: lambda random, shape: random.normal(0, 4, shape),
    "0 to 1": lambda random, shape: random.uniform(0, 1, shape),
    "normal / 8": lambda random, shape: random.normal(0, 1 / 8, shape),
    "normal * 32": lambda random, shape: random.normal(0, 32, shape),
    "1 to 2": lambda random, shape: random.uniform(1, 2, shape),
    "-2 to -1": lambda random, shape: random.uniform(-2, -1, shape),
    "128 to 256": lambda random, shape: random.uniform(128, 256, shape),
    "0 to 0.01": lambda random, shape: random.uniform(0, 0.01, shape),
    "near 1": lambda random, shape: random.normal(1, 0.01, shape),
}


@dataclass(frozen=True)
class Draw:
    """One set of inputs, which can be made again at any time."""

    graph: Graph
    seed: int
    number: int
    planted: float | None = None
    """Takes the place of one element."""

    def _distributions(self) -> list[str]:
        """First each in turn. Then wide ones, which wake the most units, alternate with another
        for each input, as log(x - y) needs."""
        names, count = list(_DISTRIBUTIONS), len(self.graph.inputs)
        if self.number < len(names):
            return [names[self.number]] * count
        if self.number % 2:
            return [_WIDE] * count
        picks = np.random.default_rng(self.number).integers(len(names), size=count)
        return [names[pick] for pick in picks]

    def inputs(self) -> dict[str, Array]:
        random = np.random.default_rng([self.seed, self.number])
        arrays = [
            _DISTRIBUTIONS[kind](random, tensor.shape).astype(tensor.dtype.numpy_name)
            for kind, tensor in zip(self._distributions(), self.graph.inputs.values(), strict=True)
        ]
        if self.planted is not None:
            chosen = arrays[random.integers(len(arrays))]
            chosen.flat[random.integers(chosen.size)] = self.planted
        return dict(zip(self.graph.inputs, arrays, strict=True))

    def __str__(self) -> str:
        planted = "" if self.planted is None else f", with one {self.planted}"
        return f"inputs {self.number}: {', '.join(dict.fromkeys(self._distributions()))}{planted}"


class Choice(NamedTuple):
    draws: list[Draw]
    unchecked: list[str]
    """The outputs of which no draw makes a single element a definite number."""


def work_of(graph: Graph) -> int:
    """Of one call: its arithmetic, and all memory moved once."""
    return sum(map(graph.flops, graph.live_steps())) + sum(t.count for t in graph.tensors.values())


def choose_inputs(graph: Graph, symbol: str, fast_math: bool) -> Choice:
    """Draws that give numbers, until there are enough and each element has been one."""
    seed, cost = zlib.crc32(symbol.encode()), work_of(graph) + _WORK_OF_A_STEP * len(graph.steps)
    wanted = min(max(_WORK_FOR_ALL_DRAWS // cost, _FEWEST_DRAWS), _MOST_DRAWS)
    attempts = min(max(4 * wanted, 2 * len(_DISTRIBUTIONS)), _MOST_ATTEMPTS)
    seen = {name: np.zeros(graph.tensors[name].shape, bool) for name in graph.outputs}
    draws: list[Draw] = []
    for draw in (Draw(graph, seed, number) for number in range(attempts)):
        definite = dict(_definite_elements(draw, fast_math))
        shows_more = any((definite[name] & ~seen[name]).any() for name in seen)
        if shows_more or (len(draws) < wanted and any(each.any() for each in definite.values())):
            draws.append(draw)
            seen = {name: seen[name] | definite[name] for name in seen}
        if len(draws) >= wanted and all(each.all() for each in seen.values()):
            break
    draws = draws or [Draw(graph, seed, 0)]
    if not fast_math:
        for position, planted in enumerate((np.nan, np.inf, -np.inf)):
            draws.append(Draw(graph, seed, draws[position].number, planted))
    return Choice(draws, [name for name in seen if not seen[name].any()])


def _definite_elements(draw: Draw, fast_math: bool) -> Iterator[tuple[str, Array]]:
    for name, expected in next(expectations(draw.graph, draw.inputs(), fast_math)).items():
        yield name, np.isfinite(expected.value) & np.isfinite(expected.tolerance)
