"""What the manifest records of each compiled kernel and program."""

from collections.abc import Container
from dataclasses import asdict
from typing import NamedTuple

from orchestrator.binary.inspect import ObjectFacts
from orchestrator.bindings.interface import Interface
from orchestrator.codegen.compile import Compiled, CompiledProgram
from orchestrator.kernels.spec import Kernel, dump_spec
from orchestrator.manifest import UNVERIFIED, CounterRecord, KernelRecord, PortRecord, ProgramRecord
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.printer import plan_key
from orchestrator.program.model import Port, Program
from orchestrator.program.printer import short_name
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target


class Functions(NamedTuple):
    kernels: list[KernelRecord]
    programs: list[ProgramRecord]


def function_records(
    build: Build, code: Build, compiled: Compiled, facts: ObjectFacts, tuned: Container[str]
) -> Functions:
    """The names come from `build`. The metrics come from `code`, which is the same build or one of
    its variants. `tuned` has the symbols whose plans were pinned."""
    return Functions(
        [
            _kernel_record(kernel, own.symbol, compiled, facts, tuned)
            for kernel, own in zip(build.kernels, code.kernels, strict=True)
        ],
        [
            _program_record(program, own.symbol, compiled, facts, code.target, tuned)
            for program, own in zip(build.programs, code.programs, strict=True)
        ],
    )


def interface_of(program: Program, compiled: CompiledProgram) -> Interface:
    schedule = compiled.schedule
    return Interface(program, schedule.scratch.size, schedule.scratch.alignment, schedule.counters)


def _kernel_record(
    kernel: Kernel, symbol: str, compiled: Compiled, facts: ObjectFacts, tuned: Container[str]
) -> KernelRecord:
    plan = compiled.plans[symbol]
    return KernelRecord(
        name=kernel.name,
        symbol=kernel.symbol,
        spec=dump_spec(kernel.spec),
        options=kernel.options.given(),
        cache_key=plan_key(plan),
        strategy=plan.strategy,
        tile=plan.tile_shape,
        tuned=symbol in tuned,
        count_span=plan.count_span if isinstance(plan, MatmulPlan) else None,
        passes=plan.pass_count if isinstance(plan, MatmulPlan) else 1,
        required_alignment=kernel.spec.dtype.size,
        preferred_alignment=plan.preferred_alignment,
        verification=UNVERIFIED,
        **asdict(facts.with_callees(symbol)),
    )


def _program_record(
    program: Program,
    symbol: str,
    compiled: Compiled,
    facts: ObjectFacts,
    target: Target,
    tuned: Container[str],
) -> ProgramRecord:
    interface = interface_of(program, compiled.programs[symbol])
    counters, schedule = interface.counters, compiled.programs[symbol].schedule
    weight_bytes = sum(compiled.programs[symbol].data_sizes.values())
    return ProgramRecord(
        name=program.name,
        symbol=program.symbol,
        cpp_class=interface.cpp_class,
        options=program.options.given(),
        arguments=[_port_record(port, target) for port in program.arguments],
        results=[_port_record(port, target) for port in program.results],
        scratch_bytes=interface.scratch_bytes,
        scratch_alignment=interface.scratch_alignment,
        counters=None if counters is None else [CounterRecord(**c._asdict()) for c in counters],
        steps_by_function=schedule.steps_by_function(),
        tuned_functions=[short_name(each) for each in schedule.symbols.values() if each in tuned],
        constant_bytes=weight_bytes + facts.file.constant_bytes_of(facts.file.reached_from(symbol)),
        verification=UNVERIFIED,
        **asdict(facts.with_callees(symbol)),
    )


def _port_record(port: Port, target: Target) -> PortRecord:
    dtype = port.tensor.dtype
    widest_lanes = min(target.facts.lanes(dtype), 1 << (port.tensor.count - 1).bit_length())
    return PortRecord(
        name=port.name,
        dtype=dtype,
        shape=list(port.tensor.shape),
        size_bytes=port.tensor.bytes,
        required_alignment=dtype.size,
        preferred_alignment=widest_lanes * dtype.size,
    )
