"""The results expected of a program: those of its graph, or of the ONNX model that it came from."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.program.graph import Graph
from orchestrator.program.importers import onnx
from orchestrator.program.reference.expectations import expectations
from orchestrator.program.reference.slabs import Slab
from orchestrator.reference.kernels import Array, Expectation

if TYPE_CHECKING:
    from orchestrator.program.importers.onnx.original import Original

_ROUNDINGS = 16
"""How many random roundings of a model's constants are tried, to see how far results move."""

Estimates = Iterator[dict[str, Expectation]]
"""Expectations for one slab's outputs with ever wider tolerances, as `expectations` yields them."""


class Oracle:
    def __init__(self, graph: Graph, slabs: Sequence[Slab], fast_math: bool) -> None:
        """Raises a BuildError if the graph does not match its ONNX model."""
        self._slabs, self._fast_math = slabs, fast_math
        self._original: Original | None = None
        self.gap: str | None = None
        """Why the ONNX model cannot be evaluated. Results are then compared with the graph only."""
        if graph.onnx_model is None:
            return
        if not onnx.is_installed():
            self.gap = f"comparing it with its ONNX model needs the onnx package: {onnx.INSTALL}"
            return
        from orchestrator.program.importers.onnx.original import EvaluationError

        try:
            self._original = _checked_original(graph, graph.onnx_model)
        except EvaluationError as error:
            self.gap = str(error)

    def expect(self, inputs: Mapping[str, Array]) -> Iterator[tuple[Slab, Estimates]]:
        model = _ModelValues(self._original, inputs) if self._original else None
        for slab in self._slabs:
            estimates = expectations(slab.graph, slab.inputs(inputs), self._fast_math)
            yield slab, model.in_place_of(estimates, slab) if model else estimates


def _checked_original(graph: Graph, content: bytes) -> "Original":
    from orchestrator.program.importers.onnx.original import Original

    original = Original(content)
    if (original.inputs, original.outputs) != (list(graph.inputs), list(graph.outputs)):
        raise BuildError("its inputs and outputs are not those of its ONNX model")
    ones = {name: np.ones(t.shape, t.dtype.numpy_name) for name, t in graph.inputs.items()}
    for name, value in original.evaluate(ones).items():
        if value.shape != graph.tensors[name].shape:
            raise BuildError(f"in the ONNX model, {name!r} has the shape {list(value.shape)}")
    return original


class _ModelValues:
    """Takes expected values from the ONNX model, and their tolerances from the imported graph."""

    def __init__(self, original: "Original", inputs: Mapping[str, Array]) -> None:
        self._original, self._inputs = original, inputs
        self._values = original.evaluate(inputs)
        self._has_infinity = any(np.isinf(array).any() for array in inputs.values())

    def in_place_of(self, estimates: Estimates, slab: Slab) -> Estimates:
        last = {}
        for outputs in estimates:
            last = {name: self._expected(slab, name, each) for name, each in outputs.items()}
            yield last
        if self._original.has_rounded_constants:
            yield {
                name: Expectation(value, tolerance + 2 * slab.part(name, self._spread[name]))
                for name, (value, tolerance) in last.items()
            }

    def _expected(self, slab: Slab, name: str, imported: Expectation) -> Expectation:
        value = self._values[name][slab.index(name)].astype(np.float64, copy=False)
        if self._has_infinity:
            # Some ONNX formulas, such as GELU's, compute infinity times zero where orch's saturate.
            value = np.where(np.isnan(value), imported.value, value)
        return Expectation(value, imported.tolerance)

    @cached_property
    def _spread(self) -> dict[str, Array]:
        """How far each output moves when the model's computed constants are rounded differently.

        The graph's tolerance treats folded constants as exact, but the result of an exp or a sin is
        not.
        """
        from orchestrator.program.importers.onnx.deferred import whole

        random = np.random.default_rng(0)
        spread = {name: np.zeros(value.shape) for name, value in self._values.items()}
        for _ in range(_ROUNDINGS):
            for name, other in self._original.evaluate(self._inputs, random).items():
                with np.errstate(all="ignore"):
                    moved = np.nan_to_num(
                        np.abs(whole(other) - whole(self._values[name])), posinf=0
                    )
                np.maximum(spread[name], moved, out=spread[name])
        return spread
