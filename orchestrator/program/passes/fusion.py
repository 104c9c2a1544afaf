"""Groups the primitives that run as one call, so that the values between them are never stored.

First each matrix product takes the elementwise work that follows it as its epilogue. What is left
is grouped from the outputs backwards: a `Map` joins the loop nest of its users.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod

from orchestrator.ir.expr import Expr, Opcode, argument, substitute
from orchestrator.ir.strides import Shape
from orchestrator.program.passes.epilogue_fusion import MatmulGroup, group_matmul
from orchestrator.program.passes.rewriting import Lowered
from orchestrator.program.primitives import Dot, Map, Reduction, Value

_MOST_INPUTS = 5
"""Of one loop nest. Each takes a register in every one of its loops."""
_MOST_OPERATIONS = 256
_CHEAP_OPCODES = (Opcode.ADD, Opcode.SUBTRACT, Opcode.MULTIPLY)


@dataclass(eq=False)
class LoopGroup:
    members: list[Map | Reduction] = field(default_factory=list)
    """Each after its operands. The last one is stored, and only it may be a reduction."""
    inputs: set[Value] = field(default_factory=set)
    operations: int = 0

    @property
    def shape(self) -> Shape:
        """Of the loops."""
        last = self.members[-1]
        return last.operands[0].shape if isinstance(last, Reduction) else last.shape

    def has_room_for(self, value: Map) -> bool:
        """A smaller value would be computed again for each element that it is broadcast to. A
        reduction of floats stays vector code only while it has no other type."""
        types = {each.dtype for each in (value, *value.operands)} | value.function.float_types
        last = self.members[-1]
        return (
            prod(value.shape) == prod(self.shape)
            and (
                not isinstance(last, Reduction) or types == {last.dtype} or not last.dtype.is_float
            )
            and len(self._inputs_with(value)) <= _MOST_INPUTS
            and self.operations + value.operation_count <= _MOST_OPERATIONS
        )

    def prepend(self, value: Map | Reduction) -> None:
        self.members.insert(0, value)
        self.inputs = self._inputs_with(value)
        self.operations += _operations(value)

    def body(self) -> tuple[Expr, list[Value]]:
        """One expression for all members, and the values that its arguments stand for."""
        exprs: dict[Value, Expr] = {}
        inputs: list[Value] = []
        for member in self.members:
            for operand in member.operands:
                if operand not in exprs:
                    exprs[operand] = argument(len(inputs), operand.dtype)
                    inputs.append(operand)
            operands = [exprs[each] for each in member.operands]
            if isinstance(member, Map):
                exprs[member] = substitute(member.expr, operands)
            else:
                exprs[member] = operands[0]
        return exprs[self.members[-1]], inputs

    def _inputs_with(self, value: Value) -> set[Value]:
        return self.inputs.union(value.operands) - {value}


Group = MatmulGroup | LoopGroup


@dataclass(frozen=True)
class Fused:
    lowered: Lowered
    group_of: dict[Value, Group]
    """Each value that takes computing has one. A value that is in two loop nests has the first."""


def fuse(lowered: Lowered, for_frames: bool = False) -> Fused:
    group_of: dict[Value, Group] = {}
    # From the last, so that in a sum of products each one adds itself to the total so far.
    for value in reversed(lowered.values):
        if isinstance(value, Dot):
            group = group_matmul(value, lowered, group_of, for_frames)
            group_of |= dict.fromkeys(group.members, group)
    nests_of: dict[Value, list[LoopGroup]] = {}
    for value in reversed(lowered.values):
        if isinstance(value, Map | Reduction) and value not in group_of:
            nests_of[value] = _nests_to_join(value, lowered, nests_of) or [LoopGroup()]
            for nest in nests_of[value]:
                nest.prepend(value)
            group_of[value] = nests_of[value][0]
    return Fused(lowered, group_of)


def _nests_to_join(
    value: Value, lowered: Lowered, nests_of: Mapping[Value, list[LoopGroup]]
) -> list[LoopGroup]:
    """The loop nests of all its users: one, or two if computing it twice beats storing it. Empty
    if it must be stored."""
    users = lowered.users[value]
    if not isinstance(value, Map) or value in lowered.outputs:
        return []
    if any(user not in nests_of for user in users):
        return []
    nests = list(dict.fromkeys(nest for user in users for nest in nests_of[user]))
    most = 2 if len(users) > 1 and _is_cheaper_than_storing(value) else 1
    return nests if len(nests) <= most and all(each.has_room_for(value) for each in nests) else []


def _is_cheaper_than_storing(value: Map) -> bool:
    """One quick operation, which reads no more memory than its result would take."""
    full_size_operands = [each for each in value.operands if prod(each.shape) == prod(value.shape)]
    is_quick = value.expr.opcode in _CHEAP_OPCODES and value.operation_count == 1
    return is_quick and len(full_size_operands) <= 1


def _operations(value: Map | Reduction) -> int:
    return value.operation_count if isinstance(value, Map) else 1
