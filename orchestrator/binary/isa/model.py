"""The part of an instruction's meaning that matters for finding loops, spills and stack depth."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from orchestrator.binary.objects import MachineFunction

DATA = ".word"
UNDECODED = ".byte"
STACK_POINTER = "sp"
SCALABLE_UNIT = "vl/8"
"""Stands for an eighth of a scalable vector's bytes, which is the size of an SVE predicate."""
Value = str | int
"""An immediate, or a register. Parts of a register, such as eax and al, share one name."""


class Transfer(Enum):
    JUMP = auto()
    CALL = auto()
    RETURN = auto()


class Branch(NamedTuple):
    transfer: Transfer
    target: int | None = None
    """None if it is in a register."""
    is_conditional: bool = False


class Operation(Enum):
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    AND = auto()
    INSERT = auto()
    """Sets bits of a constant that were clear, as `movk` and `movt` do."""
    UNKNOWN = auto()


ARITHMETIC = {"add": Operation.ADD, "sub": Operation.SUBTRACT, "and": Operation.AND}
"""By the mnemonics that all the instruction sets share."""


class Update(NamedTuple):
    register: str
    operation: Operation = Operation.UNKNOWN
    left: Value = 0
    right: Value = 0
    scale: int = 1
    """What `right` is multiplied by first."""


class Access(NamedTuple):
    """Memory at a fixed distance from a register."""

    base: str
    offset: int
    stored: frozenset[str] | None
    """The registers that are written there; None for a load."""
    advances: bool = False
    """The base moves too, as in a push or a walk through an array."""
    scalable_offset: int = 0
    """A further distance, in `SCALABLE_UNIT`s."""


class Effect(NamedTuple):
    registers: frozenset[str] = frozenset()
    """Every register that the instruction names. Vector registers are v0, v1 and so on."""
    updates: tuple[Update, ...] = ()
    access: Access | None = None
    branch: Branch | None = None
    stack_limit: str | None = None
    """The register that it compares the stack pointer with."""


class AsmLine(NamedTuple):
    offset: int
    size: int
    mnemonic: str
    operands: str
    effect: Effect = Effect()
    instructions: int = 1
    """More if the line is an assembler's shorthand for several, which are of one size."""


@dataclass(frozen=True)
class IsaModel:
    lines: Callable[[MachineFunction], list[AsmLine]]
    callee_saved: frozenset[str]
    frame_pointers: frozenset[str]
    stack_alignment: int
    return_address_bytes: int = 0
    """The bytes that a call instruction pushes."""
    has_registers: bool = True
    scalable_vector_bytes: int = 0
    """The length at which frames that hold scalable vectors are measured."""


def split_operands(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and braces."""
    return [part.strip() for part in re.findall(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,])+", text)]


def immediate(text: str) -> int | None:
    """Parses a signed immediate. capstone prints masks such as -32 as unsigned 64-bit numbers."""
    if not re.fullmatch(r"#?-?(0x[0-9a-f]+|0|[1-9]\d*)", text):
        return None
    number = int(text.lstrip("#"), 0)
    return number - (1 << 64) if number >= 1 << 63 else number


def value(text: str, names: Mapping[str, str]) -> Value:
    number = immediate(text)
    return names.get(text, text) if number is None else number


def named_registers(text: str, names: Mapping[str, str]) -> frozenset[str]:
    return frozenset(names[word] for word in re.findall(r"\w+", text) if word in names)


def move_stack(distance: int) -> Update:
    return Update(STACK_POINTER, Operation.ADD, STACK_POINTER, distance)
