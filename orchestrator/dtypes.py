"""The table of element types."""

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
    I32 = "i32"
    U32 = "u32"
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
    DType.U32: _Row(Kind.UNSIGNED, 4, "uint32_t", "uint32"),
    DType.U64: _Row(Kind.UNSIGNED, 8, "uint64_t", "uint64"),
    DType.BOOL: _Row(Kind.BOOLEAN, 1, "bool", "bool"),
}

RECIPE_TYPES = (DType.F32, DType.F64, DType.I32)
"""The types that a recipe can name. The others occur only inside expressions."""
