"""Recognises GELU and log-softmax where a model writes them as several nodes.

As one step, GELU fuses into a matrix product, and log-softmax stays accurate for results near zero.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops import OPS
from orchestrator.program.ops.reductions import Reduce

_Arg = str | float


def with_composites(graph: Graph) -> Graph:
    """Replaces each match by one step, and drops the steps and constants that are then unused."""
    matcher = _Matcher(graph)
    return replace(graph, steps=tuple(map(matcher.rewrite, graph.steps))).only(graph.outputs)


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._steps = graph, {step.name: step for step in graph.steps}

    def rewrite(self, step: Step) -> Step:
        return self._gelu(step) or self._log_softmax(step) or step

    def _log_softmax(self, step: Step) -> Step | None:
        """s - log(sum(exp(s))), where s is x - max(x)."""
        shifted, logarithm = self._args(step.name, "sub") or (0, 0)
        x, largest = self._args(shifted, "sub") or (0, 0)
        for total in self._args(logarithm, "log"):
            for powers in self._args(total, "reduce"):
                if self._args(powers, "exp") != (shifted,) or self._args(largest, "reduce") != (x,):
                    continue
                axis = self._axis(total, "sum")
                if axis is not None and axis == self._axis(largest, "max"):
                    return Step(step.name, OPS["log_softmax"].model_validate({"axis": axis}), (x,))
        return None

    def _axis(self, reduced: _Arg, fn: str) -> int | None:
        """The reduced axis, if the step reduces exactly one axis with `fn` and keeps it."""
        op = self._steps[str(reduced)].op
        if not isinstance(op, Reduce) or op.fn != fn or not op.keepdims:
            return None
        if op.axes is None or len(op.axes) != 1:
            return None
        return op.axes[0] % len(self._graph.tensors[str(reduced)].shape)

    def _gelu(self, step: Step) -> Step | None:
        """The product of x, 0.5 and 1 + erf(x / sqrt(2)), in any order and grouping."""
        for product, third in self._pairs(step.name, "mul"):
            for pair in self._pairs(product, "mul"):
                for x, half, factor in permutations((*pair, third)):
                    is_gelu = self._is_constant(half, 0.5) and self._is_one_plus_erf(factor, x)
                    if (
                        is_gelu
                        and self._graph.tensors.get(str(x)) == self._graph.tensors[step.name]
                    ):
                        return Step(step.name, OPS["gelu"](), (x,))
        return None

    def _is_one_plus_erf(self, factor: _Arg, x: _Arg) -> bool:
        return any(
            self._is_constant(one, 1) and self._is_over_root_two(scaled, x)
            for one, erf in self._pairs(factor, "add")
            for scaled in self._args(erf, "erf")
        )

    def _is_over_root_two(self, scaled: _Arg, x: _Arg) -> bool:
        if quotient := self._args(scaled, "div"):
            return quotient[0] == x and self._is_constant(quotient[1], math.sqrt(2))
        return any(
            a == x and self._is_constant(b, math.sqrt(0.5)) for a, b in self._pairs(scaled, "mul")
        )

    def _args(self, arg: _Arg, op: str) -> tuple[_Arg, ...]:
        """The arguments of the step that computes `arg`, or () if that is not an `op` step."""
        step = self._steps.get(arg) if isinstance(arg, str) else None
        return step.args if step and step.op.name == op else ()

    def _pairs(self, arg: _Arg, op: str) -> Iterator[tuple[_Arg, _Arg]]:
        return permutations(self._args(arg, op), 2)

    def _is_constant(self, arg: _Arg, number: float) -> bool:
        """Whether `arg` is this number to within one rounding. A rougher constant would make a
        different function."""
        array = self._graph.constants.get(arg) if isinstance(arg, str) else None
        if array is None or array.size != 1:
            return False
        return math.isclose(array.item(), number, rel_tol=float(np.finfo(array.dtype).eps))
