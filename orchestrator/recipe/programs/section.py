"""A recipe's `programs`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator import names
from orchestrator.fields import Mistake, Settings, Switch, expected, one_of
from orchestrator.options import Options
from orchestrator.program.bad_sums import find_bad_sums
from orchestrator.program.graph import Graph
from orchestrator.program.importers.formats import FORMATS
from orchestrator.program.model import Program
from orchestrator.recipe.option_sets import read_own_options
from orchestrator.recipe.programs import steps
from orchestrator.recipe.programs.inputs import EXAMPLE_INPUT
from orchestrator.recipe.programs.model_file import read_model
from orchestrator.recipe.programs.stream import parse_word
from orchestrator.recipe.programs.trial_data import SampleKeys, read_trial_data
from orchestrator.recipe.programs.written_graph import read_graph
from orchestrator.source.entry import Entry

MAX_PROGRAMS = 256
_EXAMPLE = f"{{inputs: {{x: {EXAMPLE_INPUT}}}, steps: {{y: {steps.EXAMPLE}}}, outputs: [y]}}"
_GRAPH_KEYS = ("inputs", "constants", "state", "steps", "outputs")
_MODEL_KEYS = (*FORMATS, "dims", "submodel")
_NO_GRAPH = Graph({}, {}, (), (), {})


class Bindings(Settings):
    cpp_class: Annotated[str | None, BeforeValidator(names.cpp_class)] = Field(
        None, description="The C++ class, as [namespace::]...Class."
    )
    gen_name_to_index: Switch = Field(False, description="Look arguments and results up by name.")
    gen_program_shape: Switch = Field(False, description="Names, types and shapes at run time.")
    gen_hlo_profile_printer_data: Switch = Field(False, description="Count each step's time.")


class CallKeys(Settings):
    stream: Annotated[str | None, BeforeValidator(parse_word)] = Field(
        None, description="The dimension whose length each call gives, such as time."
    )
    weights: Annotated[Literal["baked", "runtime"], one_of("baked", "runtime")] = Field(
        "baked", description="baked into the library, or loaded at runtime."
    )


_KEYS = (
    *(*_GRAPH_KEYS, *_MODEL_KEYS, *CallKeys.model_fields),
    *(*Bindings.model_fields, *SampleKeys.model_fields, "options"),
)


def read_programs(
    entry: Entry, recipe: str, option_sets: Mapping[str, Options]
) -> Iterator[tuple[Entry, Program]]:
    """Yields each program that has a valid name, with only its own options.

    One with other mistakes is incomplete, but its name is still checked for collisions.
    """
    written = entry.mapping(f"net: {_EXAMPLE}")
    if not entry.is_within(len(written), MAX_PROGRAMS, "programs"):
        return
    for name, child in written.items():
        if not child.is_mapping:
            child.complain(expected("a mapping", child.node.value, f"write it like {_EXAMPLE}"))
            continue
        known = child.known(_KEYS, _EXAMPLE)
        given = {key: known[key] for key in Bindings.model_fields if key in known}
        bindings = dict(child.validate(Bindings, given) or ())
        options = read_own_options(child.child("options"), option_sets)
        mistakes = child.problems.count
        graph = _read_source(child, known)
        is_valid = child.problems.count == mistakes
        data = read_trial_data(child, known, graph if is_valid else None)
        if child.check(names.identifier, name):
            symbol = f"{recipe}_{name}"
            yield child, Program(name, symbol, graph, options, trial_data=data, **bindings)


def _read_source(entry: Entry, keys: Mapping[str, Entry]) -> Graph:
    """The graph of its model or its steps. It is incomplete after a mistake."""
    given = {key: keys[key] for key in CallKeys.model_fields if key in keys}
    if (call := entry.validate(CallKeys, given)) is None:
        return _NO_GRAPH
    before, has_runtime_weights = entry.problems.count, call.weights == "runtime"
    if format := next((each for key, each in FORMATS.items() if key in keys), None):
        for key in (each for each in ("steps", *FORMATS) if each in keys and each != format.key):
            message = f"expected either {format.key} or {key}, but both are given"
            entry.complain(Mistake(message, f"remove {key}: the model has its own steps", key))
        graph = read_model(entry, format, call.stream or format.stream, has_runtime_weights)
    else:
        graph = read_graph(entry, call.stream, has_runtime_weights)
    if graph and entry.problems.count == before:
        for name, mistake in find_bad_sums(graph):
            place = entry.child(format.key) if format else entry.child("steps").child(name)
            place.complain(mistake)
        if has_runtime_weights and (fault := _why_not_at_run_time(graph)):
            message = f"expected weights to load at run time, but {fault}"
            entry.complain(Mistake(message, "remove this key", "weights"))
    return graph or _NO_GRAPH


def _why_not_at_run_time(graph: Graph) -> str | None:
    unknown = graph.varying_names(with_trained=True)
    for step in graph.integer_products():
        if not unknown.issuperset(step.args[:2]):
            return f"those are floats, and {graph.label(step.name)} has weights of i8"
    return None if graph.trained else "the program has no float constants"
