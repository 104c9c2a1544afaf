"""A build's kernels and programs as one object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.function import Body, index_type
from orchestrator.codegen.builder.vectors import Vectors
from orchestrator.codegen.dispatch.cpu_detection import emit_chooser
from orchestrator.codegen.dispatch.entry import emit_entry, emit_name
from orchestrator.codegen.formats import format_of
from orchestrator.codegen.lookup import emit_lookup
from orchestrator.codegen.loop_nest import emit_nest
from orchestrator.codegen.matmul.loops import emit_product
from orchestrator.codegen.matmul.packing import emit_packing
from orchestrator.codegen.probes import probe_on_entry
from orchestrator.codegen.program import ProgramEmitter
from orchestrator.ir.loop_nest import Nest
from orchestrator.kernels.lowering import lower_reduce
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.spec import Kernel
from orchestrator.options import Visibility
from orchestrator.planner.loop_nest import NestPlan, plan_nest
from orchestrator.planner.matmul import plan_kernel
from orchestrator.planner.plan import Plan
from orchestrator.program.profile import Counter
from orchestrator.program.schedule import Internal, Schedule
from orchestrator.program.weights import Blob, OffsetTable
from orchestrator.recipe.build import Build
from orchestrator.target.model import Target
from orchestrator.target.variants import variant_symbol

Plans = dict[str, Plan | NestPlan]
"""By symbol."""


@dataclass(frozen=True)
class ProgramFacts:
    scratch_bytes: int
    scratch_alignment: int
    constants: Mapping[str, int]
    """The bytes of each of the weights that it uses, by symbol."""
    counters: tuple[Counter, ...] | None


@dataclass(frozen=True)
class Compiled:
    ir: str
    object_code: bytes
    plans: Plans
    programs: dict[str, ProgramFacts]
    blobs: dict[str, Blob | OffsetTable]
    """The weights and their tables, by the hidden symbols that the object may leave undefined."""


@dataclass(frozen=True)
class Part:
    """The code for one CPU: all of a build, or one of its variants."""

    target: Target
    plans: Plans
    """The build's kernels, and after them those of the schedules."""
    schedules: Sequence[Schedule] = ()


def plan_all(kernels: Sequence[Kernel | Internal], target: Target) -> Plans:
    return {each.symbol: _plan(each, target) for each in kernels}


def _plan(kernel: Kernel | Internal, target: Target) -> Plan | NestPlan:
    spec = lower_reduce(kernel.spec) if isinstance(kernel.spec, Reduce) else kernel.spec
    if isinstance(spec, Nest):
        return plan_nest(spec, kernel.options, target.facts)
    return plan_kernel(spec, kernel.options, target.facts)


def compile_kernels(plans: Plans, target: Target) -> bytes:
    """An object that is only measured."""
    module = llvm.new_module(target)
    _emit_functions(module, plans, set(), target)
    return llvm.emit_object(str(module), target)


def compile_parts(
    build: Build, parts: Sequence[Part], stacks_to_probe: Mapping[str, int] | None = None
) -> Compiled:
    """`stacks_to_probe` has the measured depth of each function that needs orch's own probes."""
    target, module = build.target, llvm.new_module(build.target)
    programs, blobs, tables = {}, dict[Blob, str](), dict[str, OffsetTable]()
    for part in parts:
        earlier = len(module.globals)
        internal = {symbol for each in part.schedules for symbol in each.symbols.values()}
        callees = _emit_functions(module, part.plans, internal, part.target)
        for each in part.schedules:
            emitter = ProgramEmitter(module, each, part.target, callees, blobs)
            emitter.emit()
            tables |= emitter.tables
            size, alignment, _ = each.scratch
            programs[each.program.symbol] = ProgramFacts(
                size, alignment, emitter.constants, each.counters
            )
        if target.variants:
            _confine(list(module.globals.values())[earlier:], part.target)
    chooser = _emit_entries(module, build) if target.variants else None
    for lookup in build.lookups:
        by_shape = {k.spec.shape_key: module.get_global(k.symbol) for k in lookup.kernels}
        emit_lookup(module, lookup.symbol, index_type(target), by_shape)
    emit_name(module, build.recipe_name, target, chooser)
    for symbol, stack_bytes in (stacks_to_probe or {}).items():
        function = module.get_global(symbol)
        if isinstance(function, ir.Function) and function.linkage != "internal":
            probe_on_entry(function, stack_bytes, target)
    is_hidden = build.visibility is Visibility.HIDDEN
    llvm.set_visibility(module, "hidden" if is_hidden else format_of(target.triple).exported)
    source, weights = str(module), {symbol: blob for blob, symbol in blobs.items()}
    plans = {symbol: plan for part in parts for symbol, plan in part.plans.items()}
    return Compiled(source, llvm.emit_object(source, target), plans, programs, weights | tables)


