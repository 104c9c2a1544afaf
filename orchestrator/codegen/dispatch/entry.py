"""The public functions of a library with variants, and `<recipe>_variant` for every library.

    demo_mm:             jump through demo_mm.entry.pointer, which starts out as demo_mm.entry.first
    demo_mm.entry.first: choose; store that variant's function in the pointer; jump to it

Each function has a pointer of its own, so a linker drops all of it that nothing calls.
"""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.dispatch.cpu_detection import ANY_CPU
from orchestrator.target.model import ObjectFormat, Target
from orchestrator.target.variants import name_symbol, pointer_symbol


def first_call_symbol(symbol: str) -> str:
    return f"{symbol}.entry.first"


def emit_entry(
    symbol: str, functions: Sequence[ir.Value], detect_cpu: ir.Function, target: Target
) -> None:
    """`functions` has this function's code for each variant, in the target's order."""
    # Only the arguments in registers are named. A jump leaves those on the stack where they are.
    in_registers = 4 if target.object_format is ObjectFormat.COFF else 6
    signature = ir.FunctionType(ir.VoidType(), [llvm.POINTER] * in_registers)
    module = detect_cpu.module
    entry = llvm.new_function(module, symbol, signature, [])
    first = llvm.new_function(module, first_call_symbol(symbol), signature, ANY_CPU)
    first.linkage = "internal"
    pointer = llvm.Variable(module, pointer_symbol(symbol), first, "hidden")

    builder = ir.IRBuilder(entry.append_basic_block("entry"))
    llvm.jump(builder, builder.load_atomic(pointer, "monotonic", 8, typ=llvm.POINTER))

    builder = ir.IRBuilder(first.append_basic_block("entry"))
    function = _pick(builder, detect_cpu, functions)
    # Another CPU's code need not fault: some instructions mean something else on older ones.
    with builder.if_then(builder.icmp_unsigned("==", function, llvm.POINTER(None))):
        builder.call(llvm.intrinsic(module, "llvm.trap", ir.VoidType(), []), [])
        builder.unreachable()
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
    attributes = ANY_CPU if detect_cpu else ["optsize"]
    function = llvm.new_function(module, symbol, ir.FunctionType(llvm.POINTER, []), attributes)
    builder = ir.IRBuilder(function.append_basic_block("entry"))
    builder.ret(_pick(builder, detect_cpu, names) if detect_cpu else names[0])


def _pick(
    builder: ir.IRBuilder, detect_cpu: ir.Function, addresses: Sequence[ir.Value]
) -> ir.Value:
    """The address that belongs to the best variant for the CPU; null if it can run none."""
    chosen, picked = builder.call(detect_cpu, []), llvm.POINTER(None)
    for number, address in enumerate(map(llvm.address_of, addresses), 1):
        is_it = builder.icmp_unsigned("==", chosen, chosen.type(number))
        picked = builder.select(is_it, address, picked)
    return picked
