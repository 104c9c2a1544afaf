"""The products that are measured: row-major C = A·B."""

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


def _shapes(*groups: str) -> tuple[Shape, ...]:
    return tuple(shape(text) for group in groups for text in group.split())


SMALL = _shapes(
    "f64:23x23x23 f64:6x4x9 f64:5x13x7 f64:3x24x36",  # CP2K
    "f64:9x56x56 f64:9x20x35 f64:9x10x20",  # SeisSol
    "f64:64x8x8 f64:10x10x10 f64:12x144x12",  # Nek5000
    "f64:4x4x4 f64:32x32x32",  # control
    "f32:25x5x5 f32:5x25x5",  # SPECFEM
    "f32:4x4x4 f32:64x3x3 f32:64x8x8 f32:16x16x16 f32:1x160x40",  # real-time audio
    "f32:64x64x64 f32:125x64x40 f32:1x128x640 f32:1x12x64 f32:128x1x128",  # small networks
)
LARGE = _shapes(
    "f32:256x256x256 f32:1024x1024x1024 f32:128x1536x384 f32:35x700x2048",
    "f64:300x300x300 f64:768x768x768",
)
