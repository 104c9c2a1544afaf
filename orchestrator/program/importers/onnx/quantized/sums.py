"""Float tensors that are sums of scaled integers, and their way to levels in i32 arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from orchestrator.program.importers.onnx.quantized.grids import Goal, Quantized, collapsed
from orchestrator.program.importers.onnx.translations.view import NodeView
from orchestrator.reference.kernels import Array

LARGEST_SUM = 2**31 - 1
_MOST_ERROR = 2.0**-11
"""In levels. So only a value as near as this to a tie can round to the other side. The oracle
allows for that within its own `_NEAR_A_TIE`, which must be larger."""
_FURTHEST_LEVEL = 256
"""Any result that is further from the zero point saturates."""


@dataclass(frozen=True, eq=False)
class Term:
    """(integers - zero_point) * scale. The arrays broadcast against the tensor."""

    integers: str
    """The name of an i8 or i32 tensor."""
    zero_point: Array
    scale: Array
    reach: Array
    """The most that the integers can be from the zero point."""
    with_bias: Callable[[Array], str | None] = lambda bias: None
    """For a product: the same with these integers added, if they fit its bias."""

    @classmethod
    def of(cls, tensor: Quantized) -> "Term":
        return cls(tensor.levels, tensor.grid.zero_point, tensor.grid.scale, tensor.grid.reach)

    def centred(self, node: NodeView) -> str:
        return _plus(node, node.cast(self.integers, np.int32), -self.zero_point)


@dataclass(frozen=True, eq=False)
class Sum:
    terms: tuple[Term, ...]
    offset: Array = field(default_factory=partial(np.zeros, ()))

    def __add__(self, other: "Sum") -> "Sum":
        return Sum(self.terms + other.terms, np.asarray(self.offset + other.offset))

    def __mul__(self, factor: ArrayLike) -> "Sum":
        terms = (replace(each, scale=np.multiply(each.scale, factor)) for each in self.terms)
        return Sum(tuple(terms), np.multiply(self.offset, factor))


class _FixedPoint(NamedTuple):
    """A sum as a whole number of units."""

    multipliers: list[Array]
    offset: Array
    levels_per_unit: Array
    """f32."""


def requantize(node: NodeView, total: Sum, goal: Goal) -> str | None:
    """None if i32 cannot hold the sum precisely enough."""
    if goal.grid.zero_point.ndim or not total.terms:
        return None
    level = goal.grid.scale
    with np.errstate(all="ignore"):
        forms = (_fixed_point(total, unit, level) for unit in _units(total, level))
        if (fixed := next(filter(None, forms), None)) is None:
            return None
    scale = node.new_constant(collapsed(fixed.levels_per_unit), np.float32)
    keys = {"zero_point": int(goal.grid.zero_point), "min": goal.low, "max": goal.high}
    return node.step("requantize", _added_up(node, total, fixed), scale, **keys)


def _units(total: Sum, level: Array) -> list[Array]:
    """The scale of the widest term, which serves a product and its bias as they are. Then the
    least fraction of it, by a power of two, for which the sum fits in i32."""
    scale = np.abs(max(total.terms, key=lambda each: each.reach.max()).scale)
    scale = np.where(scale > 0, scale, level * _MOST_ERROR)  # Where a mask has made it 0.
    largest = sum(each.reach * np.abs(each.scale) for each in total.terms) + np.abs(total.offset)
    # The margin is for the multipliers that are rounded up.
    _, bits = np.frexp(np.max(largest / scale) * 1.01)
    return [scale, np.ldexp(scale, min(int(bits) - 31, 0))]


def _fixed_point(total: Sum, unit: Array, level: Array) -> _FixedPoint | None:
    offset = np.rint(total.offset / unit)
    largest, error, multipliers = np.abs(offset), np.abs(offset * unit - total.offset), []
    for term in total.terms:
        multipliers.append(multiplier := np.rint(term.scale / unit))
        largest = largest + term.reach * np.abs(multiplier)
        error = error + term.reach * np.abs(multiplier * unit - term.scale)
    # Rounded twice, as in ONNX Runtime's integer kernels.
    factor = np.asarray(unit, np.float32) / level.astype(np.float32)
    error = error / level + _FURTHEST_LEVEL * np.abs(factor * level / unit - 1)
    is_good = (largest <= LARGEST_SUM).all() and (error <= _MOST_ERROR).all()
    return _FixedPoint(multipliers, offset, factor) if is_good else None


def _added_up(node: NodeView, total: Sum, fixed: _FixedPoint) -> str:
    pairs = list(zip(total.terms, map(collapsed, fixed.multipliers), strict=True))
    offset = collapsed(fixed.offset - sum(term.zero_point * each for term, each in pairs))
    parts = []
    for term, multiplier in pairs:
        if (multiplier != 1).any():
            factor = node.new_constant(multiplier, np.int32)
            parts.append(node.step("mul", node.cast(term.integers, np.int32), factor))
        elif offset.any() and (biased := term.with_bias(offset)):
            parts.append(biased)
            offset = np.zeros(())
        else:
            parts.append(node.cast(term.integers, np.int32))
    return _plus(node, reduce(partial(node.step, "add"), parts), offset)


def _plus(node: NodeView, name: str, numbers: Array) -> str:
    return node.step("add", name, node.new_constant(numbers, np.int32)) if numbers.any() else name
