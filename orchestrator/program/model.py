"""A program: a graph with a name and options, and the parameters of its C function."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator import names
from orchestrator.options import Options
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.trial_data import TrialData

_OTHER_PARAMETERS = ("scratch", "counters")


@dataclass(frozen=True)
class Port:
    """An input or an output of a program."""

    name: str
    """As the user or the model wrote it."""
    identifier: str
    """A C name that no other parameter of the function has."""
    tensor: Tensor


@dataclass(frozen=True)
class Program:
    name: str
    symbol: str
    graph: Graph
    options: Options
    cpp_class: str | None = None
    """The C++ class name that the recipe gives, already validated. With None, the bindings choose
    one."""
    gen_name_to_index: bool = False
    gen_program_shape: bool = False
    gen_hlo_profile_printer_data: bool = False
    trial_data: TrialData = field(default_factory=TrialData)

    @property
    def arguments(self) -> tuple[Port, ...]:
        return self._ports[: len(self.graph.inputs)]

    @property
    def results(self) -> tuple[Port, ...]:
        return self._ports[len(self.graph.inputs) :]

    @cached_property
    def _ports(self) -> tuple[Port, ...]:
        written = [*self.graph.inputs, *self.graph.outputs]
        return tuple(
            Port(name, identifier, self.graph.tensors[name])
            for name, identifier in zip(written, _identifiers(written), strict=True)
        )


def _identifiers(written: list[str]) -> Iterable[str]:
    """A distinct C identifier for each name. A valid name is kept, unless an earlier port has
    it."""
    taken = set(_OTHER_PARAMETERS)
    for name in written:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[: names.MAX_NAME_LENGTH]
        if not stem[:1].isalpha() or names.is_taken_by_c(stem):
            stem = f"t_{stem.lstrip('_')}"
        identifier, number = stem, 1
        while identifier in taken or (identifier != name and identifier in written):
            number += 1
            identifier = f"{stem.rstrip('_')}_{number}"
        taken.add(identifier)
        yield identifier
