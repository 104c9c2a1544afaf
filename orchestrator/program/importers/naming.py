"""Names for the tensors that an importer adds, and for the nodes that it refuses."""

from collections.abc import Iterable
from itertools import count


class FreshNames:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken, self._numbers = set(taken), count(2)

    def __call__(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name


def tally(what: str, times: int, first_place: str) -> str:
    return f"{what} × {times}, {'first at' if times > 1 else 'at'} {first_place}"
