"""Each operator as steps. A translation returns the name of its result, or a list of them.

The importer applies the fused activation to a single result.
"""

from collections.abc import Callable

from orchestrator.program.importers.tflite.translations import (
    elementwise,
    images,
    indexing,
    layout,
    sums,
)
from orchestrator.program.importers.tflite.translations.view import OperatorView

TRANSLATIONS: dict[str, Callable[[OperatorView], str | list[str]]] = {
    **elementwise.TRANSLATIONS,
    **images.TRANSLATIONS,
    **indexing.TRANSLATIONS,
    **layout.TRANSLATIONS,
    **sums.TRANSLATIONS,
}
