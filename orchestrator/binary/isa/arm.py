"""A32 and Thumb-2, under AAPCS.

The s and d registers count as the q registers that hold them.
"""

import re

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
    **{f"q{n}": f"v{n}" for n in range(16)},
    **{f"d{n}": f"v{n // 2}" for n in range(32)},
    **{f"s{n}": f"v{n // 4}" for n in range(32)},
    **{name: name for name in (*(f"r{n}" for n in range(13)), "sp", "lr", "pc")},
    **{"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"},
}
_MNEMONIC = re.compile(
    r"(movs|lsls|muls|wls|\w+?)(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?(\..*)?"
)
_LOW_OVERHEAD_LOOPS = ("le", "letp", "wls", "wlstp")
_WRITES_A_PAIR = re.compile(
    r"[su]m(ull|lal|lsl)\w*|umaal|(asr|ls[lr])l|vr?mla(l|ld)a?v\w*|vaddlva?"
)
_MEMORY = re.compile(r"(.*), \[(\w+)(?::\w+)?(?:, ([^\]]+))?\](!|, .+)?")
_MULTIPLE = re.compile(r"(\w+)(!?), (\{.*\})")


def effect(mnemonic: str, text: str) -> Effect:
    parts = _MNEMONIC.fullmatch(mnemonic)
    name, is_conditional = (parts[1], bool(parts[2])) if parts else (mnemonic, False)
    registers, operands = named_registers(text, _NAMES), split_operands(text)
    updates, access = _memory(name, text) or (_arithmetic(name, operands), None)
    branch = _branch(name, operands, updates, is_conditional)
    if is_conditional:
        updates = tuple(filter(None, map(_conditional_update, updates)))
    return Effect(registers, updates, access, branch)


def _conditional_update(update: Update) -> Update | None:
    """The worst case for an update that may not happen. A register becomes unknown. A release of
    the frame is ignored, since the code after a conditional epilogue still has the frame."""
    if update.register != STACK_POINTER:
        return Update(update.register)
    releases = update.operation is Operation.ADD and not str(update.right).startswith("-")
    return None if releases or update.left != STACK_POINTER else update


def _branch(
    name: str, operands: list[str], updates: tuple[Update, ...], is_conditional: bool
) -> Branch | None:
    if name in ("bl", "blx"):
        return Branch(Transfer.CALL, immediate(operands[0]))
    if name in ("b", "cbz", "cbnz", *_LOW_OVERHEAD_LOOPS):
        return Branch(Transfer.JUMP, immediate(operands[-1]), is_conditional or name != "b")
    if name in ("bx", "tbb", "tbh") or any(update.register == "pc" for update in updates):
        returns = operands[-1] == "lr" or any(u.register == STACK_POINTER for u in updates)
        return Branch(Transfer.RETURN if returns else Transfer.JUMP, None, is_conditional)
    return None


def _memory(name: str, text: str) -> tuple[tuple[Update, ...], Access | None] | None:
    if name.endswith(("push", "pop")):
        name, text = "stmdb" if name.endswith("push") else "ldm", f"sp!, {text}"
    if not name.startswith(("ld", "st", "vld", "vst")):
        return None
    if match := _MULTIPLE.fullmatch(text):
        base, writeback, listed = match.groups()
        size = sum(8 if item.startswith("d") else 4 for item in listed[1:-1].split(", "))
        offset: int | None = -size if name.endswith("db") else 0
        step = offset or size
    elif match := _MEMORY.fullmatch(text):
        listed, base, index, writeback = match.groups()
        offset = immediate(index or "0")
        if writeback == "!":
            step = offset or 0
        else:
            step = immediate((writeback or "").removeprefix(", ")) or 0
    else:
        return None
    stores, moved, base = "st" in name[:3], named_registers(listed, _NAMES), _NAMES[base]
    updates = [] if stores else [Update(register) for register in moved]
    if writeback:
        updates.append(move_stack(step) if base == STACK_POINTER and step else Update(base))
    if offset is None:
        return tuple(updates), None
    return tuple(updates), Access(base, offset, moved if stores else None, bool(writeback))


def _arithmetic(name: str, operands: list[str]) -> tuple[Update, ...]:
    if len(operands) < 2 or operands[0] not in _NAMES or name in ("cmp", "cmn", "tst"):
        return ()
    register = _NAMES[operands[0]]
    if _WRITES_A_PAIR.fullmatch(name) and not _NAMES.get(operands[1], "v").startswith("v"):
        return (Update(register), Update(_NAMES[operands[1]]))
    match name.removesuffix("w").removesuffix("s"), [value(o, _NAMES) for o in operands[1:]]:
        case "mov", [source]:
            return (Update(register, Operation.ADD, source),)
        case "lsl", [source, int(bits)]:
            return (Update(register, Operation.MULTIPLY, source, 1 << bits),)
        case "movt", [int(high)]:
            return (Update(register, Operation.INSERT, register, high << 16),)
        case "bfc", [0, int(bits)]:
            return (Update(register, Operation.AND, register, -1 << bits),)
        case "bic", [source, int(mask)]:
            return (Update(register, Operation.AND, source, ~mask),)
        case operation, [right] if operation in ARITHMETIC:
            return (Update(register, ARITHMETIC[operation], register, right),)
        case operation, [left, right] if operation in ARITHMETIC:
            return (Update(register, ARITHMETIC[operation], left, right),)
    return (Update(register),)


def length(code: bytes, content: Content) -> int:
    is_narrow = content is Content.THUMB and int.from_bytes(code[:2], "little") < 0xE800
    return 2 if is_narrow else 4


_MODES = {
    Content.CODE: (capstone.CS_ARCH_ARM, capstone.CS_MODE_ARM | capstone.CS_MODE_V8),
    Content.THUMB: (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_V8),
}
SAVED_CORE = frozenset({*(f"r{n}" for n in range(4, 12)), "lr"})

ARM = IsaModel(
    lines=Decoder(_MODES, effect, length).lines,
    callee_saved=SAVED_CORE | {"v4", "v5", "v6", "v7"},
    frame_pointers=frozenset({"r7", "r11"}),
    stack_alignment=8,
)
