"""Emits the function for each plan: a recipe's kernels, and those that its programs call."""

from collections.abc import Container, Mapping, Sequence

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.function import FunctionBuilder
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.linalg.emit import emit_triangular
from orchestrator.codegen.loop_nest import emit_nest
from orchestrator.codegen.matmul.loops import emit_matmul
from orchestrator.codegen.matmul.packing import emit_packing
from orchestrator.codegen.matmul.sparse import emit_sparse
from orchestrator.codegen.program import Callee
from orchestrator.codegen.stream.nest import emit_frame_nest
from orchestrator.codegen.stream.recurrence import RecurrenceEmitter
from orchestrator.codegen.stream.signals import PARAMETERS, Table
from orchestrator.ir.matmul import Matmul
from orchestrator.ir.strides import Access
from orchestrator.names import PACK_B_SUFFIX
from orchestrator.planner import Plan
from orchestrator.planner.frames import FrameNestPlan, RecurrencePlan
from orchestrator.planner.nest_plan import NestPlan
from orchestrator.planner.plan import MatmulPlan
from orchestrator.planner.sparse import SparsePlan
from orchestrator.planner.triangular import TriangularPlan
from orchestrator.target.model import Target

Emitted = dict[tuple[str, Plan], bytes]
"""The IR of the functions that have been emitted for one CPU, by symbol and plan."""


def emit_routines(
    module: ir.Module,
    plans: Mapping[str, Plan],
    internal: Container[str],
    target: Target,
    emitted: Emitted,
) -> dict[str, Callee]:
    """Equal plans share one function, and the later symbols are aliases of the first.

    Emitting takes longer than LLVM does. So each function is emitted into a module of its own,
    which `emitted` keeps for the next object that needs it.
    """
    first_symbols: dict[Plan, str] = {}
    callees = {}
    for symbol, plan in plans.items():
        # An internal function's weights are packed at build time.
        has_packer = symbol not in internal and isinstance(plan, MatmulPlan) and bool(plan.packing)
        first = first_symbols.setdefault(plan, symbol)
        if first == symbol:
            if (symbol, plan) not in emitted:
                emitted[symbol, plan] = _emit_alone(symbol, plan, has_packer, target)
            llvm.link_module(module, emitted[symbol, plan])
        else:
            for suffix in ("", PACK_B_SUFFIX) if has_packer else ("",):
                llvm.Alias(symbol + suffix, module.get_global(first + suffix))
        callees[symbol] = Callee(plan, module.get_global(first))
        if symbol in internal:
            module.get_global(symbol).linkage = "internal"
    return callees


def _emit_alone(symbol: str, plan: Plan, has_packer: bool, target: Target) -> bytes:
    module = llvm.new_module(target)
    if isinstance(plan, MatmulPlan):
        _emit_matmul_function(module, symbol, plan, target)
        if has_packer:
            _emit_pack_function(module, symbol + PACK_B_SUFFIX, plan, target)
    elif isinstance(plan, SparsePlan):
        _emit_sparse_function(module, symbol, plan, target)
    elif isinstance(plan, TriangularPlan):
        _emit_triangular_function(module, symbol, plan, target)
    elif isinstance(plan, NestPlan):
        _emit_nest_function(module, symbol, plan, target)
    else:
        _emit_stream_function(module, symbol, plan, target)
    return llvm.dump_module(module)


def _emit_matmul_function(module: ir.Module, symbol: str, plan: MatmulPlan, target: Target) -> None:
    matmul = plan.matmul
    function = FunctionBuilder(
        module,
        symbol,
        target,
        matmul.parameters,
        for_size=plan.flags.for_size,
        takes_count=matmul.takes_count,
        # LLVM's scheduler would spread the loads out among the multiply-adds again.
        unscheduled=plan.main_tile.loads_ahead > 0,
    )
    vectors = VectorBuilder(function.flow, matmul.accumulator, target.facts, plan.flags)
    emit_matmul(vectors, _start(function, matmul.matrices), plan)
    function.finish()


def _emit_sparse_function(module: ir.Module, symbol: str, plan: SparsePlan, target: Target) -> None:
    matmul, for_size = plan.matmul, plan.flags.for_size
    function = FunctionBuilder(module, symbol, target, matmul.parameters, for_size=for_size)
    vectors = VectorBuilder(function.flow, matmul.accumulator, target.facts, plan.flags)
    emit_sparse(vectors, _start(function, matmul.matrices), plan)
    function.finish()


def _emit_triangular_function(
    module: ir.Module, symbol: str, plan: TriangularPlan, target: Target
) -> None:
    work = plan.work
    accesses = work.matrices if isinstance(work, Matmul) else work.accesses
    names = work.parameters if isinstance(work, Matmul) else [each.name for each in accesses]
    function = FunctionBuilder(module, symbol, target, names, for_size=plan.flags.for_size)
    vectors = VectorBuilder(function.flow, accesses[0].dtype, target.facts, plan.flags)
    emit_triangular(vectors, _start(function, accesses), plan)
    function.finish()


def _emit_nest_function(module: ir.Module, symbol: str, plan: NestPlan, target: Target) -> None:
    accesses = plan.nest.accesses
    names = [access.name for access in accesses]
    function = FunctionBuilder(module, symbol, target, names, for_size=plan.flags.for_size)
    vectors = VectorBuilder(function.flow, plan.nest.dtype, target.facts, plan.flags)
    emit_nest(vectors, _start(function, accesses), plan)
    function.finish()


def _emit_stream_function(
    module: ir.Module, symbol: str, plan: FrameNestPlan | RecurrencePlan, target: Target
) -> None:
    function = FunctionBuilder(
        module, symbol, target, PARAMETERS, sizes=["frames"], for_size=plan.flags.for_size
    )
    signals = (plan.nest if isinstance(plan, FrameNestPlan) else plan.recurrence).signals
    vectors = VectorBuilder(function.flow, signals[-1].dtype, target.facts, plan.flags)
    table = Table(vectors, function.arguments, signals)
    if isinstance(plan, FrameNestPlan):
        emit_frame_nest(vectors, table, plan)
    else:
        RecurrenceEmitter(vectors, table, plan).emit()
    function.finish()


def _start(function: FunctionBuilder, accesses: Sequence[Access]) -> Cursor:
    return Cursor(function.flow, {each: function.arguments[each.name] for each in accesses})


def _emit_pack_function(module: ir.Module, symbol: str, plan: MatmulPlan, target: Target) -> None:
    assert plan.packing
    for_size = plan.flags.for_size
    function = FunctionBuilder(module, symbol, target, ("b", "packed"), for_size=for_size)
    vectors = VectorBuilder(function.flow, plan.packing.source.dtype, target.facts, plan.flags)
    source, packed = function.arguments.values()
    emit_packing(vectors, source, packed, plan.packing)
    function.finish()
