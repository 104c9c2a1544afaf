"""The orders in which a packed b may lie. None has padding, so its size suits every target."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.ir.matmul import Matrix, Product
from orchestrator.planner.plan import Packing, Plan, Span


def packed_layouts(product: Product, panels: bool) -> Iterator[Product]:
    """The user's b is the product's A where the product is transposed."""
    n, k = product.n, product.k
    if product.a.parameter == "b":
        batch = product.m * k if product.a.batch else 0
        yield replace(product, a=Matrix("b", m=k, k=1, batch=batch))
        return
    batch = n * k if product.b.batch else 0
    if panels:
        yield replace(product, b=Matrix("b", n=k, batch=batch, in_panels=True))
        yield replace(product, b=Matrix("b", n=k, k=1, batch=batch))
    else:
        yield replace(product, b=Matrix("b", n=1, k=n, batch=batch))


def packing_for(unpacked: Product, plan: Plan, width: int) -> Packing:
    given, laid = (p if p.b.parameter == "b" else p.transposed() for p in (unpacked, plan.product))
    panels = [Span(given.n, 1)]
    if laid.b.in_panels:
        panels = [Span(s.panel_width, (s.columns.count or 0) * s.panels) for s in plan.strips]
    target = laid.b._replace(parameter="packed")
    copies = given.batch if target.batch else 1
    if given.k == 0:
        panels = []
    return Packing(
        given.b, target, given.k, copies, tuple(panels), 1 if plan.style.small else width
    )
