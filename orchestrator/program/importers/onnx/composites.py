"""Recognises activations that a model writes as several nodes.

As one step, an activation fuses into a product or a convolution, and log-softmax stays accurate for
results near zero.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops import OPS
from orchestrator.program.ops.activations import HardSigmoid
from orchestrator.program.ops.reductions import Reduce
from orchestrator.reference.kernels import Array

_Arg = str | float


def with_composites(graph: Graph, trained: Collection[str]) -> Graph:
    """Replaces each match by one step, and drops the steps and constants that are then unused.
    No match relies on the value of a `trained` constant."""
    matcher = _Matcher(graph, trained)
    return replace(graph, steps=tuple(map(matcher.rewrite, graph.steps))).only(graph.outputs)


class _Matcher:
    def __init__(self, graph: Graph, trained: Collection[str]) -> None:
        self._graph, self._steps = graph, {step.name: step for step in graph.steps}
        self._known = {name: graph.constants[name] for name in graph.constants.keys() - trained}

    def rewrite(self, step: Step) -> Step:
        for op, find in (
            ("gelu", self._gelu),
            ("hard_swish", self._hard_swish),
            ("mish", self._mish),
            ("softplus", self._guarded_softplus),
        ):
            for x in find(step.name):
                # A constant of one element may still have added axes.
                if self._graph.tensors.get(str(x)) == self._graph.tensors[step.name]:
                    return Step(step.name, OPS[op](), (x,))
        return self._log_softmax(step) or step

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

    def _gelu(self, name: str) -> Iterator[_Arg]:
        """x * (1 + erf(x / sqrt(2))) / 2. Keras writes the sum as erfc(-x / sqrt(2))."""
        for x, factor in self._divided_products(name, 2):
            for one, erf in self._pairs(factor, "add"):
                if self._is_constant(one, 1) and x in self._over_root_two(erf, "erf"):
                    yield x
            if any(self._args(each, "neg") == (x,) for each in self._over_root_two(factor, "erfc")):
                yield x

    def _over_root_two(self, result: _Arg, op: str) -> list[_Arg]:
        return [x for arg in self._args(result, op) for x in self._dividends(arg, math.sqrt(2))]

    def _hard_swish(self, name: str) -> Iterator[_Arg]:
        """x * clip(x + 3, 0, 6) / 6, or x * hard_sigmoid(x) with a slope of 1/6."""
        for x, ramp in self._divided_products(name, 6):
            match self._args(ramp, "clip"):
                case (shifted, low, high) if self._is_constant(low, 0) and self._is_constant(
                    high, 6
                ):
                    pairs = self._pairs(shifted, "add")
                    yield from (x for a, b in pairs if a == x and self._is_constant(b, 3))
        for x, ramp in self._pairs(name, "mul"):
            if self._args(ramp, "hard_sigmoid") == (x,):
                op, dtype = self._steps[str(ramp)].op, self._graph.tensors[name].dtype
                assert isinstance(op, HardSigmoid)
                if op.beta == 0.5 and _is_close(np.array(op.alpha, dtype.numpy_name), 1 / 6):
                    yield x

    def _mish(self, name: str) -> Iterator[_Arg]:
        for x, factor in self._pairs(name, "mul"):
            if any(self._args(each, "softplus") == (x,) for each in self._args(factor, "tanh")):
                yield x

    def _guarded_softplus(self, name: str) -> Iterator[_Arg]:
        """where(x > limit, x, softplus(x)), PyTorch's guard against an overflow that orch's
        softplus does not have."""
        condition, x, smooth = self._args(name, "where") or (0, 0, 0)
        compared, limit = self._args(condition, "greater") or (0, 0)
        array = self._number(limit)
        if compared == x and self._args(smooth, "softplus") == (x,) and array is not None:
            # softplus(x) exceeds x by less than exp(-x), which must round away.
            value = array.item()
            if value > 0 and math.exp(-value) < value * float(np.finfo(array.dtype).eps) / 4:
                yield x

    def _divided_products(self, name: str, divisor: float) -> Iterator[tuple[_Arg, _Arg]]:
        """Each a and b for which it is a * b / divisor, in any order and grouping."""
        for product in self._dividends(name, divisor):
            yield from self._pairs(product, "mul")
        for a, quotient in self._pairs(name, "mul"):
            for b in self._dividends(quotient, divisor):
                yield from ((a, b), (b, a))

    def _dividends(self, arg: _Arg, divisor: float) -> Iterator[_Arg]:
        if (quotient := self._args(arg, "div")) and self._is_constant(quotient[1], divisor):
            yield quotient[0]
        yield from (a for a, b in self._pairs(arg, "mul") if self._is_constant(b, 1 / divisor))

    def _args(self, arg: _Arg, op: str) -> tuple[_Arg, ...]:
        """The arguments of the step that computes `arg`, or () if that is not an `op` step."""
        step = self._steps.get(arg) if isinstance(arg, str) else None
        return step.args if step and step.op.name == op else ()

    def _pairs(self, arg: _Arg, op: str) -> Iterator[tuple[_Arg, _Arg]]:
        return permutations(self._args(arg, op), 2)

    def _number(self, arg: _Arg) -> Array | None:
        """Its value, if it is a constant of one float."""
        array = self._known.get(arg) if isinstance(arg, str) else None
        return array if array is not None and array.size == 1 and array.dtype.kind == "f" else None

    def _is_constant(self, arg: _Arg, number: float) -> bool:
        return (array := self._number(arg)) is not None and _is_close(array, number)


def _is_close(array: Array, number: float) -> bool:
    """To within one rounding. A rougher constant would make a different function."""
    return math.isclose(array.item(), number, rel_tol=float(np.finfo(array.dtype).eps))
