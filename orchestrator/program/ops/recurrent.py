"""Recurrent layers over a sequence of fixed length, with ONNX's order of gates and weights.

The products with the input are taken for all steps at once. Only those with the state are left in
the loop.
"""

import math
import operator
from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Switch
from orchestrator.ir.expr import multiply_add
from orchestrator.ir.math.activations import sigmoid, tanh
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, sum_rounding
from orchestrator.program.primitives import Value, dot, elementwise, swap_last_axes
from orchestrator.reference.kernels import ACTIVATION_ERROR, SMOOTH, Array

FIRST_STATES = slice(4, 6)
"""Among the args of a recurrent op."""

_PROBE = 2.0**-23
"""The size of the errors with which `rounding` tries how far they carry."""
_PROBES = 2


class _Arithmetic:
    """That of the reference. With a generator, it adds errors as rounding to f32 would."""

    def __init__(self, random: np.random.Generator | None = None) -> None:
        self._random = random

    def affine(self, x: Array, weights: Array, addend: Array) -> Array:
        total = np.asarray(x @ weights.T + addend)
        if not self._random:
            return total
        magnitude = np.abs(x) @ np.abs(weights.T) + np.abs(addend)
        return self._with_error(total, sum_rounding(total, magnitude, x.shape[-1]))

    def sum(self, *terms: Array) -> Array:
        """Of terms that come from activations."""
        return self._with_error(reduce(np.add, terms), ACTIVATION_ERROR * sum(map(np.abs, terms)))

    def _with_error(self, value: Array, error: Array | int) -> Array:
        if not self._random:
            return value
        noise = self._random.standard_normal(value.shape)
        return np.asarray(value + _PROBE * np.where(np.isfinite(error), error, 0) * noise)


