"""A program's computation as its author wrote it: named tensors, and steps that apply ops."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.dtypes import BY_NUMPY_NAME, DType
from orchestrator.ir.strides import Shape
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.quantized.sums import IntegerSum


@dataclass(frozen=True)
class Tensor:
    """Row-major and tight. The shape () is one number."""

    dtype: DType
    shape: Shape

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Tensor":
        return cls(BY_NUMPY_NAME[array.dtype.name], array.shape)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.size

    def resized(self, axis: int, length: int) -> "Tensor":
        return Tensor(self.dtype, (*self.shape[:axis], length, *self.shape[axis + 1 :]))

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

    def arg_tensors(self, tensors: Mapping[str, Tensor], default: DType) -> list[Tensor]:
        """A number has the type that the op wants for it. Raises a Mistake if the types clash."""
        found = [tensors[arg] if isinstance(arg, str) else None for arg in self.args]
        dtypes = self.op.arg_types([each.dtype if each else None for each in found], default)
        return [each or Tensor(dtype, ()) for each, dtype in zip(found, dtypes, strict=True)]


def float_type(tensors: Iterable[Tensor]) -> DType:
    """The first among them, or else f32."""
    return next((each.dtype for each in tensors if each.dtype.is_float), DType.F32)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """What a graph was imported from, and what the verifier compares its code with."""

    format: str
    """The recipe's key for it, such as `onnx`."""
    content: bytes
    """With any external data inside."""
    outputs: tuple[str, ...]
    """The model's name for each output of the graph. A model may list one twice."""
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The model's inputs that the recipe fixes."""
    origins: Mapping[str, str] = field(default_factory=dict)
    """For messages: the node that a step comes from, by the step's name."""


class State(NamedTuple):
    """Makes an input of a graph state: what one call leaves for the next."""

    next: str
    """The output whose value it takes at the end of a call."""
    initial: str | float = 0
    """Its value after a reset: a number, or the name of a constant that broadcasts to it."""
    is_result: bool = False
    """Whether the caller gets `next` too."""


class Quantization(NamedTuple):
    """An integer q stands for the real number (q - zero_point) * scale."""

    scale: float
    """Finite, above 0, and a value of f32."""
    zero_point: int


