"""What happens to each element, in the few primitives that the code generator knows."""

from dataclasses import dataclass
from enum import Enum, auto


class Primitive(Enum):
    ARGUMENT = auto()
    CONSTANT = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MULTIPLY_ADD = auto()
    """x * y + z, with one rounding or two."""
    ABS = auto()
    IF_LESS = auto()
    """z if x < y else w; a NaN is never less."""
    SHIFT_LEFT = auto()
    """Of the bits, by `number` places."""


@dataclass(frozen=True, eq=False)
class Formula:
    """A node of a graph: one that is used twice is computed once."""

    primitive: Primitive
    operands: tuple["Formula", ...] = ()
    number: float = 0

    def __add__(self, other: "Term") -> "Formula":
        return apply(Primitive.ADD, self, other)

    def __sub__(self, other: "Term") -> "Formula":
        return apply(Primitive.SUBTRACT, self, other)

    def __mul__(self, other: "Term") -> "Formula":
        return apply(Primitive.MULTIPLY, self, other)

    def __truediv__(self, other: "Term") -> "Formula":
        return apply(Primitive.DIVIDE, self, other)

    def __rtruediv__(self, other: "Term") -> "Formula":
        return apply(Primitive.DIVIDE, other, self)

    def __abs__(self) -> "Formula":
        return apply(Primitive.ABS, self)

    def __lshift__(self, places: int) -> "Formula":
        return Formula(Primitive.SHIFT_LEFT, (self,), places)


Term = Formula | float


def argument(position: int) -> Formula:
    return Formula(Primitive.ARGUMENT, number=position)


def apply(primitive: Primitive, *terms: Term) -> Formula:
    return Formula(
        primitive,
        tuple(t if isinstance(t, Formula) else Formula(Primitive.CONSTANT, (), t) for t in terms),
    )


def multiply_add(x: Term, y: Term, z: Term) -> Formula:
    return apply(Primitive.MULTIPLY_ADD, x, y, z)


def if_less(x: Term, y: Term, then: Term, otherwise: Term) -> Formula:
    return apply(Primitive.IF_LESS, x, y, then, otherwise)


def at_least(x: Formula, bound: Term) -> Formula:
    """A NaN in `x` passes."""
    return if_less(x, bound, bound, x)


def at_most(x: Formula, bound: Term) -> Formula:
    return if_less(bound, x, bound, x)
