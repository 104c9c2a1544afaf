"""The element types."""

from enum import StrEnum


class DType(StrEnum):
    F32 = "f32"
    F64 = "f64"
    I32 = "i32"

    @property
    def size(self) -> int:
        return 8 if self is DType.F64 else 4

    @property
    def is_float(self) -> bool:
        return self is not DType.I32

    @property
    def c_name(self) -> str:
        return {"f32": "float", "f64": "double", "i32": "int32_t"}[self]

    @property
    def numpy_name(self) -> str:
        return {"f32": "float32", "f64": "float64", "i32": "int32"}[self]