@dataclass(frozen=True, eq=False)
class Graph:
    """A pure function, in which state is one more input and one more output. Names are any text."""

    inputs: Mapping[str, Tensor]
    constants: Mapping[str, NDArray[Any]]
    """C-contiguous, and in this machine's byte order."""
    steps: tuple[Step, ...]
    """Each comes after the steps that it uses, and its shapes have been checked."""
    outputs: tuple[str, ...]
    """Distinct names of steps, inputs or constants."""
    tensors: Mapping[str, Tensor]
    """Of every input, constant and step."""
    model: ModelFile | None = None
    state: Mapping[str, State] = field(default_factory=dict)
    """By the name of the input."""
    time_axes: Mapping[str, int] = field(default_factory=dict)
    """In a stream, of each tensor that has frames. The shapes are then those of a short signal."""
    trained: tuple[str, ...] = ()
    """With `weights: runtime`, the constants that the caller gives, in order, used or not."""
    quantization: Mapping[str, Quantization] = field(default_factory=dict)
    """Of the arguments and results that a model quantises with one scale. It is only for the
    caller to read, since the steps have their own numbers."""

    @property
    def arguments(self) -> list[str]:
        """The inputs that the caller gives."""
        return [name for name in self.inputs if name not in self.state]

    @property
    def results(self) -> list[str]:
        """The outputs that the caller gets."""
        hidden = {each.next for each in self.state.values() if not each.is_result}
        return [name for name in self.outputs if name not in hidden]

    @property
    def signals(self) -> list[str]:
        """A stream's inputs that have frames."""
        return [name for name in self.inputs if name in self.time_axes]

    @property
    def knobs(self) -> list[str]:
        """The other inputs. In a stream, each holds for all frames of a call."""
        return [name for name in self.inputs if name not in self.time_axes]

    @property
    def flat_weights(self) -> Tensor:
        """The trained constants, joined. It is f64 if one of them is."""
        tensors = [self.tensors[name] for name in self.trained]
        is_wide = any(each.dtype is DType.F64 for each in tensors)
        return Tensor(DType.F64 if is_wide else DType.F32, (sum(t.count for t in tensors),))

    @property
    def flat_starts(self) -> dict[str, int]:
        """The index of each trained constant's first element in the flat weights."""
        counts = (self.tensors[name].count for name in self.trained)
        return dict(zip(self.trained, accumulate(counts, initial=0), strict=False))

    def joined_weights(self) -> NDArray[Any]:
        arrays = [self.constants[name].ravel() for name in self.trained]
        return np.concatenate(arrays, dtype=self.flat_weights.dtype.numpy_name)

    def initial_state(self) -> dict[str, NDArray[Any]]:
        state = {}
        for name, (_, initial, _) in self.state.items():
            value = self.constants[initial] if isinstance(initial, str) else initial
            state[name] = np.full(
                self.inputs[name].shape, value, self.inputs[name].dtype.numpy_name
            )
        return state

    def in_one_frame(self, name: str) -> Tensor:
        """The tensor with 1 for the length of its time axis, if it has one."""
        tensor, axis = self.tensors[name], self.time_axes.get(name)
        return tensor if axis is None else tensor.resized(axis, 1)

    @cached_property
    def dtype(self) -> DType:
        """The type of a number that stands beside no tensor."""
        return float_type(self.inputs.values())

    def arg_tensors(self, step: Step) -> list[Tensor]:
        return step.arg_tensors(self.tensors, self.dtype)

    def numbers(self, step: Step) -> dict[int, NDArray[Any]]:
        """The step's args that are numbers, by their positions."""
        if len(step.names) == len(step.args):
            return {}
        typed = enumerate(zip(step.args, self.arg_tensors(step), strict=True))
        return {
            position: np.array(arg, tensor.dtype.numpy_name)
            for position, (arg, tensor) in typed
            if not isinstance(arg, str)
        }

    def flops(self, step: Step) -> int:
        return step.op.flops([each.shape for each in self.arg_tensors(step)])

    def flops_in_one_frame(self, step: Step) -> int:
        """All of them, if the step has no time axis."""
        frames = self.tensors[step.name].count // self.in_one_frame(step.name).count
        return self.flops(step) // frames

    def live_steps(self) -> list[Step]:
        """The steps that some output depends on, in order."""
        return self.steps_for(self.outputs)

    def steps_for(self, names: Iterable[str]) -> list[Step]:
        needed = self.names_for(names)
        return [step for step in self.steps if step.name in needed]

    def names_for(self, names: Iterable[str]) -> set[str]:
        """These tensors, and all that they are computed from."""
        needed = set(names)
        for step in reversed(self.steps):
            if step.name in needed:
                needed.update(step.names)
        return needed

    def names_from(self, names: Iterable[str]) -> set[str]:
        """These tensors, and all that are computed from them."""
        reached = set(names)
        for step in self.steps:
            if reached.intersection(step.names):
                reached.add(step.name)
        return reached

    def only(self, outputs: tuple[str, ...]) -> "Graph":
        """The part of the graph that computes these outputs. It keeps all inputs."""
        steps, used = self.steps_for(outputs), self.names_for(outputs).union(self.inputs)
        constants = {name: array for name, array in self.constants.items() if name in used}
        tensors = {name: tensor for name, tensor in self.tensors.items() if name in used}
        return Graph(self.inputs, constants, tuple(steps), outputs, tensors)

    def integer_products(self) -> list[Step]:
        """The convolutions and matmuls of i8 that an output depends on."""
        steps = self.live_steps()
        return [each for each in steps if isinstance(each.op, IntegerSum) and each.op.factors]

    @property
    def multiplies_i8(self) -> bool:
        return bool(self.integer_products())

    def label(self, name: str) -> str:
        """A tensor as messages name it: by its model's node, or else by its step."""
        origins = self.model.origins if self.model else {}
        ops = [step.op.name for step in self.steps if step.name == name]
        return origins.get(name) or (f"step {name!r} ({ops[0]})" if ops else repr(name))

    def varying_names(self, with_trained: bool = False) -> set[str]:
        """The names of the tensors that are not constant, or `with_trained` not known yet."""
        return self.names_from([*self.inputs, *(self.trained if with_trained else ())])
