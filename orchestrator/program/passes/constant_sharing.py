"""Lets all calls read one copy of a constant matrix.

Folding makes a constant of its own from a transpose, and each product would pack its B for its own
tiles. Here a product that reads a transpose gets other strides instead, and one that shares its B
is marked, so that the planner packs it only where that pays for the second copy.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from math import prod

import numpy as np

from orchestrator.ir.linalg import Substitution
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Computation
from orchestrator.ir.strides import tight_strides
from orchestrator.program.buffers import Weights
from orchestrator.program.schedule import Call, Schedule, calls_of, with_each_call


def share_constants(schedule: Schedule) -> Schedule:
    originals = _originals(calls_of(schedule.body))
    body = with_each_call(schedule.body, lambda call: _reading_originals(call, originals))
    readers: dict[Weights, set[tuple[Computation, int]]] = defaultdict(set)
    for call in calls_of(body):
        for position, (buffer, *_) in enumerate(call.arguments):
            if isinstance(buffer, Weights):
                readers[buffer].add((call.computation, position))

    def marked(call: Call) -> Call:
        work, buffer = call.computation, call.arguments[1].buffer
        if isinstance(work, Matmul) and isinstance(buffer, Weights) and len(readers[buffer]) > 1:
            return replace(call, computation=replace(work, b=replace(work.b, is_shared=True)))
        return call

    return replace(schedule, body=with_each_call(body, marked))


def _matrix_shapes(call: Call) -> dict[int, tuple[int, int]]:
    """The shapes of the whole constant matrices that it could as well read transposed, by their
    position: a plain product's factors, or a substitution's triangle."""
    work, matrices = call.computation, []
    if isinstance(work, Substitution):
        matrices = [(tuple(map(abs, work.t.strides[-2:])), (work.size, work.size))]
    elif isinstance(work, Matmul) and not work.window and not work.is_depthwise:
        a, b = work.a, work.b
        matrices = [((a.m, a.k), (work.m, work.k)), ((b.k, b.n), (work.k, work.n))]
    return {
        position: shape
        for position, (strides, shape) in enumerate(matrices)
        if isinstance(weights := call.arguments[position].buffer, Weights)
        and strides == tight_strides(shape)
        and weights.array.size == prod(shape)
    }


_Originals = dict[tuple[Weights, tuple[int, int]], Weights]
"""For a matrix of a shape, the constant that holds its transpose and is stored in its place."""


def _originals(calls: Iterable[Call]) -> _Originals:
    """The constants that must be stored as they are come first."""
    uses = [
        (buffer, _matrix_shapes(call).get(position))
        for call in calls
        for position, (buffer, *_) in enumerate(call.arguments)
        if isinstance(buffer, Weights)
    ]
    stored: dict[Hashable, list[Weights]] = defaultdict(list)
    originals: _Originals = {}
    for weights, shape in sorted(dict.fromkeys(uses), key=lambda use: use[1] is not None):
        array = weights.array
        # Transposing keeps these, which spares comparing all pairs of large constants.
        alike = stored[array.dtype, array.size, array.flat[0], array.flat[-1]]
        if shape and weights not in alike:
            transposed = np.ascontiguousarray(array.reshape(shape).T).tobytes() if alike else b""
            if twin := next((each for each in alike if each.array.tobytes() == transposed), None):
                originals[weights, shape] = twin
                continue
        alike.append(weights)
    return originals


def _reading_originals(call: Call, originals: _Originals) -> Call:
    work, arguments = call.computation, list(call.arguments)
    for position, shape in _matrix_shapes(call).items():
        weights = arguments[position].buffer
        assert isinstance(weights, Weights)
        if original := originals.get((weights, shape)):
            # It starts at its first element or its last, and those stay where they are.
            arguments[position] = arguments[position]._replace(buffer=original)
            work = _reading_transposed(work, position)
    return replace(call, computation=work, arguments=tuple(arguments))


def _reading_transposed(work: Computation, position: int) -> Computation:
    if isinstance(work, Substitution):
        *batch, down, across = work.t.strides
        return replace(work, t=replace(work.t, strides=(*batch, across, down)))
    assert isinstance(work, Matmul)
    if position == 0:
        return replace(work, a=work.a.with_strides(m=1, k=work.m))
    return replace(work, b=work.b.with_strides(n=work.k, k=1))
