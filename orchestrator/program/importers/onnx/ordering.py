"""Finds the nodes that some outputs need, and an order in which they can run."""

from collections.abc import Callable, Iterable, Iterator

from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.flattening import FlatGraph, identity
from orchestrator.program.importers.onnx.nodes import EXPORT_AGAIN, Node

Decide = Callable[[str], bool | None]
"""The value of an If's condition, or None if that is not known."""


def in_order(graph: FlatGraph, outputs: Iterable[str], decide: Decide) -> Iterator[Node]:
    """Yields each needed node after those that it reads, and otherwise in the file's order.

    `decide` is called once the nodes behind a condition have been yielded. A decided If comes as
    an Identity of its branch, and the other branch is left out. Raises a Mistake.
    """
    walk = _Walk(graph, decide)
    needed: set[Node] = set()
    pending = walk.producers(outputs)
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            if node.op == "If":
                yield from walk.up_to(walk.producers(node.inputs[:1]))
            pending += walk.producers(walk.decided(node).inputs)
    yield from walk.up_to([node for node in graph.nodes if node in needed])


class _Walk:
    def __init__(self, graph: FlatGraph, decide: Decide) -> None:
        self._graph, self._decide = graph, decide
        self._given = {"", *graph.inputs, *graph.weights}
        self._done: set[Node] = set()

    def producers(self, names: Iterable[str]) -> list[Node]:
        try:
            return [self._graph.producers[name] for name in names if name not in self._given]
        except KeyError as error:
            message = f"expected an input, a weight or a node's output named {error}, found none"
            raise Mistake(message, EXPORT_AGAIN) from None

    def decided(self, node: Node) -> Node:
        if node.op != "If" or (holds := self._decide(node.inputs[0])) is None:
            return node
        return identity(node, (node.inputs[1 if holds else 2],), node.outputs[0])

    def up_to(self, targets: Iterable[Node]) -> Iterator[Node]:
        """Depth first, with a stack of its own: a model is deeper than Python's."""
        stack = [(target, self._read_by(target)) for target in targets][::-1]
        path: set[Node] = set()
        while stack:
            node, sources = stack[-1]
            if node in self._done:
                stack.pop()
                continue
            path.add(node)
            if (source := next(sources, None)) is None:
                path.remove(node)
                self._done.add(node)
                yield self.decided(node)
            elif source in path:
                message = f"expected no cycle, but {source.label} depends on its own result"
                raise Mistake(message, EXPORT_AGAIN)
            else:
                stack.append((source, self._read_by(source)))

    def _read_by(self, node: Node) -> Iterator[Node]:
        """Lazy, so that a condition is known before a branch is chosen."""
        if node.op == "If":
            yield from self.producers(node.inputs[:1])
        yield from self.producers(self.decided(node).inputs)
