"""Which primitives run as one: a product with its epilogue, or a loop over several formulas."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from orchestrator.kernels.formula import Formula, Primitive, argument, cost, substitute
from orchestrator.program.primitives import Elementwise, Matmul, Reduction, Reshape, Shape, Value

_MOST_INPUTS = 5
"""Of one loop: each takes a register for every level of it."""
_MOST_OPERATIONS = 256

_Users = Mapping[Value, set[Value | None]]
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
    users: dict[Value, set[Value | None]] = defaultdict(set, {each: {None} for each in outputs})
    for value in values:
        for operand in value.operands:
            users[operand].add(value)
    groups: dict[Value, Group] = {}
    for value in values:
        if isinstance(value, Matmul):
            product = _with_epilogue(value, users, groups)
            groups |= dict.fromkeys(product.members, product)
    for value in reversed(values):
        if isinstance(value, Elementwise | Reduction) and value not in groups:
            wanted_by = {groups.get(user) if user else None for user in users[value]}
            groups[value] = _join_loop(value, wanted_by)
    return groups


def _join_loop(value: Elementwise | Reduction, wanted_by: set[Group | None]) -> FusedLoop:
    """A value is computed where it is used, unless it would then be computed more than once."""
    operations = max(1, cost(value.formula)) if isinstance(value, Elementwise) else 1
    loop, *others = wanted_by
    if not (
        isinstance(value, Elementwise)
        and isinstance(loop, FusedLoop)
        and not others
        and prod(value.shape) == prod(loop.shape)
        and len(loop.inputs.union(value.operands)) - 1 <= _MOST_INPUTS
        and loop.operations + operations <= _MOST_OPERATIONS
    ):
        loop = FusedLoop()
    loop.members.insert(0, value)
    loop.inputs = loop.inputs.union(value.operands) - {value}
    loop.operations += operations
    return loop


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
