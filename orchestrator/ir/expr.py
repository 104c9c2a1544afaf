"""Typed scalar expressions: what happens to each element of a tensor.

They are written with Python's operators, as in `select(x < 0, 0, x) * 2`. A plain number takes the
type of the expression beside it. Nothing is converted unasked, so mixing types is a TypeError.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NoReturn

from orchestrator.dtypes import DType, Kind
from orchestrator.ir.dag import topological_order


class Opcode(Enum):
    ARGUMENT = auto()
    CONSTANT = auto()
    CALL = auto()
    """Of a function such as tanh. `inline` replaces it with the function's body."""
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MULTIPLY_ADD = auto()
    """x * y + z, which the target may round once or twice."""
    NEGATE = auto()
    ABS = auto()
    SQRT = auto()
    LESS = auto()
    """False if either side is NaN."""
    EQUAL = auto()
    IS_NAN = auto()
    SELECT = auto()
    BITCAST = auto()
    CONVERT = auto()
    """Between integers, between floats, or between a float and an i32 that can hold it.
    `cast` in math/conversion.py builds every other conversion from these."""
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    """It keeps the sign of a signed number. Both shifts are by fewer places than the type has."""
    OR = auto()
    AND = auto()
    MULTIPLY_FRACTION = auto()
    """x * y / 2^32 of two i32, with halves going up. y is even and is read as unsigned, and its
    top bit is set: it stands for a fraction of at least one half."""
    HALVING_ADD = auto()
    """(x + y) >> 1, where the sum does not overflow."""
    SATURATE = auto()
    """From an i32 to the nearest i8 or u8."""
    NEAREST_INTEGER = auto()
    """The i32 nearest to an f32 of at most 2^30 in size, and from a half the even one. From 2^22
    on, the result only has the right sign and is that large too. On a CPU with no instruction for
    this, it follows the rounding mode."""


_NUMBERS = (Kind.FLOAT, Kind.SIGNED, Kind.UNSIGNED)
_OPERAND_KINDS = {
    Opcode.ADD: _NUMBERS,
    Opcode.SUBTRACT: _NUMBERS,
    Opcode.MULTIPLY: _NUMBERS,
    Opcode.LESS: _NUMBERS,
    Opcode.EQUAL: _NUMBERS,
    Opcode.SHIFT_LEFT: (Kind.SIGNED, Kind.UNSIGNED),
    Opcode.SHIFT_RIGHT: (Kind.SIGNED, Kind.UNSIGNED),
    Opcode.MULTIPLY_FRACTION: (Kind.SIGNED,),
    Opcode.HALVING_ADD: (Kind.SIGNED,),
    Opcode.SATURATE: (Kind.SIGNED,),
    Opcode.OR: (Kind.UNSIGNED,),
    Opcode.AND: (Kind.UNSIGNED,),
}
"""What the emitter and the constant folder implement. All other arithmetic is for floats only."""


@dataclass(frozen=True, eq=False)
class Expr:
    """A node of a graph, compared by identity. A node that is used twice is computed once."""

    opcode: Opcode
    dtype: DType
    operands: tuple["Expr", ...] = ()
    number: float = 0
    """A constant's value, or an argument's position."""
    name: str = ""
    """Of the function that a CALL calls."""
    body: "Expr | None" = None
    """That function, as an expression of its arguments."""

    def __add__(self, other: "Term") -> "Expr":
        return _apply(Opcode.ADD, self, other)

    def __sub__(self, other: "Term") -> "Expr":
        return _apply(Opcode.SUBTRACT, self, other)

    def __rsub__(self, other: "Term") -> "Expr":
        return _apply(Opcode.SUBTRACT, other, self)

    def __mul__(self, other: "Term") -> "Expr":
        return _apply(Opcode.MULTIPLY, self, other)

    def __truediv__(self, other: "Term") -> "Expr":
        return _apply(Opcode.DIVIDE, self, other)

    def __rtruediv__(self, other: "Term") -> "Expr":
        return _apply(Opcode.DIVIDE, other, self)

    def __neg__(self) -> "Expr":
        return _apply(Opcode.NEGATE, self)

    def __abs__(self) -> "Expr":
        return _apply(Opcode.ABS, self)

    def __lt__(self, other: "Term") -> "Expr":
        return _compare(Opcode.LESS, self, other)

    def __gt__(self, other: "Term") -> "Expr":
        return _compare(Opcode.LESS, other, self)

    def __or__(self, other: "Term") -> "Expr":
        return _apply(Opcode.OR, self, other)

    def __and__(self, other: "Term") -> "Expr":
        return _apply(Opcode.AND, self, other)

    def __lshift__(self, places: int) -> "Expr":
        return _apply(Opcode.SHIFT_LEFT, self, places)

    def __rshift__(self, places: "Term") -> "Expr":
        return _apply(Opcode.SHIFT_RIGHT, self, places)

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no value at build time; use select()")


Term = Expr | float


def argument(position: int, dtype: DType) -> Expr:
    return Expr(Opcode.ARGUMENT, dtype, number=position)


def constant(number: float, dtype: DType) -> Expr:
    return Expr(Opcode.CONSTANT, dtype, number=number)


def sqrt(x: Expr) -> Expr:
    return _apply(Opcode.SQRT, x)


def multiply_add(x: Term, y: Term, z: Term) -> Expr:
    return _apply(Opcode.MULTIPLY_ADD, x, y, z)


def multiply_fraction(x: Expr, fraction: Term) -> Expr:
    return _apply(Opcode.MULTIPLY_FRACTION, x, fraction)


