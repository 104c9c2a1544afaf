"""What the manifest records of each compiled kernel and program."""

from collections.abc import Container, Mapping
from dataclasses import asdict
from typing import NamedTuple

from orchestrator.binary.inspect import ObjectFacts
from orchestrator.bindings.interface import Interface
from orchestrator.codegen.compile import Compiled, CompiledProgram
from orchestrator.kernels.spec import Kernel, dump_spec
from orchestrator.manifest import (
    UNVERIFIED,
    CallerMemory,
    CounterRecord,
    KernelRecord,
    PartRecord,
    PortRecord,
    ProgramRecord,
)
from orchestrator.planner.nest_plan import NestPlan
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
    arenas = {"weights": schedule.weights, "state": schedule.state, "scratch": schedule.scratch}
    memories = [CallerMemory(n, arenas[n].size, arenas[n].alignment) for n in program.memories]
    return Interface(program, tuple(memories), schedule.counters)


def _kernel_record(
    kernel: Kernel, symbol: str, compiled: Compiled, facts: ObjectFacts, tuned: Container[str]
) -> KernelRecord:
    plan = compiled.plans[symbol]
    assert isinstance(plan, MatmulPlan | NestPlan)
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
        required_alignment=max(each.dtype.size for each in kernel.spec.operands()),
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
    entries = [symbol + suffix for suffix in program.entry_suffixes]
    return ProgramRecord(
        name=program.name,
        symbol=program.symbol,
        cpp_class=interface.cpp_class,
        options=program.options.given(),
        arguments=[_port_record(port, target) for port in program.arguments],
        results=[_port_record(port, target) for port in program.results],
        scratch_bytes=schedule.scratch.size,
        scratch_alignment=schedule.scratch.alignment,
        state_bytes=schedule.state.size,
        state_alignment=schedule.state.alignment,
        state=_parts(program, schedule.state_offsets) if program.has_state else None,
        lead_frames=program.lead_frames,
        weights_bytes=schedule.weights.size,
        weights_alignment=schedule.weights.alignment,
        weights=_flat_parts(program) if program.has_runtime_weights else None,
        counters=None if counters is None else [CounterRecord(**c._asdict()) for c in counters],
        steps_by_function=schedule.steps_by_function(),
        tuned_functions=[short_name(each) for each in schedule.symbols.values() if each in tuned],
        constant_bytes=weight_bytes
        + facts.file.constant_bytes_of(facts.file.reached_from(*entries)),
        verification=UNVERIFIED,
        **asdict(facts.with_callees(*entries)),
    )


def _parts(program: Program, offsets: Mapping[str, int]) -> list[PartRecord]:
    tensors = program.graph.tensors
    return [
        PartRecord(name=n, dtype=tensors[n].dtype, shape=list(tensors[n].shape), offset_bytes=at)
        for n, at in offsets.items()
    ]


def _flat_parts(program: Program) -> list[PartRecord]:
    dtype = program.graph.flat_weights.dtype
    offsets = {name: start * dtype.size for name, start in program.graph.flat_starts.items()}
    return [each.model_copy(update={"dtype": dtype}) for each in _parts(program, offsets)]


def _port_record(port: Port, target: Target) -> PortRecord:
    dtype = port.tensor.dtype
    widest_lanes = target.facts.lanes(dtype)
    if port.time_axis is None:
        widest_lanes = min(widest_lanes, 1 << (port.tensor.count - 1).bit_length())
    scale, zero_point = port.quantization or (None, None)
    return PortRecord(
        name=port.name,
        dtype=dtype,
        shape=list(port.tensor.shape),
        size_bytes=port.tensor.bytes,
        required_alignment=dtype.size,
        preferred_alignment=widest_lanes * dtype.size,
        time_axis=port.time_axis,
        scale=scale,
        zero_point=zero_point,
    )
