"""What an operator's definition is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.program.importers.tflite.network import Options, Scales
from orchestrator.reference.kernels import Array

BOUNDS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


@dataclass(frozen=True)
class Call:
    args: Sequence[Array | None]
    """Floats are float64. None is an input that is left out."""
    options: Options
    result_types: Sequence[str]
    quantizations: Sequence[Scales | None] = ()
    """Those of the args, and at -1 that of the result."""

    def __getitem__(self, position: int) -> Array:
        if (arg := self.args[position]) is None:
            raise IndexError(f"it has no input {position}")
        return arg

    @property
    def arrays(self) -> list[Array]:
        return [arg for arg in self.args if arg is not None]

    def has(self, position: int) -> bool:
        return position < len(self.args) and self.args[position] is not None

    def integers(self, position: int) -> tuple[int, ...]:
        return tuple(map(int, self[position].flat))

    def integer(self, position: int) -> int:
        return int(self[position].item())

    def _quantization(self, position: int) -> Scales:
        if (found := self.quantizations[position]) is None:
            raise LookupError("a tensor has no scale")
        return found

    def scale(self, position: int) -> Array:
        """In float32: one number, or a vector with one for each channel."""
        return self._quantization(position).scales.squeeze()

    def wide_scale(self, position: int) -> Array:
        return self.scale(position).astype(np.float64)

    def zero_point(self, position: int) -> int:
        return int(next(iter(self._quantization(position).zero_points), 0))

    def dequantized(self, position: int) -> Array:
        """Exact, in float64."""
        x, scale = self[position], self.wide_scale(position)
        if scale.ndim:
            others = np.delete(range(x.ndim), self._quantization(position).axis)
            scale = np.expand_dims(scale, others.tolist())
        return np.asarray((x.astype(np.float64) - self.zero_point(position)) * scale)

    def with_args(self, args: Mapping[int, Array]) -> "Call":
        return replace(self, args=[args.get(i, each) for i, each in enumerate(self.args)])

    def with_bias(self, y: Array, position: int) -> Array:
        return y + self[position].ravel() if self.has(position) else y

    def activated(self, y: Array) -> Array:
        kind = self.options.get("fused_activation_function", "NONE")
        return y if kind == "NONE" else np.clip(y, *BOUNDS[kind])
