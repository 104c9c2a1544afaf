"""What dispatch must know of an architecture. Each has one module that fills this in."""

from collections.abc import Callable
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
