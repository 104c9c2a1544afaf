"""Finds the operators that some outputs need, and turns their variables into plain data flow."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from orchestrator.program.importers.tflite.network import (
    ASSIGN,
    CALL_ONCE,
    HANDLE,
    READ,
    Network,
    Operator,
)

_WITH_SUBGRAPHS = ("IF", "WHILE", "CALL", "STABLEHLO_WHILE", "STABLEHLO_COMPOSITE")


class Flow(NamedTuple):
    """In order, and with these meanings:

    - a VAR_HANDLE gives a variable's value at the start of a call, and reads its initial value;
    - a READ_VARIABLE reads the tensor that the variable holds there, or nothing if it has none;
    - an ASSIGN_VARIABLE is a variable's last, and comes after all other operators.
    """

    operators: list[Operator]
    nexts: dict[str, str]
    """For each variable that is state, the tensor that it holds at the end of a call."""


def flow_for(network: Network, outputs: Iterable[str]) -> Flow:
    """A variable is state if a call assigns it, and an output depends on what it held before."""
    rewriter = _Rewriter(network)
    operators = [
        *rewriter.rewritten(network.initializers),
        *rewriter.starts(),
        *rewriter.rewritten(network.operators),
    ]
    producers = {name: each for each in operators for name in each.outputs}
    needed, pending = set(), list(outputs)
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            if producer := producers.get(name):
                pending += producer.inputs
                pending += [rewriter.held[name]] if producer.kind == HANDLE else []

    def is_needed(operator: Operator) -> bool:
        return not needed.isdisjoint(operator.outputs)

    reads = any(each.kind == READ and is_needed(each) for each in operators)
    live = [each for each in operators if is_needed(each) or (reads and rewriter.may_assign(each))]
    nexts = {e.outputs[0]: rewriter.held[e.outputs[0]] for e in live if e.kind == HANDLE}
    last = (rewriter.assignments[name]._replace(inputs=(name, nexts[name])) for name in nexts)
    return Flow([*live, *last], nexts)


class _Rewriter:
    def __init__(self, network: Network) -> None:
        self._network, self._variables = network, network.variables
        self.held: dict[str, str] = {}
        """The tensor that each variable holds so far."""
        self.assignments: dict[str, Operator] = {}
        """The last of each variable."""

    def rewritten(self, operators: Sequence[Operator]) -> Iterator[Operator]:
        """What cannot be followed gets a kind that says why, and that no translation has."""
        has_begun = False
        for operator in operators:
            if operator.kind == CALL_ONCE:
                if has_begun or operator.subgraph:
                    yield operator._replace(kind=f"{CALL_ONCE} that is not first")
            elif operator.kind in (READ, ASSIGN):
                has_begun = True
                if (variable := self._variables.get(operator.inputs[0])) is None:
                    yield operator._replace(kind=f"{operator.kind} without VAR_HANDLE")
                elif operator.kind == READ:
                    yield operator._replace(inputs=(self.held.get(variable, ""),))
                else:
                    self.held[variable], self.assignments[variable] = operator.inputs[1], operator
            elif operator.kind != HANDLE:
                yield operator

    def starts(self) -> Iterator[Operator]:
        """A variable that no call assigns keeps its initial tensor, and so is a constant."""
        operators = self._network.operators
        assigned = {self._variables.get(e.inputs[0]) for e in operators if e.kind == ASSIGN}
        for handle in (each for each in operators if each.kind == HANDLE):
            if (name := handle.outputs[0]) in assigned and name in self.held:
                yield handle._replace(inputs=(self.held[name],))
                self.held[name] = name

    def may_assign(self, operator: Operator) -> bool:
        """Unseen, and even if nothing needs its results. All such operators are refused."""
        if operator.kind in (HANDLE, READ):
            return False
        is_opaque = operator.kind in _WITH_SUBGRAPHS or operator.kind.startswith(
            (ASSIGN, CALL_ONCE)
        )
        return is_opaque or any(name in self._variables for name in operator.inputs)
