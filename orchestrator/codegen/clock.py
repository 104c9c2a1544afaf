"""Reads the time for a program's profile; program/profile.py has the contract."""

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.program.profile import clock_symbol
from orchestrator.target.model import Architecture, Target

TICKS = ir.IntType(64)


def read_clock(builder: ir.IRBuilder, target: Target, program_symbol: str) -> ir.Value:
    """LLVM's intrinsic traps in user code on ARMv7, and is 0 on Cortex-M and wasm."""
    own = target.architecture in (Architecture.X86_64, Architecture.AARCH64)
    name = "llvm.readcyclecounter" if own else clock_symbol(program_symbol)
    return builder.call(llvm.intrinsic(builder.module, name, TICKS, []), [])
