"""Builds a graph from a model's nodes. Each translation adds its steps through a `NodeView`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected
from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.inference import MAX_STEPS, check_size, infer
from orchestrator.program.ops import OPS
from orchestrator.reference.kernels import Array


class GraphBuilder:
    def __init__(self, dtype: DType, inputs: Mapping[str, Tensor], names: Collection[str]) -> None:
        self.dtype, self._inputs, self._taken = dtype, inputs, set(names)
        self.tensors = dict(inputs)
        self.known: dict[str, Array] = {}
        """Initializers and folded values, of any type. Those that a step uses become constants."""
        self._constants: dict[str, Array] = {}
        self._steps: list[Step] = []
        self._numbers = count(2)

    def fresh_name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def add_step(self, name: str, op: str, args: tuple[str | float, ...], keys: Any) -> None:
        if len(self._steps) == MAX_STEPS:
            raise expected(f"at most {MAX_STEPS} steps", "more", "split the model")
        step = Step(name, OPS[op].model_validate(keys), args)
        for used in step.names:
            self._use(used)
        self.tensors[name] = infer(step, self.tensors, self.dtype)
        self._steps.append(step)

    def finish(self, outputs: tuple[str, ...]) -> Graph:
        for name in outputs:
            self._use(name)
        return Graph(self._inputs, self._constants, tuple(self._steps), outputs, self.tensors)

    def _use(self, name: str) -> None:
        if name in self.tensors:
            return
        array = self.known[name]
        if array.dtype != self.dtype.numpy_name:
            message = f"expected {self.dtype.numpy_name} throughout, but {name!r} is {array.dtype}"
            raise Mistake(message, "export the model in one type")
        self.tensors[name] = check_size(Tensor(self.dtype, array.shape))
        self._constants[name] = np.asarray(array, order="C")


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
        known = self.builder.known
        return known[name].shape if name in known else self.builder.tensors[name].shape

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
        self.builder.known[name] = array.astype(self.builder.dtype.numpy_name)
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
