"""The calls that a program consists of, each made from the views that it works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Formula
from orchestrator.ir.loop_nest import Loop, Nest, loops_over, merged
from orchestrator.kernels.gemm import Gemm
from orchestrator.program.buffers import Buffer, View
from orchestrator.program.graph import Shape
from orchestrator.program.passes.fusion import FusedProduct
from orchestrator.program.weights import Blob


class Place(NamedTuple):
    buffer: Buffer
    offset: int
    """In elements."""


@dataclass(frozen=True)
class Call:
    work: Gemm | Nest
    places: tuple[Place, ...]
    """Its pointer arguments; the result is last."""
    step: int | None
    """The index of the step under which it is counted."""
    loops: tuple[Loop, ...] = ()
    """Around the call, for batch axes that are more than the one that a kernel has."""


def nest_call(
    dtype: DType,
    formula: Formula,
    fn: str | None,
    views: Sequence[View],
    shape: Shape,
    step: int | None,
) -> Call:
    loops = loops_over(shape or (1,), [view.broadcast(shape or (1,)).strides for view in views])
    return Call(Nest.of(dtype, loops, formula, fn), _places(views), step)


def suits_gemm(view: View) -> bool:
    """As a or b: one of its last two axes is contiguous, and no axis runs backwards."""
    return min(view.strides) >= 0 and min(view.strides[-2:]) <= 1


def gemm_call(
    product: FusedProduct, a: View, b: View, bias: View | None, c: View, step: int
) -> Call:
    """`a` and `b` suit a gemm, and the rows of `c` and `bias` are contiguous."""
    (*batch, m, n), k = c.shape, a.shape[-1]
    a, b = a.broadcast((*batch, m, k)), b.broadcast((*batch, k, n))
    strides = [a.strides[:-1], (*b.strides[:-2], 0), *[(0,) * len(c.shape)] * bool(bias)]
    *others, last = loops_over((*batch, m), [*strides, c.strides[:-1]])
    stacked = merged([*others, last])
    # Products that share b are one taller product, if their rows follow each other evenly.
    if stacked and stacked[-1].strides[1] == 0 and (a.strides[-1] <= 1 or last.size > 1):
        *others, last = stacked
    *outer, products = merged(others) or [Loop(1, last.strides)]
    trans_a, trans_b = a.strides[-1] > 1, b.strides[-1] > 1
    spec = Gemm.model_construct(
        dtype=product.members[0].dtype,
        m=last.size,
        n=n,
        k=k,
        trans_a=trans_a,
        trans_b=trans_b,
        lda=(a.strides[-1] if trans_a else last.strides[0]) or None,
        ldb=b.strides[-1 if trans_b else -2] or None,
        ldc=last.strides[-1] or None,
        batch=products.size,
        stride_a=products.strides[0],
        stride_b=products.strides[1],
        stride_c=products.strides[-1],
        alpha=product.alpha,
        bias=bool(bias),
        activation=product.activation,
        packed_b=isinstance(b.buffer, Blob) and not any(loop.strides[1] for loop in outer),
    )
    return Call(spec, _places([a, b, *([bias] if bias else []), c]), step, tuple(outer))


def _places(views: Sequence[View]) -> tuple[Place, ...]:
    return tuple(Place(view.buffer, view.offset) for view in views)
