"""Finds a function's stack depth and spills, by following the stack pointer along every path."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from orchestrator.binary.flow import Blocks, reference_in
from orchestrator.binary.isa.model import (
    SCALABLE_UNIT,
    STACK_POINTER,
    Access,
    AsmLine,
    Effect,
    IsaModel,
    Operation,
    Update,
    Value,
)

_MOST_VISITS = 8
"""If a block is reached this often, each time with a deeper stack, a loop is growing the stack."""
_WINDOWS_PROBES = ("__chkstk", "___chkstk_ms")
"""Stack probe functions, which preserve all registers."""


class Traffic(StrEnum):
    SPILL = "spill"
    RELOAD = "reload"


@dataclass
class Frame:
    depth: int = 0
    """Bytes below the stack pointer at entry."""
    is_bounded: bool = True
    traffic: dict[int, Traffic] = field(default_factory=dict)
    """The spills and reloads, by the instruction's offset."""
    branch_depths: dict[int, int] = field(default_factory=dict)
    """The depth at each branch, by its offset: a callee's frame begins there."""


class _Address(NamedTuple):
    """Relative to the stack pointer at entry; after realignment, the lowest that it can be."""

    offset: int


class _State(NamedTuple):
    values: dict[str, int | _Address]
    unsaved: set[str]
    """The callee-saved registers that no instruction has used yet. Storing one is a save, not a
    spill."""


def trace_frame(blocks: Blocks, isa: IsaModel) -> Frame:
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
    def __init__(self, isa: IsaModel) -> None:
        self.frame = Frame()
        self._isa = isa
        self._scalable_unit = isa.scalable_vector_bytes // 8
        self._saves: set[int] = set()
        self._lowest_save = 0
        self._before_realignment: set[tuple[str, int | _Address]] = set()

    def enter_block(self, state: _State) -> _State:
        """Forgets all registers but the stack and frame pointers.

        This tells spills from accesses to a buffer on the stack. The address of a distant spill
        slot is computed just before its use, whereas a buffer's address stays in a register across
        blocks.
        """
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

    def step(self, line: AsmLine, state: _State) -> None:
        registers, updates, access, branch, _ = line.effect
        if access and isinstance(base := state.values.get(access.base), _Address):
            offset = access.offset + access.scalable_offset * self._scalable_unit
            self._access(line, access, base.offset + offset, state)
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

    def _access(self, line: AsmLine, access: Access, address: int, state: _State) -> None:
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
            if value == SCALABLE_UNIT:
                return self._scalable_unit
            return state.values.get(value) if isinstance(value, str) else value

        if update.operation is Operation.UNKNOWN:
            return None
        second = known(update.right)
        if isinstance(second, int):
            second *= update.scale
        match update.operation, known(update.left), second:
            case Operation.ADD, _Address(offset), int(distance):
                return _Address(offset + distance)
            case Operation.ADD, int(distance), _Address(offset):
                return _Address(offset + distance)
            case Operation.SUBTRACT, _Address(offset), int(distance):
                return _Address(offset - distance)
            case Operation.AND, _Address(offset), int(mask) if mask < 0:
                return _Address(self._realign(offset, -mask))
            case Operation.ADD, int(left), int(right):
                return left + right
            case Operation.SUBTRACT, int(left), int(right):
                return left - right
            case Operation.MULTIPLY, int(left), int(right):
                return left * right
            case Operation.INSERT, int(left), int(right):
                return left | right
        return None

    def _realign(self, offset: int, alignment: int) -> int:
        """The lowest offset that rounding down can give, if the caller aligned the stack only as
        far as the ABI requires."""
        promised = min(alignment, self._isa.stack_alignment)
        excess = (offset - self._isa.return_address_bytes) % promised
        return offset - excess - (alignment - promised)


def without_probes(lines: Sequence[AsmLine], references: Mapping[int, str]) -> list[AsmLine]:
    """Replaces each stack probe by its net effect on the stack pointer.

    A probe touches each page of a large frame as the frame is allocated. Its loop or call must not
    count among the function's own loops and callees.
    """
    calls = {offset: name for offset, name in references.items() if name in _WINDOWS_PROBES}
    effects = _probe_loop(lines, references)
    if calls:
        effects |= {line.offset: Effect() for line in lines if reference_in(line, calls)}
    return [
        line._replace(effect=effects[line.offset]) if line.offset in effects else line
        for line in lines
    ]


def _probe_loop(lines: Sequence[AsmLine], references: Mapping[int, str]) -> dict[int, Effect]:
    """The effects that replace those of an inline probe loop, by offset.

    The loop lowers the stack pointer a page at a time until it equals a register, so it amounts to
    one move from that register. LLVM may peel its first iteration.
    """
    effects: dict[int, Effect] = {}
    step: AsmLine | None = None
    is_compared = False
    for line in lines:
        effect = line.effect
        if any(update.register == STACK_POINTER for update in effect.updates):
            step = line
        elif step and effect.stack_limit:
            at_once = Update(STACK_POINTER, Operation.ADD, effect.stack_limit)
            effects[step.offset], is_compared = Effect(updates=(at_once,)), True
        elif effect.branch:
            is_back = effect.branch.target in effects and not reference_in(line, references)
            if is_compared or is_back:
                effects[line.offset] = Effect()
            step, is_compared = None, False
    return effects
