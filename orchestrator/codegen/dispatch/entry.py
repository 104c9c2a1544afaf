"""The public functions of a library with variants, and `<recipe>_variant` for every library.

    demo_mm:             jump through demo_mm.entry.pointer, which starts out as demo_mm.entry.first
    demo_mm.entry.first: choose; store that variant's function in the pointer; jump to it

Each function has a pointer of its own, so a linker drops all of it that nothing calls.
"""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.dispatch.cpu_detection import DETECTIONS
from orchestrator.codegen.dispatch.model import trap_if
from orchestrator.codegen.dispatch.vector_length import has_length
from orchestrator.target.model import Target
from orchestrator.target.variants import name_symbol, pointer_symbol


def first_call_symbol(symbol: str) -> str:
    return f"{symbol}.entry.first"


def emit_entry(
    symbol: str, functions: Sequence[ir.Value], detect_cpu: ir.Function, target: Target
) -> None:
    """`functions` has this function's code for each variant, in the target's order."""
    # Only the arguments in registers are named. A jump leaves those on the stack where they are.
    detection = DETECTIONS[target.architecture]
    signature = ir.FunctionType(
        ir.VoidType(), [llvm.POINTER] * detection.argument_registers(target)
    )
    module = detect_cpu.module
    entry = llvm.new_function(module, symbol, signature, [])
    first = llvm.new_function(module, first_call_symbol(symbol), signature, detection.any_cpu)
    first.linkage = "internal"
    pointer = llvm.Variable(module, pointer_symbol(symbol), first, "hidden")

    builder = ir.IRBuilder(entry.append_basic_block("entry"))
    llvm.jump(builder, builder.load_atomic(pointer, "monotonic", 8, typ=llvm.POINTER))

    builder = ir.IRBuilder(first.append_basic_block("entry"))
    function = _pick(builder, builder.call(detect_cpu, []), functions)
    # Another CPU's code need not fault: some instructions mean something else on older ones.
    trap_if(builder, builder.icmp_unsigned("==", function, llvm.POINTER(None)))
    llvm.store_relaxed(builder, function, pointer, 8)
    llvm.jump(builder, function)


def emit_variant_name(
    module: ir.Module, recipe_name: str, target: Target, detect_cpu: ir.Function | None
) -> None:
    symbol = name_symbol(recipe_name)
    names = [
        llvm.Bytes(module, f"{symbol}.name{number}", f"{each.name}\0".encode(), 1)
        for number, each in enumerate(target.variants or [target], 1)
    ]
    is_tested = detect_cpu or target.required_sve_bits
    attributes = DETECTIONS[target.architecture].any_cpu if is_tested else ["optsize"]
    function = llvm.new_function(module, symbol, ir.FunctionType(llvm.POINTER, []), attributes)
    builder = ir.IRBuilder(function.append_basic_block("entry"))
    if detect_cpu:
        chosen = builder.call(detect_cpu, [])
        _return_null_at_wrong_length(builder, chosen, target.variants)
        builder.ret(_pick(builder, chosen, names))
    elif is_tested:
        # The answer is not kept, since each thread has a vector length of its own.
        runs = DETECTIONS[target.architecture].cpu(builder, symbol, target).runs(target)
        builder.ret(builder.select(runs, llvm.address_of(names[0]), llvm.POINTER(None)))
    else:
        builder.ret(names[0])


def _return_null_at_wrong_length(
    builder: ir.IRBuilder, chosen: ir.Value, variants: Sequence[Target]
) -> None:
    """The choice holds for the whole process, but a thread may have changed its vector length."""
    for number, variant in enumerate(variants, 1):
        if bits := variant.required_sve_bits:
            with builder.if_then(builder.icmp_unsigned("==", chosen, chosen.type(number))):
                is_right = has_length(builder, builder.function.name, bits)
                with builder.if_then(builder.not_(is_right)):
                    builder.ret(llvm.POINTER(None))


def _pick(builder: ir.IRBuilder, chosen: ir.Value, addresses: Sequence[ir.Value]) -> ir.Value:
    """The address that belongs to the chosen variant; null if the CPU can run none."""
    picked = llvm.POINTER(None)
    for number, address in enumerate(map(llvm.address_of, addresses), 1):
        is_it = builder.icmp_unsigned("==", chosen, chosen.type(number))
        picked = builder.select(is_it, address, picked)
    return picked
