"""Collects what `orch explain` shows. It compiles the build, since only the compiled code decides
whether the planner's first choice stands."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from orchestrator.binary.inspect import FunctionFacts
from orchestrator.ir.routine import Routine
from orchestrator.kernels.lowering import lower_kernel
from orchestrator.kernels.spec import Kernel
from orchestrator.manifest import StalePlanRecord
from orchestrator.pipeline.compile import compile_build, program_routines
from orchestrator.pipeline.variants import stack_with_first_call
from orchestrator.planner import Plan, dense_plans, plan_routine
from orchestrator.planner.plan import MatmulPlan
from orchestrator.program.schedule import Schedule
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target


@dataclass(frozen=True)
class ExplainedRoutine:
    routine: Routine
    target: Target
    plan: Plan
    """The one that was compiled."""
    measured: FunctionFacts
    is_tuned: bool

    @property
    def was_replanned(self) -> bool:
        return not self.is_tuned and self.plan != plan_routine(self.routine, self.target.facts)

    @cached_property
    def other_plans(self) -> list[MatmulPlan]:
        """Cheapest first. What is planned by rule has none."""
        ranked = dense_plans(self.routine, self.target.facts)
        return [each for each in ranked if each != self.plan]


@dataclass(frozen=True)
class ExplainedKernel:
    build_id: str
    """With `:` and the variant's name after the target's, if it has variants."""
    kernel: Kernel
    routine: ExplainedRoutine


@dataclass(frozen=True)
class ExplainedProgram:
    build_id: str
    target: Target
    schedule: Schedule
    routines: list[ExplainedRoutine]
    measured: FunctionFacts
    """With the functions that it calls."""


class Explanation(NamedTuple):
    """Each kernel and program, once for each variant."""

    kernels: list[ExplainedKernel]
    programs: list[ExplainedProgram]
    stale_plans: list[StalePlanRecord]


def explain_build(build: Build) -> Explanation:
    compiled, measured, pinned = compile_build(build)

    def explained(routine: Routine, target: Target) -> ExplainedRoutine:
        symbol = routine.symbol
        plan, facts = compiled.plans[symbol], measured.functions[symbol]
        return ExplainedRoutine(routine, target, plan, facts, is_tuned=symbol in pinned.plans)

    def as_called(public_symbol: str, own: FunctionFacts) -> FunctionFacts:
        if not build.target.variants:
            return own
        stack_bytes = stack_with_first_call(public_symbol, own.stack_bytes, measured)
        return replace(own, stack_bytes=stack_bytes)

    kernels, programs = [], []
    for own in build.for_each_cpu():
        target, build_id = own.target, build.id
        if build.target.variants:
            build_id = f"{build.recipe_name}/{build.target.name}:{target.name}/{build.option_set}"
        for public_kernel, kernel in zip(build.kernels, own.kernels, strict=True):
            routine = explained(lower_kernel(kernel), target)
            routine = replace(routine, measured=as_called(public_kernel.symbol, routine.measured))
            kernels.append(ExplainedKernel(build_id, kernel, routine))
        for public_program, program in zip(build.programs, own.programs, strict=True):
            schedule = compiled.programs[program.symbol].schedule
            routines = [explained(r, target) for r in program_routines(schedule, target.facts)]
            entries = [program.symbol + suffix for suffix in program.entry_suffixes]
            whole = as_called(public_program.symbol, measured.with_callees(*entries))
            programs.append(ExplainedProgram(build_id, target, schedule, routines, whole))
    return Explanation(kernels, programs, pinned.stale)
