"""Builds a graph step by step, for the importer of any format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from orchestrator.dtypes import BY_NUMPY_NAME
from orchestrator.fields import Mistake, expected
from orchestrator.ir.strides import Shape
from orchestrator.program.graph import Graph, Step, Tensor, float_type
from orchestrator.program.importers.naming import FreshNames
from orchestrator.program.inference import MAX_CONSTANT_BYTES, MAX_STEPS, check_size, infer
from orchestrator.program.ops import OPS
from orchestrator.reference.kernels import Array

_FOLDING_BYTES = 64 << 20


class FoldingBudget:
    """Limits the constants computed at build time, since a tiny file may ask for huge ones."""

    def __init__(self, copied_bytes: int) -> None:
        """`copied_bytes` is the allowance for rearranged copies of the model's weights."""
        self._most, self._spent = _FOLDING_BYTES + copied_bytes, 0

    def spend(self, count: int) -> None:
        self._spent += count
        if self._spent > self._most:
            what = f"at most {self._most} bytes of constants computed at build time"
            raise expected(what, self._spent, "make so large a tensor an input of the model")


class GraphBuilder:
    """Each method raises a Mistake for what no graph may have."""

    def __init__(self, inputs: Mapping[str, Tensor], names: Collection[str]) -> None:
        """`names` are those of the model's tensors, which no new name may be."""
        self._inputs, self.fresh_name = dict(inputs), FreshNames(names)
        self._dtype = float_type(inputs.values())
        self.tensors = dict(inputs)
        self.known: dict[str, Array] = {}
        """Weights and folded values, of any type. Those that a step uses become constants."""
        self._constants: dict[str, Array] = {}
        self._steps: list[Step] = []
        self.origin = ""
        """The node that is being translated, as messages name it."""
        self._origins: dict[str, str] = {}

    def shape(self, name: str) -> Shape:
        return self.known[name].shape if name in self.known else self.tensors[name].shape

    def numpy_type(self, name: str) -> np.dtype[Any]:
        if name in self.known:
            return self.known[name].dtype
        return np.dtype(self.tensors[name].dtype.numpy_name)

    def add_step(self, name: str, op: str, args: Sequence[str | float], keys: Any) -> None:
        if len(self._steps) == MAX_STEPS:
            raise expected(f"at most {MAX_STEPS} steps", "more", "split the model")
        try:
            validated = OPS[op].model_validate(keys)
        except ValidationError as failure:
            error = failure.errors()[0]
            message = f"{error['loc'][0]}: {error.get('ctx', {}).get('error', error['msg'])}"
            raise Mistake(message, "make the model's file again") from None
        step = Step(name, validated, tuple(a if isinstance(a, str) else float(a) for a in args))
        for used in step.names:
            self._use(used)
        self.tensors[name] = infer(step, self.tensors, self._dtype)
        self._steps.append(step)
        self._origins[name] = self.origin

    def add_input(self, name: str, tensor: Tensor) -> None:
        self._inputs[name] = self.tensors[name] = check_size(tensor)
        self._dtype = float_type(self._inputs.values())

    def add_trained(self, name: str, array: Array) -> None:
        """A constant that stays out of `known`, so that nothing is folded or decided with it."""
        if array.dtype.name not in BY_NUMPY_NAME:
            array = array.astype(np.float32)  # From 16 bits, which graphs do not have.
        self._add_constant(name, array)

    def add_copy(self, name: str, source: str) -> None:
        """Gives a tensor a second name."""
        self.origin = self._origins.get(source, f"output {name!r}")
        self.add_step(name, "reshape", [source], {"shape": self.shape(source)})

    def origins(self, graph: Graph) -> dict[str, str]:
        """For each step, its node. A step that stands for several has the last one's name."""
        return {step.name: self._origins[step.name] for step in graph.steps}

    def finish(self, outputs: Sequence[str], kept: Sequence[str] = ()) -> Graph:
        """An output that is listed again becomes a copy with a name of its own. The constants
        `kept` stay even if no step uses them."""
        for name in kept:
            self._use(name)
        distinct: list[str] = []
        for name in outputs:
            self._use(name)
            if name in distinct:
                distinct.append(self.fresh_name(name))
                self.add_copy(distinct[-1], name)
            else:
                distinct.append(name)
        graph = Graph(
            self._inputs, self._constants, tuple(self._steps), tuple(distinct), self.tensors
        )
        graph = replace(graph.only((*distinct, *kept)), outputs=graph.outputs)
        if (total := sum(array.nbytes for array in graph.constants.values())) > MAX_CONSTANT_BYTES:
            what = f"at most {MAX_CONSTANT_BYTES} bytes of constants"
            raise expected(what, total, "split the model")
        return graph

    def _use(self, name: str) -> None:
        if name in self.tensors:
            return
        array = self.known[name]
        if array.dtype.name not in BY_NUMPY_NAME:
            message = f"expected {', '.join(BY_NUMPY_NAME)}, but {name!r} is {array.dtype}"
            raise Mistake(message, "export the model in float32, or quantise it to int8")
        self._add_constant(name, array)

    def _add_constant(self, name: str, array: Array) -> None:
        self.tensors[name] = check_size(Tensor.of(array))
        self._constants[name] = np.asarray(array, order="C")
