"""What numpy says that a kernel computes, and how far from it a right answer may lie."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec

Array = NDArray[Any]

ACTIVATION_ERROR = 4
"""In units of eps: relative to the result for tanh and sigmoid, and to the argument for gelu."""
_GELU_STEEPEST_SLOPE = 1.13


class Expectation(NamedTuple):
    value: Array
    tolerance: Array
    """For each element; 0 where every order of summation gives exactly `value`."""


def exact_limit(dtype: DType) -> float:
    """Every whole number up to this one is a number of the float type."""
    return 2 / float(np.finfo(dtype.numpy_name).eps)


def expect(spec: Spec, inputs: Mapping[str, Array], passes: int = 1) -> Expectation:
    """The output, given each operand's content before the call, shaped as in `operands()`.

    The kernel may scale its sums and add them to the result in so many `passes`.
    """
    if isinstance(spec, Reduce):
        with np.errstate(all="ignore"):
            return _reduction(spec, inputs["x"])
    terms: list[tuple[float, tuple[Array, ...]]]
    if isinstance(spec, Gemm):
        terms = [(spec.alpha, (inputs["a"], inputs["b"])), (spec.beta, (inputs["c"],))]
    else:
        terms = [(1.0, (inputs["a"], inputs["x"]))]
    terms += [(1.0, (inputs[name],)) for name in ("bias", "addend") if name in inputs]
    terms = [(scale, factors) for scale, factors in terms if scale != 0]
    with np.errstate(all="ignore"):
        total = _sum_of_products(spec.dtype, terms, passes, spec.operands()[-1].shape)
        if isinstance(spec, Gemm) and spec.activation:
            return activate(spec.activation, spec.dtype, total)
        return total


def activate(name: str, dtype: DType, before: Expectation) -> Expectation:
    """Carries the tolerance through an activation, and adds the activation's own stated error."""
    x, slack = before
    if name == "relu":
        return Expectation(np.where(x < 0, 0, x), slack)
    function = SMOOTH[name]
    value, limits = function(x), np.finfo(dtype.numpy_name)
    if name == "gelu":
        carried, scale = _GELU_STEEPEST_SLOPE * slack, np.abs(x)
    else:
        carried = np.maximum(function(x + slack) - value, value - function(x - slack))
        scale = np.abs(value)
    own = ACTIVATION_ERROR * float(limits.eps) * scale + float(limits.tiny)
    tolerance = np.where(np.isfinite(x), carried + own, float(limits.tiny))
    return Expectation(value, np.where(np.isposinf(slack), np.inf, tolerance))


def _gelu(x: Array) -> Array:
    below = np.vectorize(math.erfc, otypes=[np.float64])(-x / math.sqrt(2)) / 2
    return np.where(below == 0, 0.0, x * below)


SMOOTH: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "gelu": _gelu,
}


def _reduction(spec: Reduce, x: Array) -> Expectation:
    """A product must stay in the normal range, whatever the order of its factors."""
    shape = spec.operands()[-1].shape

    def over_axes(terms: Array) -> Array:
        return np.asarray(getattr(np, spec.fn)(terms, spec.reduced_axes)).reshape(shape)

    if spec.dtype is DType.I32:
        return Expectation(over_axes(x.astype(np.int64)).astype(np.int32), np.zeros(shape))
    wide, limits = x.astype(np.float64), np.finfo(spec.dtype.numpy_name)
    value, magnitude = over_axes(wide), over_axes(np.abs(wide))
    exact = (wide == np.round(wide)).all() & (magnitude <= exact_limit(spec.dtype))
    exact |= ~np.isfinite(value) | (spec.fn in ("min", "max"))
    bound = spec.terms * float(limits.eps) * magnitude + float(limits.tiny)
    return Expectation(value, np.where(exact, 0.0, bound))


def _sum_of_products(
    dtype: DType, terms: list[tuple[float, tuple[Array, ...]]], passes: int, shape: tuple[int, ...]
) -> Expectation:
    def product(factors: list[Array]) -> Array:
        return factors[0] @ factors[1] if len(factors) == 2 else factors[0]

    if dtype is DType.I32:
        wrapped = np.zeros(shape, np.int64)
        for scale, factors in terms:
            wrapped += int(scale) * product([factor.astype(np.int64) for factor in factors])
        return Expectation(wrapped.astype(np.int32), np.zeros(shape))

    limits, limit = np.finfo(dtype.numpy_name), exact_limit(dtype)
    value, magnitude, rounded = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    grain, depth = 1.0, np.zeros(shape)
    for written_scale, factors in terms:
        scale = float(np.dtype(dtype.numpy_name).type(written_scale))
        wide = [factor.astype(np.float64) for factor in factors]
        total, size = product(wide), product([np.abs(factor) for factor in wide])
        own_grain = math.prod(map(_grain, wide))
        is_exact = size <= own_grain * limit
        value += scale * total
        magnitude += abs(scale) * size
        rounded += abs(scale) * np.where(is_exact & (passes == 1), np.abs(total), size)
        grain = min(grain, own_grain * math.ldexp(1, 1 - scale.as_integer_ratio()[1].bit_length()))
        if wide[1:]:
            nonzero = np.count_nonzero(wide[0], axis=-1, keepdims=wide[1].ndim > 1)
            depth = np.where(is_exact, np.minimum(nonzero, passes), nonzero)
    exact = (magnitude <= grain * limit) & (grain >= limits.tiny)
    # One rounding for each term of an inexact sum, or else each pass, and for each of the
    # epilogue's steps, in the kernel and again in the float64 reference; eps is two roundings.
    bound = (depth + 4) * (float(limits.eps) * rounded + float(limits.tiny))
    tolerance = np.where(exact | ~np.isfinite(value), 0.0, bound)
    may_overflow = np.nan_to_num(magnitude, posinf=0) > limits.max
    return Expectation(value, np.where(may_overflow, np.inf, tolerance))


def _grain(array: Array) -> float:
    """A power of two of which all elements are multiples; 0 unless one is easily found."""
    smallest = np.abs(array).min(where=np.isfinite(array) & (array != 0), initial=1)
    grain = math.ldexp(1, math.frexp(smallest)[1] - 1)
    multiples = array / grain
    return 0.0 if (np.abs(multiples - np.round(multiples)) > 0).any() else grain
