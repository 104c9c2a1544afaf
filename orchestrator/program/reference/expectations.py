"""A graph's expected outputs, and how far from them correct code may be.

Worst-case error bounds multiply from layer to layer until any answer fits, so the error is
estimated by perturbation. Beside the float64 evaluation run two more, `plus` and `minus`. They
perturb every step's result in opposite directions, by a few times that step's rounding error. How
far their outputs move shows how far rounding can move them, including through cancellation, a kink,
or a value that is used twice.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.program.graph import Graph, Step, float_type
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.matmul import Matmul
from orchestrator.program.reference.cancellation import random_sign_matmuls, random_sign_rounding
from orchestrator.program.reference.evaluation import widened
from orchestrator.program.reference.skipped_zeros import may_skip_a_special
from orchestrator.program.reference.slabs import Index, pieces_of
from orchestrator.reference.kernels import Array, Expectation

_RANDOM_RUNS = 16
_PERTURBATION = 2
"""A step's result is perturbed by this many times its op's `rounding`, times a normal variate."""
_MARGIN = 2
"""The tolerance is this many times the furthest that an output moved."""

_Direction = Callable[[Array], Array]


class _Estimate(NamedTuple):
    """A tensor in the unperturbed evaluation, and in the two perturbed ones."""

    value: Array
    plus: Array
    minus: Array
    unknown: Array | None = None
    """A mask of the elements for which correct code may give any value; None if there are none."""

    @property
    def is_exact(self) -> bool:
        """Whether nothing has perturbed it. If so, it may still be in its own type, which
        saves memory."""
        return self.value is self.plus

    def widened(self, index: Index = (...,)) -> "_Estimate":
        value = widened(self.value[index])
        unknown = None if self.unknown is None else self.unknown[index]
        if self.is_exact:
            return _Estimate(value, value, value, unknown)
        return _Estimate(value, self.plus[index], self.minus[index], unknown)


class Outcome(NamedTuple):
    outputs: dict[str, Expectation]
    is_quiet: bool
    """Whether no step came near an invalid operation or a division by zero."""


def expectations(
    graph: Graph, inputs: Mapping[str, Array], fast_math: bool = False
) -> Iterator[dict[str, Expectation]]:
    """Yields each output's value and tolerance after every run.

    The tolerances only grow, and the last ones are final. So a caller may stop as soon as an answer
    fits, which most do after the first run. The tolerance is infinite where any value is possible.
    """
    return (each.outputs for each in outcomes(graph, inputs, fast_math))


def outcomes(graph: Graph, inputs: Mapping[str, Array], fast_math: bool) -> Iterator[Outcome]:
    random = np.random.default_rng(0)
    # The first run models errors that all have the same direction, as those of equal values do.
    directions: list[_Direction] = [partial(np.copysign, 1)]
    directions += [lambda value: random.standard_normal(value.shape)] * _RANDOM_RUNS
    widest: dict[str, Array] = {}
    is_quiet = True
    for number, direction in enumerate(directions):
        with np.errstate(all="ignore"):
            perturbed = _PerturbedRun(graph, fast_math, direction, tries_zero=number % 2 == 0)
            outputs = perturbed.run(inputs)
            for name, estimate in outputs.items():
                widest[name] = np.maximum(widest.get(name, 0), _tolerance(estimate))
        is_quiet &= perturbed.is_quiet
        yield Outcome({n: Expectation(outputs[n].value, widest[n]) for n in outputs}, is_quiet)


def _settled(estimate: _Estimate) -> _Estimate:
    """Integers that no rounding has put in doubt are exact, which spares the perturbed runs."""
    value, plus, minus, unknown = estimate
    if value.dtype.kind == "f" or unknown is not None or estimate.is_exact:
        return estimate
    is_exact = np.array_equal(value, plus) and np.array_equal(value, minus)
    return _Estimate(value, value, value) if is_exact else estimate


def _tolerance(estimate: _Estimate) -> Array:
    value, plus, minus, unknown = estimate
    tolerance = np.zeros(value.shape)
    if value.dtype.kind == "f":
        moved = np.maximum(np.abs(plus - value), np.abs(minus - value))
        tolerance = np.where(np.isfinite(value), _MARGIN * moved, 0)
    return tolerance if unknown is None else np.where(unknown, np.inf, tolerance)


class _PerturbedRun:
    def __init__(
        self, graph: Graph, fast_math: bool, direction: _Direction, tries_zero: bool
    ) -> None:
        self._graph, self._fast_math, self._direction = graph, fast_math, direction
        self._tries_zero = tries_zero
        self.is_quiet = True
        self._take_limits(graph.dtype)

    def _take_limits(self, dtype: DType) -> None:
        """Those of the floats that the current step works in."""
        self._dtype, limits = dtype, np.finfo(dtype.numpy_name)
        self._eps, self._tiny, self._max = map(float, (limits.eps, limits.tiny, limits.max))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, _Estimate]:
        graph, steps = self._graph, self._graph.live_steps()
        given = {**graph.constants, **inputs}
        last_use = {name: step for step in steps for name in step.names}
        results: dict[str, _Estimate] = {}

        def fetch(name: str) -> _Estimate:
            return results[name] if name in results else self._exact(given[name])

        for step in steps:
            numbers = graph.numbers(step)
            args = [
                fetch(arg) if isinstance(arg, str) else self._exact(numbers[position])
                for position, arg in enumerate(step.args)
            ]
            self._take_limits(float_type([graph.tensors[step.name], *graph.arg_tensors(step)]))
            results[step.name] = _settled(self._step(step, args))
            for name in step.names:
                if last_use[name] is step and name not in graph.outputs:
                    results.pop(name, None)
        return {name: fetch(name).widened() for name in graph.outputs}

    def _exact(self, array: Array) -> _Estimate:
        unknown = _none_if_empty(~np.isfinite(array)) if self._fast_math else None
        return _Estimate(array, array, array, unknown)

    def _step(self, step: Step, args: Sequence[_Estimate]) -> _Estimate:
        op, values = step.op, [arg.value for arg in args]
        if op.only_moves and all(arg.is_exact for arg in args):
            return self._exact(op.evaluate(values))
        pieces = [] if op.only_moves else pieces_of(op, [value.shape for value in values])
        if not pieces:
            return self._apply(step, [arg.widened() for arg in args])
        dtype, shape = self._graph.tensors[step.name].dtype, self._graph.tensors[step.name].shape
        wide = float if dtype.is_float else dtype.numpy_name
        value, plus, minus = (np.empty(shape, wide) for _ in range(3))
        unknown = np.zeros(shape, bool)
        for place, parts in pieces:
            part = self._apply(step, list(map(_Estimate.widened, args, parts)))
            value[place], plus[place], minus[place] = part.value, part.plus, part.minus
            unknown[place] = False if part.unknown is None else part.unknown
        return _Estimate(value, plus, minus, _none_if_empty(unknown))

    def _apply(self, step: Step, args: Sequence[_Estimate]) -> _Estimate:
        op = step.op
        runs = [[arg.value for arg in args], [a.plus for a in args], [a.minus for a in args]]
        if all(arg.is_exact for arg in args):
            value = op.evaluate(runs[0])
            # Other objects than `value`, or the result would count as `is_exact`.
            plus, minus = value.view(), value.view()
        else:
            value, plus, minus = map(op.evaluate, runs)
        is_float = value.dtype.kind == "f"
        if is_float and (rounding := self._rounding(step, runs[0], value)) is not None:
            error = self._error(step, value, rounding)
            perturbation = _PERTURBATION * error * self._direction(value)
            if op.is_correctly_rounded:
                perturbation = np.where(self._is_exact_integer_op(runs, value), 0, perturbation)
            plus = self._perturb(op, plus, perturbation)
            minus = self._perturb(op, minus, -perturbation)
            if self._tries_zero:
                # A result of either sign may also be exactly zero, which no perturbation would hit.
                changes_sign = np.isfinite(value) & (np.sign(plus) == -np.sign(minus))
                minus = np.where(changes_sign, 0, minus)
        result = _Estimate(value, plus, minus)
        unknown = np.zeros(value.shape, bool)
        for where in self._indeterminate(op, args, runs, result):
            unknown |= where
        if isinstance(op, Matmul) and not np.isfinite(value).all():
            zeros = [np.abs(x.value) <= np.abs(x.plus - x.value) + self._tiny for x in args]
            unknown |= may_skip_a_special(self._graph, step, runs[0], zeros)
        # Adding or copying an infinity, such as an attention mask's, raises no exception. A product
        # may multiply it by the zeros in unused vector lanes, which does.
        allows_infinity = op.keeps_finite or op.only_moves
        may_raise_invalid = np.isnan(value) if allows_infinity else ~np.isfinite(value)
        self.is_quiet &= not (unknown | may_raise_invalid).any()
        return result._replace(unknown=_none_if_empty(unknown))

    def _is_exact_integer_op(self, runs: Sequence[list[Array]], value: Array) -> Array:
        """A mask of the results that need no rounding, because the arguments are exact integers and
        the result is representable, as in (1 - mask) * lowest."""
        is_exact = np.asarray((np.abs(value) <= 1 / self._eps) | (np.abs(value) == self._max))
        for exact, plus, minus in zip(*runs, strict=True):
            if exact.dtype.kind != "f":
                continue
            is_exact = is_exact & (exact == np.rint(exact)) & (exact == plus) & (exact == minus)
        return is_exact

    def _perturb(self, op: Op, start: Array, perturbation: Array) -> Array:
        moved = np.asarray(start + perturbation)
        if not op.keeps_finite:
            return moved
        return np.where(np.abs(start) <= self._max, np.clip(moved, -self._max, self._max), moved)

    def _rounding(self, step: Step, args: Sequence[Array], value: Array) -> Array | None:
        if step.name in random_sign_matmuls(self._graph):
            return random_sign_rounding(args[0], args[1], value, self._max)
        return step.op.rounding(args, value)

    def _error(self, step: Step, value: Array, rounding: Array) -> Array:
        # Some CPUs flush each subnormal intermediate result to zero.
        flushed = self._tiny * self._graph.flops(step) / self._graph.tensors[step.name].count
        if step.op.keeps_finite:
            rounding = np.minimum(rounding, self._max)
        # A sum's `rounding` is no less than its terms, which may overflow before they cancel.
        error = np.where(rounding > self._max, np.inf, self._eps * rounding + flushed)
        return np.where(np.isfinite(value) & (rounding > 0), error, 0)

    def _indeterminate(
        self, op: Op, args: Sequence[_Estimate], runs: Sequence[list[Array]], result: _Estimate
    ) -> Iterator[Array]:
        """Yields masks of the results for which correct code may give any value: those where a
        rounding error can decide between a number, an infinity and NaN."""
        value, plus, minus, _ = result
        if any(arg.unknown is not None for arg in args):
            yield _dependents(op, runs[0], [arg.unknown for arg in args])
        if any(each.dtype.kind == "f" for each in runs[0]):
            yield from self._near_a_jump(op, runs, result)
        if value.dtype.kind != "f":
            return
        if (extremes := op.extremes(runs[0], self._dtype)) is not None:
            yield extremes > self._max
        exact, *moved = (op.pole(run) for run in runs)
        if exact is not None:
            yield from (np.abs(each - exact) > np.abs(exact) / 2 for each in moved)
            yield np.abs(exact) < self._tiny
        if all((np.abs(each) <= self._max).all() for each in (value, plus, minus)):
            return
        for each in (value, plus, minus):
            is_same = (each == value) | (np.isnan(each) & np.isnan(value))
            yield np.where(np.isfinite(value), ~(np.abs(each) <= self._max), ~is_same)
        # An infinity that comes from an argument is certain; a new one may be an overflow.
        yield np.isinf(value) & ~_dependents(op, runs[0], list(map(np.isinf, runs[0])))
        if self._fast_math:
            yield ~np.isfinite(value)

    def _near_a_jump(
        self, op: Op, runs: Sequence[list[Array]], result: _Estimate
    ) -> Iterator[Array]:
        """An exact tie is not in doubt, as long as nothing has rounded."""
        exact, *moved = (op.margin(run) for run in runs)
        if exact is None:
            return
        yield from (np.abs(each - exact) > np.abs(exact) / 2 for each in moved)
        yield (np.abs(exact) < self._tiny) & (exact != 0)
        value, plus, minus, _ = result
        yield ((plus != value) | (minus != value)) & (value == value)


def _dependents(op: Op, args: Sequence[Array], marks: Sequence[Array | None]) -> Array:
    masks = [
        np.broadcast_to(False, arg.shape) if mark is None else mark
        for arg, mark in zip(args, marks, strict=True)
    ]
    return op.dependents(masks, args)


def _none_if_empty(marks: Array) -> Array | None:
    return marks if marks.any() else None
