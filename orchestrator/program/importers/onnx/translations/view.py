"""A node as its translation sees it, and through which that adds its steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.builder import GraphBuilder
from orchestrator.program.ops.base import resolve_axes
from orchestrator.reference.kernels import Array


class Unsupported(Exception):
    """The node is valid, but orch does not compile this use of its op. The text says which."""


@dataclass(frozen=True)
class NodeView:
    """onnx has checked the node, and it has the form of opset 13 or later."""

    builder: GraphBuilder
    inputs: list[str]
    """An omitted optional input is an empty string, or is missing from the end."""
    outputs: list[str]
    """An output that nothing uses is an empty string."""
    attributes: Mapping[str, Any]
    """Includes the defaults of those that the node does not set."""
    result_shapes: Mapping[str, Shape]
    """As onnx infers them, if it is asked."""

    @property
    def x(self) -> str:
        return self.inputs[0]

    @property
    def result_shape(self) -> Shape:
        return self.result_shapes[self.outputs[0]]

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    def shape(self, name: str) -> Shape:
        return self.builder.shape(name)

    def dtype(self, name: str) -> np.dtype[Any]:
        return self.builder.numpy_type(name)

    def axis(self) -> int:
        """The attribute, as an axis of the first input that is not negative."""
        return resolve_axes([self.attributes["axis"]], self.shape(self.x), "axis")[0]

    def is_constant(self, position: int) -> bool:
        return self.input(position) in self.builder.known

    def constant(self, position: int) -> Array | None:
        """The value of an input that must be constant, or None if it is omitted."""
        if (name := self.input(position)) and not self.is_constant(position):
            raise Unsupported(f"with {name!r} computed at run time")
        return self.builder.known.get(name)

    def integers(self, position: int) -> list[int] | None:
        array = self.constant(position)
        return None if array is None else list(map(int, array.flat))

    def require_floats(self) -> None:
        if (dtype := self.dtype(self.x)).kind != "f":
            raise Unsupported(f"in {dtype}")

    def new_constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        """By default in the type of the first input."""
        name = self._fresh_name("constant")
        self.builder.known[name] = np.asarray(
            values, self.dtype(self.x) if dtype is None else dtype
        )
        return name

    def cast(self, name: str, dtype: DTypeLike) -> str:
        if self.dtype(name) == (wanted := np.dtype(dtype)):
            return name
        if name in self.builder.known and wanted.kind == "f":
            return self.new_constant(self.builder.known[name], wanted)
        return self.step("cast", name, dtype=BY_NUMPY_NAME[wanted.name])

    def reshape(self, name: str, *shape: int) -> str:
        return name if self.shape(name) == shape else self.step("reshape", name, shape=shape)

    def part(self, name: str, axis: int, start: int, length: int = 1) -> str:
        if (start, length) == (0, self.shape(name)[axis]):
            return name
        return self.step("slice", name, starts=[start], ends=[start + length], axes=[axis])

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

    def forward(self, name: str, output: int = 0) -> None:
        """Makes the tensor `name` one of the node's outputs, unchanged."""
        self.result("reshape", name, output=output, shape=self.shape(name))

    def _fresh_name(self, kind: str) -> str:
        return self.builder.fresh_name(f"{next(filter(None, self.outputs))}/{kind}")


Translation = Callable[[NodeView], None]


def same(op: str, *keys: str) -> Translation:
    """The translation of an ONNX op that has the same inputs and attributes as orch's `op`."""
    return lambda node: node.result(op, *node.inputs, **{key: node.attributes[key] for key in keys})
