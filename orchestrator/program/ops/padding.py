"""Padding."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field

from orchestrator.fields import Mistake, one_of
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Indices, Op
from orchestrator.program.ops.indexing import take
from orchestrator.program.ops.layout import Movement
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

_Mode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


class Pad(Movement):
    """numpy.pad. In constant mode, a second arg is the number to pad with; the default is 0."""

    name = "pad"
    arity = (1, 2)

    pads: Indices = Field(
        description="The elements to add before each axis, and then those after each. "
        "A negative number takes elements away."
    )
    mode: Annotated[_Mode, one_of(*get_args(_Mode))] = Field(
        "constant", description="constant, edge, reflect, symmetric or wrap."
    )

    @property
    def widths(self) -> list[tuple[int, int]]:
        half = len(self.pads) // 2
        return list(zip(self.pads[:half], self.pads[half:], strict=True))

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        shape, *fill = shapes
        if len(self.pads) != 2 * len(shape):
            message = f"expected {2 * len(shape)} numbers, got {len(self.pads)}"
            raise Mistake(message, "list those before each axis, and then those after", "pads")
        if fill and (self.mode != "constant" or max(fill[0], default=1) > 1):
            message = "expected a second arg only in constant mode, and only of one number"
            raise Mistake(message, "write it like args: [x, -1]")
        pairs = list(zip(shape, self.widths, strict=True))
        if any(size + min(before, 0) + min(after, 0) < 1 for size, (before, after) in pairs):
            raise Mistake("expected some elements to be left", "take fewer away", "pads")
        return tuple(before + size + after for size, (before, after) in pairs)

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, widths = args[0], self.widths
        kept = (
            slice(max(-a, 0), size + min(b, 0))
            for size, (a, b) in zip(x.shape, widths, strict=True)
        )
        keys: Any = {"constant_values": args[1].reshape(())} if len(args) > 1 else {}
        return np.pad(x[tuple(kept)], np.maximum(widths, 0), self.mode, **keys) if widths else x

    def source_axes(self, shapes: Sequence[Shape], axis: int) -> list[int | None] | None:
        return None if any(self.widths[axis]) else [axis, None][: len(shapes)]

    def lower(self, args: Sequence[Value]) -> Value:
        x, fill, *_ = *args, primitives.constant(0, args[0].dtype, "0")
        if self.mode == "constant":
            return primitives.pad(x, self.widths, fill)
        x = primitives.pad(x, [(min(a, 0), min(b, 0)) for a, b in self.widths], fill)
        for axis, (before, after) in enumerate(self.widths):
            size = x.shape[axis]
            places = range(-max(before, 0), size + max(after, 0))
            x = take(x, [self._source(place, size) for place in places], axis)
        return x

    def _source(self, place: int, size: int) -> int:
        """The element that stands at this place, which may lie outside the axis."""
        if self.mode == "edge" or size == 1:
            return min(max(place, 0), size - 1)
        if self.mode == "wrap":
            return place % size
        repeats_edge = int(self.mode == "symmetric")
        period = 2 * (size - 1 + repeats_edge)
        return min(place % period, period - repeats_edge - place % period)


OPS: list[type[Op]] = [Pad]
