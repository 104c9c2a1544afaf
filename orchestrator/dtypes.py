"""The table of element types."""

import math
from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Kind(Enum):
    FLOAT = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    BOOLEAN = auto()


class DType(StrEnum):
    F32 = "f32"
    F64 = "f64"
    I8 = "i8"
    U8 = "u8"
    I32 = "i32"
    U32 = "u32"
    I64 = "i64"
    U64 = "u64"
    BOOL = "bool"

    @property
    def kind(self) -> Kind:
        return _TABLE[self].kind

    @property
    def size(self) -> int:
        """In bytes."""
        return _TABLE[self].size

    @property
    def c_name(self) -> str:
        return _TABLE[self].c_name

    @property
    def numpy_name(self) -> str:
        return _TABLE[self].numpy_name

    @property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @property
    def limits(self) -> tuple[float, float]:
        """Its least and its greatest value, which for a float are infinite."""
        bits = 1 if self is DType.BOOL else 8 * self.size
        if self.is_float:
            return -math.inf, math.inf
        least = -(1 << bits - 1) if self.kind is Kind.SIGNED else 0
        return least, least + (1 << bits) - 1

    @property
    def in_memory(self) -> "DType":
        """What compiled code takes a tensor of this type for. A bool is a byte that is 0 or 1."""
        return DType.U8 if self is DType.BOOL else self

    @property
    def as_bits(self) -> "DType":
        """The unsigned type of the same size."""
        return next(t for t in DType if t.kind is Kind.UNSIGNED and t.size == self.size)


class _Row(NamedTuple):
    kind: Kind
    size: int
    c_name: str
    numpy_name: str


_TABLE = {
    DType.F32: _Row(Kind.FLOAT, 4, "float", "float32"),
    DType.F64: _Row(Kind.FLOAT, 8, "double", "float64"),
    DType.I32: _Row(Kind.SIGNED, 4, "int32_t", "int32"),
    DType.I8: _Row(Kind.SIGNED, 1, "int8_t", "int8"),
    DType.U8: _Row(Kind.UNSIGNED, 1, "uint8_t", "uint8"),
    DType.I64: _Row(Kind.SIGNED, 8, "int64_t", "int64"),
    DType.U32: _Row(Kind.UNSIGNED, 4, "uint32_t", "uint32"),
    DType.U64: _Row(Kind.UNSIGNED, 8, "uint64_t", "uint64"),
    DType.BOOL: _Row(Kind.BOOLEAN, 1, "bool", "bool"),
}

KERNEL_TYPES = (DType.F32, DType.F64, DType.I32)
"""Those in which kernels add up."""
FACTOR_TYPES = (*KERNEL_TYPES, DType.I8)
"""Those that `gemm` and `gemv` multiply."""
TENSOR_TYPES = (DType.F32, DType.F64, DType.I8, DType.U8, DType.I32, DType.I64, DType.BOOL)
"""Those of a program's tensors. The others occur only inside expressions."""
BY_NUMPY_NAME = {each.numpy_name: each for each in TENSOR_TYPES}


def spellings(dtypes: Iterable[DType]) -> dict[str, DType]:
    """numpy's and C's names for them, which a recipe may use too."""
    return {name: each for each in dtypes for name in (each.numpy_name, each.c_name)}


def spell_type(dtype: DType, shape: Iterable[int], time_axis: int | None = None) -> str:
    """Such as `f32[2, frames]`."""
    sizes = ("frames" if axis == time_axis else str(size) for axis, size in enumerate(shape))
    return f"{dtype}[{', '.join(sizes)}]"
