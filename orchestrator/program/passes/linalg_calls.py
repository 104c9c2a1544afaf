"""Turns a factorisation or a substitution, and the views of its tensors, into a call's parts."""

from collections.abc import Sequence

from orchestrator.ir.linalg import Factorization, Substitution
from orchestrator.ir.strides import Access, Layout, Shape, merge_axes
from orchestrator.program.buffers import Address, View
from orchestrator.program.primitives import Factor, Substitute


def linalg_call(
    value: Factor | Substitute, views: Sequence[View]
) -> tuple[Factorization | Substitution, tuple[Address, ...]]:
    """`views` are those of its operands, and then its own."""
    size, columns = value.operands[0].shape[-1], value.shape[-1]
    work: Factorization | Substitution
    if isinstance(value, Factor):
        batch, accesses = _accesses(("a", "factor"), views)
        work = Factorization(value.method, batch, size, *accesses)
    else:
        t, b, x = views
        if value.is_transposed:
            *others, down, across = range(len(t.shape))
            t = t.transposed((*others, across, down))
        if value.is_upper:
            t, b, x = (_backwards(each, -2, size) for each in (t, b, x))
            t = _backwards(t, -1, size)
        views = t, b, x
        batch, accesses = _accesses(("t", "b", "x"), views)
        work = Substitution(batch, size, columns, value.diagonal, *accesses)
    return work, tuple(view.address for view in views)


def _backwards(view: View, axis: int, length: int) -> View:
    """Its first `length` rows or columns, from the last to the first."""
    return view.sliced_axis(axis, length - 1, length, step=-1)


def _accesses(names: Sequence[str], views: Sequence[View]) -> tuple[Shape, list[Access]]:
    batch = views[-1].shape[:-2]
    loops = merge_axes([Layout(v.shape[:-2], v.strides[:-2]).broadcast(batch) for v in views])
    return loops[0].shape, [
        Access(name, view.dtype, (*own.strides, *view.strides[-2:]))
        for name, view, own in zip(names, views, loops, strict=True)
    ]
