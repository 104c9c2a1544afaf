"""Tracks which outputs and weights of a program the inputs chosen so far can check."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from orchestrator.program.graph import Graph
from orchestrator.program.ops.quantized.scaling import Quantize
from orchestrator.program.reference.expectations import outcomes
from orchestrator.program.reference.slabs import Slab
from orchestrator.reference.kernels import Array, Expectation
from orchestrator.verify.inputs.gates import after_matmuls
from orchestrator.verify.inputs.saturation import Saturation
from orchestrator.verify.inputs.sensitivity import (
    Sensitivity,
    can_affect_outputs,
)

_LOOSEST = 0.01
"""An element is checked only where its tolerance is at most this share of its size."""
_MOST_NAMED = 8
_ADVICE = (
    "give the program `samples`, or its inputs a `domain`, from the range that it is meant for"
)
_ADVICE_WITH_RANGE = (
    "add `samples`, or widen a `domain`, so that these show; if no input can, take them out"
)
_ADVICE_ON_TIES = (
    "among many floats between quantised layers, some are always too near a tie to say how they "
    "round; verify it with smaller shapes, or quantise those steps too"
)


class CoverageGain(NamedTuple):
    """What one set of inputs contributes."""

    checked_elements: int
    """How many output elements have a tolerance tight enough to check them."""
    adds_coverage: bool
    """Whether it checks an element, weight tensor or feature that no earlier set did."""
    is_exception_free: bool
    """Whether it gives no cause for a floating-point exception."""


class Coverage:
    def __init__(
        self, graph: Graph, slabs: Sequence[Slab], fast_math: bool, has_stated_range: bool
    ) -> None:
        self._graph, self._slabs, self._fast_math = graph, slabs, fast_math
        self._checked = {n: np.zeros(graph.tensors[n].shape, bool) for n in graph.outputs}
        self._advice = _ADVICE_WITH_RANGE if has_stated_range else _ADVICE
        self._weights = Sensitivity(graph, has_stated_range)
        # If the user has stated the inputs' range, a feature may rightly be saturated in all of it.
        self._saturation = Saturation(graph, [] if has_stated_range else self._weights.unchecked)

    @property
    def is_complete(self) -> bool:
        are_weights_checked = not self._weights.unchecked and self._saturation.is_complete
        return are_weights_checked and all(each.all() for each in self._checked.values())

    def add(self, inputs: Mapping[str, Array]) -> CoverageGain:
        gains = [self._add_slab(slab, slab.inputs(inputs)) for slab in self._slabs]
        return CoverageGain(
            sum(each.checked_elements for each in gains),
            any(each.adds_coverage for each in gains),
            all(each.is_exception_free for each in gains),
        )

    def gives_numbers(self, inputs: Mapping[str, Array]) -> bool:
        """Whether any output is finite. Cheaper than `add`, for when coverage is complete."""
        slab = self._slabs[0]
        outputs, _ = next(outcomes(slab.graph, slab.inputs(inputs), self._fast_math))
        return any((np.isfinite(v) & np.isfinite(within)).any() for v, within in outputs.values())

    def gap(self) -> str | None:
        """Describes what is still unchecked. With a gap, right answers do not earn `passed`."""
        gaps, advice = [], self._advice
        for name, checked in self._checked.items():
            if not checked.all():
                gaps.append(
                    f"output {name} was NaN, infinite or at the mercy of rounding for all inputs "
                    f"that were tried, so {(~checked).sum()} of its {checked.size} numbers are "
                    "unchecked"
                )
                if _quantizes_floats_again(self._graph):
                    advice = _ADVICE_ON_TIES
                break
        unchecked = (name for name in self._graph.constants if name in self._weights.unchecked)
        weights = [name for name in unchecked if can_affect_outputs(self._graph, name)]
        if weights:
            names = ", ".join(weights[:_MOST_NAMED])
            if len(weights) > _MOST_NAMED:
                names += f" and {len(weights) - _MOST_NAMED} more"
            gaps.append(
                f"the weights of {names} are unchecked, since they "
                "mattered to no output for any input that was tried"
            )
        elif saturated := self._saturation.gap():
            gaps.append(saturated)
        return "; ".join([*gaps, advice]) if gaps else None

    def _add_slab(self, slab: Slab, inputs: Mapping[str, Array]) -> CoverageGain:
        # The first estimate of the tolerance perturbs every step in the same direction, which can
        # cancel, as in a difference. So use the second.
        _, (outputs, is_exception_free) = islice(outcomes(slab.graph, inputs, self._fast_math), 2)
        checked_elements, adds_coverage = 0, False
        for name, expected in outputs.items():
            checkable, checked = _is_checkable(expected), slab.part(name, self._checked[name])
            checked_elements += int(checkable.sum())
            adds_coverage |= bool((checkable & ~checked).any())
            checked |= checkable
        if checked_elements:
            adds_coverage |= self._weights.add(slab.graph, inputs, outputs)
            adds_coverage |= self._saturation.add(slab, inputs)
        return CoverageGain(checked_elements, adds_coverage, is_exception_free)


def _quantizes_floats_again(graph: Graph) -> bool:
    later = after_matmuls(graph)
    return any(isinstance(step.op, Quantize) and step.name in later for step in graph.steps)


def _is_checkable(expected: Expectation) -> Array:
    """A mask of the elements whose tolerance is tight enough to catch an error.

    The tolerance is compared with the element's own size, or with the median size if that is
    larger.
    """
    value, tolerance = expected
    if value.dtype.kind != "f":
        return np.asarray(tolerance == 0)
    size, is_number = np.abs(value), np.isfinite(value) & np.isfinite(tolerance)
    # Halved, so that the mean of the two middle sizes cannot overflow.
    typical = np.median(size[is_number] / 2) * 2 if is_number.any() else 0
    is_close = is_number & (tolerance <= _LOOSEST * np.maximum(size, typical))
    # An infinity among numbers, such as a mask's, is a result like any other.
    return np.asarray(is_close | (np.isinf(value) & (tolerance == 0) & is_close.any()))
