"""A recipe's `programs`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field

from orchestrator import names
from orchestrator.fields import Mistake, Settings, Switch, expected
from orchestrator.options import Options
from orchestrator.program.bad_weights import find_bad_weight
from orchestrator.program.graph import Graph, Step, Tensor, float_type
from orchestrator.program.importers.formats import FORMATS, Format
from orchestrator.program.inference import MAX_CONSTANT_BYTES, MAX_PORTS, MAX_STEPS
from orchestrator.program.model import Program
from orchestrator.recipe.option_sets import read_own_options
from orchestrator.recipe.programs import steps
from orchestrator.recipe.programs.constants import TypedConstants
from orchestrator.recipe.programs.inputs import EXAMPLE_INPUT, read_inputs
from orchestrator.recipe.programs.model_file import read_model
from orchestrator.recipe.programs.trial_data import SampleKeys, read_trial_data
from orchestrator.source.entry import Entry

MAX_PROGRAMS = 256
_EXAMPLE = f"{{inputs: {{x: {EXAMPLE_INPUT}}}, steps: {{y: {steps.EXAMPLE}}}, outputs: [y]}}"
_GRAPH_KEYS = ("inputs", "constants", "steps", "outputs")
_MODEL_KEYS = (*FORMATS, "dims")
_NO_GRAPH = Graph({}, {}, (), (), {})


class Bindings(Settings):
    cpp_class: Annotated[str | None, BeforeValidator(names.cpp_class)] = Field(
        None, description="The C++ class, as [namespace::]...Class."
    )
    gen_name_to_index: Switch = Field(False, description="Look arguments and results up by name.")
    gen_program_shape: Switch = Field(False, description="Names, types and shapes at run time.")
    gen_hlo_profile_printer_data: Switch = Field(False, description="Count each step's time.")


_KEYS = (*_GRAPH_KEYS, *_MODEL_KEYS, *Bindings.model_fields, *SampleKeys.model_fields, "options")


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
        format = next((each for key, each in FORMATS.items() if key in known), None)
        graph = _read_model(child, known, format) if format else _read_graph(child)
        is_valid = child.problems.count == mistakes
        if is_valid and not format:
            _check_weights(child, graph)
        data = read_trial_data(child, known, graph if is_valid else None)
        if child.check(names.identifier, name):
            symbol = f"{recipe}_{name}"
            yield child, Program(name, symbol, graph, options, trial_data=data, **bindings)


def _read_model(entry: Entry, keys: Collection[str], format: Format) -> Graph:
    for key in ("steps", *FORMATS):
        if key in keys and key != format.key:
            message = f"expected either {format.key} or {key}, but both are given"
            entry.complain(Mistake(message, f"remove {key}: the model has its own steps", key))
    return read_model(entry, format) or _NO_GRAPH


def _check_weights(entry: Entry, graph: Graph) -> None:
    if bad := find_bad_weight(graph):
        section = "constants" if bad.name in graph.constants else "steps"
        entry.child(section).child(bad.name).complain(bad.mistake())


def _read_graph(entry: Entry) -> Graph:
    if not entry.child("dims").is_empty:
        entry.complain(Mistake("expected dims only beside a model", "add onnx: net.onnx", "dims"))
    inputs = entry.child("inputs").mapping(f"x: {EXAMPLE_INPUT}")
    constants = entry.child("constants").mapping("w: weights/w.npy")
    written_steps = entry.child("steps").mapping(f"y: {steps.EXAMPLE}")
    if not entry.child("inputs").node.value:
        entry.complain(Mistake("expected at least one input", f"add x: {EXAMPLE_INPUT}", "inputs"))
    ports = len(inputs) + len(entry.child("outputs").items())
    if not (
        entry.child("steps").is_within(len(written_steps), MAX_STEPS, "steps")
        and entry.is_within(ports, MAX_PORTS, "inputs and outputs")
    ):
        return _NO_GRAPH
    declared = _declare(inputs, constants, written_steps)
    arguments = read_inputs(inputs)
    tensors, dtype = dict(arguments), float_type(arguments.values())
    typed = TypedConstants(constants, dtype, tensors)
    distinct = {name: step for name, step in written_steps.items() if declared[name] is step}
    ordered = steps.read_steps(distinct, declared, tensors, typed)
    arrays = typed.finish()
    _check_folded(entry.child("steps"), ordered, set(arrays), tensors)
    outputs = _read_outputs(entry.child("outputs"), declared)
    return Graph(arguments, arrays, ordered, outputs, tensors)


def _check_folded(
    entry: Entry, ordered: Sequence[Step], constant: set[str], tensors: Mapping[str, Tensor]
) -> None:
    """Limits the size of the results of constant folding, which broadcasting can make huge."""
    total = 0
    for step in ordered:
        if step.name in tensors and constant.issuperset(step.names):
            constant.add(step.name)
            total += tensors[step.name].bytes
    if total > MAX_CONSTANT_BYTES:
        what = f"at most {MAX_CONSTANT_BYTES} bytes computed from constants alone"
        entry.complain(expected(what, total, "compute them beforehand, and save the last as .npy"))


def _declare(*sections: Mapping[str, Entry]) -> dict[str, Entry]:
    """Collects the names of inputs, constants and steps, and checks that they are distinct."""
    declared: dict[str, Entry] = {}
    for section in sections:
        for name, entry in section.items():
            entry.check(names.identifier, name)
            if (first := declared.setdefault(name, entry)) is not entry:
                place = f"{first.keys[-2]}, on line {first.line}"
                message = f"expected a name of its own, but {name} is also in {place}"
                entry.complain(Mistake(message, "rename one of them"))
    return declared


def _read_outputs(entry: Entry, declared: Mapping[str, Entry]) -> tuple[str, ...]:
    if not entry.items():
        entry.complain(Mistake("expected at least one output", "write it like outputs: [y]"))
    outputs: list[str] = []
    for item in entry.items():
        name = item.parse(partial(steps.parse_name, declared))
        if name in outputs:
            item.complain(Mistake(f"expected each output once, found {name} again", "remove one"))
        elif name:
            outputs.append(name)
    return tuple(outputs)
