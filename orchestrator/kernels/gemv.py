"""The `gemv` kernel: y = a * x + addend."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Switch, one_of
from orchestrator.kernels.base import BaseSpec, Dimension, Factor, StorageOrder, overflow_mistakes
from orchestrator.kernels.operand import Operand


class Gemv(BaseSpec):
    op: Annotated[Literal["gemv"], one_of("gemv")] = "gemv"
    dtype: Factor = Field(DType.F32, description="The type of a and x; i8 adds up in i32.")
    m: Dimension = Field(description="Rows of a, and elements of y.")
    k: Dimension = Field(description="Columns of a, and elements of x.")
    layout: StorageOrder = Field("row", description="a is row-major or column-major.")
    addend: Switch = Field(False, description="Adds a vector, which may be y itself.")

    def operands(self) -> tuple[Operand, ...]:
        strides = (self.k, 1) if self.layout == "row" else (1, self.m)
        inputs = [
            Operand((self.m, self.k), strides, "a", self.dtype),
            Operand((self.k,), (1,), "x", self.dtype),
        ]
        if self.addend:
            inputs.append(Operand((self.m,), (1,), "addend", self.accumulator, may_be_result=True))
        return *inputs, Operand(
            (self.m,), (1,), "y", self.accumulator, is_read=False, is_written=True
        )

    def formula(self) -> str:
        return "y = a * x + addend" if self.addend else "y = a * x"

    def mistakes(self) -> Iterator[Mistake]:
        yield from overflow_mistakes(self.dtype, self.k)
        yield from super().mistakes()
