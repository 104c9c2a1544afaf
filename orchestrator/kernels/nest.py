"""A loop nest over strided tensors: a formula for each element, and perhaps a reduction."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.kernels.formula import Formula, argument, cost, digest
from orchestrator.kernels.operand import tight_strides
from orchestrator.kernels.plan import Style
from orchestrator.kernels.planner import vector_width
from orchestrator.kernels.reduce import Reduce
from orchestrator.kernels.tiles import power_of_two_above, power_of_two_below
from orchestrator.options import Options
from orchestrator.target.model import VectorFacts

_SHORT_ROW = 4
"""Up to this length, shuffling several rows into place beats a horizontal step for each."""
_OPERATIONS_IN_A_LOOP = 24
_INDEPENDENT_TOTALS = 4
"""They hide the latency of an addition."""


class Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """By how many elements each pointer moves; the result's is last."""

    @property
    def reduces(self) -> bool:
        return self.strides[-1] == 0


def merged(loops: Iterable[Loop]) -> list[Loop]:
    """Without loops of one turn, and with neighbours that run on from each other as one."""
    found: list[Loop] = []
    for loop in (loop for loop in loops if loop.size > 1):
        if found and found[-1].strides == tuple(loop.size * each for each in loop.strides):
            found[-1] = Loop(found[-1].size * loop.size, loop.strides)
        else:
            found.append(loop)
    return found


def loops_over(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[Loop]:
    """`strides` has a row for each pointer."""
    return [Loop(size, tuple(row[axis] for row in strides)) for axis, size in enumerate(shape)]


@dataclass(frozen=True)
class Nest:
    """result = formula(inputs), or with `fn` its reduction along the loops that `reduce`."""

    dtype: DType
    loops: tuple[Loop, ...]
    """The outermost first; one at least."""
    fn: str | None
    formula_digest: str
    formula: Formula = field(compare=False, repr=False)

    @classmethod
    def of(cls, dtype: DType, loops: list[Loop], formula: Formula, fn: str | None) -> "Nest":
        """Orders the loops by the memory of the result, or of what is reduced."""

        def distance(loop: Loop) -> int:
            return max(map(abs, loop.strides[:-1])) if fn else loop.strides[-1]

        ordered = merged(sorted(loops, key=distance, reverse=True))
        fn = fn if any(loop.reduces for loop in ordered) else None
        ordered = ordered or [Loop(1, (1,) * len(loops[0].strides))]
        return cls(dtype, tuple(ordered), fn, digest(formula), formula)


def lower_reduce(spec: Reduce) -> Nest:
    axes = spec.reduced_axes
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(spec.shape))
    result = [0 if axis in axes else step for axis, step in enumerate(tight_strides(kept))]
    loops = loops_over(spec.shape, [tight_strides(spec.shape), result])
    return Nest.of(spec.dtype, loops, argument(0), spec.fn)


@dataclass(frozen=True)
class NestPlan:
    nest: Nest
    style: Style
    across: int | None
    """Which loop the lanes of a vector lie along."""
    width: int
    min_width: int | None
    vectors: int = 1
    """In one turn of that loop."""
    split: int = 1
    """Sets of totals that take the terms in turn, where the lanes are results."""

    @property
    def parameters(self) -> tuple[str, ...]:
        inputs = len(self.nest.loops[0].strides) - 1
        return (*(f"x{position}" for position in range(inputs)), "y")

    @property
    def is_horizontal(self) -> bool:
        """The lanes hold terms of one result."""
        return self.across is not None and self.nest.loops[self.across].reduces

    @property
    def strategy(self) -> str:
        return "scalar" if self.width == 1 else "horizontal" if self.is_horizontal else "vertical"

    @property
    def tile(self) -> str:
        return f"{self.split}x{self.vectors * self.width}"

    @property
    def preferred_alignment(self) -> int:
        return self.width * self.nest.dtype.size

    @property
    def cache_key(self) -> str:
        shape = "x".join(str(loop.size) for loop in self.nest.loops)
        whole = hashlib.sha256(repr(self).encode()).hexdigest()[:16]
        return f"{self.nest.fn or 'map'}_{self.nest.dtype.name}_{shape}_{whole}"


def plan_nest(nest: Nest, options: Options, facts: VectorFacts) -> NestPlan:
    style, least = Style.of(options), options.min_vectorization_width
    width = 1 if nest.fn and style.small else vector_width(nest.dtype, options, facts)
    across = _choose_across(nest, width, keeps_order=options.bit_exact or width == 1)
    if across is None:
        return NestPlan(nest, style, None, 1, None)
    loop = nest.loops[across]
    fit = power_of_two_below if loop.reduces or style.small else power_of_two_above
    least = least and min(least, width)
    width = max(min(width, fit(loop.size)), least or 1)
    plan = NestPlan(nest, style, across, width, least)
    if style.small or any(abs(stride) > 1 for stride in loop.strides):
        return plan
    return _unrolled(plan, loop, facts)


def _choose_across(nest: Nest, width: int, keeps_order: bool) -> int | None:
    """Along a kept loop each lane takes its terms one by one, whatever the width."""
    last = len(nest.loops) - 1
    kept = [index for index, loop in enumerate(nest.loops) if not loop.reduces]
    if keeps_order or (kept and nest.loops[last].size <= min(_SHORT_ROW, width - 1)):
        return kept[-1] if kept else None
    return last


def _unrolled(plan: NestPlan, loop: Loop, facts: VectorFacts) -> NestPlan:
    nest = plan.nest
    most = power_of_two_below(max(1, _OPERATIONS_IN_A_LOOP // (cost(nest.formula) + 1)))
    if not nest.fn or plan.is_horizontal:
        whole = max(1, loop.size // plan.width)
        return replace(plan, vectors=min(most, _INDEPENDENT_TOTALS, whole))
    factor = facts.vectorization_factor_bytes // (plan.width * nest.dtype.size)
    vectors = max(1, min(most, factor, facts.register_count // 2, -(-loop.size // plan.width)))
    split = max(1, min(most, _INDEPENDENT_TOTALS) // vectors) if plan.style.fuses else 1
    return replace(plan, vectors=vectors, split=split)
