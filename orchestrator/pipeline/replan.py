"""Plans and compiles a build, and plans again whatever the compiled code shows to be at fault.

The planner counts registers, but LLVM allocates them. If a function spills in an inner loop, or
takes more stack than it may, it is planned again as if the target had fewer registers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from orchestrator.binary.inspect import ObjectFacts, inspect_object
from orchestrator.codegen.compile import Compiled, CpuCode, Plans, compile_object, compile_plans
from orchestrator.codegen.probes import needs_own_probes
from orchestrator.ir.routine import Routine
from orchestrator.kernels.lowering import lower_kernel
from orchestrator.planner import Plan, plan_routine
from orchestrator.planner.constraints import stack_limit
from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.schedule import Schedule
from orchestrator.recipe.build import Build
from orchestrator.target.model import CpuFacts, Target

_PROGRAM_FRAME_BYTES = 256
"""What a program's own function keeps on the stack while it calls another."""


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


def compile_build(build: Build) -> tuple[Compiled, ObjectFacts]:
    def compile_and_measure(
        code: Sequence[CpuCode], stacks_to_probe: Mapping[str, int] | None = None
    ) -> tuple[Compiled, ObjectFacts]:
        compiled = compile_object(build, code, stacks_to_probe)
        return compiled, inspect_object(compiled.object_code, build.target.triple)

    code, routines = zip(*map(_plan, build.for_each_cpu()), strict=True)
    compiled, measured = compile_and_measure(code)
    better = [
        replan(own_routines, each.plans, measured, each.target)
        for each, own_routines in zip(code, routines, strict=True)
    ]
    if any(better):
        pairs = zip(code, better, strict=True)
        code = tuple(replace(each, plans=each.plans | plans) for each, plans in pairs)
        compiled, measured = compile_and_measure(code)
    deep_stacks = {
        symbol: each.stack_bytes
        for symbol, each in measured.functions.items()
        if needs_own_probes(build.target, each.stack_bytes)
    }
    return compile_and_measure(code, deep_stacks) if deep_stacks else (compiled, measured)


def replan(
    routines: Sequence[Routine], plans: Plans, measured: ObjectFacts, target: Target
) -> Plans:
    """Better plans for the routines that need one, where there is one."""
    better = {}
    faulty = [each for each in routines if _is_faulty(each, measured, target)]
    tried = {each.symbol: {plans[each.symbol]} for each in faulty}
    least_stack = {each.symbol: measured.functions[each.symbol].stack_bytes for each in faulty}
    for fallback in _FALLBACKS:
        retried = {each.symbol: _plan_with(fallback, each, target.facts) for each in faulty}
        untried = {symbol: plan for symbol, plan in retried.items() if plan not in tried[symbol]}
        if not untried:
            continue
        measured = inspect_object(compile_plans(untried, target), target.triple)
        for routine in [each for each in faulty if each.symbol in untried]:
            symbol, limit = routine.symbol, stack_limit(routine.options, target.facts)
            tried[symbol].add(untried[symbol])
            stack = measured.functions[symbol].stack_bytes
            if not _is_faulty(routine, measured, target):
                better[symbol] = untried[symbol]
                faulty.remove(routine)
            elif stack < least_stack[symbol] and least_stack[symbol] > limit:
                # Still at fault, but closer to the stack's limit, which counts for more.
                better[symbol], least_stack[symbol] = untried[symbol], stack
    return better


def _plan(build: Build) -> tuple[CpuCode, list[Routine]]:
    facts, schedules = build.target.facts, [schedule_program(each) for each in build.programs]
    routines = [lower_kernel(kernel) for kernel in build.kernels]
    for schedule in schedules:
        routines += program_routines(schedule, facts)
    plans = {each.symbol: plan_routine(each, facts) for each in routines}
    return CpuCode(build.target, plans, schedules), routines


def program_routines(schedule: Schedule, facts: CpuFacts) -> list[Routine]:
    """The functions that a program calls. They get the stack that its own frame leaves."""
    options = schedule.program.options
    stack_left = max(0, stack_limit(options, facts) - _PROGRAM_FRAME_BYTES)
    options = options.model_copy(update={"max_stack_bytes": stack_left})
    return [Routine(symbol, work, options) for work, symbol in schedule.symbols.items()]


def _is_faulty(routine: Routine, measured: ObjectFacts, target: Target) -> bool:
    function = measured.functions[routine.symbol]
    is_too_deep = function.stack_bytes > stack_limit(routine.options, target.facts)
    return bool(function.inner_loop_spills) or is_too_deep


def _plan_with(fallback: _Fallback, routine: Routine, facts: CpuFacts) -> Plan:
    k_steps = routine.options.k_tiling_factor or fallback.k_steps
    options = routine.options.model_copy(update={"k_tiling_factor": k_steps})
    fewer_registers = replace(
        facts,
        register_count=int(facts.register_count * fallback.share_of_registers),
        scalar_register_count=int(facts.scalar_register_count * fallback.share_of_registers),
    )
    return plan_routine(replace(routine, options=options), fewer_registers)
