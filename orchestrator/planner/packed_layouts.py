"""The layouts among which the planner chooses for a B that is packed before the call."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.ir.matmul import Groups, Matmul, Matrix
from orchestrator.ir.packing import Packing, Panels
from orchestrator.ir.strides import Layout, Shape
from orchestrator.planner.plan import MatmulPlan

SECOND_COPY_GAIN = 1.25
"""A constant is stored in a second layout only if that makes a product so many times as fast."""


def with_each_layout(matmul: Matmul, for_size: bool) -> Iterator[Matmul]:
    """In a transposed matmul, the packable matrix has become A."""
    a, b, k = matmul.a, matmul.b, matmul.k
    if a.is_shared or b.is_shared:
        yield replace(matmul, a=replace(a, is_packable=False), b=replace(b, is_packable=False))
        if for_size:
            return
    if a.is_packable:
        yield replace(matmul, a=_tight(matmul, a, matmul.m).with_strides(m=k, k=1))
    elif not b.is_packable:
        yield matmul
    elif not for_size:
        b = _tight(matmul, b, matmul.n)
        yield replace(matmul, b=replace(b.with_strides(n=k), in_panels=True))
        yield replace(matmul, b=b.with_strides(n=k, k=1))
    else:
        yield replace(matmul, b=_tight(matmul, b, matmul.n).with_strides(n=1, k=matmul.n))


def in_groups(matmul: Matmul, groups: Groups) -> Matmul:
    """With its packable B in panels of such groups."""
    depth = groups.column_bytes(matmul.k, matmul.run)
    b = _tight(matmul, matmul.b, matmul.n, depth).with_strides(n=depth)
    return replace(matmul, b=replace(b, in_panels=True, groups=groups))


def packing_for(original: Matmul, plan: MatmulPlan, width: int) -> Packing | None:
    """From the layout in which the packable matrix comes, to the one that the plan reads."""
    given, planned = _with_packable_b(original), _with_packable_b(plan.matmul)
    if not planned.b.is_packable:
        return None
    if given.k == 0:
        panels = []
    elif planned.b.in_panels:
        panels = [Panels(strip.columns.size, strip.columns.count or 0) for strip in plan.strips]
    else:
        panels = [Panels(given.n, 1)]
    # The batch loops are the original's, since the plan may have merged one into its rows.
    b, groups = planned.b, planned.b.groups
    target = _tight(given, given.b, given.n, b.n if groups else None).with_strides(n=b.n, k=b.k)
    target = replace(target, name="packed", dtype=b.dtype, in_panels=b.in_panels, groups=groups)
    run = given.run if groups else None
    return Packing(given.b, target, _copies(given, target), given.k, tuple(panels), width, run)


def _with_packable_b(matmul: Matmul) -> Matmul:
    return matmul.transposed() if matmul.a.is_packable else matmul


def _copies(matmul: Matmul, matrix: Matrix) -> Shape:
    """The sizes of the batch loops, with 1 for those in which the matrix stays the same."""
    return tuple(n if step else 1 for n, step in zip(matmul.batch, matrix.batch, strict=True))


def _tight(matmul: Matmul, matrix: Matrix, lines: int, depth: int | None = None) -> Matrix:
    """With batch strides that leave no gap between its copies. Each has so many `lines`, which by
    default are K deep."""
    *batch, _ = Layout.tight((*_copies(matmul, matrix), lines * (depth or matmul.k))).used_strides
    return replace(matrix, strides=(*batch, 0, 0, 0))


def price_with_copies(plan: MatmulPlan) -> float:
    """What plans are ranked by: their cycles, which count for more with a second copy of B."""
    b = _with_packable_b(plan.matmul).b
    return plan.cycles * (SECOND_COPY_GAIN if b.is_packable and b.is_shared else 1)
