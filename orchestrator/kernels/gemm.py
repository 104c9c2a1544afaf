"""The `gemm` kernel: c = activation(alpha * a * b + beta * c + bias)."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Number, Switch, expected, integer, one_of, parse_integer
from orchestrator.ir.matmul import Groups
from orchestrator.kernels.base import (
    MAX_DIMENSION,
    MAX_OPERAND_BYTES,
    BaseSpec,
    Dimension,
    Factor,
    StorageOrder,
    overflow_mistakes,
)
from orchestrator.kernels.operand import Operand


def _parse_count(value: object) -> int | str:
    if str(value).lower() == "runtime":
        return "runtime"
    if str(value).isalpha():
        raise expected("a whole number or runtime", value, "write it like 8, or runtime")
    return parse_integer(value, 1, MAX_DIMENSION)


_Count = Annotated[int | Literal["runtime"], BeforeValidator(_parse_count)]
_Activation = Annotated[
    Literal["relu", "tanh", "sigmoid", "gelu"] | None, one_of("relu", "tanh", "sigmoid", "gelu")
]
_Leading = Annotated[int | None, integer(1, MAX_OPERAND_BYTES)]
_Stride = Annotated[int | None, integer(0, MAX_OPERAND_BYTES)]


class Gemm(BaseSpec):
    op: Annotated[Literal["gemm"], one_of("gemm")] = "gemm"
    dtype: Factor = Field(DType.F32, description="The type of a and b; i8 adds up in i32.")
    m: _Count = Field(description="Rows of the result, or runtime.")
    n: _Count = Field(description="Columns of the result, or runtime.")
    k: Dimension = Field(description="Terms in each sum.")
    layout: StorageOrder = Field("row", description="Row-major or column-major.")
    trans_a: Switch = Field(False, description="a is stored transposed.")
    trans_b: Switch = Field(False, description="b is stored transposed.")
    lda: _Leading = Field(None, description="Leading dimension of a; default: tight.")
    ldb: _Leading = Field(None, description="Leading dimension of b; default: tight.")
    ldc: _Leading = Field(None, description="Leading dimension of c; default: tight.")
    alpha: Number = Field(1.0, description="Scales the product; with 0, a and b are not read.")
    beta: Number = Field(0.0, description="Scales the old c; with 0, c is not read.")
    batch: _Count = Field(1, description="Products in one call, or runtime.")
    stride_a: _Stride = Field(None, description="Elements between batches of a; 0 shares it.")
    stride_b: _Stride = Field(None, description="Elements between batches of b; 0 shares it.")
    stride_c: _Stride = Field(None, description="Elements between batches of c.")
    bias: Switch = Field(False, description="Adds a vector of n elements to every row.")
    activation: _Activation = Field(None, description="Applied last; integers have relu only.")
    packed_b: Switch = Field(False, description="b is a buffer that the pack function filled.")

    def operands(self) -> tuple[Operand, ...]:
        """The matrices are indexed [batch, row, column]. A run-time count is taken as 1."""
        inputs = [
            Operand(*self._geometry(name), name, self.dtype, is_read=self.alpha != 0)
            for name in "ab"
        ]
        if self.bias:
            inputs.append(Operand((self.size("n"),), (1,), "bias", self.accumulator))
        return *inputs, Operand(
            *self._geometry("c"), "c", self.accumulator, is_read=self.beta != 0, is_written=True
        )

    @property
    def shape_key(self) -> tuple[int, ...]:
        return (self.size("m"), self.size("n"), self.k)

    def size(self, key: str) -> int:
        """The value of m, n or batch, or 1 if it comes at run time."""
        value = getattr(self, key)
        return value if isinstance(value, int) else 1

    @property
    def runtime_key(self) -> str | None:
        return next(iter(self._runtime_keys()), None)

    @property
    def max_count(self) -> int | None:
        # Every count up to some limit fits, and none above it, so a binary search finds the limit.
        counts = range(1, MAX_DIMENSION + 1)
        most = bisect_left(counts, True, key=lambda n: any(self.with_count(n)._layout_mistakes()))
        return most if self.runtime_key and most < MAX_DIMENSION else None

    @property
    def packed_b_bytes(self) -> int | None:
        if not self.packed_b:
            return None
        copies = 1 if self.stride_b == 0 else self.size("batch")
        is_i8 = self.dtype is DType.I8
        column = Groups.most_column_bytes(self.k) if is_i8 else self.k * self.dtype.size
        return copies * column * self.size("n")

    def formula(self) -> str:
        product = "a * b" if self.alpha == 1 else f"{self.alpha:g} * a * b"
        scaled = "c" if abs(self.beta) == 1 else f"{abs(self.beta):g} * c"
        old = f" {'-' if self.beta < 0 else '+'} {scaled}" if self.beta else ""
        total = product + old + (" + bias" if self.bias else "")
        return f"c = {self.activation}({total})" if self.activation else f"c = {total}"

    def mistakes(self) -> Iterator[Mistake]:
        yield from list(self._type_mistakes()) or overflow_mistakes(self.dtype, self.k, self.alpha)
        yield from self._runtime_mistakes()
        # The search for overlapping results is quick only for operands of a permitted size.
        too_large = [*super().mistakes()] or [*self._padding_mistakes()]
        yield from too_large or self._layout_mistakes()

    def _padding_mistakes(self) -> Iterator[Mistake]:
        if self.dtype is DType.I8 and (size := self.packed_b_bytes or 0) > MAX_OPERAND_BYTES:
            yield Mistake(
                f"expected at most {MAX_OPERAND_BYTES} bytes in the packed b, got {size}",
                "split the work into several calls",
                "packed_b",
            )

    def _runtime_keys(self) -> list[str]:
        return [key for key in ("m", "n", "batch") if getattr(self, key) == "runtime"]

    def _runtime_mistakes(self) -> Iterator[Mistake]:
        keys = self._runtime_keys()
        if len(keys) > 1:
            yield Mistake(
                f"expected one runtime size, got {' and '.join(keys)}",
                f"give {keys[-1]} a number",
                keys[-1],
            )
        if self.packed_b and "n" in keys:
            yield Mistake("packed_b needs a fixed n", "give n a number", "n")
        if self.packed_b and "batch" in keys and self.stride_b != 0:
            yield Mistake(
                "packed_b with a runtime batch needs one b for all products",
                "add stride_b: 0",
                "batch",
            )
        if "batch" in keys and self.with_count(2)._results_overlap():
            yield self._overlap_mistake()

    def _overlap_mistake(self) -> Mistake:
        return Mistake(
            f"expected results that do not overlap, but they do {self.stride_c} elements apart",
            "leave stride_c out to put them one after another",
            "stride_c",
        )

    def _layout_mistakes(self) -> Iterator[Mistake]:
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
            yield self._overlap_mistake()

    def _type_mistakes(self) -> Iterator[Mistake]:
        is_whole = not self.dtype.is_float
        if is_whole and self.activation not in (None, "relu"):
            yield Mistake(
                f"expected relu for {self.dtype}, got {self.activation}",
                "use dtype f32",
                "activation",
            )
        for key, value in (("alpha", self.alpha), ("beta", self.beta)):
            if is_whole and not (value.is_integer() and -(2**31) <= value < 2**31):
                yield Mistake(
                    f"expected a 32-bit whole number for {self.dtype}, got {value:g}",
                    "use dtype f32",
                    key,
                )
            if self.dtype is DType.F32 and value and not 1.2e-38 <= abs(value) <= 3.4e38:
                yield Mistake(
                    f"expected a number that f32 can hold, got {value:g}", "use dtype f64", key
                )

    def _shape(self, name: str) -> tuple[int, int]:
        m, n, k = self.shape_key
        return {"a": (m, k), "b": (k, n), "c": (m, n)}[name]

    def _rows_are_contiguous(self, name: str) -> bool:
        return (self.layout == "row") != {"a": self.trans_a, "b": self.trans_b, "c": False}[name]

    def _stored_shape(self, name: str) -> tuple[int, int]:
        """How many contiguous lines the matrix has, and how long they are."""
        rows, columns = self._shape(name)
        return (rows, columns) if self._rows_are_contiguous(name) else (columns, rows)

    def _geometry(self, name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The matrix's shape and strides, each as [batch, row, column]."""
        lines, length = self._stored_shape(name)
        leading = getattr(self, f"ld{name}") or length
        stride = getattr(self, f"stride_{name}")
        strides = (leading, 1) if self._rows_are_contiguous(name) else (1, leading)
        return (
            (self.size("batch"), *self._shape(name)),
            (lines * leading if stride is None else stride, *strides),
        )

    def _results_overlap(self) -> bool:
        """Results may interleave, side by side in one wider matrix, but not share an element."""
        lines, length = self._stored_shape("c")
        leading = self.ldc or length
        if self.stride_c is None:
            return False
        apart = 1  # The first result is compared with the one that comes so many later.
        while apart < self.size("batch"):
            line, column = divmod(apart * self.stride_c, leading)
            if line >= lines:
                return False
            if column < length or (line + 1 < lines and leading - column < length):
                return True
            if line + 1 == lines:
                return False
            # Skip ahead to the first result that reaches into the next line.
            apart = ((line + 1) * leading - length) // self.stride_c + 1
        return False
