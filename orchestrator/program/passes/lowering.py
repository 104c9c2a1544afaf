"""From a graph's steps to primitives, without what is constant or unused."""

from dataclasses import dataclass, replace

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.expr import in_order
from orchestrator.program.graph import Graph
from orchestrator.program.passes.folding import fold
from orchestrator.program.primitives import Constant, Elementwise, Input, Value, elementwise


@dataclass(frozen=True)
class Lowered:
    inputs: list[Value]
    outputs: list[Value]
    values: list[Value]
    """All that the outputs need, each after its operands."""
    steps: dict[Value, int]
    """The index of the step that each value stems from."""


def lower_graph(graph: Graph) -> Lowered:
    inputs: list[Value] = [Input(t.dtype, t.shape, (), name) for name, t in graph.inputs.items()]
    named = dict(zip(graph.inputs, inputs, strict=True))
    for name, array in graph.constants.items():
        named[name] = Constant(graph.dtype, array.shape, (), array)
    known, steps = set(named.values()), dict[Value, int]()
    indices = {step.name: index for index, step in enumerate(graph.steps)}
    for step in graph.live_steps():
        args = [named[a] if isinstance(a, str) else _number(a, graph.dtype) for a in step.args]
        written = step.op.lower(args)
        made: dict[Value, Value] = {}
        for value in in_order([written], lambda each: () if each in known else each.operands):
            made[value] = value if value in known else _simplified(value, made)
        steps |= {each: indices[step.name] for each in made.values() if each not in known}
        known.update(made.values())
        named[step.name] = made[written]
    outputs = [named[name] for name in graph.outputs]
    return Lowered(inputs, outputs, list(in_order(outputs, lambda each: each.operands)), steps)


def _number(number: float, dtype: DType) -> Constant:
    return Constant(dtype, (), (), np.array(number, dtype.numpy_name))


def _simplified(value: Value, made: dict[Value, Value]) -> Value:
    operands = tuple(made[each] for each in value.operands)
    arrays = [each.array for each in operands if isinstance(each, Constant)]
    if operands and len(arrays) == len(operands):
        return Constant(value.dtype, value.shape, (), fold(value, arrays))
    if isinstance(value, Elementwise) and any(array.size == 1 for array in arrays):
        numbers = elementwise(value.formula, *map(_number_if_single, operands))
        return replace(numbers, shape=value.shape)
    return replace(value, operands=operands)


def _number_if_single(value: Value) -> Value | float:
    if isinstance(value, Constant) and value.array.size == 1:
        return float(value.array.item())
    return value
