"""What numpy says that a kernel computes, and how far from it a right answer may lie."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.kernels.spec import Spec

Array = NDArray[Any]


class Expectation(NamedTuple):
    value: Array
    tolerance: Array
    """For each element; 0 where every order of summation gives exactly `value`."""


def expect(spec: Spec, inputs: Mapping[str, Array]) -> Expectation:
    """The output, given each operand's content before the call, shaped as in `operands()`."""
    with np.errstate(all="ignore"):
        terms = [(spec.alpha, (inputs["a"], inputs["b"])), (spec.beta, (inputs["c"],))]
        terms = [(scale, factors) for scale, factors in terms if scale != 0]
        return _sum_of_products(spec.dtype, terms, spec.k, inputs["c"].shape)


def _sum_of_products(
    dtype: DType, terms: list[tuple[float, tuple[Array, ...]]], depth: int, shape: tuple[int, ...]
) -> Expectation:
    def product(factors: list[Array]) -> Array:
        return factors[0] @ factors[1] if len(factors) == 2 else factors[0]

    if dtype is DType.I32:
        wrapped = np.zeros(shape, np.int64)
        for scale, factors in terms:
            wrapped += int(scale) * product([factor.astype(np.int64) for factor in factors])
        return Expectation(wrapped.astype(np.int32), np.zeros(shape))

    value, magnitude, whole = np.zeros(shape), np.zeros(shape), True
    for written_scale, factors in terms:
        scale = float(np.dtype(dtype.numpy_name).type(written_scale))
        wide = [factor.astype(np.float64) for factor in factors]
        value += scale * product(wide)
        magnitude += abs(scale) * product([np.abs(factor) for factor in wide])
        whole = whole and scale.is_integer() and all((f == np.round(f)).all() for f in wide)
    limits = np.finfo(dtype.numpy_name)
    exact = whole & (magnitude <= 1 / limits.eps)
    # One rounding for each term of the sum and for each of the epilogue's steps, in the kernel
    # and again in the float64 reference; eps is two roundings.
    bound = (depth + 3) * float(limits.eps) * magnitude + float(limits.tiny)
    return Expectation(value, np.where(exact | ~np.isfinite(value), 0.0, bound))
