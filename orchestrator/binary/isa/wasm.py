"""WebAssembly, whose SIMD capstone does not know.

It has no registers, so nothing spills. Its stack here is the one in linear memory; what the
engine keeps on a stack of its own cannot be seen in the code.
"""

import struct

from orchestrator.binary.isa.model import (
    STACK_POINTER,
    UNDECODED,
    AsmLine,
    Branch,
    Effect,
    IsaModel,
    Operation,
    Transfer,
    Update,
    move_stack,
)
from orchestrator.binary.isa.wasm_opcodes import NAMES, PREFIXES
from orchestrator.binary.leb128 import WasmReader
from orchestrator.binary.objects import MachineFunction

_TYPES = {0x40: "", 0x7B: "v128", 0x7C: "f64", 0x7D: "f32", 0x7E: "i64", 0x7F: "i32"}
_OPENERS = ("block", "loop", "if")
_TAKE_INDEX = ("br", "br_if", "call")
_READS_STACK_POINTER = ("global.get", "__stack_pointer")


def _lines(function: MachineFunction) -> list[AsmLine]:
    [run] = function.runs
    reader, lines = WasmReader(run.data), list[AsmLine]()
    while reader.has_more:
        start = reader.offset
        try:
            mnemonic, operands = _instruction(reader) if lines else _locals(reader)
        except (EOFError, KeyError):
            # Without its length, nothing after an unknown instruction can be found.
            rest = run.data[start:]
            lines.append(AsmLine(start, len(rest), UNDECODED, ", ".join(f"{b:#04x}" for b in rest)))
            break
        lines.append(AsmLine(start, reader.offset - start, mnemonic, operands))
    effects = _branches(lines) | _frame(lines, function)
    return [line._replace(effect=effects.get(n, Effect())) for n, line in enumerate(lines)]


def _locals(reader: WasmReader) -> tuple[str, str]:
    return ".local", ", ".join(
        f"{reader.unsigned()} {_TYPES[reader.byte()]}" for _ in reader.items()
    )


def _instruction(reader: WasmReader) -> tuple[str, str]:
    first = reader.byte()
    name = NAMES[(first, reader.unsigned()) if first in PREFIXES else (None, first)]
    operands = []
    if ".load" in name or ".store" in name:
        _alignment, offset = reader.unsigned(), reader.unsigned()
        operands.append(f"offset={offset}")
    elif name in _OPENERS:
        operands.append(_TYPES[reader.byte()])
    elif name in _TAKE_INDEX or name.startswith(("local.", "global.")):
        operands.append(str(reader.unsigned()))
    elif name == "br_table":
        operands += [str(reader.unsigned()) for _ in range(reader.unsigned() + 1)]
    elif name.endswith(".const"):
        operands.append(_constant(name, reader))
    elif name == "i8x16.shuffle":
        operands += map(str, reader.take(16))
    if "_lane" in name.removesuffix("laneselect"):
        operands.append(str(reader.byte()))
    return name, " ".join(operands)


def _constant(name: str, reader: WasmReader) -> str:
    if name == "v128.const":
        return " ".join(["i32x4", *(f"{n:#010x}" for n in struct.unpack("<4I", reader.take(16)))])
    if layout := {"f32.const": "<f", "f64.const": "<d"}.get(name):
        return str(struct.unpack(layout, reader.take(struct.calcsize(layout)))[0])
    return str(reader.signed())


def _branches(lines: list[AsmLine]) -> dict[int, Effect]:
    """The effect of each branch, by line number. A branch's operand counts enclosing constructs
    outwards. It jumps to the start of a loop, or to the end of any other construct."""
    branches, opened, targets, labels = {}, [0], {}, {}
    for position, (offset, _, mnemonic, operands, *_) in enumerate(lines):
        if mnemonic in _OPENERS:
            opened.append(position)
            if mnemonic == "loop":
                targets[position] = offset
        elif mnemonic == "end" and opened:
            targets.setdefault(opened.pop(), offset)
        elif mnemonic in ("br", "br_if") and int(operands) < len(opened):
            labels[position] = opened[-1 - int(operands)]
        elif mnemonic == "br_table":
            branches[position] = Branch(Transfer.JUMP)
        elif mnemonic == "call":
            branches[position] = Branch(Transfer.CALL, int(operands))
        elif mnemonic in ("return", "unreachable"):
            branches[position] = Branch(Transfer.RETURN)
    for position, label in labels.items():
        is_conditional = lines[position].mnemonic == "br_if"
        branches[position] = Branch(Transfer.JUMP, targets.get(label), is_conditional)
    return {position: Effect(branch=branch) for position, branch in branches.items()}


def _frame(lines: list[AsmLine], function: MachineFunction) -> dict[int, Effect]:
    """LLVM reads the stack pointer once, subtracts the frame's size and perhaps rounds down."""
    effects = {}
    for position, line in enumerate(lines):
        if (line.mnemonic, function.references.get(line.offset + 1)) != _READS_STACK_POINTER:
            continue
        after = [each for each in lines[position + 1 :] if not each.mnemonic.startswith("local.")]
        updates = [Update(STACK_POINTER)]
        if [each.mnemonic for each in after[:2]] == ["i32.const", "i32.sub"]:
            updates = [move_stack(-int(after[0].operands))]
            if [each.mnemonic for each in after[2:4]] == ["i32.const", "i32.and"]:
                mask = int(after[2].operands)
                updates.append(Update(STACK_POINTER, Operation.AND, STACK_POINTER, mask))
        effects[position] = Effect(updates=tuple(updates))
    return effects


WASM32 = IsaModel(
    lines=_lines,
    callee_saved=frozenset(),
    frame_pointers=frozenset(),
    stack_alignment=16,
    has_registers=False,
)
