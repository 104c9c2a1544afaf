"""Stack probes, which touch each page of a frame as it is made.

Their loops and calls say nothing about a function's own loops, callees or depth, so they are
replaced by what they come to.
"""

from collections.abc import Mapping, Sequence

from orchestrator.binary.flow import reference_in
from orchestrator.binary.isa.model import STACK_POINTER, Effect, Line, Operation, Update

_WINDOWS_PROBES = ("__chkstk", "___chkstk_ms")
"""They change no register."""


def without_probes(lines: Sequence[Line], references: Mapping[int, str]) -> list[Line]:
    calls = {offset: name for offset, name in references.items() if name in _WINDOWS_PROBES}
    effects = _probe_loop(lines, references)
    if calls:
        effects |= {line.offset: Effect() for line in lines if reference_in(line, calls)}
    return [
        line._replace(effect=effects[line.offset]) if line.offset in effects else line
        for line in lines
    ]


def _probe_loop(lines: Sequence[Line], references: Mapping[int, str]) -> dict[int, Effect]:
    """By offset. The loop lowers the stack pointer a page at a time until it meets a register,
    which is as if it were set to that register at once. LLVM may peel its first turn."""
    effects: dict[int, Effect] = {}
    step: Line | None = None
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
