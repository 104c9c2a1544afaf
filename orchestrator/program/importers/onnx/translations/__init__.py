"""Translates each ONNX op that orch compiles into steps."""

from orchestrator.program.importers.onnx.translations import (
    elementwise,
    indexing,
    layout,
    machine_learning,
    normalization,
    products,
    recurrent,
    reductions,
    windowed,
)
from orchestrator.program.importers.onnx.translations.view import Translation

_FAMILIES = (
    *(products, windowed, recurrent, elementwise, normalization, reductions),
    *(layout, indexing, machine_learning),
)
TRANSLATIONS: dict[str, Translation] = {
    op: translation for family in _FAMILIES for op, translation in family.TRANSLATIONS.items()
}
SELF_SHAPED = frozenset(
    [
        *windowed.TRANSLATIONS,
        *recurrent.TRANSLATIONS,
        *machine_learning.TRANSLATIONS,
        *("Erfc", "Einsum", "GroupNormalization", "ConvInteger"),
    ]
)
"""The ops whose steps alone decide their results' shapes. For some onnx infers none, and for
others not those of runtimes: it counts a pooling's windows differently from opset to opset."""
