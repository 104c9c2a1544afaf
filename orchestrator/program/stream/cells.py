"""The recurrent ops as cells: their gates, updates and weights, for one frame at a time."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr, argument, multiply_add
from orchestrator.ir.frames import Cell, Gate, Phase, Update
from orchestrator.ir.math.activations import recurrent_sigmoid as sigmoid
from orchestrator.ir.math.activations import recurrent_tanh as tanh
from orchestrator.ir.math.decay import least_recurrent_state, zero_where_below
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.program import primitives
from orchestrator.program.ops.recurrent import Gru, Lstm, Recurrent
from orchestrator.program.primitives import Value


class _GateWeights(NamedTuple):
    bias: Value
    """[size, 1]"""
    of_input: Value | None = None
    """[size, inputs]"""
    of_source: Value | None = None


class _PhaseWeights(NamedTuple):
    source: int
    gates: list[_GateWeights]
    updates: list[Update]


class LoweredCell(NamedTuple):
    cell: Cell
    weights: list[Value]
    """As `FrameRecurrence.weights` lists them."""
    first_slots: list[Value]
    """For each row of the batch."""


def lower_cell(op: Recurrent, args: Sequence[Value]) -> LoweredCell:
    x, w, r = args[:3]
    size, dtype = r.shape[1], x.dtype
    biases, *states = op.optional_args(args)
    column = primitives.reshape(biases, (biases.shape[0], 1))
    b_w, b_r = (_blocks(half, size) for half in _blocks(column, r.shape[0]))
    summed = [primitives.elementwise(operator.add, *pair) for pair in zip(b_w, b_r, strict=True)]
    gates = list(map(_GateWeights, summed, _blocks(w, size), _blocks(r, size)))
    updates, results = _Updates(dtype), 1
    if isinstance(op, Lstm):
        if len(states) > 2:
            peepholes = primitives.reshape(states.pop(), (3 * size, 1))
            gates += map(_GateWeights, _blocks(peepholes, size))
        phases, results = [_PhaseWeights(0, gates, updates.of_lstm(len(gates) > 4))], 1 + op.cells
    elif isinstance(op, Gru) and op.linear_before_reset:
        *gates, (_, of_input, of_state) = gates
        gates += [_GateWeights(b_w[2], of_input), _GateWeights(b_r[2], None, of_state)]
        phases = [_PhaseWeights(0, gates, updates.of_gru_in_one_phase())]
    elif isinstance(op, Gru):
        states *= 3  # The other two slots only lead from the first phase to the second.
        first, second = updates.of_gru_in_two_phases()
        phases = [_PhaseWeights(0, gates[:2], first), _PhaseWeights(2, gates[2:], second)]
    else:
        phases = [_PhaseWeights(0, gates, updates.of_rnn())]
    cell = Cell(size, len(states), tuple(map(_phase, phases)), results)
    weights = [
        _in_panels([each for each in part if each], cell)
        for phase in phases
        for part in zip(*phase.gates, strict=True)
    ]
    rows = zip(*(_blocks(each, 1) for each in states), strict=True)
    first_slots = [_padded(primitives.concat(row, 0), 1, cell) for row in rows]
    return LoweredCell(cell, weights, first_slots)


class _Updates:
    """Each method numbers its values: first the slots, and then the gates."""

    def __init__(self, dtype: DType) -> None:
        self._dtype, self._least = dtype, least_recurrent_state(dtype)

    def of_rnn(self) -> list[Update]:
        h, gate = range(2)
        return [self._set(h, lambda x: zero_where_below(self._least, x, tanh(x)), gate)]

    def of_lstm(self, has_peepholes: bool) -> list[Update]:
        h, c, i, o, f, g, p_i, p_o, p_f = range(9)

        def peep(*pairs: tuple[int, int]) -> list[Update]:
            chosen = pairs if has_peepholes else ()
            return [self._set(gate, multiply_add, p, c, gate) for p, gate in chosen]

        return [
            *peep((p_i, i), (p_f, f)),
            *(self._set(gate, sigmoid, gate) for gate in (f, i)),
            self._set(g, tanh, g),
            self._set(c, lambda i, f, g, c: multiply_add(i, g, f * c), i, f, g, c),
            *peep((p_o, o)),
            self._set(h, tanh, c),
            # Testing c and not h keeps the cut-off out of the chain that each frame waits for.
            self._set(o, lambda o, c: zero_where_below(self._least, c, sigmoid(o)), o, c),
            self._set(h, operator.mul, o, h),
            self._set(c, self._cut_off, c),
        ]

    def of_gru_in_one_phase(self) -> list[Update]:
        h, z, r, of_input, of_state = range(5)
        return [
            *(self._set(gate, sigmoid, gate) for gate in (r, z)),
            self._set(of_input, multiply_add, r, of_state, of_input),
            self._set(h, self._blend, z, of_input, h),
        ]

    def of_gru_in_two_phases(self) -> tuple[list[Update], list[Update]]:
        h, kept_z, reset_h, z, r = range(5)
        candidate = z
        first = [
            self._set(reset_h, sigmoid, r),
            self._set(kept_z, sigmoid, z),
            self._set(reset_h, operator.mul, reset_h, h),
        ]
        return first, [self._set(h, self._blend, kept_z, candidate, h)]

    def _blend(self, z: Expr, candidate: Expr, h: Expr) -> Expr:
        return self._cut_off(multiply_add(1 - z, tanh(candidate), z * h))

    def _cut_off(self, x: Expr) -> Expr:
        return zero_where_below(self._least, x, x)

    def _set(self, target: int, function: Callable[..., Expr], *sources: int) -> Update:
        arguments = (argument(position, self._dtype) for position in range(len(sources)))
        return Update(target, ScalarFunction.of(function(*arguments)), sources)


def _phase(phase: _PhaseWeights) -> Phase:
    gates = tuple(Gate(bool(each.of_input), bool(each.of_source)) for each in phase.gates)
    return Phase(phase.source, gates, tuple(phase.updates))


def _blocks(matrix: Value, rows: int) -> list[Value]:
    starts = range(0, matrix.shape[0], rows)
    return [primitives.slice_axis(matrix, 0, start, rows) for start in starts]


def _padded(value: Value, axis: int, cell: Cell) -> Value:
    if not (missing := cell.padded_size - cell.size):
        return value
    last = primitives.slice_axis(value, axis, cell.size - 1, 1)
    shape = (*value.shape[:axis], missing, *value.shape[axis + 1 :])
    return primitives.concat([value, primitives.broadcast(last, shape)], axis)


def _in_panels(gates: Sequence[Value], cell: Cell) -> Value:
    """Each [size, terms], as [panels, terms, gates, panel]."""
    terms = gates[0].shape[1]
    shape = (cell.padded_size // cell.panel, cell.panel, terms, 1)
    joined = primitives.concat([primitives.reshape(_padded(g, 0, cell), shape) for g in gates], 3)
    return primitives.transpose(joined, (0, 2, 3, 1))
