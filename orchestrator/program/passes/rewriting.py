"""A graph of primitives, and the making of one in which all that is constant is folded."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from orchestrator.ir.dag import topological_order
from orchestrator.ir.expr import argument, constant, substitute
from orchestrator.ir.linalg import Method
from orchestrator.program import primitives
from orchestrator.program.passes.folding import fold
from orchestrator.program.primitives import Constant, Factor, Input, Map, Scan, Stateful, Value

_NEVER_FOLDED = (Stateful, primitives.Expansion)


class Assignment(NamedTuple):
    """Part of a reset: it gives a value to a variable, which is an input that lies in the state."""

    variable: Value
    silence_left: float = math.inf
    """The frames of silence that a stream runs afterwards. With infinity, it comes before all."""


@dataclass(frozen=True)
class Lowered:
    inputs: list[Value]
    outputs: list[Value]
    values: list[Value]
    """All that the outputs depend on, each after its operands."""
    step_of: dict[Value, int]
    """The index of the step that each value comes from. Inputs and constants have none."""
    assignments: tuple[Assignment, ...] = ()
    """Their values are the last outputs."""
    flat: Value | None = None
    """The input that holds the weights, if they come at run time."""

    @property
    def results(self) -> list[Value]:
        """What the caller gets, and then the next value of each of the graph's states."""
        return self.outputs[: len(self.outputs) - len(self.assignments)]

    @property
    def initial_values(self) -> list[Value]:
        return self.outputs[len(self.results) :]

    @property
    def variables(self) -> list[Value]:
        """The inputs that lie in the state."""
        return list(dict.fromkeys(each.variable for each in self.assignments))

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

    def part(self, given: Sequence[Value], outputs: Sequence[Value]) -> "Lowered":
        """What computes these values from the `given` ones, which become its inputs."""
        new: dict[Value, Value] = {
            each: Input(each.dtype, each.shape, (), getattr(each, "name", "given"))
            for each in given
        }
        values = list(topological_order(outputs, lambda v: () if v in new else v.operands))
        for value in (each for each in values if each not in new):
            operands = tuple(new[each] for each in value.operands)
            new[value] = replace(value, operands=operands) if operands else value
        step_of = {new[each]: self.step_of[each] for each in values if each in self.step_of}
        inputs, outputs, values = ([new[v] for v in each] for each in (given, outputs, values))
        return Lowered(inputs, outputs, values, step_of)


class Rewriter:
    """Makes the values of a `Lowered`. What is new to it is simplified, and noted under a step."""

    def __init__(self) -> None:
        self._finished: set[Value] = set()
        self._step_of: dict[Value, int] = {}
        self._factors: dict[tuple[Value, Method], Value] = {}

    def finish(self, result: Value, step: int | None, name: str) -> Value:
        """`name` is for the constants that folding makes."""
        simplified: dict[Value, Value] = {}
        finished = self._finished
        for value in topological_order([result], lambda v: () if v in finished else v.operands):
            if value in finished or not value.operands:
                simplified[value] = value
            else:
                operands = tuple(simplified[each] for each in value.operands)
                simplified[value] = self._made_once(replace(value, operands=operands), name)
                if step is not None:
                    self._step_of.setdefault(simplified[value], step)
        finished.update(simplified.values())
        return simplified[result]

    def _made_once(self, value: Value, name: str) -> Value:
        """All solves with one matrix share its factors."""
        if not isinstance(value, Factor):
            return _simplify(value, name)
        key = (value.operands[0], value.method)
        if key not in self._factors:
            self._factors[key] = _simplify(value, name)
        return self._factors[key]

    def lowered(self, inputs: list[Value], outputs: list[Value]) -> Lowered:
        values = list(topological_order(outputs, lambda value: value.operands))
        return Lowered(inputs, outputs, values, self._step_of)


def rewrite(
    lowered: Lowered, rule: Callable[[Value, Mapping[Value, Value]], Value | None]
) -> Lowered:
    """Replaces each value in turn by what the rule makes of it, given the replacements so far.
    Where that is None, the value only gets its new operands."""
    rewriter, new = Rewriter(), dict[Value, Value]()
    for value in lowered.values:
        if not value.operands:
            new[value] = value
            continue
        operands = tuple(new[each] for each in value.operands)
        made = rule(value, new) or replace(value, operands=operands)
        name = next(
            (each.name for each in reversed(operands) if isinstance(each, Constant)), "folded"
        )
        new[value] = rewriter.finish(made, lowered.step_of.get(value), name)
    rewritten = rewriter.lowered(lowered.inputs, [new[each] for each in lowered.outputs])
    return replace(rewritten, assignments=lowered.assignments, flat=lowered.flat)


def _fold_scan(scan: Scan, name: str) -> Constant:
    state, *others = scan.operands
    sequences, states = others[: scan.sequence_count], []
    for step in range(scan.shape[0]):
        parts = (
            primitives.reshape(primitives.slice_axis(s, 0, step, 1), s.shape[1:]) for s in sequences
        )
        state = Rewriter().finish(scan.step(state, *parts, *others[len(sequences) :]), None, name)
        assert isinstance(state, Constant)
        states.append(state.array)
    return Constant(scan.dtype, scan.shape, (), name, np.stack(states))


def _simplify(value: Value, name: str) -> Value:
    arrays = [each.array for each in value.operands if isinstance(each, Constant)]
    if isinstance(value, primitives.Reshape | primitives.Transpose) and not arrays:
        return _with_moved_constants(value)
    if arrays and len(arrays) == len(value.operands) and not isinstance(value, _NEVER_FOLDED):
        if isinstance(value, Scan):
            return _fold_scan(value, name)
        return Constant(value.dtype, value.shape, (), name, fold(value, arrays))
    if isinstance(value, Map) and any(array.size == 1 for array in arrays):
        return _with_numbers_inlined(value)
    return value


def _with_moved_constants(move: Value) -> Value:
    """Moves the constants of an expansion at build time, so that it is written in the order in
    which it is read. Not if one that is broadcast, such as a scale, would grow."""
    (expansion,) = move.operands
    if not isinstance(expansion, primitives.Expansion):
        return move
    operands = []
    for each in expansion.operands:
        if not isinstance(each, Constant):
            return move
        array = fold(move, [np.broadcast_to(each.array, expansion.shape)])
        for axis in range(array.ndim if each.shape != expansion.shape else 0):
            first = array.take([0], axis)
            array = first if (array == first).all() else array
        if array.size > each.array.size:
            return move
        operands.append(primitives.constant(array, each.dtype, each.name))
    return replace(expansion, shape=move.shape, operands=tuple(operands))


def _with_numbers_inlined(value: Map) -> Map:
    """A constant of one element becomes part of the expression, and so needs no pointer."""
    operands: list[Value] = []
    terms = []
    for each in value.operands:
        if isinstance(each, Constant) and each.array.size == 1:
            terms.append(constant(each.array.item(), each.dtype))
        else:
            terms.append(argument(len(operands), each.dtype))
            operands.append(each)
    return replace(value, operands=tuple(operands), expr=substitute(value.expr, terms))
