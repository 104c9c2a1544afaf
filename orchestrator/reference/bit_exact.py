"""The exact bits of a `bit_exact` kernel, which adds terms in order and rounds each operation."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Spec
from orchestrator.reference.blocks import shape_of
from orchestrator.reference.kernels import (
    REDUCERS,
    Array,
    Expectation,
    Expectations,
    ProductBlock,
    activate,
    expect_blocks,
    product_blocks,
    reduction_blocks,
)

_TERMS_AT_ONCE = 1 << 16
_FEW_RESULTS = 256
"""With more results than this, one numpy call for each step along K is cheap enough."""


def expect_in_order(spec: Spec, inputs: Mapping[str, Array]) -> tuple[Expectations, bool]:
    """Returns the expected blocks, and whether the sign of a zero result must match too."""
    if not spec.dtype.is_float or (isinstance(spec, Reduce) and spec.fn in ("min", "max")):
        return expect_blocks(spec, inputs), False
    activation = spec.activation if isinstance(spec, Gemm) else None
    return _expectations(spec, inputs, activation), activation in (None, "relu")


def _expectations(spec: Spec, inputs: Mapping[str, Array], activation: str | None) -> Expectations:
    if isinstance(spec, Reduce):
        every = reduction_blocks(spec, inputs["x"])
        totals = ((block, _reduction(spec, pieces)) for block, pieces in every)
    else:
        totals = ((part.block, _total(spec, part)) for part in product_blocks(spec, inputs))
    for block, total in totals:
        shape = shape_of(block)
        expected = Expectation(total.astype(np.float64).reshape(shape), np.zeros(shape))
        if activation:
            with np.errstate(all="ignore"):
                expected = activate(activation, spec.dtype, expected)
        yield block, expected


@np.errstate(all="ignore")
def _reduction(spec: Reduce, pieces: Iterator[Array]) -> Array:
    accumulate = REDUCERS[spec.fn].accumulate
    total = accumulate(next(pieces), 1)[:, -1:]
    for piece in pieces:
        total = accumulate(np.hstack([total, piece]), 1)[:, -1:]
    return total


@np.errstate(all="ignore")
def _total(spec: Spec, part: ProductBlock) -> Array:
    if part.factors:
        total = _product(*part.factors) * part.alpha
    else:
        total = np.zeros(part.shape, spec.dtype.numpy_name)
    for scale, addend in part.addends:
        total = total + addend * scale
    return total


def _product(a: Array, b: Array) -> Array:
    columns, rows = np.moveaxis(a, -1, 0)[..., None], np.moveaxis(b, -2, 0)[..., None, :]
    total = columns[0] * rows[0]
    step = _TERMS_AT_ONCE // total.size if math.prod(total.shape) <= _FEW_RESULTS else 1
    for start in range(1, len(rows), step):
        terms = columns[start : start + step] * rows[start : start + step]
        terms[0] += total
        total = np.add.accumulate(terms)[-1] if step > 1 else terms[0]
    return np.asarray(total)
