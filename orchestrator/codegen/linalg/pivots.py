"""The test that turns a singular matrix into NaN."""

import math

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.ir.linalg import least_pivot_share, pivot_range


def checked_pivot(
    vectors: VectorBuilder, value: ir.Value, tested: ir.Value, terms: ir.Value, size: int
) -> ir.Value:
    """The `value` if `tested`, which is the pivot or its magnitude, stands out from the rounding
    error of the `terms` that it is left of, and is in range. Otherwise NaN."""
    least = vectors.multiply(terms, vectors.constant(least_pivot_share(size, vectors.dtype), 1))
    lowest, highest = (vectors.constant(each, 1) for each in pivot_range(vectors.dtype))
    nan = vectors.constant(math.nan, 1)
    for relation, limit in ((">=", lowest), ("<=", highest), (">", least)):
        value = vectors.builder.select(vectors.compare(relation, tested, limit), value, nan)
    return value
