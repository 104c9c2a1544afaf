"""Builds a graph, and computes its steps of constants as they come."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from orchestrator.program.graph import Tensor
from orchestrator.program.importers.builder import FoldingBudget, GraphBuilder
from orchestrator.program.ops import OPS
from orchestrator.program.passes.lowering import lower_graph
from orchestrator.program.primitives import Constant
from orchestrator.reference.kernels import Array


class FoldingBuilder:
    """Computes each step of constants at once, so that shapes and axes are known when needed."""

    def __init__(
        self, inputs: Mapping[str, Tensor], names: Collection[str], budget: FoldingBudget
    ) -> None:
        self.graph = GraphBuilder(inputs, names)
        self.values: dict[str, Array] = {}
        """Of all that does not depend on the inputs."""
        self._sources: dict[str, Sequence[str]] = {}
        self.budget = budget

    def add_constant(self, name: str, array: Array, sources: Sequence[str] = ()) -> None:
        self.values[name] = self.graph.known[name] = array
        self._sources[name] = sources

    def add_step(self, name: str, op: str, args: Sequence[str | float], keys: Any) -> None:
        names = [arg for arg in args if isinstance(arg, str)]
        is_constant = all(each in self.values for each in names)
        if is_constant and (value := self._fold(name, op, args, keys)) is not None:
            only_moves = OPS[op].only_moves and all(each in self.graph.known for each in names)
            if only_moves or value.dtype.kind != "f":
                self.add_constant(name, value, names)
                return
            # What rounds stays a step too, so that the verifier's tolerance allows for it.
            self.values[name] = value
        self.graph.add_step(name, op, args, keys)

    def origins(self, name: str) -> Iterator[str]:
        """The constant and those that it was made from, each after one that it went into."""
        found, seen = [name], {name}
        for each in found:
            yield each
            found += (source for source in self._sources.get(each, ()) if source not in seen)
            seen.update(self._sources.get(each, ()))

    def _fold(self, name: str, op: str, args: Sequence[str | float], keys: Any) -> Array | None:
        """With the compiler's own folding, which gives the same bits on every host."""
        single = GraphBuilder({}, ())
        single.known |= {arg: self.values[arg] for arg in args if isinstance(arg, str)}
        single.add_step(name, op, args, keys)
        self.budget.spend(single.tensors[name].bytes)
        (result,) = lower_graph(single.finish([name])).outputs
        if not isinstance(result, Constant):
            return None
        return np.asarray(result.array, single.numpy_type(name))
