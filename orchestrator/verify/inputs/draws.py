"""Sets of inputs for a program. Each can be made again at any time, so none need be kept."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from orchestrator.program.graph import Graph, Shape
from orchestrator.program.trial_data import SPD, Domain, Samples
from orchestrator.reference.kernels import Array
from orchestrator.verify.inputs.bit_exact import ValuePattern, bit_exact_values
from orchestrator.verify.inputs.ranges import ORDINARY, InputRange

_WIDE = "normal * 4"
# Each scale wakes other relu units and saturates other tanh units; log and sqrt need one sign,
# and a mask needs exact ones.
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
"""Around the centre of a range other than the ordinary one, in units of its scale."""
_SPD_SIZES = (1, 1 / 16, 16, 1, 1 / 1024)
_SPD_CONDITION = 100


@dataclass(frozen=True, eq=False)
class Draw:
    graph: Graph
    domains: Mapping[str, Domain]
    around: InputRange
    seed: int
    number: int
    """Among the draws around that range."""
    planted: tuple[float, ...] = ()
    """Each takes the place of one element."""
    steered: Mapping[str, Array] | None = None
    """What became of the drawn inputs on the way to waking more units."""

    def inputs(self) -> dict[str, Array]:
        random = np.random.default_rng([self.seed, self.number])
        if self.steered:
            arrays = {name: array.copy() for name, array in self.steered.items()}
        else:
            kinds = zip(self.graph.inputs, self._distributions(), strict=True)
            arrays = {name: self._draw(name, kind, random) for name, kind in kinds}
        for number in self.planted:
            chosen = list(arrays.values())[random.integers(len(arrays))]
            chosen.flat[random.integers(chosen.size)] = number
        return arrays

    def clamp(self, name: str, old: Array, new: Array) -> Array:
        """`new`, as far as the input's domain allows."""
        domain = self.domains.get(name)
        if domain == SPD:
            return old
        return new if domain is None else np.asarray(np.clip(new, *domain))

    def _distributions(self) -> list[str]:
        """First each in turn. Then wide ones, which wake the most units, alternate with another
        for each input, as log(x - y) needs."""
        names, count = list(DISTRIBUTIONS), len(self.graph.inputs)
        if self.number < len(names):
            return [names[self.number]] * count
        if self.number % 2:
            return [_WIDE] * count
        picks = np.random.default_rng(self.number).integers(len(names), size=count)
        return [names[pick] for pick in picks]

    def _draw(self, name: str, kind: str, random: np.random.Generator) -> Array:
        tensor, domain = self.graph.inputs[name], self.domains.get(name)
        (centre, scale), spread = self.around.of(name), _SPREADS[self.number % len(_SPREADS)]
        if samples := self.around.samples:
            # The same for all inputs, which may belong together.
            centre = samples.inputs[name][(self.seed + 7919 * self.number) % len(samples)]
        with np.errstate(all="ignore"):
            if domain == SPD and samples:
                values = _near_spd(np.asarray(centre), min(spread, 1) / 4, random)
            elif domain == SPD:
                values = _spd(tensor.shape, random) * _SPD_SIZES[self.number % len(_SPD_SIZES)]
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

    def __str__(self) -> str:
        if self.around is ORDINARY:
            kinds = zip(self.graph.inputs, self._distributions(), strict=True)
            names = ("in its domain" if name in self.domains else kind for name, kind in kinds)
            place = ", ".join(dict.fromkeys(names))
        else:
            place = "near the samples" if self.around.samples else "where the program responds"
        planted = "".join(f", with one {number}" for number in self.planted)
        return f"inputs {self.number}: {'steered' if self.steered else place}{planted}"


def _within(
    low: float, high: float, shape: Shape, number: int, random: np.random.Generator
) -> Array:
    """Mostly even; also at the ends, and at every scale down from the end that is nearer 0."""
    share = random.random(shape)
    if number % 4 == 1:
        share = np.rint(share)
    values = np.asarray(low * (1 - share) + high * share)
    if number % 4 == 3:
        nearest = min(max(0, low), high)
        values = nearest + (values - nearest) * 10 ** random.uniform(-6, 0)
    return values


def _spd(shape: Shape, random: np.random.Generator) -> Array:
    axes, _ = np.linalg.qr(random.standard_normal(shape))
    variances = _SPD_CONDITION ** random.uniform(-0.5, 0.5, (*shape[:-2], 1, shape[-1]))
    return _symmetric((axes * variances) @ axes.swapaxes(-1, -2))


def _near_spd(sample: Array, spread: float, random: np.random.Generator) -> Array:
    """T S T' is positive definite wherever S is. T mixes variables in units of their deviations."""
    size = sample.shape[-1]
    deviations = np.sqrt(np.abs(np.diagonal(sample, 0, -2, -1)))
    ratios = np.nan_to_num(deviations[..., :, None] / deviations[..., None, :], posinf=0)
    mix = np.eye(size) + ratios * random.normal(0, spread / size**0.5, sample.shape)
    return _symmetric(mix @ sample @ mix.swapaxes(-1, -2))


def _symmetric(matrices: Array) -> Array:
    return np.asarray((matrices + matrices.swapaxes(-1, -2)) / 2)


@dataclass(frozen=True)
class SampleDraw:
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
    """Of the first input, and of the others."""

    def inputs(self) -> dict[str, Array]:
        return {
            name: bit_exact_values(
                self.kinds[number > 0], each.dtype, each.shape, f"{self} {number}"
            )
            for number, (name, each) in enumerate(self.graph.inputs.items())
        }

    def __str__(self) -> str:
        return f"bit_exact inputs: {', then '.join(dict.fromkeys(k.value for k in self.kinds))}"


def bit_exact_draws(graph: Graph) -> list[BitExactDraw]:
    kinds = [(kind, kind) for kind in ValuePattern]
    if len(graph.inputs) > 1:
        kinds += [
            (ValuePattern.MINUS_ZERO, ValuePattern.POSITIVE),
            (ValuePattern.SUBNORMAL, ValuePattern.SIGNED),
        ]
    return [BitExactDraw(graph, each) for each in kinds]
