"""The `gemm` kernel: c = alpha * a * b + beta * c."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Number, Settings, Switch, integer, one_of
from orchestrator.kernels.operand import Operand

MAX_DIMENSION = 1 << 20
MAX_OPERAND_BYTES = 1 << 30

Element = Annotated[
    DType, one_of(*DType, aliases={n: t for t in DType for n in (t.numpy_name, t.c_name)})
]
Layout = Annotated[Literal["row", "col"], one_of("row", "col")]
Dimension = Annotated[int, integer(1, MAX_DIMENSION)]
_Leading = Annotated[int | None, integer(1, MAX_OPERAND_BYTES)]
_Stride = Annotated[int | None, integer(0, MAX_OPERAND_BYTES)]


class Gemm(Settings):
    op: Annotated[Literal["gemm"], one_of("gemm")] = "gemm"
    dtype: Element = Field(DType.F32, description="The element type; i32 wraps.")
    m: Dimension = Field(description="Rows of the result.")
    n: Dimension = Field(description="Columns of the result.")
    k: Dimension = Field(description="Terms in each sum.")
    layout: Layout = Field("row", description="Row-major or column-major.")
    trans_a: Switch = Field(False, description="a is stored transposed.")
    trans_b: Switch = Field(False, description="b is stored transposed.")
    lda: _Leading = Field(None, description="Leading dimension of a; default: tight.")
    ldb: _Leading = Field(None, description="Leading dimension of b; default: tight.")
    ldc: _Leading = Field(None, description="Leading dimension of c; default: tight.")
    alpha: Number = Field(1.0, description="Scales the product; with 0, a and b are not read.")
    beta: Number = Field(0.0, description="Scales the old c; with 0, c is not read.")
    batch: Dimension = Field(1, description="Products in one call.")
    stride_a: _Stride = Field(None, description="Elements between batches of a; 0 shares it.")
    stride_b: _Stride = Field(None, description="Elements between batches of b; 0 shares it.")
    stride_c: _Stride = Field(None, description="Elements between batches of c.")

    def operands(self) -> tuple[Operand, ...]:
        """The pointer parameters in order, each indexed [batch, row, column]."""
        multiplies = self.alpha != 0
        return (
            Operand("a", *self._geometry("a"), is_read=multiplies),
            Operand("b", *self._geometry("b"), is_read=multiplies),
            Operand("c", *self._geometry("c"), is_read=self.beta != 0, is_written=True),
        )

    def formula(self) -> str:
        product = "a * b" if self.alpha == 1 else f"{self.alpha:g} * a * b"
        old = {0.0: "", 1.0: " + c"}.get(self.beta, f" + {self.beta:g} * c")
        return f"c = {product}{old}"

    def mistakes(self) -> Iterator[Mistake]:
        """What is wrong between keys that are each valid."""
        yield from self._scale_mistakes()
        for name in "abc":
            leading, (_, length) = getattr(self, f"ld{name}"), self._stored_shape(name)
            if leading is not None and leading < length:
                line = "row" if self.layout == "row" else "column"
                yield Mistake(
                    f"expected at least {length}, the length of a stored {line} of {name}, "
                    f"got {leading}",
                    f"leave ld{name} out for a tight matrix",
                    f"ld{name}",
                )
        if self._results_overlap():
            yield Mistake(
                f"expected results that do not overlap, but they do {self.stride_c} elements apart",
                "leave stride_c out to put them one after another",
                "stride_c",
            )
        for operand in self.operands():
            if (size := operand.extent * self.dtype.size) > MAX_OPERAND_BYTES:
                yield Mistake(
                    f"expected at most {MAX_OPERAND_BYTES} bytes in {operand.name}, got {size}",
                    "split the product into several calls",
                )

    def _scale_mistakes(self) -> Iterator[Mistake]:
        for key, value in (("alpha", self.alpha), ("beta", self.beta)):
            if self.dtype is DType.I32 and not (value.is_integer() and -(2**31) <= value < 2**31):
                yield Mistake(
                    f"expected a 32-bit whole number for i32, got {value:g}", "use dtype f32", key
                )
            if self.dtype is DType.F32 and value and not 1.2e-38 <= abs(value) <= 3.4e38:
                yield Mistake(
                    f"expected a number that f32 can hold, got {value:g}", "use dtype f64", key
                )

    def _shape(self, name: str) -> tuple[int, int]:
        return {"a": (self.m, self.k), "b": (self.k, self.n), "c": (self.m, self.n)}[name]

    def _rows_are_contiguous(self, name: str) -> bool:
        return (self.layout == "row") != {"a": self.trans_a, "b": self.trans_b, "c": False}[name]

    def _stored_shape(self, name: str) -> tuple[int, int]:
        """How many contiguous lines the matrix has, and how long they are."""
        rows, columns = self._shape(name)
        return (rows, columns) if self._rows_are_contiguous(name) else (columns, rows)

    def _geometry(self, name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        lines, length = self._stored_shape(name)
        leading = getattr(self, f"ld{name}") or length
        stride = getattr(self, f"stride_{name}")
        strides = (leading, 1) if self._rows_are_contiguous(name) else (1, leading)
        return (
            (self.batch, *self._shape(name)),
            (lines * leading if stride is None else stride, *strides),
        )

    def _results_overlap(self) -> bool:
        """Results may interleave, side by side in one wider matrix, but not share an element."""
        lines, length = self._stored_shape("c")
        leading = self.ldc or length
        if self.stride_c is None:
            return False
        for apart in range(1, self.batch):
            line, column = divmod(apart * self.stride_c, leading)
            if line >= lines:
                return False
            if column < length or (line + 1 < lines and leading - column < length):
                return True
        return False
