"""Operators that move, pick or compare bytes, whatever those stand for."""

from collections.abc import Callable
from functools import partial

from orchestrator.fields import Mistake
from orchestrator.program.importers.tflite import translations
from orchestrator.program.importers.tflite.translations import layout
from orchestrator.program.importers.tflite.translations.elementwise import fused_kind
from orchestrator.program.importers.tflite.translations.quantized.scaling import (
    BYTE_TYPES,
    bounds,
    of_result,
    per_tensor,
)
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_UNCHANGED = (
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "REVERSE_V2", "TILE", "BROADCAST_TO"),
    *("UNPACK", "SPLIT", "SPLIT_V", "SLICE", "STRIDED_SLICE", "MIRROR_PAD"),
    *("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "BATCH_TO_SPACE_ND", "RESIZE_NEAREST_NEIGHBOR"),
    *("GATHER", "GATHER_ND", "SHAPE", "RANK", "FILL"),
    *("REDUCE_MIN", "REDUCE_MAX", "ARG_MIN", "ARG_MAX"),
    *("PACK", "MINIMUM", "MAXIMUM", "SELECT_V2"),
)


def _concatenation(view: OperatorView) -> str | list[str]:
    """TFLite Micro refuses the same."""
    tensors = (*view.declared_inputs, *view.declared_results)
    found = {per_tensor(each, "each tensor") for each in tensors if each and each.is_quantized}
    if len(found) > 1:
        listed = " and ".join(f"{scale:.9g} with {zero}" for scale, zero in sorted(found)[:2])
        raise Mistake(f"expected one scale and zero point for all its tensors, got {listed}", AGAIN)
    if (activation := fused_kind(view)) != "NONE":
        raise Mistake(f"expected no fused activation, got {activation}", AGAIN)
    return translations.TRANSLATIONS["CONCATENATION"](view)


def _padded(translate: Callable[..., str], view: OperatorView) -> str:
    return translate(view, zero=of_result(view, BYTE_TYPES).zero_point)


def _max_pool(view: OperatorView) -> str:
    y, kind = translations.TRANSLATIONS["MAX_POOL_2D"](view), fused_kind(view)
    assert isinstance(y, str)
    return y if kind == "NONE" else view.step("clip", y, **bounds(kind, of_result(view)))


TRANSLATIONS: dict[str, Callable[[OperatorView], str | list[str]]] = {
    **{kind: translations.TRANSLATIONS[kind] for kind in _UNCHANGED},
    "CONCATENATION": _concatenation,
    "PAD": partial(_padded, layout.pad),
    "PADV2": partial(_padded, layout.pad),
    "SPACE_TO_BATCH_ND": partial(_padded, layout.space_to_batch),
    "MAX_POOL_2D": _max_pool,
}
