"""Operators on quantised tensors, as integer steps that give TFLite Micro's very bytes.

These translations apply the fused activation themselves.
"""

from collections.abc import Callable

from orchestrator.program.importers.tflite.translations.quantized import (
    activations,
    arithmetic,
    averages,
    conversions,
    movement,
    norms,
    products,
    softmax,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView

TRANSLATIONS: dict[str, Callable[[OperatorView], str | list[str]]] = {
    **activations.TRANSLATIONS,
    **arithmetic.TRANSLATIONS,
    **averages.TRANSLATIONS,
    **conversions.TRANSLATIONS,
    **movement.TRANSLATIONS,
    **norms.TRANSLATIONS,
    **products.TRANSLATIONS,
    **softmax.TRANSLATIONS,
}
