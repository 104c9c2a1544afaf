"""Inputs that make a program show what it computes."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from orchestrator.kernels.reference import Array
from orchestrator.program.graph import Graph, Shape
from orchestrator.program.reference import expectations
from orchestrator.verify.portable import Portable, portable_values
from orchestrator.verify.waking import Waker

_FEWEST_DRAWS, _MOST_DRAWS = 4, 96
_ENOUGH_DRAWS = 48
"""Unless units are left to wake."""
_MOST_ATTEMPTS = 160
_WORK_FOR_ALL_DRAWS = 3 << 29
_WORK_OF_A_STEP = 1 << 17
"""What numpy's call overhead is worth."""
_WIDE = "normal * 4"
_LOOSEST = 0.01
"""An element is checked only where its tolerance is at most this share of its size."""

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
    steered: Mapping[str, Array] | None = None
    """What became of the drawn inputs on the way to waking more units."""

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
        if self.steered:
            arrays = [array.copy() for array in self.steered.values()]
        if self.planted is not None:
            chosen = arrays[random.integers(len(arrays))]
            chosen.flat[random.integers(chosen.size)] = self.planted
        return dict(zip(self.graph.inputs, arrays, strict=True))

    def __str__(self) -> str:
        planted = "" if self.planted is None else f", with one {self.planted}"
        kinds = "steered" if self.steered else ", ".join(dict.fromkeys(self._distributions()))
        return f"inputs {self.number}: {kinds}{planted}"


@dataclass(frozen=True)
class PortableDraw:
    """Inputs for the digest of a `bit_exact` program."""

    graph: Graph
    kinds: tuple[Portable, Portable]
    """Of the first input, and of the others."""

    def inputs(self) -> dict[str, Array]:
        return {
            name: portable_values(
                self.kinds[number > 0], each.dtype, each.shape, f"{self} {number}"
            )
            for number, (name, each) in enumerate(self.graph.inputs.items())
        }

    def __str__(self) -> str:
        return f"bit_exact inputs: {', then '.join(dict.fromkeys(k.value for k in self.kinds))}"


def portable_draws(graph: Graph) -> list[PortableDraw]:
    kinds = [(kind, kind) for kind in Portable]
    if len(graph.inputs) > 1:
        kinds += [(Portable.MINUS_ZERO, Portable.POSITIVE), (Portable.SUBNORMAL, Portable.SIGNED)]
    return [PortableDraw(graph, each) for each in kinds]


class Choice(NamedTuple):
    draws: list[Draw]
    unchecked: dict[str, int]
    """For each output that has any, how many of its elements no draw makes definite."""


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
    waker = Waker(graph)
    for number in range(attempts):
        draw = Draw(graph, seed, number)
        if waker.has_sleepers and number >= len(_DISTRIBUTIONS) and number % 4:
            draw = replace(draw, steered=waker.steer(draw.inputs()))
        if all(each.all() for each in seen.values()):
            is_useful = bool(draw.steered) or _gives_numbers(draw, fast_math)
        else:
            definite = dict(_definite_elements(draw, fast_math))
            shows_more = any((definite[name] & ~seen[name]).any() for name in seen)
            shows_any = any(each.any() for each in definite.values())
            is_useful = shows_more or (shows_any and len(draws) < wanted)
            seen = {name: seen[name] | definite[name] for name in seen}
        if is_useful:
            draws.append(draw)
            if waker.has_sleepers:
                waker.note(draw.inputs())
        enough = wanted if waker.has_sleepers else min(wanted, _ENOUGH_DRAWS)
        if len(draws) >= enough and all(each.all() for each in seen.values()):
            break
    draws = draws or [Draw(graph, seed, 0)]
    if graph.inputs and not fast_math:
        for position, planted in enumerate((np.nan, np.inf, -np.inf)):
            draws.append(replace(draws[position], planted=planted))
    return Choice(
        draws, {name: int((~each).sum()) for name, each in seen.items() if not each.all()}
    )


def _gives_numbers(draw: Draw, fast_math: bool) -> bool:
    outputs = next(expectations(draw.graph, draw.inputs(), fast_math)).values()
    return any((np.isfinite(value) & np.isfinite(tolerance)).any() for value, tolerance in outputs)


def _definite_elements(draw: Draw, fast_math: bool) -> Iterator[tuple[str, Array]]:
    """An element that is small beside the others need only be precise beside them."""
    # Pushes that all lean one way can cancel, as in a difference; so take the next estimate too.
    _, outputs = islice(expectations(draw.graph, draw.inputs(), fast_math), 2)
    for name, (value, tolerance) in outputs.items():
        size, is_number = np.abs(value), np.isfinite(value) & np.isfinite(tolerance)
        typical = np.median(size[is_number]) if is_number.any() else 0
        is_close = is_number & (tolerance <= _LOOSEST * np.maximum(size, typical))
        # An infinity among numbers, such as a mask's, is a result like any other.
        yield name, is_close | (np.isinf(value) & (tolerance == 0) & is_close.any())
