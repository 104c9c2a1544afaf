"""L2_NORMALIZATION in fixed point: for each row, the inverse root of its sum of squares."""

from collections.abc import Callable

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.program.importers.tflite.translations.quantized import fixed_point
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    centred,
    check_fixed_result,
    check_terms,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView
from orchestrator.reference.kernels import Array

_PAIRS = np.arange(15)
"""By how many pairs of bits a sum may be short of 2 ** 27."""
_MOST_TERMS = 2**29 // 255**2


def _inverse_root(view: OperatorView, total: str) -> tuple[str, str]:
    """`fixed_point.inverse_root` as steps, with the shift raised by 7 for the result's scale."""

    def times(x: str, multiplier: str | int) -> str:
        return view.step("rescale", x, multiplier, 0)

    def by_pairs(values: Array) -> str:
        return view.step("gather", view.new_constant(values.astype(np.int32)), pairs)

    limits = (2**27 >> 2 * _PAIRS[:-1]).astype(np.int32)
    is_short = view.step("less", total, view.new_constant(limits))
    pairs = view.step("reduce", view.cast(is_short, DType.I32), fn="sum", axes=[-1], keepdims=True)
    half = view.step("rescale", view.step("mul", total, by_pairs(4**_PAIRS)), 1 << 29, 0)
    y = view.step("mul", view.step("sub", 3 << 24, times(half, 1 << 28)), 8)
    for _ in range(fixed_point.ROOT_STEPS - 1):
        cube = view.step("mul", times(times(y, y), y), 64)
        y = view.step("mul", view.step("sub", times(y, 3 << 27), times(half, cube)), 8)
    y = times(y, fixed_point.ROOT_OF_A_HALF)
    y = view.step("mul", y, by_pairs(1 << np.maximum(_PAIRS - 11, 0)))
    mantissa = view.step("where", view.step("greater", total, 1), y, fixed_point.ONE)
    return mantissa, by_pairs(np.minimum(_PAIRS - 11, 0) + 7)


def _l2_normalization(view: OperatorView) -> str:
    check_fixed_result(view, 128, 0)
    x = centred(view, 0)
    check_terms((view.shape(x) or (1,))[-1], _MOST_TERMS)
    total = view.step("reduce", view.step("mul", x, x), fn="sum", axes=[-1], keepdims=True)
    return view.step("requantize", x, *_inverse_root(view, view.step("max", total, 1)))


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {"L2_NORMALIZATION": _l2_normalization}
