"""What numpy says that a graph computes, and how far from it right code may land.

Worst-case error bounds multiply from layer to layer until any answer fits. So the error is
measured: beside the float64 evaluation run two more, which push every step's result in opposite
directions by a few times what that step may round by. How far their outputs move is how far
rounding can move them, whatever lies on the way: cancellation, a kink, or a value used twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.base import Op
from orchestrator.program.reference.cancellation import patternless_products, patternless_rounding
from orchestrator.program.reference.slabs import Index, pieces_of
from orchestrator.reference.kernels import Array, Expectation

_RANDOM_PASSES = 16
_PUSH = 2
"""A step's result is pushed by this many times its op's `rounding`, times a normal variate."""
_MARGIN = 2
"""The tolerance is this many times the furthest that an output moved."""

_Direction = Callable[[Array], Array]


class _Estimate(NamedTuple):
    value: Array
    pushed: Array
    pulled: Array
    unknown: Array | None = None
    """Where right code may give anything; None if nowhere."""

    @property
    def is_exact(self) -> bool:
        """Then it may still have the graph's dtype, which takes half the memory."""
        return self.value is self.pushed

    def widened(self, index: Index = (...,)) -> "_Estimate":
        value = self.value[index].astype(np.float64, copy=False)
        unknown = None if self.unknown is None else self.unknown[index]
        if self.is_exact:
            return _Estimate(value, value, value, unknown)
        return _Estimate(value, self.pushed[index], self.pulled[index], unknown)


class Outcome(NamedTuple):
    outputs: dict[str, Expectation]
    is_quiet: bool
    """Whether no step came near an invalid operation or a division by zero."""


def expectations(
    graph: Graph, inputs: Mapping[str, Array], fast_math: bool = False
) -> Iterator[dict[str, Expectation]]:
    """For each output, ever wider; the last is the true one. So an answer that fits one is
    right, and most fit the first. The tolerance is infinite where nothing can be said."""
    return (each.outputs for each in outcomes(graph, inputs, fast_math))


def outcomes(graph: Graph, inputs: Mapping[str, Array], fast_math: bool) -> Iterator[Outcome]:
    random = np.random.default_rng(0)
    # The first pass is for errors that all lean one way, as those of equal values do.
    directions: list[_Direction] = [partial(np.copysign, 1)]
    directions += [lambda value: random.standard_normal(value.shape)] * _RANDOM_PASSES
    widest: dict[str, Array] = {}
    is_quiet = True
    for number, direction in enumerate(directions):
        with np.errstate(all="ignore"):
            one = _Pass(graph, fast_math, direction, stops_at_zero=number % 2 == 0)
            outputs = one.run(inputs)
            for name, estimate in outputs.items():
                widest[name] = np.maximum(widest.get(name, 0), _tolerance(estimate))
        is_quiet &= one.is_quiet
        yield Outcome({n: Expectation(outputs[n].value, widest[n]) for n in outputs}, is_quiet)


def _tolerance(estimate: _Estimate) -> Array:
    value, pushed, pulled, unknown = estimate
    moved = np.maximum(np.abs(pushed - value), np.abs(pulled - value))
    tolerance = np.where(np.isfinite(value), _MARGIN * moved, 0)
    return tolerance if unknown is None else np.where(unknown, np.inf, tolerance)


