"""Einstein's notation, as sums and matrix products."""

import math
import operator
import re
from collections.abc import Sequence
from string import ascii_letters
from typing import NamedTuple

import numpy as np
from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, expected
from orchestrator.ir.strides import Shape
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op, broadcast, sum_rounding
from orchestrator.program.primitives import Value
from orchestrator.reference.kernels import Array

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EXAMPLE = 'write it like equation: "bij,bjk->bik"'


class _Equation(NamedTuple):
    """With a letter for each axis, those of an ellipsis included."""

    terms: list[str]
    result: str
    sizes: dict[str, int]


class _Factor(NamedTuple):
    value: Value
    letters: str

    def arranged(self, *groups: str) -> Value:
        """With one axis for each group of its letters."""
        axes = [[self.letters.index(letter) for letter in group] for group in groups]
        moved = primitives.transpose(self.value, [axis for each in axes for axis in each])
        sizes = [math.prod(self.value.shape[axis] for axis in each) for each in axes]
        return primitives.reshape(moved, sizes)


class Einsum(Op):
    """numpy.einsum. The args are multiplied from left to right."""

    name = "einsum"
    arity = (1, 8)
    factors = tuple(range(8))

    equation: str = Field(description='Such as "bij,bjk->bik".')

    def _parse(self, shapes: Sequence[Shape]) -> _Equation:
        text = self.equation.replace(" ", "")
        left, arrow, result = text.partition("->")
        terms = left.split(",")
        if len(text) > 256 or not all(re.fullmatch(_TERM, each) for each in (*terms, result)):
            raise expected("an equation of letters", self.equation, _EXAMPLE)
        spare = "".join(letter for letter in ascii_letters if letter not in text)
        if not arrow:
            result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
        dotted = [
            len(shape) - len(term.replace("...", ""))
            for term, shape in zip(terms, shapes, strict=False)
        ]
        terms = [
            term.replace("...", spare[: max(count, 0)][::-1])
            for term, count in zip(terms, [*dotted, *[0] * len(terms)], strict=False)
        ]
        if list(map(len, terms)) != list(map(len, shapes)):
            raise Mistake(
                "expected a term for each arg, with a letter for each axis", _EXAMPLE, "equation"
            )
        result = result.replace("...", spare[: max(dotted)][::-1])
        sizes: dict[str, int] = {}
        for term, shape in zip(terms, shapes, strict=True):
            if len(set(zip(term, shape, strict=True))) > len(set(term)):
                raise Mistake(
                    "expected a diagonal of axes that are equally long", "check the equation"
                )
            for letter, size in zip(term, shape, strict=True):
                (sizes[letter],) = broadcast(
                    [(sizes.get(letter, 1),), (size,)], f"axes for {letter}"
                )
        if len(set(result)) < len(result) or not sizes.keys() >= set(result):
            raise Mistake(
                "expected a result with letters of the args, each once", _EXAMPLE, "equation"
            )
        return _Equation(terms, result, sizes)

    def result_shape(self, shapes: Sequence[Shape]) -> Shape:
        _, result, sizes = self._parse(shapes)
        return tuple(sizes[letter] for letter in result)

    def evaluate(self, args: Sequence[Array]) -> Array:
        terms, result, _ = self._parse([each.shape for each in args])
        return np.asarray(np.einsum(f"{','.join(terms)}->{result}", *args, optimize=True))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        terms = math.prod(self._parse([each.shape for each in args]).sizes.values()) // result.size
        magnitude = self.evaluate([np.abs(each) for each in args])
        return max(len(args) - 1, 1) * sum_rounding(result, magnitude, terms)

    def extremes(self, args: Sequence[Array], dtype: DType) -> Array:
        """Whether an infinity gives NaN depends on the order of the sums and the products."""
        return np.where(self.dependents([np.isinf(each) for each in args], args), np.inf, 0)

    def gradient(
        self, position: int, args: Sequence[Array], result: Array, upstream: Array
    ) -> Array | None:
        terms, letters, sizes = self._parse([each.shape for each in args])
        own, others = terms.pop(position), [*args[:position], *args[position + 1 :]]
        if len(set(own)) < len(own):
            return None
        # The ones supply the letters that only this arg has.
        ones = np.broadcast_to(1.0, [sizes[letter] for letter in own])
        equation = f"{','.join([letters, own, *terms])}->{own}"
        return np.asarray(np.einsum(equation, upstream, ones, *others, optimize=True))

    def lower(self, args: Sequence[Value]) -> Value:
        terms, result, sizes = self._parse([each.shape for each in args])
        total, *others = map(_diagonal, args, terms)
        while others:
            other = others.pop(0)
            needed = result + "".join(each.letters for each in others)
            left, right = (
                _summed(total, needed + other.letters),
                _summed(other, needed + total.letters),
            )
            total = _product(left, right, needed, sizes)
        total = _summed(total, result)
        in_order = total.arranged("".join(c for c in result if c in total.letters))
        return primitives.reshape(in_order, [sizes[letter] for letter in result])

    def flops(self, shapes: Sequence[Shape]) -> int:
        terms, result, sizes = self._parse(shapes)
        letters, flops = set(terms[0]), 0
        for position, term in enumerate(terms):
            letters |= set(term)
            flops += (2 if position else 0) * math.prod(sizes[each] for each in letters)
            letters &= set(result + "".join(terms[position + 1 :]))
        return flops or math.prod(shapes[0])


def _diagonal(x: Value, term: str) -> _Factor:
    """With each letter once, and without the axes of length 1, which broadcast."""
    sizes = {letter: size for letter, size in zip(term, x.shape, strict=True) if size > 1}
    letters, shape = "".join(sizes), tuple(sizes.values())
    if math.prod(shape) == math.prod(x.shape):
        return _Factor(primitives.reshape(x, shape), letters)
    moves = tuple((letters.index(c), source, 1) for source, c in enumerate(term) if c in sizes)
    return _Factor(primitives.Restride(x.dtype, shape, (x,), moves), letters)


def _summed(factor: _Factor, needed: str) -> _Factor:
    x, letters = factor
    kept = [axis for axis, letter in enumerate(letters) if letter in needed]
    total = primitives.reduce("sum", x, [axis for axis in range(len(letters)) if axis not in kept])
    shape = [x.shape[axis] for axis in kept]
    return _Factor(primitives.reshape(total, shape), "".join(letters[axis] for axis in kept))


def _product(a: _Factor, b: _Factor, needed: str, sizes: dict[str, int]) -> _Factor:
    batch = "".join(c for c in a.letters if c in b.letters and c in needed)
    depth = "".join(c for c in a.letters if c in b.letters and c not in needed)
    rows = "".join(c for c in a.letters if c not in b.letters)
    columns = "".join(c for c in b.letters if c not in a.letters)
    left, right = a.arranged(*batch, rows, depth), b.arranged(*batch, depth, columns)
    product = (
        primitives.dot(left, right) if depth else primitives.elementwise(operator.mul, left, right)
    )
    letters = batch + rows + columns
    return _Factor(primitives.reshape(product, [sizes[letter] for letter in letters]), letters)


OPS: list[type[Op]] = [Einsum]