def halving_add(x: Term, y: Term) -> Expr:
    return _apply(Opcode.HALVING_ADD, x, y)


def saturate(x: Expr, dtype: DType) -> Expr:
    return replace(_apply(Opcode.SATURATE, x), dtype=dtype)


def nearest_integer(x: Expr) -> Expr:
    return replace(_apply(Opcode.NEAREST_INTEGER, x), dtype=DType.I32)


def equal(x: Term, y: Term) -> Expr:
    return _compare(Opcode.EQUAL, x, y)


def is_nan(x: Expr) -> Expr:
    return _compare(Opcode.IS_NAN, x)


def select(condition: Expr, if_true: Term, if_false: Term) -> Expr:
    """Both arms are always computed. Two plain numbers take the type of what was compared."""
    if condition.dtype.kind is not Kind.BOOLEAN:
        raise TypeError(f"expected a condition, got {condition.dtype}")
    if not isinstance(if_true, Expr) and not isinstance(if_false, Expr):
        if_true = constant(if_true, condition.operands[0].dtype)
    arms = _of_one_type(if_true, if_false)
    return Expr(Opcode.SELECT, arms[0].dtype, (condition, *arms))


def bitcast(x: Expr, dtype: DType) -> Expr:
    if x.dtype.size != dtype.size:
        raise TypeError(f"{x.dtype} and {dtype} differ in size")
    return Expr(Opcode.BITCAST, dtype, (x,))


def convert(x: Expr, dtype: DType) -> Expr:
    if x.dtype.is_float != dtype.is_float and DType.I32 not in (x.dtype, dtype):
        raise TypeError(f"no instruction of every target converts {x.dtype} to {dtype}")
    return x if x.dtype is dtype else Expr(Opcode.CONVERT, dtype, (x,))


def as_byte(condition: Expr) -> Expr:
    """A condition as an element of a bool tensor."""
    return select(condition, constant(1, DType.U8), 0)


def if_set(byte: Expr, if_true: Term, if_false: Term) -> Expr:
    """`select` by an element of a bool tensor."""
    return select(byte > 0, if_true, if_false)


def function(define: Callable[..., Expr]) -> Callable[..., Expr]:
    """Makes each use of a function one CALL node, so that printed IR says `tanh(x)` where the
    body would be twenty operations. All of its parameters have one type."""

    @functools.cache
    def body(dtype: DType, count: int) -> Expr:
        return inline(define(*(argument(position, dtype) for position in range(count))))

    @functools.wraps(define)
    def call(*terms: Term) -> Expr:
        operands = _of_one_type(*terms)
        result = body(operands[0].dtype, len(operands))
        return Expr(Opcode.CALL, result.dtype, operands, name=define.__name__, body=result)

    return call


def nodes(expr: Expr) -> Iterator[Expr]:
    """Each after its operands."""
    return topological_order([expr], lambda node: node.operands)


def substitute(expr: Expr, arguments: Sequence[Expr]) -> Expr:
    """The expression with `arguments[i]` in the place of argument i."""
    copies: dict[Expr, Expr] = {}
    for node in nodes(expr):
        if node.opcode is Opcode.ARGUMENT:
            copies[node] = arguments[int(node.number)]
        else:
            copy = replace(node, operands=tuple(copies[each] for each in node.operands))
            copies[node] = _without_needless_byte(_without_needless_nan_test(copy))
    return copies[expr]


def inline(expr: Expr) -> Expr:
    """The expression with each CALL replaced by its function's body."""
    copies: dict[Expr, Expr] = {}
    for node in nodes(expr):
        operands = tuple(copies[each] for each in node.operands)
        if node.body is None:
            copies[node] = replace(node, operands=operands)
        else:
            copies[node] = substitute(node.body, operands)
    return copies[expr]


def _without_needless_nan_test(node: Expr) -> Expr:
    """A bound such as the 6 of min(x, 6) is known to be a number."""
    if node.opcode is Opcode.SELECT and node.operands[0].opcode is Opcode.IS_NAN:
        condition, _, otherwise = node.operands
        (tested,) = condition.operands
        if tested.opcode is Opcode.CONSTANT and not math.isnan(tested.number):
            return otherwise
    return node


def _without_needless_byte(node: Expr) -> Expr:
    """Where `if_set` tests the result of `as_byte`, the condition itself will do."""
    if node.opcode is Opcode.LESS and node.operands[1].opcode is Opcode.SELECT:
        bound, (condition, *arms) = node.operands[0], node.operands[1].operands
        numbers = [each.number for each in (bound, *arms) if each.opcode is Opcode.CONSTANT]
        if numbers == [0, 1, 0]:
            return condition
    return node


def _apply(opcode: Opcode, *terms: Term) -> Expr:
    operands = _of_one_type(*terms)
    dtype = operands[0].dtype
    if dtype.kind not in _OPERAND_KINDS.get(opcode, (Kind.FLOAT,)):
        raise TypeError(f"{opcode.name} does not take {dtype}")
    return Expr(opcode, dtype, operands)


def _compare(opcode: Opcode, *terms: Term) -> Expr:
    return replace(_apply(opcode, *terms), dtype=DType.BOOL)


def _of_one_type(*terms: Term) -> tuple[Expr, ...]:
    dtypes = {term.dtype for term in terms if isinstance(term, Expr)}
    if len(dtypes) != 1:
        raise TypeError(f"expected operands of one type, got {', '.join(sorted(dtypes))}")
    (dtype,) = dtypes
    return tuple(term if isinstance(term, Expr) else constant(term, dtype) for term in terms)
