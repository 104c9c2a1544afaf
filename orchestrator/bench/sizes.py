"""The size at which a kernel is timed or counted, and the arithmetic that it then does."""

import math

from orchestrator.kernels.lowering import lower_product
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec


def run_time_size(spec: Spec, wanted: int) -> int:
    return min(wanted, spec.max_count or wanted)


def with_fixed_size(spec: Spec, wanted: int) -> Spec:
    return spec.with_count(run_time_size(spec, wanted))


def multiply_adds(spec: Spec) -> int:
    """Those of a product of fixed sizes, without its epilogue."""
    assert not isinstance(spec, Reduce)
    product = lower_product(spec)
    return product.m * product.n * product.k * math.prod(product.batch)


def flops_of(spec: Spec) -> int:
    return math.prod(spec.shape) if isinstance(spec, Reduce) else 2 * multiply_adds(spec)
