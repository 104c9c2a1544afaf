"""Where a constant factor of a product has its zeros and ones."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_TERMS = 1 << 14
"""Each term that is not zero gets instructions of its own, which take time to compile."""
_LEAST_TRIVIAL_SHARE = 1 / 4
"""With fewer zeros and ones, no CPU gains, and equal layers could no longer share their code."""
_FEW_NUMBERS = 127


class Term(NamedTuple):
    k: int
    slot: int | None
    """Its index among the stored numbers. None for 1 and -1, which are not stored."""
    is_minus_one: bool = False


@dataclass(frozen=True)
class Sparsity:
    factor: str
    """The name of the constant, `a` or `b`."""
    lines: tuple[tuple[Term, ...], ...] = field(repr=False)
    """The terms that are not zero, for each row of A or each column of B."""

    @classmethod
    def of(cls, factor: str, lines: NDArray[Any]) -> "Sparsity | None":
        """`lines` has K along its last axis. None if it is dense. Equal numbers share a slot."""
        if np.count_nonzero(lines) > MOST_TERMS:
            return None
        if np.isin(lines, (0, 1, -1)).mean() < _LEAST_TRIVIAL_SHARE:
            return None
        # In the order of their size, a matrix and its transpose store the same bytes. Many
        # numbers go in the order of their use instead, in which the code can reach them.
        numbers = np.setdiff1d(lines, (0, 1, -1)).tolist()
        slots = {x: slot for slot, x in enumerate(numbers)} if len(numbers) <= _FEW_NUMBERS else {}

        def term(k: int, number: float) -> Term:
            if abs(number) == 1:
                return Term(k, None, is_minus_one=number < 0)
            return Term(k, slots.setdefault(number, len(slots)))

        return cls(
            factor,
            tuple(
                tuple(term(int(k), float(line[k])) for k in np.flatnonzero(line)) for line in lines
            ),
        )

    @property
    def term_count(self) -> int:
        return sum(map(len, self.lines))

    @property
    def stored(self) -> list[tuple[int, int]]:
        """For each slot, the line and the k of a term that has its number."""
        places = {
            term.slot: (line, term.k)
            for line, terms in enumerate(self.lines)
            for term in terms
            if term.slot is not None
        }
        return [places[slot] for slot in range(len(places))]
