"""A loop nest over strided tensors: a formula for each element, and perhaps a reduction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.dtypes import DType
from orchestrator.ir.expr import Formula, digest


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
