"""Walks directed acyclic graphs: expressions, a program's values, a recipe's steps."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Node = TypeVar("_Node")


def topological_order(
    roots: Iterable[_Node], operands: Callable[[_Node], Iterable[_Node]]
) -> Iterator[_Node]:
    """Each node once, after its operands. It does not recurse, since a graph may be deeper than
    Python's stack."""
    seen: set[_Node] = set()
    path: list[tuple[_Node | None, Iterator[_Node]]] = [(None, iter(roots))]
    while path:
        parent, unvisited = path[-1]
        node = next((each for each in unvisited if each not in seen), None)
        if node is not None:
            seen.add(node)
            path.append((node, iter(operands(node))))
            continue
        path.pop()
        if parent is not None:
            yield parent
