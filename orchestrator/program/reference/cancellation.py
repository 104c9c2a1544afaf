"""A tighter bound on a matrix product's rounding error, for weights whose signs look random.

The rounding error of a sum is proportional to the size of its partial sums. These approach the sum
of all magnitudes only if one accumulator gets a long run of terms with the same sign, as it does
from a step or an alternating filter. Accumulators take terms at regular strides, so such a run
shows as a peak in the weights' Fourier spectrum. Without a peak, the partial sums behave like a
random walk and stay far smaller.
"""

import math
from weakref import WeakKeyDictionary

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.ops.base import sum_rounding
from orchestrator.program.ops.matmul import Matmul
from orchestrator.reference.kernels import Array

_FEWEST_TERMS = 96
"""In a shorter sum, a peak cannot be told from noise."""
_HIGHEST_PEAK = 4.5
"""In units of the weights' Euclidean norm. White noise exceeds it at one frequency in 10^9."""
_WEIGHTS_AT_ONCE = 1 << 16
_cache: WeakKeyDictionary[Graph, frozenset[str]] = WeakKeyDictionary()


def random_sign_matmuls(graph: Graph) -> frozenset[str]:
    """The names of the matmul steps that have a constant factor whose signs look random."""
    if graph not in _cache:
        _cache[graph] = _find(graph)
    return _cache[graph]


def _find(graph: Graph) -> frozenset[str]:
    found = set()
    for step in graph.steps:
        if isinstance(step.op, Matmul) and not step.op.symmetric:
            a, b = (graph.constants.get(name) for name in step.names)
            if b is not None and b.ndim > 1:
                b = b.swapaxes(-1, -2)  # The terms of a sum now lie along the last axis, as in a.
            if any(rows is not None and _has_random_signs(rows) for rows in (a, b)):
                found.add(step.name)
    return frozenset(found)


def _has_random_signs(weights: Array) -> bool:
    terms = weights.shape[-1]
    if terms < _FEWEST_TERMS:
        return False
    rows, step = weights.reshape(-1, terms), max(_WEIGHTS_AT_ONCE // terms, 1)
    pieces = (rows[start : start + step].astype(np.float64) for start in range(0, len(rows), step))
    return all(
        (np.abs(np.fft.rfft(each)).max(1) <= _HIGHEST_PEAK * np.linalg.norm(each, axis=1)).all()
        for each in pieces
    )


def random_sign_rounding(a: Array, b: Array, total: Array, largest: float) -> Array:
    """Replaces `Matmul.rounding` for those steps. Keeps the usual bound where that is above
    `largest`, since the sum may then overflow."""
    terms, magnitude = a.shape[-1], np.abs(a) @ np.abs(b)
    # The Euclidean norm of the terms. The clip only matters if a square overflows or underflows.
    norm = np.clip(np.sqrt((a * a) @ (b * b)), magnitude / math.sqrt(terms), magnitude)
    usual = sum_rounding(total, magnitude, terms)
    cancelled = np.maximum(magnitude - norm - np.abs(total), 0)
    return np.where(usual > largest, usual, usual - (1 + math.sqrt(terms) / 6) * cancelled)
