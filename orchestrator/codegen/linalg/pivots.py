"""The test that turns a singular matrix into NaN."""

import math

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.ir.linalg import least_pivot_share


def checked_pivot(
    vectors: VectorBuilder, value: ir.Value, tested: ir.Value, terms: ir.Value, size: int
) -> ir.Value:
    """The `value` if `tested`, which is the pivot or its magnitude, stands out from the rounding
    error of the `terms` that it is left of. Otherwise NaN."""
    least = vectors.multiply(terms, vectors.constant(least_pivot_share(size, vectors.dtype), 1))
    is_sound = vectors.compare(">", tested, least)
    return vectors.builder.select(is_sound, value, vectors.constant(math.nan, 1))
