"""The type and sizes of a row-major product C = A·B, written as in `f32:64x8x8`."""

import re
from dataclasses import dataclass

from orchestrator.dtypes import DType
from orchestrator.kernels.gemm import Gemm


@dataclass(frozen=True)
class Shape:
    dtype: DType
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.dtype} {self.m}×{self.n}×{self.k}"

    @property
    def name(self) -> str:
        return f"{self.dtype}_{self.m}x{self.n}x{self.k}"

    @property
    def spec(self) -> Gemm:
        return Gemm.model_validate(self.keys)

    @property
    def keys(self) -> dict[str, object]:
        """The kernel as a recipe has it."""
        return {"op": "gemm", "dtype": str(self.dtype), "m": self.m, "n": self.n, "k": self.k}

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k


def shape(text: str) -> Shape:
    match = re.fullmatch(r"(f32|f64):([1-9]\d*)[x×]([1-9]\d*)[x×]([1-9]\d*)", text.lower())
    if not match:
        raise ValueError(text)
    return Shape(DType(match[1]), int(match[2]), int(match[3]), int(match[4]))


def shapes(*groups: str) -> tuple[Shape, ...]:
    """Each group is a list of shapes, separated by spaces."""
    return tuple(shape(text) for group in groups for text in group.split())
