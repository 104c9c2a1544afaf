"""Tests of an AArch64 CPU, with its ID registers and SVE's vector length."""

import functools

from llvmlite import ir

from orchestrator.codegen.builder import llvm
from orchestrator.codegen.dispatch.model import Detection, emit_machine_code, or_zero
from orchestrator.codegen.dispatch.vector_length import has_length
from orchestrator.target import id_registers
from orchestrator.target.id_registers import FIELD_MASK, FIELDS, Field, Register
from orchestrator.target.model import Target

# The target's own features include `outline-atomics`, which would call a library.
_ANY_CPU = ("optsize", '"target-cpu"="generic"', '"target-features"="+neon"')

_FLAG, _BYTE, _WORD, _LONG = map(ir.IntType, (1, 8, 32, 64))

# Linux's system call `void uname(struct utsname *)`.
_UNAME_CODE = bytes.fromhex(
    "5f2403d5"  # bti c, in case a linker's veneer jumps here
    "081480d2"  # mov x8, 160
    "010000d4"  # svc 0
)
_UTSNAME_BYTES, _RELEASE_OFFSET = 6 * 65, 2 * 65


class _Cpu:
    """Emits tests of the CPU. Each register is read once, since each read enters the kernel."""

    def __init__(self, builder: ir.IRBuilder, prefix: str, target: Target) -> None:
        self._builder, self._prefix = builder, prefix
        self._values: dict[Register, ir.Value] = {}
        self._utsname = None
        if target.is_linux:
            self._utsname = builder.alloca(ir.ArrayType(_BYTE, _UTSNAME_BYTES))
            self._utsname.type = llvm.POINTER

    def runs(self, variant: Target) -> ir.Value:
        builder = self._builder
        tests = (
            functools.reduce(builder.or_, map(self._shows, FIELDS[feature]))
            for feature in sorted(id_registers.extensions(variant))
        )
        has_all = functools.reduce(builder.and_, tests, _FLAG(True))
        if bits := variant.required_sve_bits:
            return or_zero(builder, has_all, lambda: has_length(builder, self._prefix, bits))
        return has_all

    def _shows(self, field: Field) -> ir.Value:
        builder = self._builder
        shifted = builder.lshr(self._read(field.register), _LONG(field.shift))
        value = builder.and_(shifted, _LONG(FIELD_MASK))
        return builder.icmp_unsigned(">=", value, _LONG(field.least))

    def _read(self, register: Register) -> ir.Value:
        builder, module = self._builder, self._builder.module
        if register not in self._values:
            name = module.add_metadata([":".join(map(str, register.value))])
            read = llvm.intrinsic(module, "llvm.read_volatile_register.i64", _LONG, [name.type])
            self._values[register] = or_zero(
                builder, self._may_read, lambda: builder.call(read, [name])
            )
        return self._values[register]

    @functools.cached_property
    def _may_read(self) -> ir.Value:
        """Before Linux 4.11, reading an ID register is an illegal instruction. The auxiliary vector
        would say so too, but only libc knows where that is."""
        if self._utsname is None:
            return _FLAG(True)
        builder = self._builder
        release = builder.gep(self._utsname, [_LONG(_RELEASE_OFFSET)], source_etype=_BYTE)
        # If a sandbox refuses the call, this stays, and reads as an old kernel.
        builder.store(_WORD(0), release, align=1)
        symbol = f"{self._prefix}.uname"
        uname = emit_machine_code(builder.module, symbol, [llvm.POINTER], _ANY_CPU, _UNAME_CODE)
        builder.call(uname, [self._utsname])
        return _is_4_11_or_later(builder, builder.bswap(builder.load(release, align=1, typ=_WORD)))


def _is_4_11_or_later(builder: ir.IRBuilder, text: ir.Value) -> ir.Value:
    """`text` has the release's first four characters, the first in the highest byte.

    Comparing texts is enough, except that "4.9." sorts too late and "10.0" too early.
    """

    def is_at_least(start: bytes) -> ir.Value:
        return builder.icmp_unsigned(">=", text, _WORD(int.from_bytes(start, "big")))

    def is_digit(position: int) -> ir.Value:
        character = builder.trunc(builder.lshr(text, _WORD(24 - 8 * position)), _BYTE)
        return builder.icmp_unsigned("<", builder.sub(character, _BYTE(ord("0"))), _BYTE(10))

    is_late_4 = builder.and_(is_at_least(b"4.11"), is_digit(3))
    return builder.or_(builder.or_(is_late_4, is_at_least(b"5.0\0")), is_digit(1))


AARCH64 = Detection(any_cpu=_ANY_CPU, cpu=_Cpu, argument_registers=lambda target: 8)
