"""Sums of i8 numbers and of their products, which are exact in i32.

Each op here is its float namesake, applied to x - zero_point. numpy computes it so, in float64,
which holds every such sum. Compiled code sums x as it is, and corrects the total.
"""

import operator
from collections.abc import Sequence
from math import prod
from typing import Annotated

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, integer
from orchestrator.ir.expr import convert
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, common_type
from orchestrator.program.ops.matmul import Product
from orchestrator.program.ops.windowed.convolution import Conv
from orchestrator.program.ops.windowed.pooling import SummingPool
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array


class IntegerSum(Op):
    """Comes before the float op among a class's bases."""

    types = (DType.I8,)
    keeps_integers = True

    zero_point: Annotated[int, integer(-128, 127)] = Field(
        0, description="The number that stands for 0 in the first arg."
    )

    def arg_types(self, known: Sequence[DType | None], default: DType) -> list[DType]:
        factors = [common_type([each], self.types, default) for each in known[:2]]
        return factors + [common_type([each], [DType.I32], default, "a bias") for each in known[2:]]

    def result_type(self, dtypes: Sequence[DType]) -> DType:
        return DType.I32

    def centred(self, args: Sequence[Array]) -> list[Array]:
        """The args of the float op."""
        x, *others = (np.asarray(each, np.float64) for each in args)
        return [x - self.zero_point, *others]

    def evaluate(self, args: Sequence[Array]) -> Array:
        total = super().evaluate(self.centred(args))  # type: ignore[safe-super]
        # `dependents` traces NaN through floats.
        return total if args[0].dtype.kind == "f" else total.astype(np.int64).astype(np.int32)

    def rounding(self, args: Sequence[Array], result: Array) -> Array | None:
        return None

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        return super().gradient(position, self.centred(args), result, upstream)

    def idle_args(self, shapes: Sequence[Shape], is_zero: Sequence[bool]) -> tuple[int, ...]:
        return super().idle_args(shapes, [is_zero[0] and not self.zero_point, *is_zero[1:]])

    def _offset(self, weights: Value, axes: Sequence[int], bias: Sequence[Value]) -> list[Value]:
        """What to add to the sum of x * weights, if anything. `axes` are those of the weights
        that are summed. It may wrap around, which the sum then undoes."""
        if not self.zero_point:
            return list(bias)
        total = primitives.reduce("sum", _widened(weights), axes)
        offset = primitives.elementwise(lambda each: each * -self.zero_point, total)
        return [primitives.elementwise(operator.add, offset, *bias) if bias else offset]


class ConvInteger(IntegerSum, Conv):
    """conv of x - zero_point, for i8 x and weights, and an i32 bias. So the padding stands for 0
    too. The result is i32."""

    name = "conv_integer"

    def lower(self, args: Sequence[Value]) -> Value:
        x, w, *bias = args
        # Taps that are left out stay in the padding, so the zero point must not count for them.
        w, slides = self._without_idle_taps(x.shape, w)
        columns = primitives.swap_last_axes(primitives.reshape(w, (w.shape[0], prod(w.shape[1:]))))
        return self._convolved(x, w, slides, self._offset(columns, [0], bias), self.zero_point)


class MatmulInteger(IntegerSum, Product):
    """(a - zero_point) @ b + bias, for i8 a and b, and an i32 bias with a number for each column.
    The result is i32."""

    name = "matmul_integer"
    arity = (2, 3)
    addends = (2,)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        a, b, *bias = shapes
        shape, columns = super().result_shape([a, b]), b[-1] if len(b) > 1 else 1
        if bias and bias[0] != (columns,):
            raise Mistake(f"expected a bias of the shape [{columns}]", "the order is a, b, bias")
        return shape

    def lower(self, args: Sequence[Value]) -> Value:
        a, b = self._matrices(args)
        y = primitives.dot(a, b)
        for offset in self._offset(b, [len(b.shape) - 2], args[2:]):
            y = primitives.elementwise(operator.add, y, offset)
        return primitives.reshape(y, self.result_shape([each.shape for each in args]))


class SumPool(IntegerSum, SummingPool):
    """Each window's sum of x - zero_point, for i8 x. The padding adds nothing. The result is
    i32."""

    name = "sum_pool"

    def lower(self, args: Sequence[Value]) -> Value:
        windows = self._windows(args[0], self.zero_point)
        total = self._reduced("sum", _widened(windows))
        if excess := self.zero_point * (prod(windows.shape) // prod(total.shape)):
            total = primitives.elementwise(lambda each: each - excess, total)
        return primitives.channels_first(total)


def _widened(value: Value) -> Value:
    return primitives.elementwise(lambda each: convert(each, DType.I32), value)


OPS: list[type[Op]] = [ConvInteger, MatmulInteger, SumPool]