def _confine(values: Sequence[ir.GlobalValue], variant: Target) -> None:
    """A variant's functions have their own CPU, and are not for users to call."""
    for each in values:
        if isinstance(each, llvm.Alias):
            each.linkage = "internal"
        elif isinstance(each, ir.Function) and not each.is_declaration:
            each.linkage = "internal"
            each.attributes.update(llvm.cpu_attributes(variant))


def _emit_entries(module: ir.Module, build: Build) -> ir.Function:
    """Returns the chooser."""
    variants = build.target.variants
    chooser = emit_chooser(module, build.recipe_name, variants)
    entries = [(each.symbol, "") for each in build.kernels]
    entries += [(each.symbol, "_pack_b") for each in build.kernels if each.spec.packed_b_bytes]
    entries += [(each.symbol, "") for each in build.programs]
    for symbol, suffix in entries:
        functions = [module.get_global(variant_symbol(symbol, v.name) + suffix) for v in variants]
        for each in functions:
            each.linkage = "hidden"  # The verifier's driver must see which of them ran.
        emit_entry(symbol + suffix, functions, chooser, build.target)
    return chooser


def _emit_functions(
    module: ir.Module, plans: Plans, internal: set[str], target: Target
) -> dict[str, tuple[Plan | NestPlan, ir.Function]]:
    """One function for each different plan; further symbols are its aliases."""
    first_symbols: dict[Plan | NestPlan, str] = {}
    for symbol, plan in plans.items():
        first = first_symbols.setdefault(plan, symbol)
        if first == symbol:
            emit_kernel(module, symbol, plan, target)
        else:
            llvm.Alias(symbol, module.get_global(first))
        if symbol in internal:
            module.get_global(symbol).linkage = "internal"
        elif isinstance(plan, Plan) and plan.packing:
            if first == symbol:
                _emit_pack_function(module, f"{symbol}_pack_b", plan, target)
            else:
                llvm.Alias(f"{symbol}_pack_b", module.get_global(f"{first}_pack_b"))
    return {symbol: (p, module.get_global(first_symbols[p])) for symbol, p in plans.items()}


def emit_kernel(
    module: ir.Module, symbol: str, plan: Plan | NestPlan, target: Target
) -> ir.Function:
    style = plan.style
    dtype = plan.product.dtype if isinstance(plan, Plan) else plan.nest.dtype
    takes_count = isinstance(plan, Plan) and plan.takes_count
    body = Body(module, symbol, target, plan.parameters, takes_count, style.small)
    vectors = Vectors(body.flow, dtype, target.facts, style.fuses, style.fast_math)
    if isinstance(plan, Plan):
        emit_product(vectors, {m: body.arguments[m.parameter] for m in plan.product.matrices}, plan)
    else:
        emit_nest(vectors, list(body.arguments.values()), plan)
    return body.close()


def _emit_pack_function(module: ir.Module, symbol: str, plan: Plan, target: Target) -> ir.Function:
    assert plan.packing
    body = Body(module, symbol, target, ("b", "packed"), False, plan.style.small)
    vectors = Vectors(body.flow, plan.product.dtype, target.facts, False, False)
    ends = (plan.packing.source, plan.packing.target)
    emit_packing(vectors, {m: body.arguments[m.parameter] for m in ends}, plan.packing)
    return body.close()
