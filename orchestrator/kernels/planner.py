"""Chooses a kernel's plan from its shape, the options and the target's facts."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.dtypes import DType
from orchestrator.kernels import strategies
from orchestrator.kernels.blocking import blocked
from orchestrator.kernels.gemm import Gemm
from orchestrator.kernels.gemv import Gemv
from orchestrator.kernels.layouts import packed_layouts, packing_for
from orchestrator.kernels.lowering import lower, stack_batches
from orchestrator.kernels.plan import Plan, Style
from orchestrator.kernels.product import Product
from orchestrator.kernels.strategies import Candidate
from orchestrator.kernels.tiling import Rules
from orchestrator.options import Options
from orchestrator.target.model import VectorFacts


def plan_kernel(spec: Gemm | Gemv, options: Options, facts: VectorFacts) -> Plan:
    return min(priced_plans(spec, options, facts), key=lambda priced: priced[0])[1]


def priced_plans(
    spec: Gemm | Gemv, options: Options, facts: VectorFacts
) -> Iterator[tuple[float, Plan]]:
    """Every plan that the options allow, with its cycles by the cost model."""
    product, parameters = lower(spec), tuple(operand.name for operand in spec.operands())
    rules = _rules(spec, options, facts)
    for cycles, tiled, strips, k_block, packs_b in _candidates(spec, product, options, rules):
        plan = Plan(parameters, tiled, strips, Style.of(options), k_block, packs_b)
        if spec.packed_b_bytes:
            plan = replace(plan, packing=packing_for(product, plan, rules.width))
        yield cycles, plan


def vector_width(dtype: DType, options: Options, facts: VectorFacts) -> int:
    if options.bit_exact and facts.flushes_subnormals and dtype.is_float:
        return 1
    width = facts.lanes(dtype)
    width = min(width, options.max_vectorization_width or width)
    return max(width, options.min_vectorization_width or width)


def _rules(spec: Gemm | Gemv, options: Options, facts: VectorFacts) -> Rules:
    stack, width = options.max_stack_bytes, vector_width(spec.dtype, options, facts)
    rules = Rules(
        facts,
        width,
        stack_bytes=facts.default_stack_bytes if stack is None else stack,
        min_width=options.min_vectorization_width and min(width, options.min_vectorization_width),
        k_steps=options.k_tiling_factor,
        keeps_order=options.bit_exact,
    )
    if isinstance(spec, Gemv):
        factor = options.gemv_tiling_factor
        if factor and spec.layout == "col":
            return replace(rules, k_steps=factor * (rules.k_steps or 1), keeps_axes=True)
        return replace(rules, rows=factor, keeps_axes=bool(factor))
    if tile := options.gemm_tile_size:
        rules = replace(rules, rows=tile.rows, k_steps=tile.k_steps, vectors=tile.vectors)
    if tile or options.force_tiled_gemm:
        return replace(rules, keeps_order=True, keeps_axes=True, plain=True)
    return rules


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
