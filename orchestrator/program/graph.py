"""A program's computation as its author wrote it: named tensors, and steps that apply ops."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from orchestrator.dtypes import DType
from orchestrator.ir.strides import Shape
from orchestrator.program.ops.base import Op


@dataclass(frozen=True)
class Tensor:
    """Row-major and tight. The shape () is one number."""

    dtype: DType
    shape: Shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.size

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class Step:
    name: str
    """Also the name of its result."""
    op: Op
    args: tuple[str | float, ...]
    """Names of tensors, or numbers."""

    @property
    def names(self) -> tuple[str, ...]:
        """The args that are tensors."""
        return tuple(arg for arg in self.args if isinstance(arg, str))


@dataclass(frozen=True, eq=False)
class Graph:
    """All of its tensors have one dtype. Names are any text."""

    inputs: Mapping[str, Tensor]
    constants: Mapping[str, NDArray[Any]]
    """C-contiguous, in this machine's byte order, and of the graph's dtype."""
    steps: tuple[Step, ...]
    """Each comes after the steps that it uses, and its shapes have been checked."""
    outputs: tuple[str, ...]
    """Distinct names of steps, inputs or constants."""
    tensors: Mapping[str, Tensor]
    """Of every input, constant and step."""
    onnx_model: bytes | None = None
    """The model that it was imported from, with its external data inside."""

    @property
    def dtype(self) -> DType:
        return self.tensors[self.outputs[0]].dtype

    def tensor_of(self, arg: str | float) -> Tensor:
        return self.tensors[arg] if isinstance(arg, str) else Tensor(self.dtype, ())

    def flops(self, step: Step) -> int:
        return step.op.flops([self.tensor_of(arg).shape for arg in step.args])

    def live_steps(self) -> list[Step]:
        """The steps that some output depends on, in order."""
        return self.steps_for(self.outputs)

    def steps_for(self, names: Iterable[str]) -> list[Step]:
        needed = set(names)
        for step in reversed(self.steps):
            if step.name in needed:
                needed.update(step.names)
        return [step for step in self.steps if step.name in needed]

    def only(self, outputs: tuple[str, ...]) -> "Graph":
        """The part of the graph that computes these outputs. It keeps all inputs."""
        steps = self.steps_for(outputs)
        used = {*self.inputs, *outputs}
        for step in steps:
            used.update((step.name, *step.names))
        constants = {name: array for name, array in self.constants.items() if name in used}
        tensors = {name: tensor for name, tensor in self.tensors.items() if name in used}
        return Graph(self.inputs, constants, tuple(steps), outputs, tensors)

    def varying_names(self) -> set[str]:
        """The names of the tensors that are not constant."""
        varying = set(self.inputs)
        for step in self.steps:
            if varying.intersection(step.names):
                varying.add(step.name)
        return varying
