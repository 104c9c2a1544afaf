"""Stack probes, which make a large frame fault in a thread's guard page, not step over it.

LLVM writes them for x86-64 and AArch64, and on Windows it calls the system's. For 32-bit ARM it
has none, and for RISC-V its own take a whole page for each frame with a vector in it. So there a
function whose stack was measured to be deep is compiled again as

    demo_mm:       read a word of each page that the call will use; jump to demo_mm.body
    demo_mm.body:  the function as it was
"""

from math import ceil

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.builder.control_flow import ControlFlow
from orchestrator.codegen.builder.function import index_type
from orchestrator.target.model import Target

_INTERVAL_BYTES = 2048
"""Half of the smallest guard, since the caller may not have touched the end of its own frame."""
_BYTE = ir.IntType(8)


def needs_own_probes(target: Target, stack_bytes: int) -> bool:
    return target.is_hosted and not llvm.writes_probes(target) and stack_bytes > _INTERVAL_BYTES


def probe_on_entry(function: ir.Function, stack_bytes: int, target: Target) -> None:
    """`stack_bytes` covers all that the function calls."""
    body = llvm.move_body(function, f"{function.name}.body")
    flow = ControlFlow(function, index_type(target), None, target.facts)
    builder = flow.builder
    top = builder.call(llvm.intrinsic(function.module, "llvm.stacksave.p0", llvm.POINTER, []), [])
    # Downwards in equal steps, of which the last ends at the deepest byte.
    count = ceil(stack_bytes / _INTERVAL_BYTES)
    cursor = [flow.advance(top, _BYTE, count * _INTERVAL_BYTES - stack_bytes)]
    with flow.repeat("probe", count, cursor):
        cursor[0] = flow.advance(cursor[0], _BYTE, -_INTERVAL_BYTES)
        llvm.touch(builder, cursor[0])
    llvm.jump(builder, body)
