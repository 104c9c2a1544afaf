"""A closer bound on a matrix product's rounding, for weights whose signs follow no pattern.

A sum rounds by the size of its partial sums. Those come near the sum of all magnitudes only if the
terms that one accumulator takes have one sign for long, as with a step or an alternating filter.
Accumulators take terms at regular distances, so that shows as a peak in the weights' spectrum.
With no peak the partial sums wander as a random walk does, which is far less.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.ops.base import sum_rounding
from orchestrator.program.ops.matmul import Matmul
from orchestrator.reference.kernels import Array

_FEWEST_TERMS = 96
"""In a shorter sum, a pattern's peak does not stand out."""
_HIGHEST_PEAK = 4.5
"""In units of the weights' length. Noise passes it once in 10^9 frequencies."""
_WEIGHTS_AT_ONCE = 1 << 16
_known: WeakKeyDictionary[Graph, frozenset[str]] = WeakKeyDictionary()


def patternless_products(graph: Graph) -> frozenset[str]:
    """The matmul steps that have such weights on either side."""
    if graph not in _known:
        _known[graph] = _find(graph)
    return _known[graph]


def _find(graph: Graph) -> frozenset[str]:
    found = set()
    for step in graph.steps:
        if isinstance(step.op, Matmul):
            a, b = (graph.constants.get(name) for name in step.names)
            sides = (a, b if b is None or b.ndim == 1 else b.swapaxes(-1, -2))
            if any(rows is not None and _is_patternless(rows) for rows in sides):
                found.add(step.name)
    return frozenset(found)


def _is_patternless(weights: Array) -> bool:
    terms = weights.shape[-1]
    if terms < _FEWEST_TERMS:
        return False
    rows, step = weights.reshape(-1, terms), max(_WEIGHTS_AT_ONCE // terms, 1)
    pieces = (rows[start : start + step].astype(np.float64) for start in range(0, len(rows), step))
    return all(
        (np.abs(np.fft.rfft(each)).max(1) <= _HIGHEST_PEAK * np.linalg.norm(each, axis=1)).all()
        for each in pieces
    )


def patternless_rounding(a: Array, b: Array, total: Array, largest: float) -> Array:
    """In place of `Matmul.rounding`, except where terms may add up to more than `largest`."""
    terms, magnitude = a.shape[-1], np.abs(a) @ np.abs(b)
    # The bounds on the length hold anyway, unless a square overflowed or vanished.
    length = np.clip(np.sqrt((a * a) @ (b * b)), magnitude / math.sqrt(terms), magnitude)
    usual = sum_rounding(total, magnitude, terms)
    unreached = np.maximum(magnitude - length - np.abs(total), 0)
    return np.where(usual > largest, usual, usual - (1 + math.sqrt(terms) / 6) * unreached)
