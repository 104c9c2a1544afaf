"""Softmax in fixed point: a table of exponentials, and for each row a reciprocal of their sum."""

from collections.abc import Callable

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import expected
from orchestrator.program.importers.tflite.translations.quantized import fixed_point
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    Multiplier,
    check_fixed_result,
    of_input,
)
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_SUM_BITS = 12
"""The sum of a row's exponentials is in Q12. Each is at most 1, and the largest is 1."""
_MOST_CLASSES = (1 << _SUM_BITS) - 1
_SUM_OF_ONE = 1 << 31 - _SUM_BITS


def _exponentials(scale: float) -> list[int]:
    """In Q0, for each distance from a row's largest element."""
    if not scale > 2.0**-26:
        raise expected("beta times the input's scale to be above 2^-26", scale, AGAIN)
    mantissa, shift = map(int, Multiplier.of(min(scale, 32 - 2.0**-26)))
    shift += 26  # To Q5.
    return [
        fixed_point.exp_of_negative(fixed_point.rescaled(-distance, mantissa, shift), 5)
        if distance << shift <= 31 << 26
        else 0
        for distance in range(256)
    ]


def _reciprocal(view: OperatorView, half: str) -> str:
    """1 / (2 * half) in Q0, for `half` from 1/2 to 1: `two_over_one_plus` as steps."""

    def times(x: str | int, multiplier: str) -> str:
        return view.step("rescale", x, multiplier, 0)

    y = view.step("add", times(fixed_point.FIRST_GUESS[1], half), fixed_point.FIRST_GUESS[0])
    for _ in range(fixed_point.NEWTON_STEPS):
        error = view.step("sub", 1 << 29, times(half, y))
        y = view.step("add", y, view.step("mul", times(error, y), 4))
    return view.step("add", y, view.step("min", y, view.step("sub", fixed_point.ONE, y)))


def _softmax(view: OperatorView) -> str:
    scale, x = of_input(view, 0).scale * view.options["beta"], view.input(0)
    check_fixed_result(view, 256, -128)
    if (classes := (view.shape(x) or (1,))[-1]) > _MOST_CLASSES:
        what = f"at most {_MOST_CLASSES} classes, whose sum cannot overflow"
        raise expected(what, classes, "leave the softmax out of the model")

    def over_row(fn: str, each: str) -> str:
        return view.step("reduce", each, fn=fn, axes=[-1], keepdims=True)

    def table(values: list[int]) -> str:
        return view.new_constant(np.array(values, np.int32))

    distances = view.cast(view.step("sub", over_row("max", x), x), DType.U8)
    exponentials = view.step("gather", table(_exponentials(scale)), distances)
    total = over_row("sum", view.step("rescale", exponentials, _SUM_OF_ONE, 0))

    # The total is from 2 ** bits to twice that.
    choices = range(max(classes.bit_length(), 2))
    is_past = view.step("greater_equal", total, table([_SUM_OF_ONE << n for n in choices[1:]]))
    bits = over_row("sum", view.cast(is_past, DType.I32))
    to_half = view.step("gather", table([1 << _SUM_BITS - 1 - n for n in choices]), bits)
    multiplier, shift = _reciprocal(view, view.step("mul", total, to_half)), -23
    if shift - choices[-1] < -31:
        # No shift goes so far, and every share is then below half a step.
        multiplier = view.step("where", view.step("greater", bits, 31 + shift), 0, multiplier)
        bits = view.step("min", bits, 31 + shift)
    shifts = view.step("sub", shift, bits)
    return view.step("requantize", exponentials, multiplier, shifts, zero_point=-128)


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {"SOFTMAX": _softmax}
