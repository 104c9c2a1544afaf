"""Lowers a graph's steps to primitives, folds what is constant, and drops what is unused.

Folding happens step by step, so that an op sees which of its args are constant.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.dag import topological_order
from orchestrator.ir.expr import argument, constant, substitute
from orchestrator.program.graph import Graph
from orchestrator.program.passes.folding import fold
from orchestrator.program.primitives import Constant, Input, Map, Value


@dataclass(frozen=True)
class Lowered:
    inputs: list[Value]
    outputs: list[Value]
    values: list[Value]
    """All that the outputs depend on, each after its operands."""
    step_of: dict[Value, int]
    """The index of the step that each value comes from. Inputs and constants have none."""

    @cached_property
    def users(self) -> dict[Value, list[Value]]:
        """The values that read each value, each once and in order."""
        users: dict[Value, list[Value]] = {value: [] for value in self.values}
        for user in self.values:
            for operand in dict.fromkeys(user.operands):
                users[operand].append(user)
        return users

    @cached_property
    def positions(self) -> dict[Value, int]:
        return {value: position for position, value in enumerate(self.values)}


def lower_graph(graph: Graph) -> Lowered:
    inputs: list[Value] = [Input(t.dtype, t.shape, (), name) for name, t in graph.inputs.items()]
    by_name = dict(zip(graph.inputs, inputs, strict=True))
    for name, array in graph.constants.items():
        by_name[name] = Constant(graph.tensors[name].dtype, array.shape, (), name, array)
    finished, step_of = set(by_name.values()), dict[Value, int]()
    indices = {step.name: index for index, step in enumerate(graph.steps)}
    for step in graph.live_steps():
        args = [by_name[a] if isinstance(a, str) else _number(a, graph.dtype) for a in step.args]
        result = step.op.lower(args)
        simplified: dict[Value, Value] = {}
        for value in topological_order([result], lambda v: () if v in finished else v.operands):
            if value in finished:
                simplified[value] = value
            else:
                operands = tuple(simplified[each] for each in value.operands)
                simplified[value] = _simplify(replace(value, operands=operands), step.name)
                step_of[simplified[value]] = indices[step.name]
        finished.update(simplified.values())
        by_name[step.name] = simplified[result]
    outputs = [by_name[name] for name in graph.outputs]
    values = list(topological_order(outputs, lambda value: value.operands))
    return Lowered(inputs, outputs, values, step_of)


def _number(number: float, dtype: DType) -> Constant:
    return Constant(dtype, (), (), str(number), np.array(number, dtype.numpy_name))


def _simplify(value: Value, name: str) -> Value:
    arrays = [each.array for each in value.operands if isinstance(each, Constant)]
    if arrays and len(arrays) == len(value.operands):
        return Constant(value.dtype, value.shape, (), name, fold(value, arrays))
    if isinstance(value, Map) and any(array.size == 1 for array in arrays):
        return _with_numbers_inlined(value)
    return value


def _with_numbers_inlined(value: Map) -> Map:
    """A constant of one element becomes part of the expression, and so needs no pointer."""
    operands: list[Value] = []
    terms = []
    for each in value.operands:
        if isinstance(each, Constant) and each.array.size == 1:
            terms.append(constant(float(each.array.item()), each.dtype))
        else:
            terms.append(argument(len(operands), each.dtype))
            operands.append(each)
    return replace(value, operands=tuple(operands), expr=substitute(value.expr, terms))
