"""The `reduce` kernel: y = the sum, product, minimum or maximum of x over some axes."""

from collections.abc import Iterator
from math import prod
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, integer, listed, one_of
from orchestrator.ir.strides import tight_strides
from orchestrator.kernels.base import BaseSpec, Dimension, Element
from orchestrator.kernels.operand import Operand

MAX_RANK = 8

_Axis = Annotated[int, integer(-MAX_RANK, MAX_RANK - 1)]
_Function = Annotated[Literal["sum", "prod", "min", "max"], one_of("sum", "prod", "min", "max")]


class Reduce(BaseSpec):
    op: Annotated[Literal["reduce"], one_of("reduce")] = "reduce"
    dtype: Element = Field(DType.F32, description="The element type; i32 wraps.")
    shape: Annotated[tuple[Dimension, ...], BeforeValidator(listed)] = Field(
        description="The dimensions of x, which is row-major."
    )
    axes: Annotated[tuple[_Axis, ...] | None, BeforeValidator(listed)] = Field(
        None, description="The axes to reduce; -1 is the last. Default: all."
    )
    fn: _Function = Field(description="sum, prod, min or max; NaN spreads.")

    @property
    def reduced_axes(self) -> tuple[int, ...]:
        """In order, and none negative."""
        rank = len(self.shape)
        return tuple(range(rank) if self.axes is None else sorted(a % rank for a in self.axes))

    @property
    def terms(self) -> int:
        """Elements of x for each element of y."""
        return prod(self.shape[axis] for axis in self.reduced_axes)

    def operands(self) -> tuple[Operand, ...]:
        kept = tuple(n for axis, n in enumerate(self.shape) if axis not in self.reduced_axes)
        kept = kept or (1,)
        return (
            Operand(self.shape, tight_strides(self.shape), "x", self.dtype),
            Operand(kept, tight_strides(kept), "y", self.dtype, is_read=False, is_written=True),
        )

    def formula(self) -> str:
        noun = "axes" if len(self.reduced_axes) > 1 else "axis"
        return f"y = {self.fn} of x over {noun} {', '.join(map(str, self.reduced_axes))}"

    def mistakes(self) -> Iterator[Mistake]:
        rank = len(self.shape)
        if not 1 <= rank <= MAX_RANK:
            message = f"expected 1 to {MAX_RANK} dimensions, got {rank}"
            yield Mistake(message, "merge neighbouring dimensions", "shape")
        elif self.axes == ():
            yield Mistake("expected at least one axis", "leave axes out to reduce all", "axes")
        elif outside := [axis for axis in self.axes or () if not -rank <= axis < rank]:
            message = f"expected an axis of the shape {list(self.shape)}, got {outside[0]}"
            yield Mistake(message, f"use {-rank} to {rank - 1}", "axes")
        elif len(set(self.reduced_axes)) < len(self.reduced_axes):
            message = f"expected each axis once, got {list(self.axes or ())}"
            yield Mistake(message, "remove the repeat", "axes")
        else:
            yield from super().mistakes()
