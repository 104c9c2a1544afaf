"""From a build to its object: plans each function, compiles them, and measures the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.binary.inspect import ObjectFacts, inspect_object
from orchestrator.codegen.compile import Compiled, CpuCode, compile_object
from orchestrator.codegen.probes import needs_own_probes
from orchestrator.ir.routine import Routine
from orchestrator.kernels.lowering import lower_kernel
from orchestrator.pipeline.replan import replan
from orchestrator.planner import plan_routine
from orchestrator.planner.constraints import stack_limit
from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.schedule import Schedule
from orchestrator.recipe.build import Build
from orchestrator.target.model import CpuFacts

_PROGRAM_FRAME_BYTES = 256
"""What a program's own function keeps on the stack while it calls another."""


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
