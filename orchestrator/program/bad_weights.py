"""Finds NaN or infinite weights that make an output NaN or infinite for every input."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from orchestrator.fields import Mistake
from orchestrator.program.graph import Graph
from orchestrator.program.reference.evaluation import evaluate, reached_outputs
from orchestrator.reference.kernels import Array


class BadWeight(NamedTuple):
    name: str
    """A constant, or a step that depends only on constants."""
    position: tuple[int, ...]
    value: float
    output: str

    def mistake(self) -> Mistake:
        place = "".join(f"[{each}]" for each in self.position)
        message = f"expected finite weights, but {self.name}{place} is {self.value}"
        return Mistake(
            f"{message}, which spoils the output {self.output} for every input",
            "save them from a training run that did not diverge, or check what computes them",
        )


def find_bad_weight(graph: Graph) -> BadWeight | None:
    """Looks for a NaN in any weight, or an infinity in a factor of a product. Other
    infinities are allowed, since attention masks add them."""
    varying, steps = graph.varying_names(), graph.live_steps()
    used = [name for step in steps if step.name in varying for name in step.names]
    fixed = [name for name in dict.fromkeys([*used, *graph.outputs]) if name not in varying]
    factors = {arg for step in steps for i, arg in enumerate(step.args) if i in step.op.factors}
    values = evaluate(graph, {}, fixed, is_wide=False)
    for name, array in values.items():
        marks = ~np.isfinite(array) if name in factors else np.isnan(array)
        if marks.any() and (outputs := reached_outputs(graph, {name: marks}, as_nan=True)):
            return next(_origins(graph, name, outputs[0]), first_bad(name, array, outputs[0]))
    return None


def first_bad(name: str, array: Array, output: str) -> BadWeight:
    """The array's first NaN or, if it has none, its first infinity."""
    marks = np.isnan(array) if np.isnan(array).any() else np.isinf(array)
    index = tuple(map(int, np.unravel_index(np.argmax(marks), array.shape)))
    return BadWeight(name, index, float(array[index]), output)


def _origins(graph: Graph, name: str, output: str) -> Iterator[BadWeight]:
    """The non-finite constants that the tensor `name` is computed from."""
    for source, array in graph.only((name,)).constants.items():
        if not np.isfinite(array).all():
            yield first_bad(source, array, output)
