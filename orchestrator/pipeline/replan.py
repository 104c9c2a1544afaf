"""Plans again whatever the compiled code shows to be at fault.

The planner counts registers, but LLVM allocates them. If a function spills in an inner loop, or
takes more stack than it may, it is planned again as if the target had fewer registers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from orchestrator.binary.inspect import ObjectFacts, inspect_for
from orchestrator.codegen.compile import Plans, compile_plans
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.routine import Routine
from orchestrator.planner import Plan, instruction_count, plan_routine
from orchestrator.planner.constraints import stack_limit
from orchestrator.target.model import CpuFacts, Target


class _Fallback(NamedTuple):
    share_of_registers: float
    k_steps: int | None
    """Less unrolling, since a long iteration may also need too many addresses."""


_FALLBACKS = (
    _Fallback(0.9, None),
    _Fallback(0.8, None),
    _Fallback(0.8, 4),
    _Fallback(0.6, 2),
    _Fallback(0.5, 1),
    _Fallback(0.3, 1),
)


def replan(
    routines: Sequence[Routine], plans: Plans, measured: ObjectFacts, target: Target
) -> Plans:
    """Better plans for the routines that need one, where there is one."""
    better = {}
    faulty = [each for each in routines if is_faulty(each, measured, target)]
    tried = {each.symbol: {plans[each.symbol]} for each in faulty}
    least_stack = {each.symbol: measured.functions[each.symbol].stack_bytes for each in faulty}
    for fallback in _FALLBACKS:
        retried = {each.symbol: _plan_with(fallback, each, target.facts) for each in faulty}
        untried = {symbol: plan for symbol, plan in retried.items() if plan not in tried[symbol]}
        if not untried:
            continue
        measured = inspect_for(target, compile_plans(untried, target))
        for routine in [each for each in faulty if each.symbol in untried]:
            symbol, limit = routine.symbol, stack_limit(routine.options, target.facts)
            tried[symbol].add(untried[symbol])
            stack = measured.functions[symbol].stack_bytes
            if not is_faulty(routine, measured, target):
                better[symbol] = untried[symbol]
                faulty.remove(routine)
            elif stack < least_stack[symbol] and least_stack[symbol] > limit:
                # Still at fault, but closer to the stack's limit, which counts for more.
                better[symbol], least_stack[symbol] = untried[symbol], stack
    return better


def fallback_plans(routine: Routine, facts: CpuFacts) -> Iterator[Plan]:
    """All that `replan` may choose."""
    return (_plan_with(each, routine, facts) for each in _FALLBACKS)


def is_faulty(routine: Routine, measured: ObjectFacts, target: Target) -> bool:
    function = measured.functions[routine.symbol]
    is_too_deep = function.stack_bytes > stack_limit(routine.options, target.facts)
    work = routine.computation
    spills_on_purpose = isinstance(work, Matmul) and instruction_count.applies(work, target.facts)
    return is_too_deep or (bool(function.inner_loop_spills) and not spills_on_purpose)


def _plan_with(fallback: _Fallback, routine: Routine, facts: CpuFacts) -> Plan:
    k_steps = routine.options.k_tiling_factor or fallback.k_steps
    options = routine.options.model_copy(update={"k_tiling_factor": k_steps})
    fewer_registers = replace(
        facts,
        register_count=int(facts.register_count * fallback.share_of_registers),
        scalar_register_count=int(facts.scalar_register_count * fallback.share_of_registers),
    )
    return plan_routine(replace(routine, options=options), fewer_registers)
