"""Sets of inputs for a program.

A draw is a recipe for one set, and makes the same arrays each time, so none has to stay in memory.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph
from orchestrator.program.trial_data import SPD, Domain, Samples
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs import matrices
from orchestrator.verify.inputs.bit_exact import ValuePattern, bit_exact_values
from orchestrator.verify.inputs.implied_ranges import implied_range
from orchestrator.verify.inputs.ranges import ORDINARY, InputRange

_WIDE = "normal * 4"
# Different scales activate different relu units and saturate different tanh units. log and sqrt
# need inputs of one sign, and a mask needs exact zeros and ones.
DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, Shape], Array]] = {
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
    "0 or 1": lambda random, shape: random.integers(0, 2, shape),
}
_SPREADS = (1, 1 / 8, 3, 1, 1 / 64)
"""Standard deviations that draws take in turn, as multiples of a range's scale."""
_SPD_SIZES = (1, 1 / 16, 16, 1, 1 / 1024)
"""Scales that symmetric positive definite (SPD) inputs take in turn."""
_MISSING_SHARES = (1 / 2, 1 / 4, 1 / 16)
"""In turn. The small ones serve a program that fills in only some of its columns."""


@dataclass(frozen=True, eq=False)
class Draw:
    """A seeded random set of inputs."""

    graph: Graph
    domains: Mapping[str, Domain]
    around: InputRange
    seed: int
    number: int
    """Its position among the draws from the same range."""
    planted: tuple[float, ...] = ()
    """Special values, such as NaN. Each replaces one random element. An integer gets a value
    that is as far out of any range."""
    incomplete: tuple[str, ...] = ()
    """The inputs that have missing values, as NaN."""
    singular: str | None = None
    """An input whose matrices are changed so that they have no factors."""
    steered: Mapping[str, Array] | None = None
    """If given, these replace the drawn inputs. They come from dead_units.py or quantized.py."""

    def inputs(self) -> dict[str, Array]:
        random = np.random.default_rng([self.seed, self.number])
        if self.steered:
            arrays = {name: array.copy() for name, array in self.steered.items()}
        else:
            kinds = zip(self.graph.inputs, self._distributions(), strict=True)
            arrays = {name: self._draw(name, kind, random) for name, kind in kinds}
        for name in self.incomplete:
            share = _MISSING_SHARES[self.number // 4 % len(_MISSING_SHARES)]
            arrays[name][random.random(arrays[name].shape) < share] = np.nan
        if (own := self.singular) and (square := matrices.square_shape(self.graph, own)):
            structures = matrices.solved_structures(self.graph, own)
            spoiled = matrices.without_factors(arrays[own].reshape(square), structures, random)
            arrays[own] = spoiled.reshape(arrays[own].shape)
        for number in self.planted:
            chosen = list(arrays.values())[random.integers(len(arrays))]
            chosen.flat[random.integers(chosen.size)] = _extreme(number, chosen.dtype)
        return arrays

    def clamp(self, name: str, old: Array, new: Array) -> Array:
        """`new`, clipped to the input's domain. An SPD input cannot be clipped, and stays `old`."""
        domain = self.domains.get(name)
        if domain == SPD:
            return old
        return new if domain is None else np.asarray(np.clip(new, *domain))

    def _distributions(self) -> list[str]:
        """The name of each input's distribution.

        The first draws take each distribution in turn. After that, odd draws use the wide one,
        which activates the most units. Even draws give each input its own, which a step like log(x
        - y) needs.
        """
        names, count = list(DISTRIBUTIONS), len(self.graph.inputs)
        if self.number < len(names):
            return [names[self.number]] * count
        if self.number % 2:
            return [_WIDE] * count
        picks = np.random.default_rng(self.number).integers(len(names), size=count)
        return [names[pick] for pick in picks]

    def _draw(self, name: str, kind: str, random: np.random.Generator) -> Array:
        tensor, domain = self.graph.inputs[name], self.domains.get(name)
        centre, scale = self.around.of(name)
        spread = _SPREADS[self.number % len(_SPREADS)]
        if samples := self.around.samples:
            # All inputs take the same sample, because their values may belong together.
            centre = samples.inputs[name][(self.seed + 7919 * self.number) % len(samples)]
        with np.errstate(all="ignore"):
            if not tensor.dtype.is_float:
                return self._integers(name, kind, np.asarray(centre) if samples else None, random)
            if domain == SPD and samples:
                values = matrices.near_spd(np.asarray(centre), min(spread, 1) / 4, random)
            elif domain == SPD:
                values = self._spd(tensor.shape, random)
            elif not samples and (matrix := self._matrix_to_factor(name, random)) is not None:
                values = matrix.reshape(tensor.shape)
            elif not domain and not samples and (implied := self._implied_range(name)):
                values = _within(*implied, tensor.shape, 0, random)
            elif self.around is not ORDINARY:
                values = random.normal(0, spread, tensor.shape)
                values *= scale
                values += centre
            elif isinstance(domain, tuple):
                values = _within(*domain, tensor.shape, self.number, random)
            else:
                values = DISTRIBUTIONS[kind](random, tensor.shape)
            array = np.asarray(values, tensor.dtype.numpy_name)
        return self.clamp(name, array, array)

    def _spd(self, shape: Shape, random: np.random.Generator) -> Array:
        sizes = (*_SPD_SIZES, *matrices.sizes_of_constants(self.graph))
        return matrices.spd(shape, random) * sizes[self.number % len(sizes)]

    def _matrix_to_factor(self, name: str, random: np.random.Generator) -> Array | None:
        """For every second draw of an input that a solve's matrix depends on."""
        structures = set() if self.number % 2 else matrices.solved_structures(self.graph, name)
        square, domain = matrices.square_shape(self.graph, name), self.domains.get(name)
        if "general" in structures and self.number % 4 == 0:
            size = max(map(abs, domain)) if isinstance(domain, tuple) else 1
            if square:
                return size * matrices.with_one_right_pivot(square, random)
            return np.asarray(
                size * matrices.with_tiny_elements(self.graph.inputs[name].shape, random)
            )
        if domain or not structures or not square:
            return None
        if structures == {"general"}:
            return matrices.well_conditioned(square, random)
        return self._spd(square, random)

    def _implied_range(self, name: str) -> tuple[float, float] | None:
        """None for every second draw of floats and every fourth of integers, so that other values
        occur too."""
        period = 2 if self.graph.inputs[name].dtype.is_float else 4
        return None if self.number % period == period - 1 else implied_range(self.graph, name)

    def _integers(
        self, name: str, kind: str, sample: Array | None, random: np.random.Generator
    ) -> Array:
        """Integers are mostly indices, labels or masks, which have a range but no scale."""
        tensor, domain = self.graph.inputs[name], self.domains.get(name)
        least, most = tensor.dtype.limits
        if sample is not None:
            assert self.around.samples
            # Some elements change to values that any element has in some sample.
            others = random.choice(self.around.samples.inputs[name].ravel(), tensor.shape)
            return np.where(random.random(tensor.shape) < 0.25, others, sample)
        if isinstance(domain, tuple):
            least, most = domain
        elif implied := self._implied_range(name):
            least, most = (min(max(end, least), most) for end in implied)
        elif tensor.dtype.size > 1:
            return np.asarray(
                np.rint(DISTRIBUTIONS[kind](random, tensor.shape)), tensor.dtype.numpy_name
            )
        elif kind == "0 or 1":
            least, most = 0, 1
        values = random.integers(int(least), int(most), tensor.shape, endpoint=True)
        return np.asarray(values, tensor.dtype.numpy_name)

    def _described(self, name: str, kind: str) -> str:
        if name in self.domains:
            return "in its domain"
        if self._implied_range(name):
            return "in the range that its steps imply"
        if self.number % 2 == 0 and matrices.square_shape(self.graph, name):
            return "matrices to factor"
        return kind if self.graph.inputs[name].dtype.is_float else "integers"

    def __str__(self) -> str:
        if self.around is ORDINARY:
            names = map(self._described, self.graph.inputs, self._distributions())
            place = ", ".join(dict.fromkeys(names))
        else:
            place = "near the samples" if self.around.samples else "where the program responds"
        if self.incomplete:
            place += ", with missing values"
        if self.singular:
            place += f", with {self.singular} singular or indefinite"
        planted = "".join(f", with one {number}" for number in self.planted)
        return f"inputs {self.number}: {'steered' if self.steered else place}{planted}"


def _extreme(number: float, dtype: np.dtype[Any]) -> float:
    if dtype.kind == "f":
        return number
    least, most = BY_NUMPY_NAME[dtype.name].limits
    return most if number > 0 else least if number < 0 else max(least, -1)


def _within(
    low: float, high: float, shape: Shape, number: int, random: np.random.Generator
) -> Array:
    """Uniform values from `low` to `high`.

    One draw in four has only the two ends. Another is shrunk by up to a million towards the point
    of the interval that is nearest to 0.
    """
    share = random.random(shape)
    if number % 4 == 1:
        share = np.rint(share)
    values = np.asarray(low * (1 - share) + high * share)
    if number % 4 == 3:
        nearest = min(max(0, low), high)
        values = nearest + (values - nearest) * 10 ** random.uniform(-6, 0)
    return values


@dataclass(frozen=True)
class SampleDraw:
    """One of the user's samples."""

    samples: Samples
    number: int

    def inputs(self) -> dict[str, Array]:
        return {name: array[self.number, ...] for name, array in self.samples.inputs.items()}

    def __str__(self) -> str:
        return f"sample {self.number}"


@dataclass(frozen=True)
class BitExactDraw:
    """Inputs for the digest of a `bit_exact` program."""

    graph: Graph
    kinds: tuple[ValuePattern, ValuePattern]
    """The pattern of the first input, and that of all the others."""
    is_solvable: bool = False

    def inputs(self) -> dict[str, Array]:
        first, others = self.kinds
        arrays = {}
        for number, (name, tensor) in enumerate(self.graph.inputs.items()):
            kind = first if number == 0 else others
            seed, dtype = f"{self} {number}", tensor.dtype
            if dtype.is_float:
                arrays[name] = bit_exact_values(kind, dtype, tensor.shape, seed)
            else:
                # Small enough to be indices, now and then out of range.
                whole = bit_exact_values(kind, DType.I32, tensor.shape, seed)
                small = whole & 1 if dtype is DType.BOOL else (whole & 63) - 8
                arrays[name] = np.asarray(small).astype(dtype.numpy_name)
        return matrices.made_solvable(self.graph, arrays) if self.is_solvable else arrays

    def __str__(self) -> str:
        # This text seeds the values, so changing it changes every stored digest.
        return f"bit_exact inputs: {', then '.join(dict.fromkeys(k.value for k in self.kinds))}"


AnyDraw = Draw | SampleDraw | BitExactDraw


def bit_exact_draws(graph: Graph) -> list[BitExactDraw]:
    kinds = [(kind, kind) for kind in ValuePattern]
    if len(graph.inputs) > 1:
        kinds += [
            (ValuePattern.MINUS_ZERO, ValuePattern.POSITIVE),
            (ValuePattern.SUBNORMAL, ValuePattern.SIGNED),
        ]
    draws = [BitExactDraw(graph, each) for each in kinds]
    if any(matrices.square_shape(graph, name) for name in graph.inputs):
        draws.append(BitExactDraw(graph, (ValuePattern.SIGNED,) * 2, is_solvable=True))
    return draws
