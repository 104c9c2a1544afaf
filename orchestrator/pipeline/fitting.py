"""Holds the planner to its promise that an inner loop does not spill.

The cost model counts registers, but LLVM allocates them. Where the object shows that it needed
more, the kernel is planned again as if the target had fewer.
"""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.binary.inspect import ObjectFacts, inspect_object
from orchestrator.codegen.compile import compile_plans
from orchestrator.kernels.plan import Plan
from orchestrator.kernels.planner import plan_kernel
from orchestrator.kernels.spec import Kernel
from orchestrator.target.model import Target

_SHARES_OF_THE_REGISTERS = (0.9, 0.8, 0.65, 0.5, 0.35, 0.2)


def plan_all(kernels: Sequence[Kernel], target: Target) -> dict[str, Plan]:
    return {k.symbol: plan_kernel(k.spec, k.options, target.facts) for k in kernels}


def refit(
    kernels: Sequence[Kernel], plans: dict[str, Plan], measured: ObjectFacts, target: Target
) -> dict[str, Plan]:
    """Better plans, for the kernels that need and have one."""
    better = {}
    spilling = [k for k in kernels if measured.functions[k.symbol].inner_loop_spills]
    tried = {k.symbol: {plans[k.symbol]} for k in spilling}
    for share in _SHARES_OF_THE_REGISTERS:
        retried = plan_all(spilling, _with_fewer_registers(target, share))
        fresh = {symbol: plan for symbol, plan in retried.items() if plan not in tried[symbol]}
        if not fresh:
            continue
        code = compile_plans(fresh, (), target).object_code
        functions = inspect_object(code, target.architecture).functions
        for symbol, plan in fresh.items():
            tried[symbol].add(plan)
            if not functions[symbol].inner_loop_spills:
                better[symbol] = plan
        spilling = [k for k in spilling if k.symbol not in better]
    return better


def _with_fewer_registers(target: Target, share: float) -> Target:
    facts = replace(
        target.facts,
        register_count=int(target.facts.register_count * share),
        scalar_register_count=int(target.facts.scalar_register_count * share),
    )
    return replace(target, facts=facts)
