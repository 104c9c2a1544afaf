"""Adds steps to a graph, each with a name that says what part of the model it is."""

from typing import Any

from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.reference.kernels import Array


class Steps:
    def __init__(self, builder: GraphBuilder) -> None:
        self._builder, self.shape = builder, builder.shape

    def __call__(self, stem: str, op: str, *args: str | float, **keys: Any) -> str:
        """Returns the name of the result."""
        name = self._builder.fresh_name(stem)
        self._builder.add_step(name, op, args, keys)
        return name

    def has_constant(self, name: str) -> bool:
        return name in self._builder.known

    def constant(self, stem: str, array: Array) -> str:
        name = self._builder.fresh_name(stem)
        self._builder.known[name] = array
        return name

    def part(self, stem: str, x: str, axis: int, start: int, end: int) -> str:
        return self(stem, "slice", x, starts=[start], ends=[end], axes=[axis])
