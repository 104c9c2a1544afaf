"""A recipe's `programs`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationError

from orchestrator import names
from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Settings, Switch, expected, integer, listed, suggest
from orchestrator.kernels.base import MAX_OPERAND_BYTES, Element
from orchestrator.options import Options
from orchestrator.program.bad_weights import find_bad_weight
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.inference import MAX_CONSTANT_BYTES, MAX_PORTS, MAX_STEPS, check_size
from orchestrator.program.model import Program
from orchestrator.recipe.option_sets import read_own_options
from orchestrator.recipe.programs import steps
from orchestrator.recipe.programs.constants import read_constants
from orchestrator.recipe.programs.onnx import read_onnx
from orchestrator.recipe.programs.trial_data import SampleKeys, read_trial_data
from orchestrator.source.entry import Entry

MAX_PROGRAMS = 256
_INPUT = "{dtype: f32, shape: [1, 12]}"
_EXAMPLE = f"{{inputs: {{x: {_INPUT}}}, steps: {{y: {steps.EXAMPLE}}}, outputs: [y]}}"
_GRAPH_KEYS = ("inputs", "constants", "steps", "outputs")
_MODEL_KEYS = ("onnx", "dims")
_NO_GRAPH = Graph({}, {}, (), (), {})

_Size = Annotated[int, integer(1, MAX_OPERAND_BYTES)]


class InputKeys(Settings):
    dtype: Element = Field(DType.F32, description="f32 or f64, and the same for all inputs.")
    shape: Annotated[tuple[_Size, ...], BeforeValidator(listed)] = Field(
        description="The dimensions, such as [1, 12]; [] is one number."
    )


class Bindings(Settings):
    cpp_class: Annotated[str | None, BeforeValidator(names.cpp_class)] = Field(
        None, description="The C++ class, as [namespace::]...Class."
    )
    gen_name_to_index: Switch = Field(False, description="Look arguments and results up by name.")
    gen_program_shape: Switch = Field(False, description="Names, types and shapes at run time.")
    gen_hlo_profile_printer_data: Switch = Field(False, description="Count each step's time.")


_INPUT_KEYS = (*InputKeys.model_fields, "domain")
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
        graph = _read_model(child, known) if "onnx" in known else _read_graph(child)
        is_valid = child.problems.count == mistakes
        if is_valid and "onnx" not in known:
            _check_weights(child, graph)
        data = read_trial_data(child, known, graph if is_valid else None)
        if child.check(names.identifier, name):
            symbol = f"{recipe}_{name}"
            yield child, Program(name, symbol, graph, options, trial_data=data, **bindings)


def _read_model(entry: Entry, keys: Collection[str]) -> Graph:
    for key in _GRAPH_KEYS:
        if key in keys and key != "inputs":
            message = f"expected either onnx or {key}, but both are given"
            entry.complain(Mistake(message, f"remove {key}: the model has its own", key))
    if not (graph := read_onnx(entry)):
        return _NO_GRAPH
    for name, written in entry.child("inputs").mapping("x: {domain: [0, 1]}").items():
        if written.check(partial(_parse_model_input, graph), name):
            _check_model_input(written, graph.inputs[name])
    return graph


def _parse_model_input(graph: Graph, name: object) -> bool:
    if name not in graph.inputs:
        raise expected("an input of the model", name, suggest(str(name), graph.inputs))
    return True


def _check_model_input(entry: Entry, tensor: Tensor) -> None:
    """A model's input is listed to give it a domain. Any dtype or shape must match the model's."""
    known = entry.known(_INPUT_KEYS, "{domain: [0, 1]}")
    models = {"dtype": tensor.dtype, "shape": tensor.shape}
    written = {key: known[key].node.plain() for key in models if key in known}
    with suppress(ValidationError):
        if dict(InputKeys.model_validate(models | written)) == models:
            return
    message = f"expected the dtype and the shape that the model has, {tensor}"
    entry.complain(Mistake(message, "give only its domain; symbolic sizes are set in dims"))


def _check_weights(entry: Entry, graph: Graph) -> None:
    if bad := find_bad_weight(graph):
        section = "constants" if bad.name in graph.constants else "steps"
        entry.child(section).child(bad.name).complain(bad.mistake())


def _read_graph(entry: Entry) -> Graph:
    if not entry.child("dims").is_empty:
        entry.complain(Mistake("expected dims only beside onnx", "add onnx: net.onnx", "dims"))
    inputs = entry.child("inputs").mapping(f"x: {_INPUT}")
    constants = entry.child("constants").mapping("w: weights/w.npy")
    written_steps = entry.child("steps").mapping(f"y: {steps.EXAMPLE}")
    if not entry.child("inputs").node.value:
        entry.complain(Mistake("expected at least one input", f"add x: {_INPUT}", "inputs"))
    ports = len(inputs) + len(entry.child("outputs").items())
    if not (
        entry.child("steps").is_within(len(written_steps), MAX_STEPS, "steps")
        and entry.is_within(ports, MAX_PORTS, "inputs and outputs")
    ):
        return _NO_GRAPH
    declared = _declare(inputs, constants, written_steps)
    dtype, arguments = _read_inputs(inputs)
    arrays = read_constants(constants, dtype)
    tensors = arguments | {name: Tensor(dtype, array.shape) for name, array in arrays.items()}
    distinct = {name: step for name, step in written_steps.items() if declared[name] is step}
    ordered = steps.read_steps(distinct, declared, tensors, dtype)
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


def _read_inputs(written: Mapping[str, Entry]) -> tuple[DType, dict[str, Tensor]]:
    """The first input's dtype is the program's."""
    dtype, tensors = None, {}
    for name, entry in written.items():
        if not entry.is_mapping:
            entry.complain(expected("a mapping", entry.node.value, f"write it like {_INPUT}"))
            continue
        known = entry.known(_INPUT_KEYS, _INPUT)
        known.pop("domain", None)  # Read with the samples, once the whole graph is valid.
        if (found := entry.validate(InputKeys, known)) is None:
            continue
        if not found.dtype.is_float:
            message = f"expected f32 or f64, got {found.dtype}"
            entry.complain(Mistake(message, "only kernels compute with integers", "dtype"))
            continue
        dtype = dtype or found.dtype
        if found.dtype is not dtype:
            message = f"expected {dtype} like the first input, got {found.dtype}"
            entry.complain(Mistake(message, "a program computes in one dtype", "dtype"))
        try:
            tensors[name] = check_size(Tensor(dtype, found.shape))
        except Mistake as mistake:
            entry.child("shape").complain(mistake)
    return dtype or DType.F32, tensors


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
