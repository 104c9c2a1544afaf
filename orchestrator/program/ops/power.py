"""Raising to a power."""

from collections.abc import Sequence

import numpy as np

from orchestrator.ir.expr import Expr
from orchestrator.ir.math import powers
from orchestrator.program import primitives
from orchestrator.program.ops.base import Op
from orchestrator.program.ops.elementwise import Elementwise
from orchestrator.program.primitives import Constant, Value
from orchestrator.reference.kernels import ACTIVATION_ERROR, Array


class Pow(Elementwise):
    """numpy.power."""

    name = "pow"
    arity = (2, 2)

    def evaluate(self, args: Sequence[Array]) -> Array:
        x, y = args
        # Depending on how its args lie in memory, numpy takes a square root, and gives NaN.
        return np.where(np.isneginf(x) & (y == 0.5), np.inf, np.power(x, y))

    def rounding(self, args: Sequence[Array], result: Array) -> Array:
        x, y = args
        # The logarithm's relative error becomes an absolute one in the exponent.
        spread = np.nan_to_num(np.abs(y * np.log(np.abs(x))), posinf=0)
        products = np.minimum(np.abs(y), powers.MOST_FACTORS)
        return np.asarray((ACTIVATION_ERROR * (1 + spread) + products) * np.abs(result))

    def pole(self, args: Sequence[Array]) -> Array:
        """x, if y is negative or fractional. A negative x also needs y to be whole."""
        x, y = args
        fraction = y - np.round(y)
        return np.where(fraction == 0, np.where(y < 0, x, 1), np.where(x < 0, x * fraction, x))

    def expression(self, terms: Sequence[Expr]) -> Expr:
        return powers.power(*terms)

    def lower(self, args: Sequence[Value]) -> Value:
        x, y = args
        if not isinstance(y, Constant) or y.array.size > 1:
            return super().lower(args)
        result = primitives.elementwise(lambda base: powers.fixed_power(base, y.array.item()), x)
        return primitives.reshape(result, self.result_shape([x.shape, y.shape]))


OPS: list[type[Op]] = [Pow]
