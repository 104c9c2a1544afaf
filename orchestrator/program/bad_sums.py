"""Finds the integer sums that i32 cannot hold for some input.

Only the total counts. i32 wraps around, so a partial sum or a folded bias that overflows on the
way does no harm.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.ops.quantized.sums import IntegerSum
from orchestrator.program.reference.evaluation import evaluate
from orchestrator.reference.kernels import Array

_LARGEST_TERM = 255 * 128
"""An i8 less its zero point, times another i8."""


def find_bad_sums(graph: Graph) -> Iterator[tuple[str, Mistake]]:
    """Each with the name of its step. A pool's window is too small to overflow."""
    unknown, (least, most) = graph.varying_names(with_trained=True), DType.I32.limits
    sums = graph.integer_products()
    fixed = {name for step in sums for name in step.names} - unknown
    values = evaluate(graph, {}, fixed, is_wide=False)
    for step in sums:
        known = [values.get(a) if isinstance(a, str) else np.array(a) for a in step.args]
        terms = graph.flops(step) // graph.tensors[step.name].count // 2
        if any(each is None for each in known[2:]):
            message = f"expected a constant bias, since {graph.label(step.name)} could overflow i32"
            yield step.name, Mistake(message, "add the bias in a step of its own, which wraps")
            continue
        bias = sum(float(np.abs(np.asarray(each, float)).max()) for each in known[2:])
        if terms * _LARGEST_TERM + bias <= most:
            continue
        assert isinstance(step.op, IntegerSum)
        low, high = _bounds(step.op, known, graph.arg_tensors(step))
        if low < least or high > most:
            reached = low if low < least else high
            message = (
                f"expected sums that i32 can hold, but {graph.label(step.name)} "
                f"can reach {reached:.0f}"
            )
            yield step.name, Mistake(message, "split the sum, or make its weights or bias smaller")


def _bounds(
    op: IntegerSum, known: Sequence[Array | None], tensors: Sequence[Tensor]
) -> tuple[float, float]:
    """The least and the greatest result. Each term is extreme where its factors are."""
    zero_points, shapes = (op.zero_point, 0), [each.shape for each in tensors]
    ends = [[end - zero_point for end in DType.I8.limits] for zero_point in zero_points]

    def total(x: Array | float, w: Array | float, *bias: Array | None) -> Array:
        args = (np.asarray(each, float) for each in (x + op.zero_point, w, *bias))
        return op.evaluate(list(map(np.broadcast_to, args, shapes)))

    x, w, *bias = known
    if w is not None and x is not None:
        totals = [total(x.astype(float) - op.zero_point, w, *bias)]
    elif w is not None:
        totals = [
            total(up, np.maximum(w, 0), *bias) + total(down, np.minimum(w, 0))
            for up, down in (ends[0], ends[0][::-1])
        ]
    elif x is not None:
        x = x.astype(float) - op.zero_point
        totals = [
            total(np.maximum(x, 0), up, *bias) + total(np.minimum(x, 0), down)
            for up, down in (ends[1], ends[1][::-1])
        ]
    else:
        totals = [total(math.prod(pair), 1, *bias) for pair in product(*ends)]
    return min(each.min() for each in totals), max(each.max() for each in totals)
