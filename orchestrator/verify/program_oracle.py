"""What a program must compute: what its graph says, or the ONNX model that it came from."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from orchestrator.errors import BuildError
from orchestrator.kernels.reference import Array, Expectation
from orchestrator.program import onnx
from orchestrator.program.graph import Graph
from orchestrator.program.reference import expectations

if TYPE_CHECKING:
    from orchestrator.program.onnx.original import Original

Oracle = Callable[[Mapping[str, Array]], Iterator[dict[str, Expectation]]]
"""Given the inputs, what `expectations` gives."""

_ROUNDINGS = 16
"""How often a model's constants are rounded in another way, to see how far that moves a result."""


def oracle_of(graph: Graph, fast_math: bool) -> tuple[Oracle, str | None]:
    """Also what it cannot show."""
    of_graph = partial(expectations, graph, fast_math=fast_math)
    if graph.onnx_model is None:
        return of_graph, None
    if not onnx.is_installed():
        return of_graph, f"comparing it with its ONNX model needs the onnx package: {onnx.INSTALL}"
    from orchestrator.program.onnx.original import Original

    original = Original(graph.onnx_model)
    if (original.inputs, original.outputs) != (list(graph.inputs), list(graph.outputs)):
        raise BuildError("a program's inputs and outputs are not those of its ONNX model")
    return partial(_of_model, original, of_graph), None


def _of_model(
    original: "Original", of_graph: Oracle, inputs: Mapping[str, Array]
) -> Iterator[dict[str, Expectation]]:
    """The values are the model's. The imported graph only says how far rounding can move them."""
    values = original.evaluate(inputs)
    has_infinity = any(np.isinf(array).any() for array in inputs.values())

    def expected(name: str, imported: Expectation) -> Expectation:
        value = values[name]
        if value.shape != imported.value.shape:
            raise BuildError(f"in the ONNX model, {name!r} has the shape {list(value.shape)}")
        if has_infinity:
            # ONNX's formulas meet infinity times zero where ours saturate, as GELU's does.
            value = np.where(np.isnan(value), imported.value, value)
        return Expectation(value, imported.tolerance)

    for outputs in of_graph(inputs):
        widest = {name: expected(name, imported) for name, imported in outputs.items()}
        yield widest
    random = np.random.default_rng(0)
    for _ in range(_ROUNDINGS if original.has_rounded_constants else 0):
        for name, other in original.evaluate(inputs, random).items():
            with np.errstate(invalid="ignore"):
                moved = np.nan_to_num(np.abs(other - values[name]), posinf=0)
            tolerance = np.maximum(widest[name].tolerance, outputs[name].tolerance + 2 * moved)
            widest[name] = Expectation(widest[name].value, tolerance)
        yield widest
