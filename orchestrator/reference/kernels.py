"""What numpy says that a kernel computes, and how far from it a right answer may lie.

The work is done in blocks, since float64 copies of whole operands would take many times their size.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec
from orchestrator.reference.blocks import BLOCK_ELEMENTS, Block, blocks, shape_of, tiles

Array = NDArray[Any]

ACTIVATION_ERROR = 4
"""In units of eps: relative to the result for tanh and sigmoid, and to the argument for gelu."""
REDUCERS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}
_GELU_STEEPEST_SLOPE = 1.13
_BLOCK_SIDE = 512
"""Rows or columns of a block of results: enough that converting the factors costs little."""


class Expectation(NamedTuple):
    value: Array
    tolerance: Array
    """For each element; 0 where every order of summation gives exactly `value`."""


Expectations = Iterator[tuple[Block, Expectation]]
"""For one block of the result after another."""


def exact_limit(dtype: DType) -> float:
    """Every whole number up to this one is a number of the float type."""
    return 2 / float(np.finfo(dtype.numpy_name).eps)


def expect(spec: Spec, inputs: Mapping[str, Array], passes: int = 1) -> Expectation:
    """The output, given each operand's content before the call, shaped as in `operands()`.

    The kernel may scale its sums and add them to the result in so many `passes`.
    """
    shape = spec.operands()[-1].shape
    whole = Expectation(
        np.empty(shape, float if spec.dtype.is_float else np.int32), np.empty(shape)
    )
    for block, part in expect_blocks(spec, inputs, passes):
        whole.value[block], whole.tolerance[block] = part
    return whole


def expect_blocks(spec: Spec, inputs: Mapping[str, Array], passes: int = 1) -> Expectations:
    """As `expect`, in little memory. What the kernel does not read may be left out of `inputs`."""
    if isinstance(spec, Reduce):
        for block, pieces in reduction_blocks(spec, inputs["x"]):
            yield block, _reduction(spec, shape_of(block), pieces)
        return
    grain = math.prod(_grain(factor) for factor in factors_of(spec, inputs) if spec.dtype.is_float)
    for part in product_blocks(spec, inputs):
        total = _sum_of_terms(spec.dtype, part, grain, passes)
        if isinstance(spec, Gemm) and spec.activation:
            with np.errstate(all="ignore"):
                total = activate(spec.activation, spec.dtype, total)
        yield part.block, Expectation(*(each.reshape(shape_of(part.block)) for each in total))


class ProductBlock(NamedTuple):
    """A block of results that is `alpha * a @ b` plus scaled addends, all [batch, row, column]."""

    block: Block
    """Where it lies in the result operand."""
    shape: tuple[int, ...]
    alpha: float
    factors: tuple[Array, ...]
    """a and b, or nothing if alpha is 0."""
    addends: list[tuple[float, Array]]


def factors_of(spec: Gemm | Gemv, inputs: Mapping[str, Array]) -> tuple[Array, ...]:
    if isinstance(spec, Gemv):
        return inputs["a"][None], inputs["x"][None, :, None]
    return (inputs["a"], inputs["b"]) if spec.alpha else ()


def product_blocks(spec: Gemm | Gemv, inputs: Mapping[str, Array]) -> Iterator[ProductBlock]:
    """A gemv is taken as a gemm with one column."""
    if isinstance(spec, Gemm):
        shape, alpha = spec.operands()[-1].shape, spec.alpha
        addends = [(spec.beta, inputs["c"])] if spec.beta else []
        addends += [(1.0, np.broadcast_to(inputs["bias"], shape))] if spec.bias else []
    else:
        shape, alpha = (1, spec.m, 1), 1.0
        addends = [(1.0, inputs["addend"][None, :, None])] if spec.addend else []
    factors = factors_of(spec, inputs)
    height, width = min(shape[1], _BLOCK_SIDE), min(shape[2], _BLOCK_SIDE)
    for block in tiles(shape, (_BLOCK_SIDE // max(height, width), height, width)):
        batch, rows, columns = block
        yield ProductBlock(
            block if isinstance(spec, Gemm) else (rows,),
            shape_of(block),
            alpha,
            (factors[0][batch, rows], factors[1][batch, :, columns]) if factors else (),
            [(scale, addend[block]) for scale, addend in addends],
        )


def reduction_blocks(spec: Reduce, x: Array) -> Iterator[tuple[Block, Iterator[Array]]]:
    """Each block of results, and its terms in order, as matrices with a row for each result."""
    shape = spec.operands()[-1].shape
    moved = np.moveaxis(x, spec.reduced_axes, range(-len(spec.reduced_axes), 0))
    if moved.ndim == len(spec.reduced_axes):
        moved = moved[None]

    def pieces(block: Block) -> Iterator[Array]:
        results = math.prod(shape_of(block))
        for terms in blocks(moved.shape[len(shape) :], BLOCK_ELEMENTS // results):
            yield moved[block + terms].reshape(results, -1)

    for block in blocks(shape, max(_BLOCK_SIDE, BLOCK_ELEMENTS // spec.terms)):
        yield block, pieces(block)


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


@np.errstate(all="ignore")
def _reduction(spec: Reduce, shape: tuple[int, ...], pieces: Iterator[Array]) -> Expectation:
    """A product must stay in the normal range, whatever the order of its factors."""
    reducer = REDUCERS[spec.fn]

    def including(so_far: Array | None, terms: Array) -> Array:
        reduced = reducer.reduce(terms, 1).reshape(shape)
        return np.asarray(reduced if so_far is None else reducer(so_far, reduced))

    value = magnitude = None
    is_whole = True
    for piece in pieces:
        wide = _widened(piece)
        value, magnitude = including(value, wide), including(magnitude, np.abs(wide))
        is_whole = is_whole and bool((wide == np.round(wide)).all())
    assert value is not None
    assert magnitude is not None
    if spec.dtype is DType.I32:
        return Expectation(value.astype(np.int32), np.zeros(shape))
    limits = np.finfo(spec.dtype.numpy_name)
    exact = is_whole & (magnitude <= exact_limit(spec.dtype))
    exact |= ~np.isfinite(value) | (spec.fn in ("min", "max"))
    bound = spec.terms * float(limits.eps) * magnitude + float(limits.tiny)
    return Expectation(value, np.where(exact, 0.0, bound))


class _Term(NamedTuple):
    """The product, or an addend."""

    scale: float
    total: Array
    size: Array
    """The total of the absolute values."""
    grain: float
    nonzero: Array | None = None
    """How many of each sum's products may be other than zero."""