class _Pass:
    def __init__(
        self, graph: Graph, fast_math: bool, direction: _Direction, stops_at_zero: bool
    ) -> None:
        self._graph, self._fast_math, self._direction = graph, fast_math, direction
        self._stops_at_zero = stops_at_zero
        self.is_quiet = True
        limits = np.finfo(graph.dtype.numpy_name)
        self._eps, self._tiny, self._max = map(float, (limits.eps, limits.tiny, limits.max))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, _Estimate]:
        graph, steps = self._graph, self._graph.live_steps()
        given = {**graph.constants, **inputs}
        last_use = {name: step for step in steps for name in step.names}
        results: dict[str, _Estimate] = {}

        def fetch(arg: str | float) -> _Estimate:
            if not isinstance(arg, str):
                return self._exact(np.array(arg, graph.dtype.numpy_name))
            return results[arg] if arg in results else self._exact(given[arg])

        for step in steps:
            results[step.name] = self._step(step, [fetch(arg) for arg in step.args])
            for name in step.names:
                if last_use[name] is step and name not in graph.outputs:
                    results.pop(name, None)
        return {name: fetch(name).widened() for name in graph.outputs}

    def _exact(self, array: Array) -> _Estimate:
        unknown = _if_any(~np.isfinite(array)) if self._fast_math else None
        return _Estimate(array, array, array, unknown)

    def _step(self, step: Step, args: Sequence[_Estimate]) -> _Estimate:
        op, values = step.op, [arg.value for arg in args]
        if op.only_moves and all(arg.is_exact for arg in args):
            return self._exact(op.evaluate(values))
        pieces = [] if op.only_moves else pieces_of(op, [value.shape for value in values])
        if not pieces:
            return self._apply(step, [arg.widened() for arg in args])
        shape = self._graph.tensors[step.name].shape
        value, pushed, pulled = (np.empty(shape) for _ in range(3))
        unknown = np.zeros(shape, bool)
        for place, parts in pieces:
            part = self._apply(step, list(map(_Estimate.widened, args, parts)))
            value[place], pushed[place], pulled[place] = part.value, part.pushed, part.pulled
            unknown[place] = False if part.unknown is None else part.unknown
        return _Estimate(value, pushed, pulled, _if_any(unknown))

    def _apply(self, step: Step, args: Sequence[_Estimate]) -> _Estimate:
        op = step.op
        runs = [[arg.value for arg in args], [a.pushed for a in args], [a.pulled for a in args]]
        value, pushed, pulled = map(op.evaluate, runs)
        if (rounding := self._rounding(step, runs[0], value)) is not None:
            push = _PUSH * self._error(step, value, rounding) * self._direction(value)
            if op.is_correctly_rounded:
                push = np.where(self._is_held_exactly(runs, value), 0, push)
            pushed, pulled = self._move(op, pushed, push), self._move(op, pulled, -push)
            if self._stops_at_zero:
                # What may have either sign may also be exactly zero, which no push would hit.
                is_unsure = np.isfinite(value) & (np.sign(pushed) == -np.sign(pulled))
                pulled = np.where(is_unsure, 0, pulled)
        result = _Estimate(value, pushed, pulled)
        unknown = np.zeros(value.shape, bool)
        for where in self._doubts(op, args, runs, result):
            unknown |= where
        # A mask's infinity may be added and moved. In a product it would meet idle lanes' zeros.
        is_spoilt = np.isnan(value) if op.keeps_finite or op.only_moves else ~np.isfinite(value)
        self.is_quiet &= not (unknown | is_spoilt).any()
        return result._replace(unknown=_if_any(unknown))

    def _is_held_exactly(self, runs: Sequence[list[Array]], value: Array) -> Array:
        """Where an op on whole numbers has nothing to round, as in (1 - mask) * lowest."""
        is_held = np.asarray((np.abs(value) <= 1 / self._eps) | (np.abs(value) == self._max))
        for exact, pushed, pulled in zip(*runs, strict=True):
            is_held = is_held & (exact == np.rint(exact)) & (exact == pushed) & (exact == pulled)
        return is_held

    def _move(self, op: Op, start: Array, push: Array) -> Array:
        moved = np.asarray(start + push)
        if not op.keeps_finite:
            return moved
        return np.where(np.abs(start) <= self._max, np.clip(moved, -self._max, self._max), moved)

    def _rounding(self, step: Step, args: Sequence[Array], value: Array) -> Array | None:
        if step.name in patternless_products(self._graph):
            return patternless_rounding(args[0], args[1], value, self._max)
        return step.op.rounding(args, value)

    def _error(self, step: Step, value: Array, rounding: Array) -> Array:
        # Some CPUs flush each subnormal number on the way to zero.
        flushed = self._tiny * self._graph.flops(step) / self._graph.tensors[step.name].count
        if step.op.keeps_finite:
            rounding = np.minimum(rounding, self._max)
        # A sum's rounding is no less than its terms, which may overflow though they cancel.
        error = np.where(rounding > self._max, np.inf, self._eps * rounding + flushed)
        return np.where(np.isfinite(value) & (rounding > 0), error, 0)

    def _doubts(
        self, op: Op, args: Sequence[_Estimate], runs: Sequence[list[Array]], result: _Estimate
    ) -> Iterator[Array]:
        """Where the last bit of a rounding can decide between a number, an infinity and NaN."""
        value, pushed, pulled, _ = result
        if any(arg.unknown is not None for arg in args):
            yield _reach(op, args, [arg.unknown for arg in args])
        if (extremes := op.extremes(runs[0])) is not None:
            yield extremes > self._max
        exact, *moved = (op.pole(run) for run in runs)
        if exact is not None:
            yield from (np.abs(each - exact) > np.abs(exact) / 2 for each in moved)
            yield np.abs(exact) < self._tiny
        if all((np.abs(each) <= self._max).all() for each in (value, pushed, pulled)):
            return
        for each in (value, pushed, pulled):
            is_same = (each == value) | (np.isnan(each) & np.isnan(value))
            yield np.where(np.isfinite(value), ~(np.abs(each) <= self._max), ~is_same)
        # An infinity that was handed on is certain; a new one may be an overflow.
        yield np.isinf(value) & ~_reach(op, args, [np.isinf(arg.value) for arg in args])
        if self._fast_math:
            yield ~np.isfinite(value)


def _reach(op: Op, args: Sequence[_Estimate], marks: Sequence[Array | None]) -> Array:
    """The results that depend on a marked element. Every op hands a NaN on, but 1 to any
    power is 1."""
    traced = [
        np.full(arg.value.shape, 0.5) if mark is None else np.where(mark, np.nan, 0.5)
        for arg, mark in zip(args, marks, strict=True)
    ]
    return np.asarray(np.isnan(op.evaluate(traced)))


def _if_any(marks: Array) -> Array | None:
    return marks if marks.any() else None
