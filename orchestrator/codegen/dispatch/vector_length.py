"""Tests of SVE's vector length. Each thread has its own, and may change it at any time."""

from llvmlite import ir

from orchestrator.codegen.builder import llvm

_WORD, _LONG = ir.IntType(32), ir.IntType(64)
_ALL_LANES = 31
_ANY_SVE = ("optsize", '"target-cpu"="generic"', '"target-features"="+sve"')

_GUARD = """\
length.test:
{buffers}\
  %length.bytes = call i64 {count_bytes}(i32 {all_lanes})
  %length.is_right = icmp eq i64 %length.bytes, {bytes}
  br i1 %length.is_right, label %entry, label %length.wrong
length.wrong:
  call void {trap}()
  unreachable
"""


def guard_length(function: ir.Function, bits: int) -> None:
    """Makes a function trap at any other length, before it reads or writes anything of its
    caller's. The function is sealed, so the test is put in front of its text."""
    [body] = function.blocks
    lines = body.text.splitlines(keepends=True)
    guard = _GUARD.format(
        # Outside the first block, LLVM would take a buffer on the stack for one of varying size.
        buffers="".join(line for line in lines if " = alloca " in line),
        count_bytes=_count_bytes(function.module).get_reference(),
        all_lanes=_ALL_LANES,
        bytes=bits // 8,
        trap=llvm.intrinsic(function.module, "llvm.trap", ir.VoidType(), []).get_reference(),
    )
    rest = "".join(line for line in lines if " = alloca " not in line)
    function.blocks = [body._replace(text=guard + rest)]


def has_length(builder: ir.IRBuilder, prefix: str, bits: int) -> ir.Value:
    """Only for a CPU that is known to have SVE. The instruction is in a function of its own, from
    which LLVM cannot move it ahead of that test."""
    module, symbol = builder.module, f"{prefix}.vector_bytes"
    if not (function := module.globals.get(symbol)):
        function = llvm.new_function(module, symbol, ir.FunctionType(_LONG, []), _ANY_SVE)
        function.linkage = "internal"
        inner = ir.IRBuilder(function.append_basic_block("entry"))
        inner.ret(inner.call(_count_bytes(module), [_WORD(_ALL_LANES)]))
    return builder.icmp_unsigned("==", builder.call(function, []), _LONG(bits // 8))


def _count_bytes(module: ir.Module) -> ir.Function:
    """Not `llvm.vscale`, which LLVM replaces with the length that it was promised."""
    return llvm.intrinsic(module, "llvm.aarch64.sve.cntb", _LONG, [_WORD])