@np.errstate(all="ignore")
def _sum_of_terms(dtype: DType, part: ProductBlock, own_grain: float, passes: int) -> Expectation:
    """`own_grain` is that of the product."""
    shape = part.shape
    if dtype is DType.I32:
        wrapped = np.zeros(shape, np.int64)
        for a, b in _along_k(part):
            wrapped += int(part.alpha) * (a @ b)
        for scale, addend in part.addends:
            wrapped += int(scale) * _widened(addend)
        return Expectation(wrapped.astype(np.int32), np.zeros(shape))

    limits, limit = np.finfo(dtype.numpy_name), exact_limit(dtype)
    value, magnitude, rounded = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    grain, depth = 1.0, np.zeros(shape)
    for term in _terms(part, own_grain):
        scale = float(np.dtype(dtype.numpy_name).type(term.scale))
        is_exact = term.size <= term.grain * limit
        value += scale * term.total
        magnitude += abs(scale) * term.size
        rounded += abs(scale) * np.where(is_exact & (passes == 1), np.abs(term.total), term.size)
        grain = min(grain, term.grain * math.ldexp(1, 1 - scale.as_integer_ratio()[1].bit_length()))
        if term.nonzero is not None:
            depth = np.where(is_exact, np.minimum(term.nonzero, passes), term.nonzero)
    exact = (magnitude <= grain * limit) & (grain >= limits.tiny)
    # One rounding for each term of an inexact sum, or else each pass, and for each of the
    # epilogue's steps, in the kernel and again in the float64 reference; eps is two roundings.
    bound = (depth + 4) * (float(limits.eps) * rounded + float(limits.tiny))
    tolerance = np.where(exact | ~np.isfinite(value), 0.0, bound)
    may_overflow = np.nan_to_num(magnitude, posinf=0) > limits.max
    return Expectation(value, np.where(may_overflow, np.inf, tolerance))


def _terms(part: ProductBlock, grain_of_product: float) -> Iterator[_Term]:
    if part.factors:
        total, size = np.zeros(part.shape), np.zeros(part.shape)
        nonzero = np.zeros((*part.shape[:-1], 1), np.int64)
        for a, b in _along_k(part):
            total += a @ b
            size += np.abs(a) @ np.abs(b)
            nonzero += np.count_nonzero(a, axis=-1, keepdims=True)
        yield _Term(part.alpha, total, size, grain_of_product, nonzero)
    for scale, addend in part.addends:
        wide = _widened(addend)
        yield _Term(scale, wide, np.abs(wide), _grain(wide))


def _along_k(part: ProductBlock) -> Iterator[tuple[Array, Array]]:
    """Wide copies of the factors, for one stretch of the sums after another."""
    if part.factors:
        a, b = part.factors
        batch, rows, columns = part.shape
        for (terms,) in blocks(a.shape[-1:], BLOCK_ELEMENTS // (batch * max(rows, columns))):
            yield _widened(a[..., terms]), _widened(b[:, terms])


def _widened(array: Array) -> Array:
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


@np.errstate(all="ignore")
def _grain(array: Array) -> float:
    """A power of two of which all elements are multiples; 0 unless one is easily found."""
    smallest = 1.0
    for block in blocks(array.shape):
        sizes = np.abs(array[block])
        smallest = float(sizes.min(where=sizes > 0, initial=smallest))
    grain = math.ldexp(1, math.frexp(smallest)[1] - 1)
    for block in blocks(array.shape):
        multiples = _widened(array[block]) / grain
        if (np.abs(multiples - np.round(multiples)) > 0).any():
            return 0.0
    return grain
