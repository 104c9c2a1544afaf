"""Ops that treat each element by itself, after numpy's broadcasting."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from orchestrator.ir.expr import Expr
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, broadcast, broadcast_axes
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array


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

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None]:
        return broadcast_axes(shapes, axis - max(map(len, shapes)))

    def lower(self, args: Sequence[Value]) -> Value:
        return primitives.elementwise(lambda *terms: self.expression(terms), *args)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return math.prod(self.result_shape(shapes))
