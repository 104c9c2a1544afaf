"""Finds what a matrix product can do to its sums while they are still in registers."""

from collections.abc import Container
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from orchestrator.ir.expr import Expr, Opcode, argument, substitute
from orchestrator.ir.math.activations import ACTIVATIONS
from orchestrator.ir.strides import Layout, Shape
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Convolution, Dot, Map, Reshape, Value

_MOST_INPUTS = 3
"""Each takes a register in every loop around the tiles."""
_MOST_OPERATIONS = 4
"""Every accumulator of every tile gets its own copy of the epilogue, and few registers are free
for it. A long expression, such as elu, is smaller and faster in a loop of its own."""
_MOST_OPERATIONS_AFTER_A_CONVOLUTION = 8
"""Its result is large, so that a second pass over it costs more."""
_MOST_OPERATIONS_ON_BYTES = 3
"""After a requantisation: enough for a clamp and a cast, but not for a residual add."""


class SideInput(NamedTuple):
    """A tensor other than the factors that a matmul reads."""

    value: Value
    shape: Shape
    """What it is broadcast to. This is the product's shape, or a reshape of that."""


@dataclass(eq=False)
class MatmulGroup:
    """epilogue(alpha * dot + bias)"""

    dot: Dot
    linear: list[Value] = field(default_factory=list)
    """The values that became `alpha` and `bias`, and the reshapes between them."""
    alpha: float = 1.0
    bias: SideInput | None = None
    epilogue: list[Value] = field(default_factory=list)
    """Maps and reshapes, each after its operands."""

    @property
    def members(self) -> list[Value]:
        return [self.dot, *self.linear, *self.epilogue]

    def epilogue_expr(self) -> tuple[Expr, list[SideInput]]:
        """Argument 0 is the linear part's result, and the others are the inputs in the list."""
        start = [self.dot, *self.linear][-1]
        inside = {start: argument(0, start.dtype)}
        outside: dict[SideInput, Expr] = {}
        for member in self.epilogue:
            operands = []
            for each in member.operands:
                if each in inside:
                    operands.append(inside[each])
                else:
                    fresh = argument(1 + len(outside), each.dtype)
                    operands.append(outside.setdefault(SideInput(each, member.shape), fresh))
            inside[member] = (
                substitute(member.expr, operands) if isinstance(member, Map) else operands[0]
            )
        return inside[self.members[-1]], list(outside)


def group_matmul(
    dot: Dot, lowered: Lowered, taken: Container[Value], for_frames: bool
) -> MatmulGroup:
    """Values that are `taken` belong to another product's group."""
    group = MatmulGroup(dot)
    _add_linear_part(group, lowered, taken)
    _add_epilogue(group, lowered, taken, for_frames)
    return group


def _may_follow(dot: Dot, value: Value, taken: Container[Value]) -> bool:
    """Whether each of its elements comes from one element of the product, in the same order."""
    is_elementwise = isinstance(value, Map | Reshape) and prod(value.shape) == prod(dot.shape)
    if not dot.dtype.is_float:
        return is_elementwise and value not in taken
    has_one_type = all(each.dtype is dot.dtype for each in (value, *value.operands))
    if isinstance(value, Map):
        has_one_type &= value.function.float_types == {dot.dtype}
    return is_elementwise and has_one_type and value not in taken


def _add_linear_part(group: MatmulGroup, lowered: Lowered, taken: Container[Value]) -> None:
    """Any number of constant factors, and then a bias."""
    reshapes: list[Value] = []
    value: Value = group.dot
    while not group.bias and len(lowered.users[value]) == 1 and value not in lowered.outputs:
        (user,) = lowered.users[value]
        if not _may_follow(group.dot, user, taken):
            return
        if isinstance(user, Map):
            if not _take_as_factor(group, user) and not _take_as_bias(group, user, value):
                return
            group.linear += [*reshapes, user]
            reshapes = []
        else:
            reshapes.append(user)
        value = user


