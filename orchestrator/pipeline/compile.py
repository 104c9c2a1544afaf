"""From a build to its object: plans each function, compiles them, and measures the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from orchestrator.binary.inspect import Measurement, ObjectFacts, inspect_for
from orchestrator.codegen.compile import Compiled, CpuCode, compile_object
from orchestrator.codegen.probes import needs_own_probes
from orchestrator.codegen.routines import Emitted
from orchestrator.ir.routine import Routine
from orchestrator.kernels.lowering import lower_kernel
from orchestrator.manifest import StalePlanRecord
from orchestrator.pipeline.cache.keys import fingerprint
from orchestrator.pipeline.pins import Pinned, Routines, resolve_pins
from orchestrator.pipeline.replan import replan
from orchestrator.planner import Plan, plan_routine
from orchestrator.planner.constraints import stack_limit
from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.printer import short_name
from orchestrator.program.schedule import Schedule
from orchestrator.recipe.build import Build
from orchestrator.target.model import CpuFacts

_PROGRAM_FRAME_BYTES = 256
"""What a program's own function keeps on the stack while it calls another."""


class CompiledKernel(NamedTuple):
    """What a later build can take over, if it has the same kernel for the same target."""

    plan: Plan | None
    """The default plan, after any replanning. None if a pinned plan was used."""
    emitted: Emitted
    measurement: Measurement


CompiledKernels = dict[str, CompiledKernel]
"""By the kernel's fingerprint. Each variant has its own, since it has another symbol."""


class KernelCache(Protocol):
    """Keeps the kernels of one build for its next version."""

    def read_kernels(self) -> CompiledKernels: ...

    def write_kernels(self, kernels: CompiledKernels) -> None: ...


def compile_build(
    build: Build, cache: KernelCache | None = None
) -> tuple[Compiled, ObjectFacts, Pinned]:
    earlier = cache.read_kernels() if cache else {}
    cpus = [_CpuPlans(each, earlier) for each in build.for_each_cpu()]
    measurements = {s: each.measurement for cpu in cpus for s, each in cpu.known.items()}

    def compile_and_measure(
        stacks_to_probe: Mapping[str, int] | None = None,
    ) -> tuple[Compiled, ObjectFacts]:
        compiled = compile_object(build, [each.code for each in cpus], stacks_to_probe)
        return compiled, inspect_for(build.target, compiled.object_code, measurements)

    compiled, measured = compile_and_measure()
    for mend in (_CpuPlans.unpin_deep_plans, _CpuPlans.replan):
        has_changed = [mend(each, measured) for each in cpus]
        if any(has_changed):
            compiled, measured = compile_and_measure()
    deep_stacks = {
        symbol: each.stack_bytes
        for symbol, each in measured.functions.items()
        if needs_own_probes(build.target, each.stack_bytes)
    }
    if deep_stacks:
        compiled, measured = compile_and_measure(deep_stacks)
    if cache:
        cache.write_kernels(dict(each for cpu in cpus for each in cpu.compiled_kernels(measured)))
    pinned = Pinned(
        {symbol: plan for each in cpus for symbol, plan in each.pinned.plans.items()},
        [record for each in cpus for record in each.pinned.stale],
    )
    return compiled, measured, pinned


def stale_pins(build: Build) -> Iterator[StalePlanRecord]:
    """Those that can be found without compiling."""
    for each in build.for_each_cpu():
        if each.tuning:
            yield from resolve_pins(each, routines_of(each)).stale


def routines_of(build: Build, schedules: Sequence[Schedule] | None = None) -> Routines:
    """The kernels of a build for one CPU, and after them the functions that its programs call."""
    routines = {kernel.name: lower_kernel(kernel) for kernel in build.kernels}
    for schedule in schedules or map(schedule_program, build.programs):
        for routine in program_routines(schedule, build.target.facts):
            routines[f"{schedule.program.name}.{short_name(routine.symbol)}"] = routine
    return routines


def program_routines(schedule: Schedule, facts: CpuFacts) -> list[Routine]:
    """The functions that a program calls. They get the stack that its own frame leaves."""
    options = schedule.program.options
    stack_left = max(0, stack_limit(options, facts) - _PROGRAM_FRAME_BYTES)
    options = options.model_copy(update={"max_stack_bytes": stack_left})
    return [Routine(symbol, work, options) for work, symbol in schedule.symbols.items()]


class _CpuPlans:
    """The plans for one CPU, and the corrections that their compiled code calls for."""

    def __init__(self, build: Build, earlier: CompiledKernels) -> None:
        self._build, self._facts = build, build.target.facts
        schedules = [schedule_program(each) for each in build.programs]
        self._routines = routines_of(build, schedules)
        self.pinned = resolve_pins(build, self._routines)
        self._keys = {each.symbol: fingerprint(each) for each in build.kernels}
        self.known = {s: earlier[key] for s, key in self._keys.items() if key in earlier}
        self._settled = {symbol: each.plan for symbol, each in self.known.items() if each.plan}
        plans = {
            each.symbol: self.pinned.plans.get(each.symbol) or self._default_plan(each)
            for each in self._routines.values()
        }
        emitted = {key: ir for each in self.known.values() for key, ir in each.emitted.items()}
        self.code = CpuCode(build.target, plans, schedules, emitted)

    def _default_plan(self, routine: Routine) -> Plan:
        return self._settled.get(routine.symbol) or plan_routine(routine, self._facts)

    def compiled_kernels(self, measured: ObjectFacts) -> Iterator[tuple[str, CompiledKernel]]:
        for symbol, key in self._keys.items():
            plan = self.code.plans[symbol]
            ir = self.code.emitted.get((symbol, plan))  # An alias has none.
            default = None if symbol in self.pinned.plans else plan
            emitted = {(symbol, plan): ir} if ir else {}
            yield key, CompiledKernel(default, emitted, measured.measurement(symbol))

    def unpin_deep_plans(self, measured: ObjectFacts) -> bool:
        """Gives up each pinned plan that breaks `max_stack_bytes`. Returns whether any did."""
        owners = {each.name: (each.symbol, each.options) for each in self._build.kernels}
        owners |= {each.name: (each.symbol, each.options) for each in self._build.programs}
        defaults = {}
        for pin in self._build.tuning:
            routine = self._routines.get(pin.function)
            if routine is None or routine.symbol not in self.pinned.plans:
                continue
            symbol, options = owners[pin.owner]
            stack, limit = measured.functions[symbol].stack_bytes, stack_limit(options, self._facts)
            own_stack = measured.functions[routine.symbol].stack_bytes
            # A program may also be too deep for another of its functions.
            if stack > limit and own_stack > stack_limit(routine.options, self._facts):
                reason = f"with it {pin.owner} takes {stack} bytes of stack"
                reason += f", but max_stack_bytes is {limit}"
                stale = StalePlanRecord(function=pin.function, target=pin.cpu, reason=reason)
                self.pinned.stale.append(stale)
                del self.pinned.plans[routine.symbol]
                defaults[routine.symbol] = self._default_plan(routine)
        self.code = replace(self.code, plans=self.code.plans | defaults)
        return bool(defaults)

    def replan(self, measured: ObjectFacts) -> bool:
        """A pinned plan stays even if it spills. Returns whether any plan changed."""
        fixed = self.pinned.plans | self._settled
        free = [each for each in self._routines.values() if each.symbol not in fixed]
        better = replan(free, self.code.plans, measured, self.code.target)
        self.code = replace(self.code, plans=self.code.plans | better)
        return bool(better)
