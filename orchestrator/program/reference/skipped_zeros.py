"""A product may skip the zeros of a constant factor, and then makes no NaN of 0 times infinity."""

from collections.abc import Sequence

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.reference.kernels import Array


def may_skip_a_special(
    graph: Graph, step: Step, args: Sequence[Array], may_be_zero: Sequence[Array]
) -> Array:
    """A mask of a matmul's results that have a term of NaN or infinity times a constant zero."""
    varying, terms = graph.varying_names(), np.zeros((), bool)
    for position in (0, 1):
        if step.args[position] not in varying:
            marks = [~np.isfinite(each) for each in args]
            marks[position] = may_be_zero[position]
            terms = terms | (step.op.evaluate([each.astype(np.float32) for each in marks]) > 0)
    return np.asarray(terms)
