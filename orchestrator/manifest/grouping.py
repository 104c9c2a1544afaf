"""Sorts builds into groups, such as those of one recipe."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

_Build = TypeVar("_Build")


def grouped(builds: Iterable[_Build], key: Callable[[_Build], str]) -> dict[str, list[_Build]]:
    """Unlike `itertools.groupby`, it needs no sorted input, and keeps the order that it finds."""
    groups = defaultdict(list)
    for build in builds:
        groups[key(build)].append(build)
    return groups
