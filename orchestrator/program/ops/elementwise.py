"""Ops that treat each element by itself, after numpy's broadcasting."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir import expr as formula
from orchestrator.ir.expr import Formula
from orchestrator.program import primitives
from orchestrator.program.graph import Shape
from orchestrator.program.ops.base import Op, broadcast, broadcast_axes
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array


class Elementwise(Op):
    error: ClassVar[float] = 0
    """Relative to the result, in units of eps."""

    @abstractmethod
    def expression(self, terms: Sequence[Formula], dtype: DType) -> Formula: ...

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        return broadcast(shapes)

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        return self.error * np.abs(result) if self.error else None

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None]:
        return broadcast_axes(shapes, axis - max(map(len, shapes)))

    def lower(self, args: Sequence[Value]) -> Value:
        terms = [formula.argument(position) for position in range(len(args))]
        return primitives.elementwise(self.expression(terms, args[0].dtype), *args)

    def flops(self, shapes: Sequence[Shape]) -> int:
        return math.prod(self.result_shape(shapes))
