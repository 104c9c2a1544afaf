"""What convolutions and poolings share: a window that slides over [batch, channels, places...]."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from orchestrator.fields import Mistake, integer, listed, one_of
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, Sizes
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

Widths = Annotated[
    tuple[Annotated[int, integer(0, MAX_OPERAND_BYTES)], ...], BeforeValidator(listed)
]
_AutoPad = Literal["same_upper", "same_lower", "valid"]
_MOST_AXES = 3
_MOST_TAPS = 1 << 16


class Slide(NamedTuple):
    """The window's way along one axis."""

    size: int
    """Of the axis, without padding."""
    taps: int
    stride: int
    dilation: int
    before: int
    """The padding in front. If it is negative, the first elements are skipped."""
    places: int
    """How often the window stops, which is the size of the result."""

    @property
    def reach(self) -> int:
        """From a window's first element to its last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def after(self) -> int:
        """The padding that the last window needs. If it is negative, the last elements are left."""
        return (self.places - 1) * self.stride + self.reach - self.before - self.size

    def positions(self, tap: int) -> slice:
        """Where one tap stands in each window, counted from the start of the padding."""
        first = tap * self.dilation
        return slice(first, first + (self.places - 1) * self.stride + 1, self.stride)

    def counts_within(self, start: int, end: int) -> Array:
        """For each place, the number of taps that stand between these elements of the axis."""
        firsts = np.arange(self.places) * self.stride - self.before
        below_start, below_end = (
            np.clip(-((firsts - bound) // self.dilation), 0, self.taps) for bound in (start, end)
        )
        return np.asarray(below_end - below_start)

    def without_idle_taps(self) -> tuple[int, "Slide"]:
        """Drops the taps at either end that never get out of the padding. Also returns how many
        were dropped in front."""
        last_start = (self.places - 1) * self.stride - self.before
        first = min(max(-(last_start // self.dilation), 0), self.taps - 1)
        end = max(min((self.size + self.before - 1) // self.dilation + 1, self.taps), first + 1)
        return first, self._replace(taps=end - first, before=self.before - first * self.dilation)


class Windowed(Op):
    strides: Sizes | None = Field(None, description="The window's step on each axis. Default: 1.")
    dilations: Sizes | None = Field(None, description="The distance between its taps. Default: 1.")
    pads: Widths | None = Field(
        None, description="The padding before each axis, and then after each. Default: none."
    )
    auto_pad: (
        Annotated[_AutoPad, one_of(*get_args(_AutoPad), aliases={"same": "same_upper"})] | None
    ) = Field(
        None,
        description="In place of pads. same_upper and same_lower keep the size, but for the "
        "strides, and put an odd element at the end or the start. valid adds none.",
    )

    def per_axis(self, key: str, rank: int, default: int) -> Shape:
        """One number stands for all axes."""
        given, count = getattr(self, key) or (default,), rank * (2 if key == "pads" else 1)
        if len(given) not in (1, count):
            each = "the starts and then the ends" if key == "pads" else "one for each"
            message = f"expected {count} numbers, {each} of {rank} axes, got {len(given)}"
            raise Mistake(
                message, "the batch and the channels have none; one number stands for all", key
            )
        return tuple(given * (count // len(given)))

    def axes(self, shape: Shape, kernel: Shape) -> Iterator[Slide]:
        """A slide for each axis of places, which still lacks its padding and its places."""
        rank = len(shape) - 2
        if not 1 <= rank <= _MOST_AXES or len(kernel) != rank:
            message = (
                f"expected a batch, channels and 1 to {_MOST_AXES} axes that the window has too"
            )
            raise Mistake(message, "an image is [batch, channels, height, width]")
        if np.prod(kernel, dtype=float) > _MOST_TAPS:
            raise Mistake(
                f"expected a window of at most {_MOST_TAPS} taps", "use a matmul or a reduce"
            )
        if self.pads and self.auto_pad:
            raise Mistake("expected pads or auto_pad, but both are given", "remove one", "pads")
        strides, dilations = (self.per_axis(key, rank, 1) for key in ("strides", "dilations"))
        for each in zip(shape[2:], kernel, strides, dilations, strict=True):
            yield Slide(*each, before=0, places=0)

    def padding(self, axis: int, rank: int, for_same_size: int) -> tuple[int, int]:
        if self.auto_pad in (None, "valid"):
            pads = self.per_axis("pads", rank, 0)
            return pads[axis], pads[rank + axis]
        less, more = for_same_size // 2, for_same_size - for_same_size // 2
        return (less, more) if self.auto_pad == "same_upper" else (more, less)

    def slides(self, shape: Shape, kernel: Shape, rounds_up: bool = False) -> list[Slide]:
        slides = []
        for axis, slide in enumerate(self.axes(shape, kernel)):
            size, stride = slide.size, slide.stride
            for_same_size = max((size - 1) // stride * stride + slide.reach - size, 0)
            before, after = self.padding(axis, len(kernel), for_same_size)
            room = before + size + after - slide.reach
            places = room // stride + 1
            # A window that rounding up adds must start before the padding at the end does.
            if rounds_up and room % stride and places * stride < before + size:
                places += 1
            if places < 1:
                message = (
                    f"expected room for a window of {slide.reach}, got {before + size + after}"
                )
                raise Mistake(message, "the order is [batch, channels, places...]; or add pads")
            if before + size + after > MAX_OPERAND_BYTES // 8:
                raise Mistake("expected less padding than that", "check pads and dilations")
            slides.append(slide._replace(before=before, places=places))
        return slides


def windows_of(x: Value, slides: Sequence[Slide], fill: float) -> Value:
    """[batch, sizes..., channels] as [batch, places..., taps..., channels]."""
    rank, number = len(slides), primitives.constant(fill, x.dtype, str(fill))
    # Elements that no window reaches stay, so that whatever computes x can write it in place.
    widths = [(max(each.before, 0), max(each.after, 0)) for each in slides]
    x = primitives.pad(x, [(0, 0), *widths, (0, 0)], number)
    x = primitives.pad(x, [(0, 0), *((min(each.before, 0), 0) for each in slides), (0, 0)], number)
    moves = [(0, 0, 1), (2 * rank + 1, rank + 1, 1)]
    for axis, slide in enumerate(slides, 1):
        moves += [(axis, axis, slide.stride), (rank + axis, axis, slide.dilation)]
    shape = (x.shape[0], *(s.places for s in slides), *(s.taps for s in slides), x.shape[-1])
    overlaps = any(each.taps > 1 for each in slides)
    return (primitives.Windows if overlaps else primitives.Restride)(
        x.dtype, shape, (x,), tuple(moves)
    )
