"""The very bits of a `bit_exact` kernel: terms in ascending order, and each operation rounded."""

import math
from collections.abc import Mapping

import numpy as np

from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.reference import Array, Expectation, activate, expect
from orchestrator.kernels.spec import Spec

_TERMS_AT_ONCE = 1 << 16
_FEW_RESULTS = 256
"""With more, numpy's overhead for each step along K no longer counts."""


def expect_in_order(spec: Spec, inputs: Mapping[str, Array]) -> tuple[Expectation, bool]:
    """Also whether the sign of a zero is certain."""
    if not spec.dtype.is_float or (isinstance(spec, Reduce) and spec.fn in ("min", "max")):
        return expect(spec, inputs), False
    with np.errstate(all="ignore"):
        value = _total(spec, inputs).reshape(spec.operands()[-1].shape)
        total = Expectation(value.astype(np.float64), np.zeros(value.shape))
        if isinstance(spec, Gemm) and spec.activation:
            return activate(spec.activation, spec.dtype, total), spec.activation == "relu"
        return total, True


def _total(spec: Spec, inputs: Mapping[str, Array]) -> Array:
    if isinstance(spec, Reduce):
        last = range(-len(spec.reduced_axes), 0)
        rows = np.moveaxis(inputs["x"], spec.reduced_axes, last).reshape(-1, spec.terms)
        return (np.add if spec.fn == "sum" else np.multiply).accumulate(rows, 1)[:, -1]
    if not isinstance(spec, Gemm):
        total = _product(inputs["a"], inputs["x"][:, None])[:, 0]
        return total + inputs["addend"] if spec.addend else total
    c = inputs["c"]
    total = _product(inputs["a"], inputs["b"]) * spec.alpha if spec.alpha else np.zeros_like(c)
    if spec.beta:
        total = total + c * spec.beta
    return total + inputs["bias"] if spec.bias else total


def _product(a: Array, b: Array) -> Array:
    columns, rows = np.moveaxis(a, -1, 0)[..., None], np.moveaxis(b, -2, 0)[..., None, :]
    total = columns[0] * rows[0]
    step = _TERMS_AT_ONCE // total.size if math.prod(total.shape) <= _FEW_RESULTS else 1
    for start in range(1, len(rows), step):
        terms = columns[start : start + step] * rows[start : start + step]
        terms[0] += total
        total = np.add.accumulate(terms)[-1] if step > 1 else terms[0]
    return np.asarray(total)