class Recurrent(Op):
    """The args are x [steps, batch, inputs], w [gates * size, inputs] and r [gates * size, size].
    Then may come the biases of w and r, joined, and the first state [batch, size]. Those broadcast,
    and default to 0. The result has the state after each step: [steps, batch, size]."""

    factors = (0, 1, 2)
    addends = (3,)
    gates: ClassVar[int]

    reverse: Switch = Field(False, description="Start at the last step.")

    def _optional_shapes(self, batch: int, size: int) -> list[Shape]:
        return [(2 * self.gates * size,), (batch, size)]

    @abstractmethod
    def _next_state(
        self, using: _Arithmetic, given: Array, state: Array, args: Sequence[Array]
    ) -> Array:
        """One step of the reference. `given` is the input's share of the gates."""

    @abstractmethod
    def _lower_loop(self, given: Value, r: Value, optional: Sequence[Value]) -> Value:
        """`r` is transposed, and `given` has only the bias of w."""

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        x, w, r, *optional = shapes
        size = r[-1] if r else 0
        if len(x) != 3 or (w, r) != ((self.gates * size, x[2]), (self.gates * size, size)):
            rows = f"{self.gates} * size"
            message = f"expected [steps, batch, inputs], [{rows}, inputs] and [{rows}, size]"
            raise Mistake(message, "the order is x, w, r")
        for shape, whole in zip(optional, self._optional_shapes(x[1], size), strict=False):
            sizes = zip(reversed(shape), reversed(whole), strict=False)
            if len(shape) > len(whole) or any(size not in (1, wanted) for size, wanted in sizes):
                message = f"expected {list(whole)} in the place of {list(shape)}"
                raise Mistake(message, "after x, w and r come both biases joined, and the state")
        return (*x[:2], size)

    def _run(self, args: Sequence[Array], using: _Arithmetic) -> Array:
        x, w, r = args[:3]
        shapes = self._optional_shapes(x.shape[1], r.shape[1])
        optional = list(map(np.broadcast_to, [*args[3:], *[np.zeros((), x.dtype)] * 4], shapes))
        bias_of_w, bias_of_r = np.split(optional[0], 2)
        direction, states = -1 if self.reverse else 1, []
        state = np.concatenate(optional[1:3], -1)
        for given in using.affine(x, w, bias_of_w)[::direction]:
            state = self._next_state(
                using, given, state, [r, bias_of_r, *optional[3 : len(args) - 3]]
            )
            states.append(state)
        width = self.result_shape([each.shape for each in args])[-1]
        return np.stack(states[::direction])[..., :width]

    def evaluate(self, args: Sequence[Array]) -> Array:
        return self._run(args, _Arithmetic())

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        """How far an error carries through the steps depends on the weights, so it is tried."""
        noisy = _Arithmetic(np.random.default_rng(0))
        moved = [
            np.nan_to_num(self._run(args, noisy) - result, posinf=0, neginf=0)
            for _ in range(_PROBES)
        ]
        squares = np.mean(np.square(moved), 0)
        # With the mean over the units, none gets a small bound by chance.
        carried = np.sqrt(squares + squares.mean(-1, keepdims=True)) / _PROBE
        steps = np.sqrt(len(result))  # A cell that forgets nothing is a running sum.
        return np.asarray(carried + (ACTIVATION_ERROR + steps) * np.abs(result))

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array | None:
        """Whether an infinite state becomes NaN depends on whether a gate underflows to 0."""
        shape = self.result_shape([each.shape for each in args])
        is_infinite = np.zeros((shape[1], 1), bool)
        for state in args[FIRST_STATES]:
            is_infinite |= np.isinf(np.atleast_2d(state)).any(-1, keepdims=True)
        return np.broadcast_to(np.where(is_infinite, np.inf, 0), shape)

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        if axis != 1:
            return None
        states = (0 if len(each) == 2 and each[0] > 1 else None for each in shapes[3:])
        return [1, None, None, *states]

    def optional_args(self, args: Sequence[Value]) -> list[Value]:
        """The biases, the first states and any peepholes, in their whole shapes."""
        x, _, r, *given = args
        zeros = [primitives.constant(0, x.dtype, "0")] * (3 - len(given))
        shapes = self._optional_shapes(x.shape[1], r.shape[1])
        return list(map(primitives.broadcast, [*given, *zeros], shapes))

    def lower(self, args: Sequence[Value]) -> Value:
        x, w, r = args[:3]
        (steps, _, _), rows = x.shape, r.shape[0]
        biases, *states = self.optional_args(args)
        bias_of_w, bias_of_r = (
            primitives.slice_axis(biases, 0, start, rows) for start in (0, rows)
        )
        given = elementwise(operator.add, dot(x, swap_last_axes(w)), bias_of_w)

        def in_order(sequence: Value) -> Value:
            return (
                primitives.slice_axis(sequence, 0, steps - 1, steps, -1)
                if self.reverse
                else sequence
            )

        y = in_order(self._lower_loop(in_order(given), swap_last_axes(r), [bias_of_r, *states]))
        return primitives.slice_axis(y, 2, 0, self.result_shape([each.shape for each in args])[-1])

    def flops(self, shapes: Sequence[Shape]) -> int:
        x, w, r = shapes[:3]
        return 2 * x[0] * x[1] * (math.prod(w) + math.prod(r))

    def is_affine(self, varies: Sequence[bool]) -> bool:
        return False

    def idle_args(self, shapes: Sequence[Shape], is_zero: Sequence[bool]) -> tuple[int, ...]:
        """In a sequence of one step, r multiplies only the first state."""
        return (2,) if shapes[0][0] == 1 and all(is_zero[4:5]) else ()


class Rnn(Recurrent):
    """h = tanh(x w' + h r' + biases)."""

    name = "rnn"
    arity = (3, 5)
    gates = 1

    def _next_state(
        self, using: _Arithmetic, given: Array, state: Array, args: Sequence[Array]
    ) -> Array:
        r, bias = args
        return using.sum(np.tanh(using.affine(state, r, bias + given)))

    def _lower_loop(self, given: Value, r: Value, optional: Sequence[Value]) -> Value:
        def step(h: Value, given: Value, r: Value, bias: Value) -> Value:
            return elementwise(lambda x, y: tanh(x + y), _dense(h, r, bias), given)

        bias, h = optional
        return primitives.scan(step, h, [given], [r, bias])


