"""The scales and zero points of quantised tensors."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.fields import Mistake
from orchestrator.ir.strides import Shape
from orchestrator.program.importers.onnx.translations.view import Unsupported
from orchestrator.program.ops.base import resolve_axes
from orchestrator.reference.kernels import Array

LOWEST, HIGHEST = -128, 127
UNSIGNED_OFFSET = 128
"""A uint8 tensor is kept as i8, with its levels and its zero point lower by this."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A level q stands for (q - zero_point) * scale. Each array is one number if all its numbers
    are equal, and otherwise has the tensor's rank."""

    scale: Array
    """float64."""
    zero_point: Array
    """int64."""

    @classmethod
    def of(
        cls, shape: Shape, dtype: np.dtype[Any], scale: Array, zero_point: Array | None, axis: int
    ) -> "Grid":
        """For a tensor of levels that has this shape and type in the model."""
        check_level_type(dtype)
        if scale.dtype != np.float32:
            raise Unsupported(f"with a scale in {scale.dtype}")
        if not (is_valid := np.isfinite(scale) & (scale > 0)).all():
            message = f"expected scales that are finite and above 0, got {scale[~is_valid][0]}"
            raise Mistake(message, "quantise the model again")
        zeros = np.zeros((), np.int64) if zero_point is None else zero_point.astype(np.int64)
        offset = UNSIGNED_OFFSET if dtype == np.uint8 else 0
        return cls(_along(axis, shape, scale.astype(float)), _along(axis, shape, zeros - offset))

    @property
    def is_per_tensor(self) -> bool:
        return not (self.scale.ndim or self.zero_point.ndim)

    @property
    def reach(self) -> Array:
        """How far an i8 level may be from the zero point."""
        return np.asarray(np.maximum(HIGHEST - self.zero_point, self.zero_point - LOWEST))

    def transposed(self, axes: ArrayLike) -> "Grid":
        order = np.ravel(axes).tolist()
        return Grid(*(a.transpose(order) if a.ndim else a for a in (self.scale, self.zero_point)))

    def levels(self, x: ArrayLike) -> Array:
        """As QuantizeLinear rounds, in i8. NaN becomes the zero point."""
        with np.errstate(all="ignore"):
            steps = np.rint(np.asarray(x, np.float32) / self.scale.astype(np.float32))
        return np.asarray(np.clip(np.nan_to_num(steps) + self.zero_point, LOWEST, HIGHEST), np.int8)

    def values(self, levels: Array) -> Array:
        return np.asarray((levels - self.zero_point) * self.scale)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[tuple[Shape, bytes], ...]:
        return tuple((each.shape, each.tobytes()) for each in (self.scale, self.zero_point))


class Quantized(NamedTuple):
    levels: str
    """The name of an i8 tensor."""
    grid: Grid


class Goal(NamedTuple):
    """The levels that a QuantizeLinear asks for. A Relu or a Clip before it narrows their range."""

    grid: Grid
    low: int = LOWEST
    high: int = HIGHEST

    def levels(self, x: ArrayLike) -> Array:
        return np.asarray(np.clip(self.grid.levels(x), self.low, self.high))


def check_level_type(dtype: np.dtype[Any]) -> None:
    if dtype.name not in ("int8", "uint8", "int32"):
        raise Unsupported(f"in {dtype}: quantise to QInt8 or QUInt8")


def _along(axis: int, shape: Shape, numbers: Array) -> Array:
    if numbers.size == 1:
        return np.asarray(numbers).reshape(())
    (axis,) = resolve_axes([axis], shape, "axis")
    if numbers.shape != (shape[axis],):
        wanted = f"one scale and zero point, or {shape[axis]} for axis {axis} of {list(shape)}"
        raise Mistake(f"expected {wanted}, got {list(numbers.shape)}", "quantise the model again")
    return collapsed(numbers.reshape([-1 if each == axis else 1 for each in range(len(shape))]))


def collapsed(numbers: ArrayLike) -> Array:
    """One number, if all are equal."""
    array = np.asarray(numbers)
    return np.asarray(array.flat[0]) if (array == array.flat[0]).all() else array
