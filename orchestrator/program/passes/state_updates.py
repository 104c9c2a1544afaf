"""Keeps down the bytes that a call moves to bring its state up to date.

A streaming model joins its state and the newest frames, works on the whole, and keeps the end of
it. So such a state has room behind it for those frames, and only moves down once in each call.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from orchestrator.ir.frames import Memory
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.program.buffers import Address, View
from orchestrator.program.passes.bufferization import copy_call
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Concat, Reshape, Value
from orchestrator.program.schedule import Body, Call, calls_of


def extension_of(state: Value, lowered: Lowered) -> Value:
    """A concatenation whose memory starts with the state's, or else the state itself. State cannot
    be shared as scratch can, so it grows to twice its size at most."""
    for start in _with_reshapes(state, lowered):
        for user in lowered.users.get(start, ()):
            if isinstance(user, Concat) and user.operands[0] is start:
                is_appended = prod(user.shape[: user.axis]) == 1 and user not in lowered.outputs
                if is_appended and prod(user.shape) <= 2 * prod(state.shape):
                    return user
    return state


def _with_reshapes(value: Value, lowered: Lowered) -> Iterator[Value]:
    yield value
    yield from (each for each in lowered.users.get(value, ()) if isinstance(each, Reshape))


def with_update(body: Body, value: View, place: View, room: View) -> Body:
    """The call that computes a state's next `value`, which no call reads, writes it to its `place`
    if nothing needs the old one by then. Otherwise it is copied there last. `room` is the memory of
    the state's extension."""

    def is_old(address: Address) -> bool:
        distance = address.offset - room.address.offset
        return address.buffer is Memory.STATE and 0 <= distance < room.extent * room.dtype.size

    for position, each in reversed(list(enumerate(body))):
        old = [a for call in calls_of((each,)) for a in call.arguments if is_old(a)]
        is_its_call = isinstance(each, Call) and each.arguments[-1] == value.address
        if isinstance(each, Call) and is_its_call and value.strides == place.strides:
            moved = replace(each, arguments=(*each.arguments[:-1], place.address))
            if call := (_in_place(moved, old) if old else moved):
                return (*body[:position], call, *body[position + 1 :])
        if old:
            break
    return (*body, copy_call(value, place))


def _in_place(call: Call, overlapped: list[Address]) -> Call | None:
    """None if it could write over something at these addresses before it has read that."""
    if not isinstance(nest := call.computation, LoopNest):
        return None
    *inputs, result = call.arguments
    for address, access in zip(inputs, nest.accesses, strict=False):
        lag = nest.least_lag(access)
        if address in overlapped and (lag is None or address.offset - result.offset < lag):
            return None
    return replace(call, computation=replace(nest, is_in_place=True))
