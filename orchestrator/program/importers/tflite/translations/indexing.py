"""Operators that pick elements by their indices, or find those."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected
from orchestrator.program.importers.tflite.translations.view import AGAIN, OperatorView

_MASK_BITS = 32


def _cut(view: OperatorView, x: str, cuts: Sequence[slice]) -> str:
    """x[cuts], with a slice for each of the first axes."""
    shape = view.shape(x)
    ranges = [range(size)[each] for size, each in zip(shape, cuts, strict=False)]
    if not all(ranges):
        # No step has an empty result, but shape arithmetic has, and concatenation ignores it.
        return view.new_constant(
            np.zeros((*map(len, ranges), *shape[len(cuts) :]), view.numpy_type(x))
        )
    axes = [axis for axis, each in enumerate(ranges) if each != range(shape[axis])]
    if not axes:
        return x
    taken = [ranges[axis] for axis in axes]
    starts, steps = [each.start for each in taken], [each.step for each in taken]
    # Going backward to the first element, a range stops at -1, which a slice takes for the last.
    ends = [each.stop if each.stop >= 0 else -max(shape) - 1 for each in taken]
    return view.step("slice", x, starts=starts, ends=ends, steps=steps, axes=axes)


def _along(view: OperatorView, x: str, axis: int, start: int, end: int) -> str:
    return _cut(view, x, [*[slice(None)] * axis, slice(start, end)])


def _slice(view: OperatorView) -> str:
    shape = view.shape(x := view.input(0))
    starts, counts = view.integers(1, len(shape)), view.integers(2, len(shape))
    cuts = []
    for size, start, count in zip(shape, starts, counts, strict=True):
        cuts.append(slice(start, size if count == -1 else start + count))
        if not 0 <= start <= cuts[-1].stop <= size:
            message = f"expected a part of {list(shape)}, got {counts} elements from {starts}"
            raise Mistake(message, AGAIN)
    return _cut(view, x, cuts)


def _strided_slice(view: OperatorView) -> str:
    shape = view.shape(x := view.input(0))
    cuts: list[slice] = []
    sizes: list[int] = []
    for index in _subscripts(view, len(shape)):
        if index is None:
            sizes.append(1)
        elif isinstance(index, slice):
            sizes.append(len(range(shape[len(cuts)])[index]))
            cuts.append(index)
        else:
            if not -(size := shape[len(cuts)]) <= index < size:
                raise expected(f"an index into {size} elements", index, AGAIN)
            cuts.append(slice(index % size, index % size + 1))
    if 0 in sizes:
        return view.new_constant(np.zeros(sizes, view.numpy_type(x)))
    return view.reshape(_cut(view, x, cuts), *sizes)


def _subscripts(view: OperatorView, rank: int) -> Iterator[slice | int | None]:
    """As Python would write them, with the ellipsis spelt out."""
    begins = view.integers(1)
    ends, strides = (view.integers(position, len(begins)) for position in (2, 3))

    def has(mask: str, position: int) -> bool:
        return bool(view.options[f"{mask}_mask"] >> position & 1)

    positions = range(min(len(begins), _MASK_BITS))
    unnamed = rank - sum(not has("ellipsis", i) and not has("new_axis", i) for i in positions)
    if unnamed < 0 or 0 in strides or len(begins) > _MASK_BITS:
        raise expected(f"strides other than 0 for at most {rank} axes", tuple(strides), AGAIN)
    if sum(has("ellipsis", i) for i in positions) > 1:
        raise Mistake("expected one ellipsis at most", AGAIN)
    for i in positions:
        if has("ellipsis", i):
            yield from [slice(None)] * unnamed
            unnamed = 0
        elif has("new_axis", i):
            yield None
        elif has("shrink_axis", i):
            yield 0 if has("begin", i) else begins[i]
        else:
            end = ends[i] + (begins[i] if view.options["offset"] else 0)
            yield slice(
                None if has("begin", i) else begins[i], None if has("end", i) else end, strides[i]
            )
    yield from [slice(None)] * unnamed


def _reverse(view: OperatorView) -> str:
    rank = len(view.shape(x := view.input(0)))
    axes = {view.axis(axis, rank) for axis in view.integers(1)}
    return _cut(view, x, [slice(None, None, -1 if axis in axes else 1) for axis in range(rank)])


def _parts(view: OperatorView, x: str, axis: int, sizes: Sequence[int]) -> list[str]:
    if sum(sizes) != view.shape(x)[axis] or min(sizes) < 0:
        raise expected(f"parts of {view.shape(x)[axis]} elements in all", tuple(sizes), AGAIN)
    return [_along(view, x, axis, *ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _split(view: OperatorView) -> list[str]:
    shape, count = view.shape(x := view.input(1)), len(view.result_types)
    axis = view.axis(view.integer(0), len(shape))
    return _parts(view, x, axis, [shape[axis] // count] * count)


def _split_v(view: OperatorView) -> list[str]:
    shape, sizes = view.shape(x := view.input(0)), view.integers(1, len(view.result_types))
    axis = view.axis(view.integer(2), len(shape))
    rest = shape[axis] - sum(sizes) - 1
    return _parts(view, x, axis, [rest if size == -1 else size for size in sizes])


def _unpack(view: OperatorView) -> list[str]:
    shape = view.shape(x := view.input(0))
    axis = view.axis(view.options["axis"], len(shape))
    parts = _parts(view, x, axis, [1] * len(view.result_types))
    return [view.reshape(part, *shape[:axis], *shape[axis + 1 :]) for part in parts]


def _gather(view: OperatorView) -> str:
    table, indices = view.input(0), view.input(1)
    shape, wanted = view.shape(table), view.shape(indices)
    axis, shared = view.axis(view.options["axis"], len(shape)), view.options["batch_dims"]
    if not shared:
        return view.step("gather", table, indices, axis=axis)
    shared += len(wanted) if shared < 0 else 0
    if not 0 <= shared <= axis or shape[:shared] != wanted[:shared]:
        raise expected("batch_dims that the table and the indices share", shared, AGAIN)
    batch, rest = math.prod(shape[:shared]), shape[axis + 1 :]
    table = view.reshape(table, batch, -1, shape[axis], math.prod(rest))
    taken = view.step("take_along_axis", table, view.reshape(indices, batch, 1, -1, 1), axis=2)
    return view.reshape(taken, *shape[:axis], *wanted[shared:], *rest)


def _gather_nd(view: OperatorView) -> str:
    """One gather from the flattened axes. Each index counts as it does in a gather."""
    table, indices = view.input(0), view.cast(view.input(1), DType.I64)
    shape, depth = view.shape(table), (view.shape(indices) or (0,))[-1]
    if not 0 < depth <= len(shape):
        raise expected(f"indices for 1 to {len(shape)} axes", depth, AGAIN)
    sizes = np.array(shape[:depth], np.int64)
    strides = np.array([math.prod(shape[axis + 1 : depth]) for axis in range(depth)], np.int64)
    indices = view.step("clip", indices, view.new_constant(-sizes), view.new_constant(sizes - 1))
    indices = view.step("mod", indices, view.new_constant(sizes))
    offsets = view.step("mul", indices, view.new_constant(strides))
    places = view.step("reduce", offsets, fn="sum", axes=[-1])
    return view.step("gather", view.reshape(table, -1, *shape[depth:]), places)


def _one_hot(view: OperatorView) -> str:
    indices, on, off = view.input(0), view.input(2), view.input(3)
    depth, axis = view.integer(1), view.options["axis"]
    if view.numpy_type(indices).kind == "i":
        # The step would count a negative index from the end. Here it is out of range.
        indices = view.step("where", view.step("less", indices, 0), depth, indices)
    is_hot = view.step("one_hot", indices, depth=depth, axis=axis, dtype=DType.BOOL)
    return view.step("where", is_hot, view.reshape(on), view.reshape(off))


def _arg(op: str, view: OperatorView) -> str:
    return view.cast(view.step(op, view.input(0), axis=view.integer(1)), view.result_type)


TRANSLATIONS: dict[str, Callable[[OperatorView], str | list[str]]] = {
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "REVERSE_V2": _reverse,
    "SPLIT": _split,
    "SPLIT_V": _split_v,
    "UNPACK": _unpack,
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "EMBEDDING_LOOKUP": lambda view: view.step("gather", view.input(1), view.input(0)),
    "ONE_HOT": _one_hot,
    "ARG_MAX": partial(_arg, "argmax"),
    "ARG_MIN": partial(_arg, "argmin"),
}
