"""Operators that combine two tensors, element by element."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.program.importers.tflite.translations.elementwise import fused_kind
from orchestrator.program.importers.tflite.translations.quantized.fixed_point import rescaled
from orchestrator.program.importers.tflite.translations.quantized.planes import BYTES, fit_plane
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    bounds,
    centred,
    of_input,
    of_result,
    requantized,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView
from orchestrator.reference.kernels import Array

_SUM_BITS, _SQUARE_BITS = 20, 7
"""The fraction bits that the inputs get before they are brought to one scale."""


def _common_scale(view: OperatorView) -> float:
    return 2 * max(of_input(view, position).scale for position in (0, 1))


def _aligned(view: OperatorView, position: int, bits: int) -> str:
    """An input in units of the common scale over 2 ** bits."""
    x, ratio = centred(view, position), of_input(view, position).scale / _common_scale(view)
    if ratio == 0.5:
        return view.step("mul", x, 1 << bits - 1)
    return view.step("rescale", view.step("mul", x, 1 << bits), *Multiplier.of(ratio).args(view))


def _sum(op: str, view: OperatorView) -> str:
    """TFLite Micro rounds up to four times, and nearly always one plane gives the same bytes."""
    multiplier = Multiplier.of(_common_scale(view) / (2**_SUM_BITS * of_result(view).scale))
    keys = bounds(fused_kind(view), of_result(view))
    signs = (1, 1 if op == "add" else -1)
    slopes = [
        sign * of_input(view, i).scale / of_result(view).scale for i, sign in enumerate(signs)
    ]
    if multiplier.shift <= 0 and (
        plane := fit_plane(_every_sum(view, signs, multiplier), slopes, keys["min"], keys["max"])
    ):
        a, b = (
            view.step("mul", view.cast(view.input(position), DType.I32), slope)
            for position, slope in enumerate(plane.slopes)
        )
        total = view.step("add", view.step("add", a, plane.offset), b)
        y = view.step("clip", view.step("right_shift", total, places=plane.bits), **keys)
        return view.cast(y, DType.I8)
    total = view.step(op, *(_aligned(view, position, _SUM_BITS) for position in (0, 1)))
    return requantized(view, total, multiplier)


def _every_sum(view: OperatorView, signs: Sequence[int], multiplier: Multiplier) -> Array:
    """The result for each pair of bytes, before it is clipped."""
    terms = []
    for position, sign in enumerate(signs):
        scale, zero_point = of_input(view, position)
        own = map(int, Multiplier.of(scale / _common_scale(view)))
        terms.append(sign * rescaled((BYTES - zero_point) << _SUM_BITS, *own))
    total: Array = np.add.outer(*terms)
    return rescaled(total, *map(int, multiplier)) + of_result(view).zero_point


def _squared_difference(view: OperatorView) -> str:
    gap = view.step("sub", *(_aligned(view, position, _SQUARE_BITS) for position in (0, 1)))
    common = _common_scale(view)
    ratio = common * common / (4**_SQUARE_BITS * of_result(view).scale)
    return requantized(view, view.step("mul", gap, gap), Multiplier.of(ratio))


def _mul(view: OperatorView) -> str:
    ratio = of_input(view, 0).scale * of_input(view, 1).scale / of_result(view).scale
    product = view.step("mul", centred(view, 0), centred(view, 1))
    return requantized(view, product, Multiplier.of(ratio))


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    "ADD": partial(_sum, "add"),
    "SUB": partial(_sum, "sub"),
    "SQUARED_DIFFERENCE": _squared_difference,
    "MUL": _mul,
}
