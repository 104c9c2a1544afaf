"""Tests of an x86 CPU, with CPUID and XCR0."""

import functools

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.dispatch.model import Detection, emit_machine_code, or_zero
from orchestrator.target import cpuid
from orchestrator.target.cpuid import Register, Word
from orchestrator.target.model import ObjectFormat, Target

# LLVM uses xsave only when asked.
_ANY_CPU = ("optsize", '"target-cpu"="x86-64"', '"target-features"="+xsave"')

_WORD = ir.IntType(32)

# `void cpuid(leaf, subleaf, uint32_t answer[4])`, in Windows' convention on every system.
_CPUID_CODE = bytes.fromhex(
    "4989d9"  # mov r9, rbx
    "89c8"  # mov eax, ecx
    "89d1"  # mov ecx, edx
    "0fa2"  # cpuid
    "418900"  # mov [r8], eax
    "41895804"  # mov [r8 + 4], ebx
    "41894808"  # mov [r8 + 8], ecx
    "4189500c"  # mov [r8 + 12], edx
    "4c89cb"  # mov rbx, r9
)


def _emit_cpuid(module: ir.Module, symbol: str) -> ir.Function:
    parameters = [_WORD, _WORD, llvm.POINTER]
    function = emit_machine_code(module, symbol, parameters, _ANY_CPU, _CPUID_CODE)
    function.calling_convention = "win64cc"
    return function


class _Cpu:
    """Emits tests of the CPU. Each CPUID leaf is read once, since that takes microseconds in a
    virtual machine."""

    def __init__(self, builder: ir.IRBuilder, prefix: str, target: Target) -> None:
        self._builder, self._cpuid = builder, _emit_cpuid(builder.module, f"{prefix}.cpuid")
        self._answers: dict[tuple[int, int], ir.Value] = {}
        self._space = builder.alloca(ir.ArrayType(_WORD, len(Register)))
        self._space.type = llvm.POINTER

    def runs(self, variant: Target) -> ir.Value:
        tests = [self._has(self._read(w), mask) for w, mask in cpuid.cpuid_masks(variant).items()]
        if mask := cpuid.xcr0_mask(variant):
            tests.append(self._has(self._xcr0, mask))
        return functools.reduce(self._builder.and_, tests, ir.IntType(1)(True))

    def _has(self, word: ir.Value, mask: int) -> ir.Value:
        return self._builder.icmp_unsigned("==", self._builder.and_(word, _WORD(mask)), _WORD(mask))

    def _read(self, word: Word) -> ir.Value:
        """0 for a leaf beyond the last, where Intel's CPUs answer with another leaf's bits."""
        last = self._answer(Word(word.leaf & cpuid.EXTENDED_LEAVES, 0, Register.EAX))
        exists = self._builder.icmp_unsigned(">=", last, _WORD(word.leaf))
        return self._builder.select(exists, self._answer(word), _WORD(0))

    def _answer(self, word: Word) -> ir.Value:
        builder, question = self._builder, (word.leaf, word.subleaf)
        if question not in self._answers:
            builder.call(self._cpuid, [*map(_WORD, question), self._space])
            self._answers[question] = builder.load(self._space, typ=self._space.allocated_type)
        return builder.extract_value(self._answers[question], int(word.register))

    @functools.cached_property
    def _xcr0(self) -> ir.Value:
        builder, (word, bit) = self._builder, cpuid.OSXSAVE
        xgetbv = llvm.intrinsic(builder.module, "llvm.x86.xgetbv", ir.IntType(64), [_WORD])
        return or_zero(
            builder,
            self._has(self._read(word), 1 << bit),
            lambda: builder.trunc(builder.call(xgetbv, [_WORD(0)]), _WORD),
        )


X86 = Detection(
    any_cpu=_ANY_CPU,
    cpu=_Cpu,
    argument_registers=lambda target: 4 if target.object_format is ObjectFormat.COFF else 6,
    # It saves the registers that hold a kernel's arguments, so that no caller need do so.
    calling_convention="preserve_mostcc",
)