class Gru(Recurrent):
    """The gates are update, reset and candidate. PyTorch has the first two the other way round."""

    name = "gru"
    arity = (3, 5)
    gates = 3

    linear_before_reset: Switch = Field(
        False, description="Reset the state's product, as PyTorch and Keras do, and not the state."
    )

    def _next_state(
        self, using: _Arithmetic, given: Array, state: Array, args: Sequence[Array]
    ) -> Array:
        (r_z, r_r, r_h), (b_z, b_r, b_h) = (np.split(each, 3) for each in args)
        x_z, x_r, x_h = np.split(given, 3, -1)
        update = SMOOTH["sigmoid"](using.affine(state, r_z, b_z + x_z))
        reset = SMOOTH["sigmoid"](using.affine(state, r_r, b_r + x_r))
        if self.linear_before_reset:
            candidate = np.tanh(using.sum(x_h, reset * using.affine(state, r_h, b_h)))
        else:
            candidate = np.tanh(using.affine(reset * state, r_h, b_h + x_h))
        return using.sum(candidate, -update * candidate, update * state)

    def _lower_loop(self, given: Value, r: Value, optional: Sequence[Value]) -> Value:
        size = r.shape[0]

        def step(h: Value, given: Value, r: Value, bias: Value) -> Value:
            x_z, x_r, x_h = _parts(given, size)
            if self.linear_before_reset:
                h_z, h_r, h_h = _parts(_dense(h, r, bias), size)
                h_h = elementwise(lambda x, y, value: sigmoid(x + y) * value, x_r, h_r, h_h)
            else:
                gates = (
                    primitives.slice_axis(each, len(each.shape) - 1, 0, 2 * size)
                    for each in (r, bias)
                )
                h_z, h_r = _parts(_dense(h, *gates), size)
                kept = elementwise(lambda x, y, h: sigmoid(x + y) * h, x_r, h_r, h)
                h_h = _dense(kept, _parts(r, size)[2], _parts(bias, size)[2])
            update = elementwise(lambda x, y: sigmoid(x + y), x_z, h_z)
            candidate = elementwise(lambda x, y: tanh(x + y), x_h, h_h)
            return elementwise(
                lambda z, new, h: multiply_add(z, h, (1 - z) * new), update, candidate, h
            )

        bias, h = optional
        return primitives.scan(step, h, [given], [r, bias])


class Lstm(Recurrent):
    """The gates are input, output, forget and cell. PyTorch has input, forget, cell and output.
    After the first state may come the first cell, and then the peepholes [3 * size]."""

    name = "lstm"
    arity = (3, 7)
    gates = 4

    cells: Switch = Field(False, description="Give each step's cell too, joined to its state.")

    def _optional_shapes(self, batch: int, size: int) -> list[Shape]:
        return [*super()._optional_shapes(batch, size), (batch, size), (3 * size,)]

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        steps, batch, size = super().result_shape(shapes)
        return steps, batch, 2 * size if self.cells else size

    def _next_state(
        self, using: _Arithmetic, given: Array, state: Array, args: Sequence[Array]
    ) -> Array:
        (r, bias, *peepholes), (h, c) = args, np.split(state, 2, -1)
        i, o, f, g = np.split(using.affine(h, r, bias + given), 4, -1)
        if peepholes:
            p_i, p_o, p_f = np.split(peepholes[0], 3)
            i, f = i + p_i * c, f + p_f * c
        c = using.sum(SMOOTH["sigmoid"](f) * c, SMOOTH["sigmoid"](i) * np.tanh(g))
        h = SMOOTH["sigmoid"](o + p_o * c if peepholes else o) * np.tanh(c)
        return np.concatenate([using.sum(h), c], -1)

    def _lower_loop(self, given: Value, r: Value, optional: Sequence[Value]) -> Value:
        size = r.shape[0]

        def step(state: Value, given: Value, r: Value, bias: Value, *peepholes: Value) -> Value:
            h, c = _parts(state, size)
            i, o, f, g = _parts(elementwise(operator.add, _dense(h, r, bias), given), size)
            if peepholes:
                p_i, p_o, p_f = _parts(peepholes[0], size)
                i, f = elementwise(multiply_add, p_i, c, i), elementwise(multiply_add, p_f, c, f)
            c = elementwise(
                lambda i, f, g, c: multiply_add(sigmoid(f), c, sigmoid(i) * tanh(g)), i, f, g, c
            )
            if peepholes:
                o = elementwise(multiply_add, p_o, c, o)
            return primitives.concat([elementwise(lambda o, c: sigmoid(o) * tanh(c), o, c), c], 1)

        bias, h, c, *peepholes = optional
        return primitives.scan(step, primitives.concat([h, c], 1), [given], [r, bias, *peepholes])


def _dense(x: Value, weights: Value, bias: Value) -> Value:
    return elementwise(operator.add, dot(x, weights), bias)


def _parts(x: Value, size: int) -> list[Value]:
    axis = len(x.shape) - 1
    return [primitives.slice_axis(x, axis, start, size) for start in range(0, x.shape[axis], size)]


OPS: list[type[Op]] = [Rnn, Gru, Lstm]
