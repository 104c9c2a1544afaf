"""A kernel's expected result, and how far from it a correct answer may be.

The work is done in blocks, since float64 copies of whole operands would take many times their size.

The tolerance is 0 where no order of summation can round. That holds if all terms are multiples of
one power of two, their quantum, and the sum of their magnitudes is at most `exact_limit` quanta.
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
"""The expectation for each block of the result, in turn."""


def exact_limit(dtype: DType) -> float:
    """The float type represents every integer up to this one exactly."""
    return 2 / float(np.finfo(dtype.numpy_name).eps)


def expect(spec: Spec, inputs: Mapping[str, Array], passes: int = 1) -> Expectation:
    """The expected output, given each operand's content before the call, shaped as in `operands()`.

    `passes` is the number of blocks along K, after each of which the kernel may scale its partial
    sums and add them to the result.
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
    quantum = 1.0
    if spec.dtype.is_float:
        quantum = math.prod(_quantum(factor) for factor in factors_of(spec, inputs))
    for part in product_blocks(spec, inputs):
        total = _sum_of_terms(spec.accumulator, part, quantum, passes)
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
    x, error = before
    if name == "relu":
        return Expectation(np.where(x < 0, 0, x), error)
    function = SMOOTH[name]
    value, limits = function(x), np.finfo(dtype.numpy_name)
    if name == "gelu":
        carried, scale = _GELU_STEEPEST_SLOPE * error, np.abs(x)
    else:
        carried = np.maximum(function(x + error) - value, value - function(x - error))
        scale = np.abs(value)
    activation_error = ACTIVATION_ERROR * float(limits.eps) * scale + float(limits.tiny)
    tolerance = np.where(np.isfinite(x), carried + activation_error, float(limits.tiny))
    return Expectation(value, np.where(np.isposinf(error), np.inf, tolerance))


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
    """The bound for `prod` assumes that no order of the factors overflows or underflows."""
    reducer = REDUCERS[spec.fn]

    def accumulate(so_far: Array | None, terms: Array) -> Array:
        reduced = reducer.reduce(terms, 1).reshape(shape)
        return np.asarray(reduced if so_far is None else reducer(so_far, reduced))

    value = magnitude = None
    is_whole = True
    for piece in pieces:
        wide = _widened(piece)
        value, magnitude = accumulate(value, wide), accumulate(magnitude, np.abs(wide))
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
    quantum: float
    nonzero: Array | None = None
    """How many of each sum's products may be other than zero."""


@np.errstate(all="ignore")
def _sum_of_terms(
    dtype: DType, part: ProductBlock, product_quantum: float, passes: int
) -> Expectation:
    """The sum of the scaled product and the addends, with its error bound."""
    shape = part.shape
    if dtype is DType.I32:
        wrapped = np.zeros(shape, np.int64)
        for a, b in _along_k(part):
            wrapped += int(part.alpha) * (a @ b).astype(np.int64, copy=False)
        for scale, addend in part.addends:
            wrapped += int(scale) * _widened(addend)
        return Expectation(wrapped.astype(np.int32), np.zeros(shape))

    limits, limit = np.finfo(dtype.numpy_name), exact_limit(dtype)
    value, magnitude, rounded = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    quantum, roundings = 1.0, np.zeros(shape)
    for term in _terms(part, product_quantum):
        scale = float(np.dtype(dtype.numpy_name).type(term.scale))
        is_exact = term.size <= term.quantum * limit
        value += scale * term.total
        magnitude += abs(scale) * term.size
        rounded += abs(scale) * np.where(is_exact & (passes == 1), np.abs(term.total), term.size)
        _, denominator = scale.as_integer_ratio()
        scale_quantum = math.ldexp(1, 1 - denominator.bit_length())
        quantum = min(quantum, term.quantum * scale_quantum)
        if term.nonzero is not None:
            roundings = np.where(is_exact, np.minimum(term.nonzero, passes), term.nonzero)
    exact = (magnitude <= quantum * limit) & (quantum >= limits.tiny)
    # An inexact sum rounds once for each term, and an exact one once for each pass. The epilogue
    # adds up to four. eps is twice the unit roundoff, which covers the float64 reference's errors.
    bound = (roundings + 4) * (float(limits.eps) * rounded + float(limits.tiny))
    tolerance = np.where(exact | ~np.isfinite(value), 0.0, bound)
    may_overflow = np.nan_to_num(magnitude, posinf=0) > limits.max
    return Expectation(value, np.where(may_overflow, np.inf, tolerance))


def _terms(part: ProductBlock, product_quantum: float) -> Iterator[_Term]:
    if part.factors:
        total, size = np.zeros(part.shape), np.zeros(part.shape)
        nonzero = np.zeros((*part.shape[:-1], 1), np.int64)
        for a, b in _along_k(part):
            total += a @ b
            size += np.abs(a) @ np.abs(b)
            nonzero += np.count_nonzero(a, axis=-1, keepdims=True)
        yield _Term(part.alpha, total, size, product_quantum, nonzero)
    for scale, addend in part.addends:
        wide = _widened(addend)
        yield _Term(scale, wide, np.abs(wide), _quantum(wide))


def _along_k(part: ProductBlock) -> Iterator[tuple[Array, Array]]:
    """Yields 64-bit copies of the two factors, for one block along K after another."""
    if part.factors:
        a, b = part.factors
        batch, rows, columns = part.shape
        for (terms,) in blocks(a.shape[-1:], BLOCK_ELEMENTS // (batch * max(rows, columns))):
            yield _widened(a[..., terms]), _widened(b[:, terms])


def _widened(array: Array) -> Array:
    """float64 holds every sum of products of bytes exactly, and multiplies faster than int64."""
    return array.astype(np.float64 if array.dtype.kind == "f" or array.itemsize == 1 else np.int64)


@np.errstate(all="ignore")
def _quantum(array: Array) -> float:
    """A power of two of which all elements are multiples; 0 unless one is easily found."""
    smallest = 1.0
    for block in blocks(array.shape):
        sizes = np.abs(array[block])
        smallest = float(sizes.min(where=sizes > 0, initial=smallest))
    quantum = math.ldexp(1, math.frexp(smallest)[1] - 1)
    for block in blocks(array.shape):
        multiples = _widened(array[block]) / quantum
        if (np.abs(multiples - np.round(multiples)) > 0).any():
            return 0.0
    return quantum
