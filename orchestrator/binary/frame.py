"""Follows the stack pointer along every path, for a frame's depth and its spills."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from orchestrator.binary.flow import Blocks
from orchestrator.binary.isa.model import (
    STACK_POINTER,
    Access,
    InstructionSet,
    Line,
    Operation,
    Update,
    Value,
)

_MOST_VISITS = 8
"""A block that is reached ever deeper is in a loop that grows the stack."""


class Traffic(StrEnum):
    SPILL = "spill"
    RELOAD = "reload"


@dataclass
class Frame:
    depth: int = 0
    """Bytes below the stack pointer at entry."""
    is_bounded: bool = True
    traffic: dict[int, Traffic] = field(default_factory=dict)
    """By the instruction's offset."""
    branch_depths: dict[int, int] = field(default_factory=dict)
    """The depth at each branch, by its offset: a callee's frame begins there."""


class _Address(NamedTuple):
    """Relative to the stack pointer at entry; after realignment, the lowest that it can be."""

    offset: int


class _State(NamedTuple):
    values: dict[str, int | _Address]
    unsaved: set[str]
    """The callee-saved registers that nothing has named yet."""


def trace_frame(blocks: Blocks, isa: InstructionSet) -> Frame:
    tracer = _Tracer(isa)
    entry = _State({STACK_POINTER: _Address(0)}, set(isa.callee_saved))
    pending = [(0, entry)] if blocks else []
    depths: dict[int, int] = {}
    visits: Counter[int] = Counter()
    while pending and tracer.frame.is_bounded:
        offset, state = pending.pop()
        if offset in depths and _depth(state) <= depths[offset]:
            continue
        depths[offset] = _depth(state)
        visits[offset] += 1
        tracer.frame.is_bounded = visits[offset] <= _MOST_VISITS
        state = tracer.enter_block(state)
        for line in blocks[offset].lines:
            tracer.step(line, state)
        pending += [(successor, state) for successor in blocks[offset].successors]
    return tracer.frame


def _depth(state: _State) -> int:
    pointer = state.values[STACK_POINTER]
    assert isinstance(pointer, _Address)
    return -pointer.offset


class _Tracer:
    def __init__(self, isa: InstructionSet) -> None:
        self.frame = Frame()
        self._isa = isa
        self._saves: set[int] = set()
        self._lowest_save = 0
        self._before_realignment: set[tuple[str, int | _Address]] = set()

    def enter_block(self, state: _State) -> _State:
        """Only the stack and frame pointers outlive a block. A slot that is out of an offset's
        reach gets its address just before use, whereas a buffer's is carried around a loop."""
        kept = {STACK_POINTER: state.values[STACK_POINTER]}
        for register in self._isa.frame_pointers:
            address = state.values.get(register)
            if isinstance(address, _Address) and (
                address.offset >= self._lowest_save
                # On Windows the frame pointer lies below the saves.
                or (register, address) in self._before_realignment
            ):
                kept[register] = address
        return _State(kept, set(state.unsaved))

    def step(self, line: Line, state: _State) -> None:
        registers, updates, access, branch, _ = line.effect
        if access and isinstance(base := state.values.get(access.base), _Address):
            self._access(line, access, base.offset + access.offset, state)
        state.unsaved.difference_update(registers)
        for update in updates:
            result = self._evaluate(update, state)
            if update.register == STACK_POINTER:
                if not isinstance(result, _Address):
                    self.frame.is_bounded = False
                    continue
                self.frame.depth = max(self.frame.depth, -result.offset)
                if update.operation is Operation.AND:
                    self._before_realignment.update(state.values.items())
            if result is None:
                state.values.pop(update.register, None)
            else:
                state.values[update.register] = result
        if branch:
            self.frame.branch_depths[line.offset] = _depth(state)

    def _access(self, line: Line, access: Access, address: int, state: _State) -> None:
        if address >= 0:
            return  # An argument, in the caller's frame.
        if access.stored is None:
            if not access.advances and address not in self._saves:
                self.frame.traffic[line.offset] = Traffic.RELOAD
            return
        self.frame.depth = max(self.frame.depth, -address)  # It may be in the red zone.
        if access.stored & state.unsaved:
            self._saves.add(address)
            self._lowest_save = min(self._lowest_save, address)
        elif not access.advances:
            self.frame.traffic[line.offset] = Traffic.SPILL

    def _evaluate(self, update: Update, state: _State) -> int | _Address | None:
        def known(value: Value) -> int | _Address | None:
            return state.values.get(value) if isinstance(value, str) else value

        if update.operation is Operation.UNKNOWN:
            return None
        match update.operation, known(update.left), known(update.right):
            case Operation.ADD, _Address(offset), int(distance):
                return _Address(offset + distance)
            case Operation.SUBTRACT, _Address(offset), int(distance):
                return _Address(offset - (distance << update.shift))
            case Operation.AND, _Address(offset), int(mask) if mask < 0:
                return _Address(self._realign(offset, -mask))
            case Operation.ADD, int(left), int(right):
                return left + right
            case Operation.INSERT, int(left), int(right):
                return left | right
        return None

    def _realign(self, offset: int, alignment: int) -> int:
        """The caller aligned the stack as far as the ABI asks; beyond that, assume the worst."""
        promised = min(alignment, self._isa.stack_alignment)
        excess = (offset - self._isa.return_address_bytes) % promised
        return offset - excess - (alignment - promised)
