"""Holds the planner to its promise that an inner loop does not spill, and to the stack's limit.

The cost model counts registers, but LLVM allocates them. Where the object shows that it needed
more, the kernel is planned again as if the target had fewer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.binary.inspect import ObjectFacts, inspect_object
from orchestrator.codegen.compile import (
    Compiled,
    Part,
    Plans,
    compile_kernels,
    compile_parts,
    plan_all,
)
from orchestrator.codegen.probes import needs_own_probes
from orchestrator.kernels.spec import Kernel
from orchestrator.planner.matmul import stack_limit
from orchestrator.program.schedule import Internal, schedule
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target

_Function = Kernel | Internal

_RETREATS = ((0.9, None), (0.8, None), (0.8, 4), (0.6, 2), (0.5, 1), (0.3, 1))
"""A share of the registers, and K steps: an unrolled loop may also have too many addresses."""


def compile_build(build: Build) -> tuple[Compiled, ObjectFacts]:
    def measure(
        parts: Sequence[Part], stacks_to_probe: Mapping[str, int] | None = None
    ) -> tuple[Compiled, ObjectFacts]:
        compiled = compile_parts(build, parts, stacks_to_probe)
        return compiled, inspect_object(compiled.object_code, build.target.triple)

    planned = list(map(_plan, [*map(build.for_variant, build.target.variants)] or [build]))
    compiled, facts = measure([part for part, _ in planned])
    refitted = [
        replace(part, plans=part.plans | refit(kernels, part.plans, facts, part.target))
        for part, kernels in planned
    ]
    if not all(part.plans.items() <= compiled.plans.items() for part in refitted):
        compiled, facts = measure(refitted)
    deep = {
        symbol: each.stack_bytes
        for symbol, each in facts.functions.items()
        if needs_own_probes(build.target, each.stack_bytes)
    }
    return measure(refitted, deep) if deep else (compiled, facts)


def _plan(build: Build) -> tuple[Part, list[_Function]]:
    target, schedules = build.target, [schedule(program) for program in build.programs]
    internal = [kernel for each in schedules for kernel in each.kernels(target.facts)]
    kernels: list[_Function] = [*build.kernels, *internal]
    return Part(target, plan_all(kernels, target), schedules), kernels


def refit(
    kernels: Sequence[_Function], plans: Plans, measured: ObjectFacts, target: Target
) -> Plans:
    """Better plans, for the kernels that need and have one."""
    better = {}
    spilling = [k for k in kernels if _falls_short(k, measured, target)]
    tried = {k.symbol: {plans[k.symbol]} for k in spilling}
    least = {k.symbol: measured.functions[k.symbol].stack_bytes for k in spilling}
    for share, k_steps in _RETREATS:
        shorter = [_with_k_steps(kernel, k_steps) for kernel in spilling]
        retried = plan_all(shorter, _with_fewer_registers(target, share))
        fresh = {symbol: plan for symbol, plan in retried.items() if plan not in tried[symbol]}
        if not fresh:
            continue
        measured = inspect_object(compile_kernels(fresh, target), target.triple)
        for kernel in [k for k in spilling if k.symbol in fresh]:
            tried[kernel.symbol].add(fresh[kernel.symbol])
            stack = measured.functions[kernel.symbol].stack_bytes
            is_over = least[kernel.symbol] > stack_limit(kernel.options, target.facts)
            if not _falls_short(kernel, measured, target):
                better[kernel.symbol] = fresh[kernel.symbol]
                spilling.remove(kernel)
            elif is_over and stack < least[kernel.symbol]:
                better[kernel.symbol], least[kernel.symbol] = fresh[kernel.symbol], stack
    return better


def _falls_short(kernel: _Function, measured: ObjectFacts, target: Target) -> bool:
    facts, limit = measured.functions[kernel.symbol], stack_limit(kernel.options, target.facts)
    return bool(facts.inner_loop_spills) or facts.stack_bytes > limit


def _with_k_steps(kernel: _Function, k_steps: int | None) -> _Function:
    steps = kernel.options.k_tiling_factor or k_steps
    return replace(kernel, options=kernel.options.model_copy(update={"k_tiling_factor": steps}))


def _with_fewer_registers(target: Target, share: float) -> Target:
    facts = replace(
        target.facts,
        register_count=int(target.facts.register_count * share),
        scalar_register_count=int(target.facts.scalar_register_count * share),
    )
    return replace(target, facts=facts)
