"""Puts a build's planned kernels and programs into one LLVM module, and compiles it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.function import index_type
from orchestrator.codegen.dispatch.cpu_detection import emit_cpu_detection
from orchestrator.codegen.dispatch.entry import emit_entry, emit_variant_name
from orchestrator.codegen.dispatch.vector_length import guard_length
from orchestrator.codegen.formats import format_of
from orchestrator.codegen.lookup import emit_lookup
from orchestrator.codegen.probes import probe_on_entry
from orchestrator.codegen.program import ProgramEmitter
from orchestrator.codegen.read_only_data import Data, ReadOnlyData
from orchestrator.codegen.routines import Emitted, emit_routines
from orchestrator.names import PACK_B_SUFFIX
from orchestrator.options import Visibility
from orchestrator.planner import Plan
from orchestrator.program.schedule import Schedule
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target
from orchestrator.target.variants import variant_symbol

Plans = dict[str, Plan]
"""By symbol."""


@dataclass(frozen=True)
class CpuCode:
    """What is planned for one CPU: all of a build, or one of its variants."""

    target: Target
    plans: Plans
    """The build's kernels, and after them the functions that its programs call."""
    schedules: Sequence[Schedule] = ()
    emitted: Emitted = field(default_factory=dict)
    """What need not be emitted again. Compiling adds to it."""


@dataclass(frozen=True)
class CompiledProgram:
    schedule: Schedule
    data_sizes: Mapping[str, int]
    """The bytes of each piece of read-only data that it uses, by symbol."""


@dataclass(frozen=True)
class Compiled:
    ir: str
    object_code: bytes
    plans: Plans
    programs: dict[str, CompiledProgram]
    data: dict[str, Data]
    """The weights and tables, by the hidden symbols that the object leaves undefined."""


def compile_object(
    build: Build, code: Sequence[CpuCode], stacks_to_probe: Mapping[str, int] | None = None
) -> Compiled:
    """`stacks_to_probe` has the measured stack of each function that needs orch's own probes."""
    target, module = build.target, llvm.new_module(build.target)
    data, programs = ReadOnlyData(), dict[str, CompiledProgram]()
    for each in code:
        earlier = len(module.globals)
        programs |= _emit_cpu_code(module, each, data)
        emitted = list(module.globals.values())[earlier:]
        if bits := each.target.required_sve_bits:
            for function in filter(_is_public_function, emitted):
                guard_length(function, bits)
        if target.variants:
            _make_variant_private(emitted, each.target)
    detect_cpu = _emit_dispatch(module, build) if target.variants else None
    for lookup in build.lookups:
        by_shape = {k.spec.shape_key: module.get_global(k.symbol) for k in lookup.kernels}
        emit_lookup(module, lookup.symbol, index_type(target), by_shape)
    emit_variant_name(module, build.recipe_name, target, detect_cpu)
    for symbol, stack_bytes in (stacks_to_probe or {}).items():
        function = module.get_global(symbol)
        if isinstance(function, ir.Function) and function.linkage != "internal":
            probe_on_entry(function, stack_bytes, target)
    is_hidden = build.visibility is Visibility.HIDDEN
    llvm.set_visibility(module, "hidden" if is_hidden else format_of(target.triple).exported)
    source = str(module)
    plans = {symbol: plan for each in code for symbol, plan in each.plans.items()}
    return Compiled(source, llvm.emit_object(source, target), plans, programs, data.by_symbol())


def compile_plans(plans: Plans, target: Target) -> bytes:
    """An object with these functions alone, in which their spills and stack can be measured."""
    module = llvm.new_module(target)
    emit_routines(module, plans, (), target, emitted={})
    return llvm.emit_object(str(module), target)


def _emit_cpu_code(
    module: ir.Module, code: CpuCode, data: ReadOnlyData
) -> dict[str, CompiledProgram]:
    internal = {symbol for each in code.schedules for symbol in each.symbols.values()}
    callees = emit_routines(module, code.plans, internal, code.target, code.emitted)
    programs = {}
    for schedule in code.schedules:
        data_sizes: dict[str, int] = {}
        for suffix in schedule.bodies:
            data_sizes |= ProgramEmitter(
                module, schedule, suffix, code.target, callees, data
            ).emit()
        programs[schedule.program.symbol] = CompiledProgram(schedule, data_sizes)
    return programs


def _is_public_function(value: ir.GlobalValue) -> bool:
    is_function = isinstance(value, ir.Function) and not value.is_declaration
    return is_function and value.linkage != "internal"


def _make_variant_private(values: Sequence[ir.GlobalValue], variant: Target) -> None:
    """A variant's functions are compiled for its own CPU, and are not for users to call."""
    for each in values:
        if isinstance(each, llvm.Alias):
            each.linkage = "internal"
        elif isinstance(each, ir.Function) and not each.is_declaration:
            each.linkage = "internal"
            # An unscheduled function names the CPU already, with further features.
            if not any(attribute.startswith('"target-cpu"') for attribute in each.attributes):
                each.attributes.update(llvm.cpu_attributes(variant))


def _emit_dispatch(module: ir.Module, build: Build) -> ir.Function:
    """Emits the public functions, which jump to a variant. Returns the one that detects the CPU."""
    variants = build.target.variants
    detect_cpu = emit_cpu_detection(module, build.recipe_name, variants)
    entries = [(each.symbol, "") for each in build.kernels]
    entries += [(each.symbol, PACK_B_SUFFIX) for each in build.kernels if each.spec.packed_b_bytes]
    entries += [(each.symbol, end) for each in build.programs for end in each.entry_suffixes]
    for symbol, suffix in entries:
        functions = [module.get_global(variant_symbol(symbol, v.name) + suffix) for v in variants]
        for each in functions:
            each.linkage = "hidden"  # The verifier's driver must see which of them ran.
        emit_entry(symbol + suffix, functions, detect_cpu, build.target)
    return detect_cpu
