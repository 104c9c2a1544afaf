"""Finds the weight tensors that a set of inputs can check.

A tensor is checked if changing it by about a quarter would move some output beyond its tolerance.
Quantised weights are checked if changing each by 1 does.
"""

import math
import zlib
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial

import numpy as np

from orchestrator.program.graph import Graph, Step
from orchestrator.program.ops.linalg.solves import LinearSystem
from orchestrator.program.ops.reductions import Softmax
from orchestrator.program.reference.evaluation import (
    apply_step,
    args_of,
    evaluate,
    evaluate_stepwise,
    reached_outputs,
)
from orchestrator.reference.blocks import blocks
from orchestrator.reference.kernels import Array, Expectation
from orchestrator.verify.inputs.gradients import gradients

_CHANGE = 0.25
"""The average relative change in the weights that the trials must be able to detect."""
_NUDGE = 0.01
"""The change that is really applied; its effect is then scaled up to `_CHANGE`.

The full change could activate units that the trial itself leaves dead.
"""
_LARGE_NUDGE = 1.0
"""For weights that matter only through a jump. Only a gross error in those changes a label."""
_FEW_TENSORS = 8
_CHANCE_FACTOR = 4
"""By so much a sum with random signs may exceed its usual size."""
_LEAST_ADDEND = 0.04
"""A smaller bias is treated as this large, because a bias may rightly be almost zero."""
_MARGIN = 4
"""A safety factor on the tolerances, which are early estimates and may still grow."""
_UNEVENNESS = 0.25
"""How much the change is varied after each sum, so that it cannot cancel."""


def weight_tensors(graph: Graph, has_stated_range: bool) -> list[str]:
    """The constants that the trials must check.

    Scalars, such as an epsilon, are left out, and so are integers other than quantised weights. So
    are the limits of clip, min and max if the user has stated the inputs' range, since it may never
    reach them. So are weights that only multiply constant zeros, such as a first state.
    """
    used = _used_tensors(graph, ("clip", "min", "max") if has_stated_range else ())
    quantized = _quantized_weights(graph)
    return [
        name
        for name, array in graph.constants.items()
        if name in used and array.size > 1 and np.isfinite(array).any()
        if array.dtype.kind == "f" or name in quantized
    ]


def _quantized_weights(graph: Graph) -> set[str]:
    """The constants whose bytes become factors. A layer's bias and multipliers need no check of
    their own, since they reach the outputs on the same way."""
    found = {arg for step in graph.integer_products() for arg in step.args[:2]}
    found -= graph.varying_names()
    for step in reversed(graph.steps):
        if step.name in found and step.op.only_moves:
            found.update(step.names)
    return {name for name in graph.constants if name in found}


def _used_tensors(graph: Graph, ignored_ops: Collection[str]) -> set[str]:
    """Those that an output depends on, and that a step other than these ops reads."""
    varying, steps = graph.varying_names(), graph.live_steps()
    fixed = {name for step in steps if step.op.factors for name in step.names} - varying
    zeros = {n for n, value in evaluate(graph, {}, fixed, is_wide=False).items() if not value.any()}
    needed, used = set(graph.outputs), set[str]()
    for step in reversed(steps):
        if step.name in needed:
            is_zero = [arg in zeros or arg == 0 for arg in step.args]
            idle = step.op.idle_args([each.shape for each in graph.arg_tensors(step)], is_zero)
            # An input's way to the outputs stays, so that a layer of zeros is still reported.
            idle = tuple(i for i in idle if step.args[i] not in varying)
            names = [a for i, a in enumerate(step.args) if isinstance(a, str) and i not in idle]
            needed.update(names)
            used.update(() if step.op.name in ignored_ops else names)
    return used


def can_affect_outputs(graph: Graph, name: str) -> bool:
    """False if the tensor is all sliced away, or only feeds a softmax of one element."""
    marks = {name: np.ones(graph.tensors[name].shape, bool)}
    for step in graph.steps:
        if isinstance(step.op, Softmax) and graph.tensors[step.name].shape[step.op.axis] == 1:
            marks[step.name] = np.zeros((), bool)
    return bool(reached_outputs(graph, marks))


