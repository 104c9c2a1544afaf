"""What happens to each element, in the few primitives that the code generator knows."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeVar

_Node = TypeVar("_Node")


class Primitive(Enum):
    ARGUMENT = auto()
    CONSTANT = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MULTIPLY_ADD = auto()
    """x * y + z, with one rounding or two."""
    NEGATE = auto()
    ABS = auto()
    SQRT = auto()
    IF_LESS = auto()
    """z if x < y else w; a NaN is never less."""
    IF_NAN = auto()
    """y if x is NaN else z."""
    SHIFT_LEFT = auto()
    """Of the bits, by `number` places."""
    SHIFT_RIGHT = auto()
    OR = auto()
    """Of the bits."""
    AND = auto()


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

    def __rsub__(self, other: "Term") -> "Formula":
        return apply(Primitive.SUBTRACT, other, self)

    def __neg__(self) -> "Formula":
        return apply(Primitive.NEGATE, self)

    def __or__(self, other: "Term") -> "Formula":
        return apply(Primitive.OR, self, other)

    def __and__(self, other: "Term") -> "Formula":
        return apply(Primitive.AND, self, other)

    def __rshift__(self, places: int) -> "Formula":
        return Formula(Primitive.SHIFT_RIGHT, (self,), places)

    def __abs__(self) -> "Formula":
        return apply(Primitive.ABS, self)

    def __lshift__(self, places: int) -> "Formula":
        return Formula(Primitive.SHIFT_LEFT, (self,), places)


Term = Formula | float


def argument(position: int) -> Formula:
    return Formula(Primitive.ARGUMENT, number=position)


def constant(number: float) -> Formula:
    return Formula(Primitive.CONSTANT, number=number)


def apply(primitive: Primitive, *terms: Term) -> Formula:
    return Formula(primitive, tuple(t if isinstance(t, Formula) else constant(t) for t in terms))


def sqrt(x: Term) -> Formula:
    return apply(Primitive.SQRT, x)


def if_nan(x: Term, then: Term, otherwise: Term) -> Formula:
    return apply(Primitive.IF_NAN, x, then, otherwise)


def multiply_add(x: Term, y: Term, z: Term) -> Formula:
    return apply(Primitive.MULTIPLY_ADD, x, y, z)


def if_less(x: Term, y: Term, then: Term, otherwise: Term) -> Formula:
    return apply(Primitive.IF_LESS, x, y, then, otherwise)


def at_least(x: Formula, bound: Term) -> Formula:
    """A NaN in `x` passes."""
    return if_less(x, bound, bound, x)


def at_most(x: Formula, bound: Term) -> Formula:
    return if_less(bound, x, bound, x)


def maximum(x: Formula, y: Formula) -> Formula:
    """A NaN in either passes."""
    return if_nan(y, y, at_least(x, y))


def minimum(x: Formula, y: Formula) -> Formula:
    return if_nan(y, y, at_most(x, y))


def in_order(
    roots: Iterable[_Node], operands: Callable[[_Node], Iterable[_Node]]
) -> Iterator[_Node]:
    """Each node of a graph once, after its operands. A graph may be deeper than Python's stack."""
    seen: set[_Node] = set()
    path: list[tuple[_Node | None, Iterator[_Node]]] = [(None, iter(roots))]
    while path:
        node = next((each for each in path[-1][1] if each not in seen), None)
        if node is not None:
            seen.add(node)
            path.append((node, iter(operands(node))))
        elif (finished := path.pop()[0]) is not None:
            yield finished


def nodes(formula: Formula) -> Iterator[Formula]:
    return in_order([formula], lambda node: node.operands)


def substitute(formula: Formula, arguments: Sequence[Formula]) -> Formula:
    """The formula with `arguments[i]` in place of `argument(i)`."""
    made: dict[Formula, Formula] = {}
    for node in nodes(formula):
        if node.primitive is Primitive.ARGUMENT:
            made[node] = arguments[int(node.number)]
        else:
            made[node] = replace(node, operands=tuple(made[each] for each in node.operands))
    return made[formula]


def cost(formula: Formula) -> int:
    """Its operations."""
    return sum(bool(node.operands) for node in nodes(formula))


def digest(formula: Formula) -> str:
    """The same for formulas that were written alike."""
    places = {node: place for place, node in enumerate(nodes(formula))}
    listing = [(n.primitive.name, float(n.number), *map(places.get, n.operands)) for n in places]
    return hashlib.sha256(repr(listing).encode()).hexdigest()
