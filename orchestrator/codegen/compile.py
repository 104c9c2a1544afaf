"""A build's kernels as one object."""

from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

from orchestrator.codegen import llvm
from orchestrator.codegen.body import Body, index_type
from orchestrator.codegen.gemm import emit_product
from orchestrator.codegen.lookup import emit_lookup
from orchestrator.codegen.packing import emit_packing
from orchestrator.codegen.vectors import Vectors
from orchestrator.kernels.plan import Plan
from orchestrator.kernels.planner import plan_kernel
from orchestrator.kernels.spec import Kernel, Lookup
from orchestrator.target.model import Target


@dataclass(frozen=True)
class Compiled:
    ir: str
    object_code: bytes
    plans: dict[str, Plan]
    """By symbol."""


def compile_library(
    kernels: Sequence[Kernel], lookups: Sequence[Lookup], target: Target
) -> Compiled:
    plans = {k.symbol: plan_kernel(k.spec, k.options, target.facts) for k in kernels}
    return compile_plans(plans, lookups, target)


def compile_plans(plans: dict[str, Plan], lookups: Sequence[Lookup], target: Target) -> Compiled:
    module = llvm.new_module(target)
    first_symbols: dict[Plan, str] = {}
    for symbol, plan in plans.items():
        first = first_symbols.setdefault(plan, symbol)
        emitters = {"": emit_kernel} | ({"_pack_b": _emit_pack_function} if plan.packing else {})
        for suffix, emit in emitters.items():
            if first == symbol:
                emit(module, symbol + suffix, plan, target)
            else:
                llvm.Alias(symbol + suffix, module.get_global(first + suffix))
    for lookup in lookups:
        by_shape = {k.spec.shape_key: module.get_global(k.symbol) for k in lookup.kernels}
        emit_lookup(module, lookup.symbol, index_type(target), by_shape)
    source = str(module)
    return Compiled(source, llvm.emit_object(source, target), plans)


def emit_kernel(module: ir.Module, symbol: str, plan: Plan, target: Target) -> ir.Function:
    style = plan.style
    body = Body(module, symbol, target, plan.parameters, plan.takes_count, style.small)
    vectors = Vectors(body.flow, plan.product.dtype, target.facts, style.fuses, style.fast_math)
    emit_product(vectors, {m: body.arguments[m.parameter] for m in plan.product.matrices}, plan)
    return body.close()


def _emit_pack_function(module: ir.Module, symbol: str, plan: Plan, target: Target) -> ir.Function:
    assert plan.packing
    body = Body(module, symbol, target, ("b", "packed"), False, plan.style.small)
    vectors = Vectors(body.flow, plan.product.dtype, target.facts, False, False)
    ends = (plan.packing.source, plan.packing.target)
    emit_packing(vectors, {m: body.arguments[m.parameter] for m in ends}, plan.packing)
    return body.close()
