"""RISC-V with the vector extension. capstone prints a compressed instruction as its long form."""

import re
from collections.abc import Iterator
from functools import partial
from math import ceil

import capstone

from orchestrator.binary.isa.decode import Decoder
from orchestrator.binary.isa.model import (
    ARITHMETIC,
    SCALABLE_UNIT,
    Access,
    AsmLine,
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
from orchestrator.binary.objects import Content, MachineFunction
from orchestrator.target.riscv import LONGEST_VECTOR_BITS

_INTEGERS = ["ra", "sp", *(f"t{n}" for n in range(7)), *(f"a{n}" for n in range(8))]
_SAVED = [f"s{n}" for n in range(12)]
_FLOATS = [*(f"fs{n}" for n in range(12)), *(f"ft{n}" for n in range(12))]
_FLOATS += [f"fa{n}" for n in range(8)]
_NAMES = {name: name for name in (*_INTEGERS, *_SAVED, *_FLOATS, *(f"v{n}" for n in range(32)))}
_MEMORY = re.compile(r"(\w+), (-?\w*)\((\w+)\).*")
_STORE = re.compile(r"f?s[bhwd]|vs\w+\.v")
_WHOLE_REGISTERS = re.compile(r"(?:vl|vs|vmv)([1248])r\w*\.v")
_ON_FIRST_ELEMENTS = re.compile(r"vf?mv\.(s\.[fx]|[fx]\.s)|vm\w+\.mm?|v[ls]m\.v")
_EXTENSIONS = (
    capstone.CS_MODE_RISCV_C
    | capstone.CS_MODE_RISCV_FD
    | capstone.CS_MODE_RISCV_V
    | capstone.CS_MODE_RISCV_ZBA
    | capstone.CS_MODE_RISCV_ZBB
    | capstone.CS_MODE_RISCV_ZBKB
    | capstone.CS_MODE_RISCV_ZBS
)


def _effect(mnemonic: str, text: str) -> Effect:
    registers, operands = named_registers(text, _NAMES), split_operands(text)
    if mnemonic == "ret":
        return Effect(branch=Branch(Transfer.RETURN))
    if mnemonic in ("jal", "jalr"):
        return Effect(registers, branch=Branch(Transfer.CALL, immediate(text)))
    if re.fullmatch(r"jr?|b(eq|ne|lt|ge|gt|le)[uz]?", mnemonic):
        jump = Branch(Transfer.JUMP, immediate(operands[-1]), mnemonic.startswith("b"))
        return Effect(registers, branch=jump)
    if (match := _MEMORY.fullmatch(text)) and match[3] in _NAMES:
        moved, offset = named_registers(match[1], _NAMES), immediate(match[2] or "0") or 0
        if _STORE.fullmatch(mnemonic):
            return Effect(registers, access=Access(match[3], offset, moved))
        return Effect(registers, tuple(map(Update, moved)), Access(match[3], offset, None))
    if len(operands) < 2 or operands[0] not in _NAMES:
        return Effect(registers)
    return Effect(registers, (_update(mnemonic, operands),))


def _update(mnemonic: str, operands: list[str]) -> Update:
    register, *sources = operands
    match mnemonic, [0 if each == "zero" else value(each, _NAMES) for each in sources]:
        case "li" | "mv", [source]:
            return Update(register, Operation.ADD, source)
        case "lui", [int(upper)]:
            is_negative = upper >> 19
            return Update(register, Operation.ADD, upper - (is_negative << 20) << 12)
        case "csrr", ["vlenb"]:
            return Update(register, Operation.ADD, 0, SCALABLE_UNIT, 8)
        case "slli", [source, int(bits)]:
            return Update(register, Operation.MULTIPLY, source, 1 << bits)
        case "mul", [left, right]:
            return Update(register, Operation.MULTIPLY, left, right)
        case "sh1add" | "sh2add" | "sh3add", [shifted, other]:
            return Update(register, Operation.ADD, other, shifted, 1 << int(mnemonic[2]))
        case "add" | "addi" | "addiw" | "sub" | "and" | "andi", [left, right]:
            return Update(register, ARITHMETIC[mnemonic[:3]], left, right)
    return Update(register)


def _length(code: bytes, _: Content) -> int:
    return 4 if code[0] & 3 == 3 else 2


def _with_calls(lines: list[AsmLine]) -> Iterator[AsmLine]:
    """A call is an `auipc`, which has the relocation, and a jump. They become one line, as in an
    assembler's source."""
    joined = False
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        branch = following and following.effect.branch
        if joined:
            joined = False
        elif following and branch and line.mnemonic == "auipc" and branch.target is None:
            joined = bool(line.effect.registers & following.effect.registers)
            name = "call" if branch.transfer is Transfer.CALL else "tail"
            effect = Effect(following.effect.registers, branch=branch._replace(target=-1))
            yield AsmLine(line.offset, 8, name, "", effect, instructions=2) if joined else line
        else:
            yield line


def _with_register_groups(lines: Iterator[AsmLine]) -> Iterator[AsmLine]:
    """A vector instruction names only the first register of each group. The last `vsetvli` above
    it says how many follow."""
    group, bits = 1.0, 32
    for line in lines:
        if line.mnemonic.startswith("vset"):
            # capstone prints the element's width in hexadecimal.
            text = re.sub(r"\be(0x\w+)", lambda width: f"e{int(width[1], 0)}", line.operands)
            line = line._replace(operands=text)
            if found := re.search(r", e(\d+), m(f?)(\d),", text):
                bits, group = int(found[1]), int(found[3]) ** (-1 if found[2] else 1)
        numbers = map(int, re.findall(r"\bv(\d+)\b(?!\.t)", line.operands))
        sizes = zip(numbers, map(ceil, _group_sizes(line.mnemonic, group, bits)), strict=False)
        others = {f"v{n + i}" for n, size in sizes if n % size == 0 for i in range(size)}
        yield line._replace(effect=line.effect._replace(registers=line.effect.registers | others))


def _group_sizes(mnemonic: str, group: float, bits: int) -> tuple[float, ...]:
    """For each vector operand. One whose elements are not `bits` wide has a group in proportion."""
    if whole := _WHOLE_REGISTERS.fullmatch(mnemonic):
        return (int(whole[1]),) * 2
    if _ON_FIRST_ELEMENTS.match(mnemonic):
        return ()
    if moved := re.fullmatch(r"v[ls]s?e(\d+)\.v", mnemonic):
        return (group * int(moved[1]) / bits,)
    if extended := re.fullmatch(r"v[sz]ext\.vf(\d)", mnemonic):
        return (group, group / int(extended[1]))
    if mnemonic.endswith(".vs"):
        return (1, group, 1)
    widens, has_wide_source = mnemonic.startswith(("vw", "vfw")), ".w" in mnemonic
    return (group * (1 + widens), group * (1 + has_wide_source), group)


def _with_floats_counted(line: AsmLine) -> AsmLine:
    """Without vectors, the floating-point registers are the ones that the tables count."""
    floats = {f"v{_FLOATS.index(name)}" for name in line.effect.registers if name in _FLOATS}
    return line._replace(effect=line.effect._replace(registers=line.effect.registers | floats))


def _lines(decoder: Decoder, has_vectors: bool, function: MachineFunction) -> list[AsmLine]:
    lines = _with_calls(decoder.lines(function))
    return list(_with_register_groups(lines) if has_vectors else map(_with_floats_counted, lines))


def riscv(pointer_bytes: int, has_vectors: bool) -> IsaModel:
    base = capstone.CS_MODE_RISCV64 if pointer_bytes == 8 else capstone.CS_MODE_RISCV32
    decoder = Decoder(
        {Content.CODE: (capstone.CS_ARCH_RISCV, base | _EXTENSIONS)}, _effect, _length
    )
    return IsaModel(
        lines=partial(_lines, decoder, has_vectors),
        callee_saved=frozenset({"ra", *_SAVED, *(f"f{name}" for name in _SAVED)}),
        frame_pointers=frozenset({"s0"}),
        stack_alignment=16,
        scalable_vector_bytes=LONGEST_VECTOR_BITS // 8,
    )
