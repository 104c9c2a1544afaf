"""Operators that combine two tensors, element by element."""

from collections.abc import Callable
from functools import partial

from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    centred,
    of_input,
    of_result,
    requantized,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView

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
    total = view.step(op, *(_aligned(view, position, _SUM_BITS) for position in (0, 1)))
    ratio = _common_scale(view) / (2**_SUM_BITS * of_result(view).scale)
    return requantized(view, total, Multiplier.of(ratio))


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