class Sensitivity:
    """Keeps the list of the weight tensors that no inputs so far have checked."""

    def __init__(self, graph: Graph, has_stated_range: bool) -> None:
        self.unchecked = weight_tensors(graph, has_stated_range)
        self._only_added = _only_added(graph)

    def add(
        self, graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Expectation]
    ) -> bool:
        """Whether these inputs check a further tensor. `graph` may be a slab, and `outputs` are
        the results expected of it."""
        names = [name for name in self.unchecked if name in graph.constants]
        if not names:
            return False
        checked = set[str]()
        floats = [name for name in names if graph.tensors[name].dtype.is_float]
        # A nudge would leave an ill-conditioned matrix without a Cholesky factor.
        if len(floats) > _FEW_TENSORS or any(isinstance(s.op, LinearSystem) for s in graph.steps):
            checked.update(self._by_gradient(graph, inputs, outputs, floats))
        # Each of the others takes an evaluation. Those that show nothing wait at the back.
        in_vain: list[str] = []
        all_values = cache(partial(evaluate, graph, inputs, graph.tensors))
        for name in (each for each in names if each not in checked):
            if (
                self._by_nudging(graph, inputs, outputs, name)
                if name in floats
                else _shows_least_change(graph, all_values(), outputs, name)
            ):
                checked.add(name)
            else:
                in_vain.append(name)
            if len(in_vain) == _FEW_TENSORS:
                break
        waiting = [name for name in self.unchecked if name not in checked]
        self.unchecked = sorted(waiting, key=in_vain.__contains__)
        return bool(checked)

    def _least_size(self, name: str, weights: Array) -> float:
        is_addend = name in self._only_added or not np.any(weights, where=np.isfinite(weights))
        return _LEAST_ADDEND if is_addend else 0

    def _by_gradient(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Expectation],
        names: list[str],
    ) -> Iterator[str]:
        """The same test as `_by_nudging`, to first order, and for all tensors in one pass.

        It follows one sum of all outputs, each with a random sign and in units of its tolerance.
        If that moves far more than the root of their number, then some output moves far too.
        """
        random, seeds = np.random.default_rng(0), {}
        for name, (value, tolerance) in outputs.items():
            is_usable = np.isfinite(value) & (tolerance > 0)
            with np.errstate(all="ignore"):
                seeds[name] = np.where(
                    is_usable, random.choice([-1, 1], value.shape) / tolerance, 0
                )
        least_move = (
            _MARGIN * _CHANCE_FACTOR * math.sqrt(sum(map(np.count_nonzero, seeds.values())))
        )

        def uneven(step: Step, gradient: Array) -> Array:
            return gradient * _unevenness(gradient.shape, random) if step.op.addends else gradient

        values = evaluate(graph, inputs, graph.tensors, is_wide=False)
        for name, gradient in gradients(graph, values, seeds, set(names), uneven):
            weights = graph.constants[name]
            with np.errstate(all="ignore"):
                moves = gradient * np.maximum(np.abs(weights), self._least_size(name, weights))
                move = _CHANGE * np.linalg.norm(moves[np.isfinite(moves)]) / math.sqrt(3)
            if move > least_move:
                yield name

    def _by_nudging(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Expectation],
        name: str,
    ) -> bool:
        """Evaluates the graph with and without a nudge to these weights, in lockstep.

        Some weights cancel for every input, such as the keys' bias in attention or a bias before a
        normalisation. In wrong code they would not cancel, so the change is varied at random after
        each sum.
        """
        random, weights = np.random.default_rng(zlib.crc32(name.encode())), graph.constants[name]

        def moves_an_output(nudge: float) -> bool:
            before = {**graph.constants, **inputs}
            after = before | {
                name: _nudged(weights, self._least_size(name, weights), nudge, random)
            }
            runs = (evaluate_stepwise(graph, values, outputs) for values in (before, after))
            for step, _ in zip(*runs, strict=True):
                if step.op.addends and after[step.name].dtype.kind == "f":
                    change = np.nan_to_num(after[step.name] - before[step.name], posinf=0, neginf=0)
                    after[step.name] += change * (_unevenness(change.shape, random) - 1)
            moves = ((np.subtract(after[n], before[n], dtype=float), outputs[n]) for n in outputs)
            return any(_exceeds_tolerance(move * (_CHANGE / nudge), each) for move, each in moves)

        with np.errstate(all="ignore"):
            return moves_an_output(_LARGE_NUDGE if _acts_only_in_jumps(graph, name) else _NUDGE)


def _shows_least_change(
    graph: Graph, values: Mapping[str, Array], outputs: Mapping[str, Expectation], name: str
) -> bool:
    """Whether an output moves if each of these i8 weights is one more or one less. `values` has all
    tensors, so that only the steps that the change reaches are evaluated again."""
    random, weights = np.random.default_rng(zlib.crc32(name.encode())), values[name]
    moved = weights + random.choice(np.array([-1, 1], np.int16), weights.shape)
    changed = {name: np.clip(moved, *graph.tensors[name].dtype.limits).astype(weights.dtype)}
    with np.errstate(all="ignore"):
        for step in graph.live_steps():
            if changed.keys() & step.names:
                result = apply_step(graph, step, args_of(graph, step, {**values, **changed}))
                if not np.array_equal(result, values[step.name]):
                    changed[step.name] = result
        return any(
            _exceeds_tolerance(np.subtract(changed[each], values[each], dtype=float), outputs[each])
            for each in changed.keys() & outputs.keys()
        )


def _unevenness(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    return random.uniform(1 - _UNEVENNESS, 1 + _UNEVENNESS, shape)


def _acts_only_in_jumps(graph: Graph, name: str) -> bool:
    """Whether all paths from it to the outputs have a step, such as an argmax, that takes no
    notice of a small change."""
    smooth = {name}
    for step in graph.steps:
        is_smooth = graph.tensors[step.name].dtype.is_float and not step.op.is_stepwise
        if is_smooth and smooth.intersection(step.names):
            smooth.add(step.name)
    return smooth.isdisjoint(graph.outputs)


def _only_added(graph: Graph) -> set[str]:
    """The tensors that are used only as a bias.

    `_LEAST_ADDEND` must not apply to a factor: however small it is, it may multiply a large input.
    """
    others = set[str]()
    for step in reversed(graph.live_steps()):
        if not step.op.only_moves or step.name in others:
            others.update(str(a) for i, a in enumerate(step.args) if i not in step.op.addends)
    return set(graph.constants) - others


def _nudged(weights: Array, least: float, nudge: float, random: np.random.Generator) -> Array:
    """A copy with each weight moved slightly away from zero, so that a variance stays positive."""
    nudged = weights.copy()
    flat = nudged.reshape(-1)
    for block in blocks(flat.shape):
        part = flat[block]
        size = np.maximum(np.abs(part), least) * random.uniform(0, 2 * nudge, len(part))
        part += np.copysign(size, part)
    return nudged


def _exceeds_tolerance(moved: Array, expected: Expectation) -> bool:
    change = np.abs(moved)
    return bool((np.isfinite(change) & (change > _MARGIN * expected.tolerance)).any())
