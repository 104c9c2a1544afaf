"""What an operator's definition is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.program.importers.tflite.network import Options
from orchestrator.reference.kernels import Array

BOUNDS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


@dataclass(frozen=True)
class Call:
    args: Sequence[Array | None]
    """Floats are float64. None is an input that is left out."""
    options: Options
    result_types: Sequence[str]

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

    def with_bias(self, y: Array, position: int) -> Array:
        return y + self[position].ravel() if self.has(position) else y

    def activated(self, y: Array) -> Array:
        kind = self.options.get("fused_activation_function", "NONE")
        return y if kind == "NONE" else np.clip(y, *BOUNDS[kind])
