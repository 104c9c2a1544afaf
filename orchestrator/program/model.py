"""A program: a graph with a name and options, and the parameters of its C function."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from orchestrator import names
from orchestrator.dtypes import DType, spell_type
from orchestrator.options import Options
from orchestrator.program.graph import Graph, Quantization, Tensor
from orchestrator.program.stream.timing import Timeline
from orchestrator.program.trial_data import TrialData


@dataclass(frozen=True)
class Port:
    """An input or an output of a program."""

    name: str
    """As the user or the model wrote it."""
    identifier: str
    """A C name that no other parameter of the function has."""
    tensor: Tensor
    """With 1 for the length of a time axis."""
    time_axis: int | None = None
    quantization: Quantization | None = None

    @property
    def written_type(self) -> str:
        return spell_type(self.tensor.dtype, self.tensor.shape, self.time_axis)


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
        return self._ports[: len(self.graph.arguments)]

    @property
    def results(self) -> tuple[Port, ...]:
        return self._ports[len(self.graph.arguments) :]

    @property
    def is_stream(self) -> bool:
        return bool(self.graph.time_axes)

    @cached_property
    def lead_frames(self) -> int:
        return Timeline(self.graph).lead if self.is_stream else 0

    @property
    def has_state(self) -> bool:
        """A stream always has, so that its signature does not depend on what its model does."""
        return self.is_stream or bool(self.graph.state)

    @property
    def main_type(self) -> DType:
        """That of the factors in most of its multiply-adds."""
        return DType.I8 if self.graph.multiplies_i8 else self.graph.dtype

    @property
    def has_runtime_weights(self) -> bool:
        return bool(self.graph.trained)

    @property
    def memories(self) -> list[str]:
        """The parameters of its reset. Its own function has them too, after its ports."""
        return [*["weights"] * self.has_runtime_weights, *["state"] * self.has_state, "scratch"]

    @property
    def entry_suffixes(self) -> list[str]:
        """What follows its symbol in the name of each of its functions."""
        return names.entry_suffixes(self.has_state, self.has_runtime_weights)

    @cached_property
    def _ports(self) -> tuple[Port, ...]:
        graph = self.graph
        written = [*graph.arguments, *graph.results]
        others = [*["frames"] * self.is_stream, *self.memories, "counters"]
        axes, scales = graph.time_axes, graph.quantization
        return tuple(
            Port(name, identifier, graph.in_one_frame(name), axes.get(name), scales.get(name))
            for name, identifier in zip(written, _identifiers(written, others), strict=True)
        )


def _identifiers(written: list[str], other_parameters: list[str]) -> Iterable[str]:
    """A distinct C identifier for each name. A valid name is kept, unless an earlier port has
    it."""
    taken = set(other_parameters)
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
