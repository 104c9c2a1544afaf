"""What Cortex-M adds to Thumb-2: Helium, and the idioms of the M0's short instructions."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import capstone

from orchestrator.binary.isa import arm
from orchestrator.binary.isa.decode import Decoder
from orchestrator.binary.isa.model import (
    AsmLine,
    Branch,
    Effect,
    Operation,
    Transfer,
    Update,
    immediate,
    split_operands,
)
from orchestrator.binary.objects import Content, MachineFunction

_MODE = capstone.CS_MODE_THUMB | capstone.CS_MODE_V8 | capstone.CS_MODE_MCLASS
_LITERAL_LOAD = re.compile(r"(\w+), \[pc(?:, (#\w+))?\]")


def _scalar_effect(mnemonic: str, text: str) -> Effect:
    """Without Helium there are no q registers, so each s register counts."""
    effect = arm.effect(mnemonic, text)
    singles = {
        f"v{single}"
        for size, n in re.findall(r"\b([sd])(\d+)\b", text)
        for single in ([n] if size == "s" else [2 * int(n), 2 * int(n) + 1])
    }
    access = effect.access
    if access and access.stored and singles:
        access = access._replace(stored=frozenset(singles))
    core = frozenset(name for name in effect.registers if not name.startswith("v"))
    return effect._replace(registers=core | singles, access=access)


def _lines(effect: Callable[[str, str], Effect]) -> Callable[[MachineFunction], list[AsmLine]]:
    decoder = Decoder({Content.THUMB: (capstone.CS_ARCH_ARM, _MODE)}, effect, arm.length)
    return lambda function: list(_with_idioms(decoder.lines(function), function))


def _with_idioms(lines: list[AsmLine], function: MachineFunction) -> Iterator[AsmLine]:
    """Gives instructions the effect that they have where they stand."""
    code = b"".join(run.data for run in function.runs)
    for previous, line, following in zip([None, *lines], lines, [*lines[1:], None], strict=False):
        effect = line.effect
        if line.mnemonic == "bl" and line.offset not in function.references and effect.branch:
            # An M0's only branch that reaches beyond 2 KiB.
            effect = Effect(branch=Branch(Transfer.JUMP, effect.branch.target))
        elif line.mnemonic == "ldr" and (load := _LITERAL_LOAD.fullmatch(line.operands)):
            # The size of a large frame, or the place of a far slot, lies among the code.
            place = (line.offset + 4 & -4) + (immediate(load[2] or "0") or 0)
            number = int.from_bytes(code[place : place + 4], "little", signed=True)
            if place not in function.references:
                effect = effect._replace(updates=(Update(load[1], Operation.ADD, number),))
        elif following and _clears_low_bits(line, following):
            # The pair aligns a frame. All of its effect goes to the first.
            register, source, bits = split_operands(line.operands)
            mask = -1 << int(bits.lstrip("#"), 0)
            effect = effect._replace(updates=(Update(register, Operation.AND, source, mask),))
        elif previous and _clears_low_bits(previous, line):
            effect = effect._replace(updates=())
        yield line._replace(effect=effect)


def _clears_low_bits(first: AsmLine, second: AsmLine) -> bool:
    is_there_and_back = (first.mnemonic, second.mnemonic) == ("lsrs", "lsls")
    return is_there_and_back and first.operands == second.operands and "#" in first.operands


CORTEX_M = replace(
    arm.ARM,
    lines=_lines(_scalar_effect),
    callee_saved=arm.SAVED_CORE | {f"v{n}" for n in range(16, 32)},
)
HELIUM = replace(arm.ARM, lines=_lines(arm.effect))
