"""x86-64 in Intel syntax, under the System V ABI or Microsoft's."""

import re
from dataclasses import replace

import capstone

from orchestrator.binary.isa.decode import Decoder
from orchestrator.binary.isa.model import (
    ARITHMETIC,
    STACK_POINTER,
    Access,
    Branch,
    Effect,
    IsaModel,
    Operation,
    Transfer,
    Update,
    immediate,
    move_stack,
    named_registers,
    split_operands,
    value,
)
from orchestrator.binary.objects import Content

_NAMES = {
    **{f"{size}mm{n}": f"v{n}" for size in "xyz" for n in range(32)},
    **{f"k{n}": f"k{n}" for n in range(8)},
    **{f"r{n}{size}": f"r{n}" for size in ("", "d", "w", "b") for n in range(8, 16)},
    **{name: f"{r}x" for r in "abcd" for name in (f"r{r}x", f"e{r}x", f"{r}x", f"{r}l")},
    **{name: r for r in ("si", "di", "bp", "sp") for name in (f"r{r}", f"e{r}", r, f"{r}l")},
}
_ADDRESS = re.compile(r"\[(\w+)(?: ([+-]) (0x[0-9a-f]+|\d+))?\]")
_ONLY_READ = ("cmp", "test", "bt", "nop", "prefetch")
_STACK_PROBE = ("mov", "qword ptr [rsp], 0")
_TAKE_IMMEDIATE = (0x70, 0x71, 0x72, 0x73, 0xC2, 0xC4, 0xC5, 0xC6)  # In opcode map 1.
_AVX_VNNI = {0x50: "vpdpbusd", 0x51: "vpdpbusds", 0x52: "vpdpwssd", 0x53: "vpdpwssds"}
_VPMADDUBSW = 0x04


def _effect(mnemonic: str, text: str) -> Effect:
    registers, operands = named_registers(text, _NAMES), split_operands(text)
    if mnemonic.endswith("ret"):
        return Effect(branch=Branch(Transfer.RETURN))
    if mnemonic == "call":
        return Effect(registers, branch=Branch(Transfer.CALL, immediate(text)))
    if mnemonic.startswith("j"):
        return Effect(registers, branch=Branch(Transfer.JUMP, immediate(text), mnemonic != "jmp"))
    if mnemonic == "push":
        return Effect(registers, (move_stack(-8),), Access(STACK_POINTER, -8, registers, True))
    if mnemonic == "pop":
        return Effect(registers, (move_stack(8), *map(Update, registers)))
    if mnemonic == "leave":
        return Effect(updates=(Update(STACK_POINTER, Operation.ADD, "bp", 8), Update("bp")))
    if mnemonic == "cmp" and operands[0] == "rsp":
        return Effect(registers, stack_limit=_NAMES.get(operands[1]))
    if (mnemonic, text) == _STACK_PROBE:
        return Effect()
    return Effect(registers, _updates(mnemonic, operands), _access(mnemonic, operands))


def _address(operand: str) -> tuple[str, int] | None:
    match = _ADDRESS.search(operand)
    if not match or match[1] not in _NAMES:
        return None
    return _NAMES[match[1]], int(match[2] + match[3], 0) if match[2] else 0


def _updates(mnemonic: str, operands: list[str]) -> tuple[Update, ...]:
    if not operands or operands[0] not in _NAMES or mnemonic.startswith(_ONLY_READ):
        return ()
    register, source = _NAMES[operands[0]], value(operands[-1], _NAMES)
    if mnemonic in ("mov", "movabs"):
        return (Update(register, Operation.ADD, source),)
    if mnemonic in ARITHMETIC:
        return (Update(register, ARITHMETIC[mnemonic], register, source),)
    if mnemonic == "lea" and (address := _address(operands[1])):
        return (Update(register, Operation.ADD, *address),)
    return (Update(register),)


def _access(mnemonic: str, operands: list[str]) -> Access | None:
    for position, operand in enumerate(operands):
        # A displacement reaches any slot, so no spill goes through a third register.
        if (address := _address(operand)) and address[0] in ("sp", "bp") and mnemonic != "lea":
            if position or mnemonic.startswith(_ONLY_READ):
                return Access(*address, None)
            return Access(*address, named_registers(" ".join(operands[1:]), _NAMES))
    return None


def _length(code: bytes, _: Content) -> int:
    """The length of an instruction that capstone does not know. Those have a VEX or EVEX prefix, so
    the length follows from the prefix and the ModRM byte."""
    prefix = {0xC5: 2, 0xC4: 3, 0x62: 4}.get(code[0])
    if prefix is None or len(code) < prefix + 2:
        return 1
    opcode, modrm, sib = code.ljust(prefix + 3)[prefix : prefix + 3]
    opcode_map = 1 if prefix == 2 else code[1] & 7
    mode, has_sib = modrm >> 6, modrm < 0xC0 and modrm & 7 == 4
    has_no_base = (sib if has_sib else modrm) & 7 == 5
    displacement = {0: 4 if has_no_base else 0, 1: 1, 2: 4, 3: 0}[mode]
    has_immediate = opcode_map == 3 or (opcode_map == 1 and opcode in _TAKE_IMMEDIATE)
    return prefix + 2 + has_sib + displacement + has_immediate


def _lookalike(code: bytes) -> tuple[str, bytes] | None:
    """capstone lacks AVX-VNNI. Its instructions have a VEX prefix for opcode map 2 and 0x66."""
    if len(code) < 5 or (code[0], code[1] & 0x1F, code[2] & 0x83) != (0xC4, 2, 1):
        return None
    mnemonic = _AVX_VNNI.get(code[3])
    return (mnemonic, bytes([*code[:3], _VPMADDUBSW, *code[4:]])) if mnemonic else None


X86_64 = IsaModel(
    lines=Decoder(
        {Content.CODE: (capstone.CS_ARCH_X86, capstone.CS_MODE_64)}, _effect, _length, _lookalike
    ).lines,
    callee_saved=frozenset({"bx", "bp", "r12", "r13", "r14", "r15"}),
    frame_pointers=frozenset({"bp"}),
    stack_alignment=16,
    return_address_bytes=8,
)
X86_64_WINDOWS = replace(
    X86_64, callee_saved=X86_64.callee_saved | {"si", "di", *(f"v{n}" for n in range(6, 16))}
)
