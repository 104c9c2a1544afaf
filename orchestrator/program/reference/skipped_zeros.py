"""A product may skip the zeros of a constant factor, and then makes no NaN of 0 times infinity."""

from collections.abc import Sequence

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.reference.kernels import Array


def may_skip_a_special(
    graph: Graph, step: Step, args: Sequence[Array], may_be_zero: Sequence[Array]
) -> Array:
    """A mask of a matmul's results that have a term of NaN or infinity times a constant zero, and
    no other term that makes them NaN."""
    varying, results = graph.varying_names(), np.zeros((), bool)

    def have_a_term(of_constant: Array, of_other: Array, position: int) -> Array:
        marks = (of_other, of_constant) if position else (of_constant, of_other)
        return step.op.evaluate([each.astype(np.float32) for each in marks]) > 0

    for position in (0, 1):
        if step.args[position] not in varying:
            zeros, other = may_be_zero[position], args[1 - position]
            is_nan_anyway = have_a_term(~zeros, np.isnan(other), position)
            results = results | (have_a_term(zeros, ~np.isfinite(other), position) & ~is_nan_anyway)
    return np.asarray(results)
