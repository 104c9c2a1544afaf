"""Ops that treat each element by itself, after numpy's broadcasting."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np

from orchestrator.ir.expr import Expr
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, broadcast, broadcast_axes
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

_NUDGE = 2.0**-20
"""The relative step of a finite difference."""


class Elementwise(Op):
    error: ClassVar[float] = 0
    """How far right code may be off, relative to the result and in units of eps."""

    @abstractmethod
    def expression(self, terms: Sequence[Expr]) -> Expr:
        """One element of the result, given an element of each arg."""

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return broadcast(shapes)

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        return self.error * np.abs(result) if self.error else None

    def dependents(self, marks: Sequence[Array], args: Sequence[Array] | None) -> Array:
        return reduce(np.logical_or, marks)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        """By a finite difference, in float64."""
        x = args[position].astype(np.float64)
        nudge = _NUDGE * (np.abs(x) + 1 / 256)
        low, high = (
            self.evaluate([*args[:position], each, *args[position + 1 :]])
            for each in (x, x + nudge)
        )
        return np.asarray(upstream * ((high - low) / nudge).astype(upstream.dtype))

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None]:
        return broadcast_axes(shapes, axis - max(map(len, shapes)))

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.elementwise(lambda *terms: self.expression(terms), *args)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return math.prod(self.result_shape(shapes))


class Ufunc(Elementwise):
    ufunc: ClassVar[np.ufunc]

    def evaluate(self, args: Sequence[Array]) -> Array:
        return np.asarray(self.ufunc(*args))
