"""Builds a graph from a model's nodes. Each translation adds its steps through a `NodeView`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orchestrator.fields import Mistake
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.reference.kernels import Array


@dataclass(frozen=True)
class NodeView:
    """A node as its translation sees it. onnx has checked it, and its results depend on the model's
    inputs."""

    builder: GraphBuilder
    inputs: list[str]
    """An omitted optional input is an empty string, or is missing from the end."""
    outputs: list[str]
    """An output that nothing uses is an empty string."""
    attributes: Mapping[str, Any]
    """Includes the defaults of those that the node does not set."""
    result_shapes: Mapping[str, Shape]
    """As onnx infers them."""

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    def shape(self, name: str) -> Shape:
        return self.builder.shape(name)

    def constant(self, position: int) -> Array | None:
        """The value of an input that must be constant, or None if it is omitted."""
        if (name := self.input(position)) and name not in self.builder.known:
            message = f"expected a constant, but {name!r} depends on the model's inputs"
            raise Mistake(message, "export the model with a fixed value for it")
        return self.builder.known.get(name)

    def integers(self, position: int) -> list[int] | None:
        array = self.constant(position)
        return None if array is None else list(map(int, array.flat))

    def new_constant(self, array: Array) -> str:
        name = self._fresh_name("constant")
        self.builder.known[name] = array.astype(self.builder.numpy_type(self.input(0)))
        return name

    def step(self, op: str, *args: str | float, **keys: Any) -> str:
        """Adds a step for an intermediate value, and returns its name."""
        name = self._fresh_name(op)
        self.builder.add_step(name, op, args, keys)
        return name

    def result(self, op: str, *args: str | float, output: int = 0, **keys: Any) -> None:
        """Adds the step that computes one of the node's outputs, if anything uses that."""
        if self.needs(output):
            self.builder.add_step(self.outputs[output], op, args, keys)

    def needs(self, output: int) -> bool:
        return output < len(self.outputs) and self.outputs[output] != ""

    def forward(self, name: str) -> None:
        """Makes the tensor `name` the node's first output, unchanged."""
        self.result("reshape", name, shape=self.shape(name))

    def _fresh_name(self, kind: str) -> str:
        return self.builder.fresh_name(f"{next(filter(None, self.outputs))}/{kind}")
