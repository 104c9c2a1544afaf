"""Ops that models spell out, put together again.

As one step, GELU fuses into a matrix product, and log-softmax keeps results that are near zero.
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
    """Also without the steps and constants that nothing needs then."""
    finder = _Finder(graph)
    return replace(graph, steps=tuple(map(finder.whole, graph.steps))).only(graph.outputs)


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._steps = graph, {step.name: step for step in graph.steps}

    def whole(self, step: Step) -> Step:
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
        """None unless `fn` reduces just one, and keeps it."""
        op = self._steps[str(reduced)].op
        if isinstance(op, Reduce) and op.fn == fn and op.keepdims and op.axes and not op.axes[1:]:
            return op.axes[0] % len(self._graph.tensor_of(reduced).shape)
        return None

    def _gelu(self, step: Step) -> Step | None:
        """The product of x, 0.5 and 1 + erf(x / sqrt(2)), in any order and grouping."""
        for product, third in self._pairs(step.name, "mul"):
            for pair in self._pairs(product, "mul"):
                for x, half, share in permutations((*pair, third)):
                    is_gelu = self._is(half, 0.5) and self._is_share(share, x)
                    if is_gelu and self._graph.tensor_of(x) == self._graph.tensors[step.name]:
                        return Step(step.name, OPS["gelu"](), (x,))
        return None

    def _is_share(self, share: _Arg, x: _Arg) -> bool:
        return any(
            self._is(one, 1) and self._is_scaled(scaled, x)
            for one, erf in self._pairs(share, "add")
            for scaled in self._args(erf, "erf")
        )

    def _is_scaled(self, scaled: _Arg, x: _Arg) -> bool:
        if quotient := self._args(scaled, "div"):
            return quotient[0] == x and self._is(quotient[1], math.sqrt(2))
        return any(a == x and self._is(b, math.sqrt(0.5)) for a, b in self._pairs(scaled, "mul"))

    def _args(self, arg: _Arg, op: str) -> tuple[_Arg, ...]:
        """Empty unless `op` made `arg`."""
        step = self._steps.get(arg) if isinstance(arg, str) else None
        return step.args if step and step.op.name == op else ()

    def _pairs(self, arg: _Arg, op: str) -> Iterator[tuple[_Arg, _Arg]]:
        return permutations(self._args(arg, op), 2)

    def _is(self, arg: _Arg, number: float) -> bool:
        """To the last bit or so: a rougher constant makes another function."""
        array = self._graph.constants.get(arg) if isinstance(arg, str) else None
        if array is None or array.size != 1:
            return False
        return math.isclose(array.item(), number, rel_tol=float(np.finfo(array.dtype).eps))
