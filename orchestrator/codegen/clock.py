"""Reads the time for a program's profile; program/profile.py has the contract."""

from llvmlite import ir

from orchestrator.codegen import llvm
from orchestrator.program.profile import clock_symbol
from orchestrator.target.model import Architecture, Target

TICKS = ir.IntType(64)


def read_clock(builder: ir.IRBuilder, target: Target, program_symbol: str) -> ir.Value:
    """On 32-bit ARM, LLVM's intrinsic reads a register that traps in user code."""
    own = target.architecture is not Architecture.ARM
    name = "llvm.readcyclecounter" if own else clock_symbol(program_symbol)
    return builder.call(llvm.intrinsic(builder.module, name, TICKS, []), [])
