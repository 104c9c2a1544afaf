"""The function that finds the best variant for the CPU that runs it."""

from collections.abc import Sequence

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.dispatch.aarch64 import AARCH64
from orchestrator.codegen.dispatch.x86 import X86
from orchestrator.target.model import Architecture, Target
from orchestrator.target.variants import choice_symbol, name_symbol

DETECTIONS = {Architecture.X86_64: X86, Architecture.AARCH64: AARCH64}

_WORD = ir.IntType(32)


def emit_cpu_detection(
    module: ir.Module, recipe_name: str, variants: Sequence[Target]
) -> ir.Function:
    """The function returns the variant's number, or one past the last if the CPU can run none.

    It caches that in a variable. Threads with different vector lengths may race with different
    numbers, and the first one holds: what one variant has packed is of no use to another.
    """
    prefix, detection = name_symbol(recipe_name), DETECTIONS[variants[0].architecture]
    chosen = llvm.Variable(module, choice_symbol(recipe_name), _WORD(0), "hidden")
    signature = ir.FunctionType(_WORD, [])
    function = llvm.new_function(module, f"{prefix}.choose", signature, detection.any_cpu)
    function.linkage, function.calling_convention = "internal", detection.calling_convention
    builder = ir.IRBuilder(function.append_basic_block("entry"))
    cpu = detection.cpu(builder, prefix, variants[0])
    known = builder.load_atomic(chosen, "monotonic", 4, typ=_WORD)
    with builder.if_then(builder.icmp_unsigned("!=", known, _WORD(0))):
        builder.ret(known)
    best = _WORD(len(variants) + 1)
    for number in range(len(variants), 0, -1):
        best = builder.select(cpu.runs(variants[number - 1]), _WORD(number), best)
    if any(each.required_sve_bits for each in variants):
        outcome = builder.cmpxchg(chosen, _WORD(0), best, "monotonic")
        earlier, is_first = (builder.extract_value(outcome, index) for index in range(2))
        best = builder.select(is_first, best, earlier)
    else:
        llvm.store_relaxed(builder, best, chosen, 4)
    builder.ret(best)
    return function
