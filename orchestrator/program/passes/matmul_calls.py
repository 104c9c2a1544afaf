"""Turns a product's group, and the views of its tensors, into the loops and strides of a Matmul."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Expr
from orchestrator.ir.matmul import Addend, Epilogue, Matmul, Matrix, Tap, Window
from orchestrator.ir.scalar_function import ScalarFunction
from orchestrator.ir.sparsity import Sparsity
from orchestrator.ir.strides import Layout, merge_axes
from orchestrator.program.buffers import Buffer, View, Weights
from orchestrator.program.passes.epilogue_fusion import MatmulGroup
from orchestrator.program.primitives import Constant, Convolution, Dot

_Strides = dict[str, tuple[int, ...]]
"""For each view, along the result's axes and then along K."""


def matmul_of(
    group: MatmulGroup, views: Mapping[str, View], epilogue: Expr, inputs: Sequence[str]
) -> Matmul:
    """`views` has a and b, and in one shape c, any bias, and the epilogue's `inputs`."""
    *leading, n = views["c"].shape
    k, window = views["b"].shape[-2], None
    strides = {name: (*view.strides, 0) for name, view in views.items()}
    if isinstance(group.dot, Convolution):
        factors, window = _convolution_strides(views)
        strides |= factors
        # The axes along which the weights stay the same come last, where they can be the rows.
        order = sorted(range(len(leading)), key=lambda axis: strides["b"][axis] == 0)
    else:
        strides |= _product_strides(views)
        order = list(range(len(leading)))

    # Products that share B merge into one taller product, if their rows follow each other evenly.
    rows = [Layout(tuple(leading), each[:-2]).transposed(order) for each in strides.values()]
    merged = dict(zip(views, rows if group.dot.is_symmetric else merge_axes(rows), strict=True))
    if not merged["b"].shape or merged["b"].strides[-1] != 0:
        # M was 1, so merging dropped it, and no batch axis can take its place.
        merged = {name: Layout((*e.shape, 1), (*e.strides, 0)) for name, e in merged.items()}
    matrices = {
        name: Matrix(name, view.dtype, (*merged[name].strides, *strides[name][-2:]))
        for name, view in views.items()
    }
    *batch, m = merged["c"].shape
    others = tuple(matrices[name] for name in inputs)
    return Matmul(
        tuple(batch),
        m,
        n,
        k,
        a=replace(matrices["a"], window=window),
        b=_with_facts_of(views["b"].address.buffer, matrices["b"]),
        c=matrices["c"],
        accumulator=group.dot.dtype,
        alpha=group.alpha,
        addends=(Addend(1.0, matrices["bias"], may_be_c=False),) if group.bias else (),
        epilogue=Epilogue(ScalarFunction.of(epilogue), others) if group.epilogue else None,
        is_symmetric=group.dot.is_symmetric,
        sparsity=_sparsity(group.dot, m, matrices),
    )


def _with_facts_of(buffer: Buffer, b: Matrix) -> Matrix:
    if not isinstance(buffer, Weights):
        return b
    is_narrow = b.dtype is DType.I8 and bool(buffer.array.min() > -128)
    return replace(b, is_packable=True, has_narrow_range=is_narrow)


def _sparsity(dot: Dot, m: int, matrices: Mapping[str, Matrix]) -> Sparsity | None:
    """Of a constant factor that is the same for the whole batch."""
    for name, factor in zip("ab", dot.operands, strict=True):
        if dot.may_skip_zeros and isinstance(factor, Constant) and not any(matrices[name].batch):
            rows = factor.array.reshape(-1, factor.shape[-1])
            if name == "b" or len(rows) == m:
                return Sparsity.of(name, rows if name == "a" else rows.T)
    return None


def _product_strides(views: Mapping[str, View]) -> _Strides:
    (*batch, m, n), k = views["c"].shape, views["a"].shape[-1]
    *of_a, along_m, a_along_k = views["a"].broadcast((*batch, m, k)).strides
    *of_b, b_along_k, along_n = views["b"].broadcast((*batch, k, n)).strides
    return {"a": (*of_a, along_m, 0, a_along_k), "b": (*of_b, 0, along_n, b_along_k)}


def _convolution_strides(views: Mapping[str, View]) -> tuple[_Strides, Window | None]:
    """A filter of one tap needs no window: it is a plain product."""
    a, rank = views["a"], len(views["c"].shape)
    (terms,) = merge_axes([Layout(a.shape[rank:], a.strides[rank:])])
    *taps, run = [*map(Tap, terms.shape, terms.strides)] or [Tap(1, 0)]
    *of_b, along_k, along_n = views["b"].strides
    is_plain = prod(a.shape[rank:-1]) == a.shape[rank - 1] == 1
    strides = {"a": (*a.strides[:rank], run.stride), "b": (*of_b, along_n, along_k)}
    return strides, None if is_plain else Window(tuple(taps), run.length)
