"""The samples and input domains that a recipe gives for a program. Only verification uses them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from orchestrator.fields import Mistake, expected
from orchestrator.program.graph import Graph, Tensor
from orchestrator.reference.kernels import Array

SPD: Literal["spd"] = "spd"
Domain = Literal["spd"] | tuple[float, float]
"""Symmetric positive definite matrices, or the least and the greatest value."""

DEFAULT_TOLERANCE = 1e-4
MAX_SAMPLES = 10_000
MAX_SAMPLE_FRAMES = 1 << 17
"""Of all samples of a stream together, since the oracle takes them as one signal."""


@dataclass(frozen=True)
class Samples:
    """Each array has its tensor's dtype, and one more leading axis."""

    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    """What the user's own framework returned, for the outputs that the user has."""
    tolerance: float = DEFAULT_TOLERANCE
    """How far a result may be from `outputs`: this much, plus this share of the expected value."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def calls(self) -> list[dict[str, Array]]:
        """The inputs of each sample."""
        return [{n: a[number, ...] for n, a in self.inputs.items()} for number in range(len(self))]


@dataclass(frozen=True)
class TrialData:
    domains: Mapping[str, Domain] = field(default_factory=dict)
    samples: Samples | None = None


def in_a_call(graph: Graph, name: str, frames: int) -> Tensor:
    """A port's tensor in a call with so many frames, which only a stream heeds."""
    tensor = graph.tensors[name]
    return tensor.resized(graph.time_axes[name], frames) if name in graph.time_axes else tensor


def check_domain(domain: Domain, tensor: Tensor) -> Domain:
    """Returns the domain, or raises a Mistake if it does not suit the tensor's shape or type."""
    if not tensor.dtype.is_float:
        least, most = tensor.dtype.limits
        if domain == SPD or not all(end.is_integer() and least <= end <= most for end in domain):
            message = f"expected two whole numbers that {tensor.dtype} can hold"
            raise Mistake(message, "write it like domain: [0, 1]")
    if domain == SPD:
        if len(tensor.shape) < 2 or tensor.shape[-1] != tensor.shape[-2]:
            message = f"expected square matrices for spd, got the shape {list(tensor.shape)}"
            raise Mistake(message, "for a variance, give a range such as [0.01, 10]")
        return domain
    low, high = domain
    if not low <= high:
        raise Mistake(f"expected the least value first, got {low:g} and {high:g}", "swap them")
    size = max(-low, high)
    if tensor.dtype.is_float and size > float(np.finfo(tensor.dtype.numpy_name).max):
        raise expected(f"a number that {tensor.dtype} can hold", size, "choose a smaller one")
    return domain
