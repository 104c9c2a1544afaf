"""Powers of constants, with the same bits on every host, which no libm promises."""

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import argument
from orchestrator.ir.math import powers
from orchestrator.program.passes import folding
from orchestrator.reference.kernels import Array

_LARGEST_WHOLE_EXPONENT = 63


def power(base: Array, exponent: Array) -> Array:
    """Integer powers and square roots are exact where possible, since models compute sizes with
    them."""
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu":
        return np.asarray(np.power(base, exponent.astype(base.dtype)))
    x, y = np.broadcast_arrays(base.astype(np.float64), exponent.astype(np.float64))
    result = folding.evaluate(powers.power(argument(0, DType.F64), argument(1, DType.F64)), [x, y])
    for each in np.unique(exponent).tolist():
        is_whole = float(each).is_integer() and abs(each) <= _LARGEST_WHOLE_EXPONENT
        if is_whole:
            result[y == each] = _multiply_out(x[y == each], int(each))
    return np.where((y == 0.5) & (x > 0), np.sqrt(np.abs(x)), result)


def _multiply_out(x: Array, count: int) -> Array:
    factor, product = x if count > 0 else 1 / x, np.ones_like(x)
    for _ in range(abs(count)):
        product = product * factor
    return product
