"""Operators that rearrange, join or pad tensors, and those that make one from a shape."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView
from orchestrator.program.ops.base import broadcast


def _reshape(view: OperatorView) -> str:
    if view.optional(1) and len(view.shape(view.input(1))) == 1:
        return view.reshape(view.input(0), *view.integers(1))
    # Old converters write the shape as an option, and [0] for a scalar.
    shape = view.options["new_shape"] or ()
    return view.reshape(view.input(0), *(() if shape == (0,) else shape))


def _squeeze(view: OperatorView) -> str:
    shape = view.shape(x := view.input(0))
    axes = {view.axis(axis, len(shape)) for axis in view.options["squeeze_dims"] or ()}
    axes = axes or {axis for axis, size in enumerate(shape) if size == 1}
    return view.reshape(x, *(size for axis, size in enumerate(shape) if axis not in axes))


def _with_axis(view: OperatorView, x: str, axis: int) -> str:
    shape = view.shape(x)
    axis = view.axis(axis, len(shape) + 1)
    return view.reshape(x, *shape[:axis], 1, *shape[axis:])


def _concatenation(view: OperatorView) -> str:
    parts = [each for each in view.every_input() if 0 not in view.shape(each)]
    return view.step("concat", *parts, axis=view.options["axis"]) if parts else view.input(0)


def _pack(view: OperatorView) -> str:
    axis = view.options["axis"]
    return view.step("concat", *(_with_axis(view, x, axis) for x in view.every_input()), axis=axis)


def _widths(view: OperatorView, position: int, count: int) -> tuple[list[int], list[int]]:
    """The elements before each of `count` axes, and those after."""
    pairs = view.integers(position, 2 * count)
    if min(pairs, default=0) < 0:
        raise expected("widths that are not negative", tuple(pairs), AGAIN)
    return pairs[::2], pairs[1::2]


def pad(view: OperatorView, mode: str = "constant", zero: int = 0) -> str:
    shape = view.shape(x := view.input(0))
    before, after = _widths(view, 1, len(shape))
    if mode != "constant" and any(
        max(a, b) > n for a, b, n in zip(before, after, shape, strict=True)
    ):
        raise expected(f"widths that fit into {list(shape)}", (*before, *after), AGAIN)
    fill: Sequence[str | int] = view.optional(2) or [zero] * bool(zero)
    return view.step("pad", x, *fill, pads=before + after, mode=mode) if any(before + after) else x


def _block_size(view: OperatorView) -> int:
    if (block := int(view.options["block_size"])) < 1:
        raise expected("a block_size above 0", block, AGAIN)
    return block


def _space_to_depth(view: OperatorView) -> str:
    batch, height, width, _ = view.shape(x := view.input(0, rank=4))
    block = _block_size(view)
    rows, columns = _blocks((height, width), (block, block))
    blocks = view.transpose(view.reshape(x, batch, rows, block, columns, -1), 0, 1, 3, 2, 4)
    return view.reshape(blocks, batch, rows, columns, -1)


def _depth_to_space(view: OperatorView) -> str:
    batch, rows, columns, _ = view.shape(x := view.input(0, rank=4))
    block = _block_size(view)
    blocks = view.transpose(view.reshape(x, batch, rows, columns, block, -1), 0, 1, 3, 2, 4)
    return view.reshape(blocks, batch, rows * block, columns * block, -1)


def _blocks(sizes: Sequence[int], block: Sequence[int]) -> list[int]:
    if any(size % each for size, each in zip(sizes, block, strict=True)):
        raise Mistake(f"expected whole blocks of {list(block)} in {list(sizes)}", AGAIN)
    return [size // each for size, each in zip(sizes, block, strict=True)]


def _block_shape(view: OperatorView) -> list[int]:
    """For all axes but the batch and the channels."""
    block = view.integers(1, len(view.shape(view.input(0))) - 2)
    if min(block, default=0) < 1:
        raise expected("a block of sizes above 0", tuple(block), AGAIN)
    return block


def space_to_batch(view: OperatorView, zero: int = 0) -> str:
    rank = len(block := _block_shape(view))
    before, after = _widths(view, 2, rank)
    x = view.step("pad", view.input(0), zero, pads=[0, *before, 0, 0, *after, 0])
    batch, *sizes, channels = view.shape(x)
    counts = _blocks(sizes, block)
    x = view.reshape(x, batch, *(n for pair in zip(counts, block, strict=True) for n in pair), -1)
    x = view.transpose(x, *range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2))
    return view.reshape(x, -1, *counts, channels)


def _batch_to_space(view: OperatorView) -> str:
    rank = len(block := _block_shape(view))
    before, after = _widths(view, 2, rank)
    _, *counts, channels = view.shape(x := view.input(0))
    x = view.reshape(x, *block, -1, *counts, channels)
    pairs = (each for axis in range(rank) for each in (rank + 1 + axis, axis))
    x = view.transpose(x, rank, *pairs, 2 * rank + 1)
    x = view.reshape(x, -1, *map(math.prod, zip(counts, block, strict=True)), channels)
    return view.step("pad", x, pads=[-each for each in (0, *before, 0, 0, *after, 0)])


def _broadcast(view: OperatorView, x: str, shape: Sequence[int]) -> str:
    return view.step("broadcast_to", x, shape=shape) if shape else view.reshape(x)


def _constant(view: OperatorView, value: int | Sequence[int]) -> str:
    return view.new_constant(np.array(value, np.int64).astype(view.result_type.numpy_name))


def _broadcast_args(view: OperatorView) -> str:
    a, b = (tuple(view.integers(position)) for position in (0, 1))
    if min(a + b, default=1) < 1:
        raise expected("sizes above 0", (a, b), AGAIN)
    return _constant(view, broadcast([a, b]))


def _range(view: OperatorView) -> str:
    if any(view.constant(position).size != 1 for position in range(3)):
        raise Mistake("expected one number each for the start, the limit and the delta", AGAIN)
    start, limit, delta = (view.constant(position).reshape(()) for position in range(3))
    # In the tensors' own type, whose rounding decides the count in LiteRT.
    with np.errstate(all="ignore"):
        count = np.ceil(
            np.divide(np.subtract(limit, start, dtype=np.result_type(start, 1.0)), delta)
        )
    if not 0 <= count < math.inf:
        raise Mistake(f"expected steps of {delta} to lead from {start} to {limit}", AGAIN)
    view.builder.budget.spend(int(count) * start.itemsize)
    steps = view.new_constant(np.arange(int(count)).astype(start.dtype))
    if not count:
        return steps
    return view.step("add", view.step("mul", steps, view.input(2)), view.input(0))


TRANSLATIONS: dict[str, Callable[[OperatorView], str]] = {
    "RESHAPE": _reshape,
    "SQUEEZE": _squeeze,
    "EXPAND_DIMS": lambda view: _with_axis(view, view.input(0), view.integer(1)),
    "TRANSPOSE": lambda view: view.transpose(view.input(0), *view.integers(1)),
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "TILE": lambda view: view.step("tile", view.input(0), repeats=view.integers(1)),
    "BROADCAST_TO": lambda view: _broadcast(view, view.input(0), view.integers(1)),
    "PAD": pad,
    "PADV2": pad,
    "MIRROR_PAD": lambda view: pad(view, "symmetric" if view.options["mode"] else "reflect"),
    "SPACE_TO_DEPTH": _space_to_depth,
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_BATCH_ND": space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SHAPE": lambda view: _constant(view, view.shape(view.input(0))),
    "RANK": lambda view: _constant(view, len(view.shape(view.input(0)))),
    "BROADCAST_ARGS": _broadcast_args,
    "FILL": lambda view: _broadcast(view, view.input(1, rank=0), view.integers(0)),
    "ZEROS_LIKE": lambda view: _broadcast(view, _constant(view, 0), view.shape(view.input(0))),
    "RANGE": _range,
}
