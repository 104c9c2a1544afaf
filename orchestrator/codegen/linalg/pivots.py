"""The test that turns a singular matrix into NaN."""

import math

from llvmlite import ir

from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.ir.linalg import least_pivot_share


def checked_pivot(
    vectors: VectorBuilder, pivot: ir.Value, tested: ir.Value, terms: ir.Value, size: int
) -> ir.Value:
    """NaN unless `tested`, which is the pivot or its magnitude, stands out from the rounding error
    of the `terms` that it is left of."""
    least = vectors.multiply(terms, vectors.constant(least_pivot_share(size, vectors.dtype), 1))
    is_sound = vectors.compare(">", tested, least)
    return vectors.builder.select(is_sound, pivot, vectors.constant(math.nan, 1))