def _take_as_factor(group: MatmulGroup, user: Map) -> bool:
    expr = user.expr
    if not group.dot.dtype.is_float:
        return False
    match expr.opcode, [each.opcode for each in expr.operands]:
        case Opcode.MULTIPLY, [Opcode.CONSTANT, Opcode.ARGUMENT]:
            factor = expr.operands[0].number
        case Opcode.MULTIPLY, [Opcode.ARGUMENT, Opcode.CONSTANT]:
            factor = expr.operands[1].number
        case Opcode.DIVIDE, [Opcode.ARGUMENT, Opcode.CONSTANT] if expr.operands[1].number != 0:
            factor = 1 / expr.operands[1].number
        case _:
            return False
    alpha, limits = group.alpha * factor, np.finfo(user.dtype.numpy_name)
    if len(set(user.operands)) > 1 or not float(limits.tiny) <= abs(alpha) <= float(limits.max):
        return False
    group.alpha = alpha
    return True


def _take_as_bias(group: MatmulGroup, user: Map, product: Value) -> bool:
    """A bias is a vector that is added to each row."""
    expr, others = user.expr, [each for each in user.operands if each is not product]
    if expr.opcode is not Opcode.ADD or len(user.operands) != 2 or len(others) != 1:
        return False
    if {each.number for each in expr.operands if each.opcode is Opcode.ARGUMENT} != {0, 1}:
        return False
    bias = SideInput(others[0], user.shape)
    layout = _as_seen_by(group.dot, bias)
    if not layout:
        return False
    is_vector = not any(layout.used_strides[:-1]) and prod(bias.value.shape) == group.dot.shape[-1]
    # Integers add up alike in any order, so any tensor will do, such as a vector for each group.
    if not is_vector and group.dot.dtype.is_float:
        return False
    group.bias = bias
    return True


def _add_epilogue(
    group: MatmulGroup, lowered: Lowered, taken: Container[Value], for_frames: bool
) -> None:
    """Takes the users of the values so far, in the graph's order, until one cannot join.

    Only the last member is stored. So the epilogue ends at the last point where no earlier member
    still had a user outside it. That lets it take all of max(x, 0.1 * x).

    The step that takes integer sums to bytes joins however long it is, so that no i32 is stored.
    For the same reason the epilogue then ends only in bytes.
    """
    dot, start = group.dot, group.members[-1]
    members: list[Value] = []
    inputs: set[SideInput] = set()
    operations, most_inputs, has_narrowed = 0, _MOST_INPUTS, False
    is_large = isinstance(dot, Convolution) or for_frames
    most = _MOST_OPERATIONS_AFTER_A_CONVOLUTION if is_large else _MOST_OPERATIONS
    last, waiting = start, set(lowered.users[start])
    while waiting and last not in lowered.outputs:
        last = min(waiting, key=lowered.positions.__getitem__)
        if not _may_follow(dot, last, taken):
            return
        outside = (each for each in last.operands if each is not start and each not in members)
        inputs.update(SideInput(each, last.shape) for each in outside)
        if isinstance(last, Map) and last.dtype.size == 1 and not has_narrowed:
            has_narrowed = True
            most_inputs = max(most_inputs, len(inputs))
            operations, most = 0, _MOST_OPERATIONS_ON_BYTES
        elif isinstance(last, Map):
            # A dense layer's own activation always joins, as it does in a `gemm` kernel.
            is_own_activation = (
                last.expr.name in ACTIVATIONS and not operations and waiting == {last}
            )
            # A stream's tile leaves too few registers to overlap the steps of a long one.
            operations += 1 if is_own_activation and not for_frames else last.operation_count
        if len(inputs) > most_inputs or operations > most:
            return
        if not all(_as_seen_by(dot, each) for each in inputs):
            return
        members.append(last)
        waiting.remove(last)
        widens = has_narrowed and last.dtype.size > 1
        if not waiting and isinstance(last, Map) and not widens:
            group.epilogue = list(members)
        waiting.update(lowered.users[last])


def _as_seen_by(dot: Dot, side: SideInput) -> Layout | None:
    """A tight copy of the input, with the product's axes. None if strides cannot express that."""
    return Layout.tight(side.value.shape).broadcast(side.shape).reshaped(dot.shape)
