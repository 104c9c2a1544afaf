"""The `gemv` kernel: y = a * x + addend."""

from typing import Annotated, Literal

from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Switch, one_of
from orchestrator.kernels.base import BaseSpec, Dimension, Element, StorageOrder
from orchestrator.kernels.operand import Operand


class Gemv(BaseSpec):
    op: Annotated[Literal["gemv"], one_of("gemv")] = "gemv"
    dtype: Element = Field(DType.F32, description="The element type; i32 wraps.")
    m: Dimension = Field(description="Rows of a, and elements of y.")
    k: Dimension = Field(description="Columns of a, and elements of x.")
    layout: StorageOrder = Field("row", description="a is row-major or column-major.")
    addend: Switch = Field(False, description="Adds a vector, which may be y itself.")

    def operands(self) -> tuple[Operand, ...]:
        strides = (self.k, 1) if self.layout == "row" else (1, self.m)
        inputs = [Operand((self.m, self.k), strides, "a"), Operand((self.k,), (1,), "x")]
        if self.addend:
            inputs.append(Operand((self.m,), (1,), "addend", may_be_result=True))
        return *inputs, Operand((self.m,), (1,), "y", is_read=False, is_written=True)

    def formula(self) -> str:
        return "y = a * x + addend" if self.addend else "y = a * x"
