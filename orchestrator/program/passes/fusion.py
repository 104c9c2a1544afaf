"""Which primitives run as one: a product with its epilogue, or a loop over several formulas."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from orchestrator.ir.expr import Formula, Primitive, argument, cost, substitute
from orchestrator.program.graph import Shape
from orchestrator.program.primitives import Elementwise, Matmul, Reduction, Reshape, Value

_MOST_INPUTS = 5
"""Of one loop: each takes a register for every level of it."""
_MOST_OPERATIONS = 256
_CHEAP = (Primitive.ADD, Primitive.SUBTRACT, Primitive.MULTIPLY)

_Users = Mapping[Value, Collection[Value | None]]
"""None stands for the caller."""


@dataclass(eq=False)
class FusedProduct:
    """activation(alpha * a @ b + bias)"""

    members: list[Value]
    """The matmul first."""
    alpha: float = 1.0
    bias: Value | None = None
    activation: str | None = None

    @property
    def lead(self) -> Value:
        """The member under whose step a profile counts them all."""
        return self.members[0]


@dataclass(eq=False)
class FusedLoop:
    members: list[Value] = field(default_factory=list)
    """Each after its operands. The last is stored, and only it may be a reduction."""
    inputs: set[Value] = field(default_factory=set)
    operations: int = 0

    @property
    def lead(self) -> Value:
        return self.members[-1]

    def has_room_for(self, value: Elementwise) -> bool:
        return (
            prod(value.shape) == prod(self.shape)
            and len(self.inputs.union(value.operands)) - 1 <= _MOST_INPUTS
            and self.operations + _operations(value) <= _MOST_OPERATIONS
        )

    def prepend(self, value: Elementwise | Reduction) -> None:
        self.members.insert(0, value)
        self.inputs = self.inputs.union(value.operands) - {value}
        self.operations += _operations(value)

    @property
    def shape(self) -> Shape:
        last = self.members[-1]
        return last.operands[0].shape if isinstance(last, Reduction) else last.shape

    def composed(self) -> tuple[Formula, list[Value]]:
        """One formula for all members, and the values that its arguments stand for."""
        formulas: dict[Value, Formula] = {}
        inputs: list[Value] = []
        for member in self.members:
            for operand in member.operands:
                if operand not in formulas:
                    formulas[operand] = argument(len(inputs))
                    inputs.append(operand)
            own = member.formula if isinstance(member, Elementwise) else argument(0)
            formulas[member] = substitute(own, [formulas[each] for each in member.operands])
        return formulas[self.members[-1]], inputs


Group = FusedProduct | FusedLoop


def fuse(values: Sequence[Value], outputs: Sequence[Value]) -> dict[Value, Group]:
    """The group of each value that is computed. `values` has each after its operands."""
    # Dictionaries are sets that keep their order, and so the build stays reproducible.
    users = defaultdict[Value, dict[Value | None, None]](dict)
    for user in (*values, None):
        for operand in user.operands if user else outputs:
            users[operand][user] = None
    groups: dict[Value, Group] = {}
    for value in values:
        if isinstance(value, Matmul):
            product = _with_epilogue(value, users, groups)
            groups |= dict.fromkeys(product.members, product)
    computed_in: dict[Value | None, list[FusedLoop]] = {}
    for value in reversed(values):
        if isinstance(value, Elementwise | Reduction) and value not in groups:
            computed_in[value] = _loops_to_join(value, users[value], computed_in) or [FusedLoop()]
            for loop in computed_in[value]:
                loop.prepend(value)
            groups[value] = computed_in[value][0]
    return groups


def _loops_to_join(
    value: Value, users: Collection[Value | None], loops_of: Mapping[Value | None, list[FusedLoop]]
) -> list[FusedLoop]:
    """A value is computed where it is used: in one loop, or in two if that beats storing it."""
    if not isinstance(value, Elementwise) or any(user not in loops_of for user in users):
        return []
    loops = list(dict.fromkeys(loop for user in users for loop in loops_of[user]))
    most = 2 if len(users) > 1 and _is_cheaper_than_storing(value) else 1
    return loops if len(loops) <= most and all(each.has_room_for(value) for each in loops) else []


def _is_cheaper_than_storing(value: Elementwise) -> bool:
    """One quick operation, on no more memory than its result would take."""
    whole = [each for each in value.operands if prod(each.shape) == prod(value.shape)]
    return value.formula.primitive in _CHEAP and cost(value.formula) == 1 and len(whole) <= 1


def _operations(value: Elementwise | Reduction) -> int:
    return max(1, cost(value.formula)) if isinstance(value, Elementwise) else 1


def _with_epilogue(matmul: Matmul, users: _Users, taken: Mapping[Value, Group]) -> FusedProduct:
    product, last = FusedProduct([matmul]), matmul.shape[-1]
    reshapes: list[Value] = []
    value: Value = matmul
    while len(users[value]) == 1 and not product.activation:
        (user,) = users[value]
        if user is None or user in taken or prod(user.shape) != prod(value.shape):
            break
        if isinstance(user, Reshape):
            reshapes.append(user)
        elif isinstance(user, Elementwise) and _absorb(product, user, value, last):
            product.members += [*reshapes, user]
            reshapes = []
        else:
            break
        value = user
    return product


def _absorb(product: FusedProduct, user: Elementwise, value: Value, columns: int) -> bool:
    if user.activation:
        product.activation = user.activation
        return True
    if product.bias:
        return False
    formula, others = user.formula, [each for each in user.operands if each is not value]
    if any(each.operands for each in formula.operands):
        return False
    if not others:
        alpha, limits = product.alpha * _factor(formula), np.finfo(value.dtype.numpy_name)
        fits = float(limits.tiny) <= abs(alpha) <= float(limits.max)
        product.alpha = alpha if fits else product.alpha
        return fits
    arguments = {each.number for each in formula.operands if each.primitive is Primitive.ARGUMENT}
    if formula.primitive is Primitive.ADD and arguments == {0, 1} and len(user.operands) == 2:
        product.bias = others[0] if _is_row(others[0].shape, user.shape, columns) else None
    return product.bias is not None


def _factor(formula: Formula) -> float:
    """The number that a formula multiplies its argument by; 0 if it does something else."""
    match formula.primitive, [each.primitive for each in formula.operands]:
        case Primitive.MULTIPLY, [Primitive.CONSTANT, Primitive.ARGUMENT]:
            return formula.operands[0].number
        case Primitive.MULTIPLY, [Primitive.ARGUMENT, Primitive.CONSTANT]:
            return formula.operands[1].number
        case Primitive.DIVIDE, [Primitive.ARGUMENT, Primitive.CONSTANT]:
            return formula.operands[1].number and 1 / formula.operands[1].number
    return 0


def _is_row(shape: Shape, whole: Shape, columns: int) -> bool:
    """Whether broadcasting `shape` to `whole` repeats it every `columns` elements."""
    while shape[:1] == (1,):
        shape = shape[1:]
    return prod(shape) == columns and shape == whole[len(whole) - len(shape) :]
