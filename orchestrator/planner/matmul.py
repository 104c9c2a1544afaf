"""Chooses a kernel's plan from its shape, the options and the target's facts."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.dtypes import DType
from orchestrator.ir.matmul import Product
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.lowering import lower, stack_batches
from orchestrator.options import Options
from orchestrator.planner import strategies
from orchestrator.planner.blocking import blocked
from orchestrator.planner.layouts import packed_layouts, packing_for
from orchestrator.planner.plan import Plan, Style
from orchestrator.planner.strategies import Candidate
from orchestrator.planner.tiling import Rules
from orchestrator.target.model import VectorFacts


def plan_kernel(spec: Gemm | Gemv, options: Options, facts: VectorFacts) -> Plan:
    return min(priced_plans(spec, options, facts), key=lambda priced: priced[0])[1]


def priced_plans(
    spec: Gemm | Gemv, options: Options, facts: VectorFacts
) -> Iterator[tuple[float, Plan]]:
    """Every plan that the options allow, with its cycles by the cost model."""
    product, parameters = lower(spec), tuple(operand.name for operand in spec.operands())
    rules = _rules(product, options, facts)
    if isinstance(spec, Gemm) and (options.gemm_tile_size or options.force_tiled_gemm):
        rules = _plain(rules, options)
    elif options.gemv_tiling_factor and 1 in (product.m, product.n):
        product, rules = _as_gemv(product, rules, options.gemv_tiling_factor)
    for cycles, tiled, strips, k_block, packs_b in _candidates(spec, product, options, rules):
        plan = Plan(parameters, tiled, strips, Style.of(options), k_block, packs_b)
        if spec.packed_b_bytes:
            plan = replace(plan, packing=packing_for(product, plan, rules.width))
        yield cycles, plan


def vector_width(dtype: DType, options: Options, facts: VectorFacts) -> int:
    if options.bit_exact and facts.flushes_subnormals and dtype.is_float:
        return 1
    width = facts.lanes(dtype)
    return min(width, options.max_vectorization_width or width)


def stack_limit(options: Options, facts: VectorFacts) -> int:
    given = options.max_stack_bytes
    return facts.default_stack_bytes if given is None else given


def _rules(product: Product, options: Options, facts: VectorFacts) -> Rules:
    width, least = vector_width(product.dtype, options, facts), options.min_vectorization_width
    return Rules(
        facts if Style.of(options).fuses else replace(facts, has_fma=False),
        width,
        stack_limit(options, facts),
        min_width=least and min(width, least),
        k_steps=options.k_tiling_factor,
        keeps_order=options.bit_exact,
    )


def _plain(rules: Rules, options: Options) -> Rules:
    if tile := options.gemm_tile_size:
        rules = replace(rules, rows=tile.rows, k_steps=tile.k_steps, vectors=tile.vectors)
    return replace(rules, keeps_order=True, keeps_axes=True, plain=True)


def _as_gemv(product: Product, rules: Rules, factor: int) -> tuple[Product, Rules]:
    """A tile has `factor` of the matrix's contiguous lines, be they rows or columns."""
    tall = product if product.n == 1 else product.transposed()
    rules = replace(rules, keeps_axes=True)
    if tall.a.k == 1:
        return tall, replace(rules, rows=factor)
    return tall.transposed(), replace(rules, k_steps=factor * (rules.k_steps or 1))


def _candidates(
    spec: Gemm | Gemv, product: Product, options: Options, rules: Rules
) -> Iterator[Candidate]:
    small = options.optimize_for_size
    for oriented in [product] if rules.keeps_axes or small else [product, product.transposed()]:
        layouts = packed_layouts(oriented, panels=not small) if spec.packed_b_bytes else [oriented]
        for laid in layouts:
            if small:
                yield strategies.compact(laid, rules)
            elif rules.plain:
                yield from strategies.outer_products(laid, rules)
            else:
                for strategy in _STRATEGIES:
                    yield from strategy(stack_batches(laid), rules)


_STRATEGIES = (strategies.outer_products, strategies.narrow, strategies.dot_products, blocked)
