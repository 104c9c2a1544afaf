"""A64 with SVE, under AAPCS64."""

import re

import capstone

from orchestrator.binary.isa.decode import Decoder
from orchestrator.binary.isa.model import (
    ARITHMETIC,
    SCALABLE_UNIT,
    Access,
    Branch,
    Effect,
    IsaModel,
    Operation,
    Transfer,
    Update,
    immediate,
    named_registers,
    split_operands,
    value,
)
from orchestrator.binary.objects import Content

_NAMES = {
    **{f"{size}{n}": f"v{n}" for size in "zvqdshb" for n in range(32)},
    **{f"{size}{n}": f"x{n}" for size in "xw" for n in range(31)},
    **{f"p{n}": f"p{n}" for n in range(16)},
    "sp": "sp",
    "fp": "x29",
    "lr": "x30",
}
_STACK_PROBE = "xzr, [sp]"
_SCALABLE_UNITS = {"addvl": 8, "addpl": 1, "rdvl": 8}
_MEMORY = re.compile(r"(.*), \[(\w+)(?:, ([^\]]+))?\](!|, .+)?")


def _effect(mnemonic: str, text: str) -> Effect:
    registers, operands = named_registers(text, _NAMES), split_operands(text)
    if mnemonic.startswith("ret"):
        return Effect(branch=Branch(Transfer.RETURN))
    if mnemonic in ("bl", "blr"):
        return Effect(registers, branch=Branch(Transfer.CALL, immediate(text)))
    if re.fullmatch(r"br?|b\.\w+|[ct]bn?z", mnemonic):
        jump = Branch(Transfer.JUMP, immediate(operands[-1]), mnemonic not in ("b", "br"))
        return Effect(registers, branch=jump)
    if mnemonic == "cmp" and operands[0] == "sp":
        return Effect(registers, stack_limit=_NAMES.get(operands[1]))
    if mnemonic in ("str", "ldr") and text == _STACK_PROBE:
        return Effect()
    if mnemonic.startswith(("ld", "st")) and (match := _MEMORY.fullmatch(text)):
        return Effect(registers, *_load_or_store(mnemonic, match))
    if len(operands) < 2 or operands[0] not in _NAMES or mnemonic in ("cmp", "cmn", "tst"):
        return Effect(registers)
    return Effect(registers, (_update(mnemonic, operands),))


def _load_or_store(mnemonic: str, match: re.Match[str]) -> tuple[tuple[Update, ...], Access | None]:
    moved, base = named_registers(match[1], _NAMES), _NAMES[match[2]]
    offset, writeback = immediate(match[3] or "0"), match[4]
    stores = mnemonic.startswith("st")
    updates = [] if stores else [Update(register) for register in moved]
    if in_vectors := re.fullmatch(r"(\S+), mul vl", match[3] or ""):
        units = int(in_vectors[1].lstrip("#"), 0) * (1 if match[1].startswith("p") else 8)
        return tuple(updates), Access(base, 0, moved if stores else None, scalable_offset=units)
    if writeback:
        is_pre_indexed = writeback == "!"
        step = (match[3] or "0") if is_pre_indexed else writeback.removeprefix(", ")
        updates.append(Update(base, Operation.ADD, base, value(step, _NAMES)))
    if offset is None:
        return tuple(updates), None
    return tuple(updates), Access(base, offset, moved if stores else None, bool(writeback))


def _update(mnemonic: str, operands: list[str]) -> Update:
    register, *sources = operands
    register = _NAMES[register]
    shift = re.fullmatch(r"lsl #(\d+)", sources[-1])
    values = [value(source, _NAMES) for source in sources]
    if shift and isinstance(values[-2], int):
        values[-2:] = [values[-2] << int(shift[1])]
    if mnemonic in _SCALABLE_UNITS and isinstance(count := values[-1], int):
        start = 0 if mnemonic == "rdvl" else values[0]
        units = count * _SCALABLE_UNITS[mnemonic]
        return Update(register, Operation.ADD, start, SCALABLE_UNIT, units)
    if mnemonic in ("mov", "movz") and len(values) == 1:
        return Update(register, Operation.ADD, values[0])
    if mnemonic == "sub" and shift and len(values) == 3:
        # Windows counts a probed frame in units of 16 bytes.
        return Update(register, Operation.SUBTRACT, values[0], values[1], 1 << int(shift[1]))
    if mnemonic == "movk":
        return Update(register, Operation.INSERT, register, values[0])
    if mnemonic in ARITHMETIC and len(values) == 2:
        return Update(register, ARITHMETIC[mnemonic], values[0], values[1])
    return Update(register)


_MODES = {Content.CODE: (capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)}

AARCH64 = IsaModel(
    lines=Decoder(_MODES, _effect, length=lambda code, content: 4).lines,
    callee_saved=frozenset({*(f"x{n}" for n in range(19, 31)), *(f"v{n}" for n in range(8, 16))}),
    frame_pointers=frozenset({"x29"}),
    stack_alignment=16,
    scalable_vector_bytes=256,  # The longest that the architecture allows.
)
