"""What a translation sees of an operator, and how it adds steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.fields import Mistake, abridged, expected
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.tflite.builder import FoldingBuilder
from orchestrator.program.importers.tflite.network import Options, TensorInfo
from orchestrator.reference.kernels import Array

AGAIN = "convert the model again"


@dataclass(frozen=True)
class OperatorView:
    """An operator as its translation sees it. Nothing about it has been checked."""

    builder: FoldingBuilder
    stem: str
    """What the names of its steps begin with."""
    inputs: Sequence[str]
    """Names in the graph. An input that is left out is an empty string."""
    options: Options
    declared_inputs: Sequence[TensorInfo | None]
    """What the file says of each."""
    declared_results: Sequence[TensorInfo]
    is_initializer: bool = False
    """Whether it runs only before the first call."""
    asked_for: set[int] = field(default_factory=set)
    """The positions of the inputs that the translation has asked for."""
    values_read: set[int] = field(default_factory=set)
    """The positions of those whose values it has read, which no caller can replace."""

    @property
    def result_types(self) -> list[str]:
        """numpy's names for the types that the file declares."""
        return [each.type_name for each in self.declared_results]

    @property
    def result_type(self) -> DType:
        if self.result_types[0] not in BY_NUMPY_NAME:
            raise Mistake(f"expected no result of {self.result_types[0]}", AGAIN)
        return BY_NUMPY_NAME[self.result_types[0]]

    def optional(self, position: int) -> list[str]:
        self.asked_for.add(position)
        return [name for name in self.inputs[position : position + 1] if name]

    def input(self, position: int, rank: int | None = None) -> str:
        if not self.optional(position):
            raise Mistake(f"expected an input {position}, but it has none", AGAIN)
        name = self.inputs[position]
        if rank is not None and len(self.shape(name)) != rank:
            raise expected(f"{rank} axes in input {position}", self.shape(name), AGAIN)
        return name

    def every_input(self) -> list[str]:
        return [self.input(position) for position in range(max(len(self.inputs), 1))]

    def shape(self, name: str) -> Shape:
        return self.builder.graph.shape(name)

    def numpy_type(self, name: str) -> np.dtype[Any]:
        return self.builder.graph.numpy_type(name)

    def constant(self, position: int) -> Array:
        if (name := self.input(position)) not in self.builder.values:
            message = f"expected a constant, but {abridged(name)!r} depends on the model's inputs"
            raise Mistake(message, "convert the model with a fixed value for it")
        self.values_read.add(position)
        return self.builder.values[name]

    def integers(self, position: int, count: int | None = None) -> list[int]:
        array = self.constant(position)
        if array.dtype.kind not in "iu" or count not in (None, array.size):
            what = "integers" if count is None else f"{count} integer{'s' * (count != 1)}"
            message = f"expected {what} in input {position}, got {array.dtype}{list(array.shape)}"
            raise Mistake(message, AGAIN)
        return list(map(int, array.flat))

    def integer(self, position: int) -> int:
        return self.integers(position, 1)[0]

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise expected(f"one of {rank} axes", axis, AGAIN)
        return axis % rank

    def new_constant(self, array: Array, *sources: str) -> str:
        name = self.builder.graph.fresh_name(f"{self.stem}/constant")
        self.builder.add_constant(name, array, sources)
        return name

    def step(self, op: str, *args: str | float, **keys: Any) -> str:
        """Adds a step, and returns its name."""
        name = self.builder.graph.fresh_name(f"{self.stem}/{op}")
        self.builder.add_step(name, op, args, keys)
        return name

    def reshape(self, x: str, *shape: int) -> str:
        if shape == self.shape(x):
            return x
        return self.step("reshape", x, shape=shape)

    def transpose(self, x: str, *axes: int) -> str:
        return (
            x if axes == tuple(range(len(self.shape(x)))) else self.step("transpose", x, axes=axes)
        )

    def cast(self, x: str, dtype: DType) -> str:
        return x if self.numpy_type(x) == dtype.numpy_name else self.step("cast", x, dtype=dtype)
