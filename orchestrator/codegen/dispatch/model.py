"""What dispatch must know of an architecture. Each has one module that fills this in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.target.model import Target


class Cpu(Protocol):
    def runs(self, variant: Target) -> ir.Value:
        """Emits the test of whether the CPU can run this code. It must fault on no CPU."""


@dataclass(frozen=True)
class Detection:
    any_cpu: tuple[str, ...]
    """The attributes of code that runs before the CPU is known."""
    cpu: Callable[[ir.IRBuilder, str, Target], Cpu]
    """Starts the tests in a function's first block, given a prefix for its helpers' symbols."""
    argument_registers: Callable[[Target], int]
    calling_convention: str = ""
    """Of the function that chooses a variant."""


def emit_machine_code(
    module: ir.Module,
    symbol: str,
    parameters: Sequence[ir.Type],
    attributes: Sequence[str],
    code: bytes,
) -> ir.Function:
    """A private function that runs `code` and returns, for an instruction that LLVM has no
    intrinsic for. llvmlite assembles only for its host."""
    signature = ir.FunctionType(ir.VoidType(), parameters)
    function = llvm.new_function(module, symbol, signature, attributes)
    function.linkage, function.machine_code = "internal", code
    ir.IRBuilder(function.append_basic_block("entry")).ret_void()
    return function


def or_zero(builder: ir.IRBuilder, is_safe: ir.Value, emit: Callable[[], ir.Value]) -> ir.Value:
    """The value that `emit` computes, or 0 where its instructions would fault."""
    before = builder.block
    with builder.if_then(is_safe):
        value, inside = emit(), builder.block
    merged = builder.phi(value.type)
    merged.add_incoming(value.type(0), before)
    merged.add_incoming(value, inside)
    return merged


def trap_if(builder: ir.IRBuilder, condition: ir.Value) -> None:
    with builder.if_then(condition):
        builder.call(llvm.intrinsic(builder.module, "llvm.trap", ir.VoidType(), []), [])
        builder.unreachable()
