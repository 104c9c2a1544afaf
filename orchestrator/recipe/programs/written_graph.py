"""A program that a recipe writes out: its `inputs`, `constants`, `state`, `steps` and `outputs`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from orchestrator import names
from orchestrator.fields import Mistake, expected
from orchestrator.program.bad_matrices import find_bad_matrices
from orchestrator.program.bad_weights import find_bad_weight
from orchestrator.program.graph import Graph, Step, Tensor, float_type
from orchestrator.program.inference import MAX_CONSTANT_BYTES, MAX_PORTS, MAX_STEPS
from orchestrator.program.stream.discovery import LONG_PROBE, as_stream
from orchestrator.program.stream.silence import check_silence
from orchestrator.program.stream.timing import CannotStream
from orchestrator.recipe.programs import state, steps, stream
from orchestrator.recipe.programs.constants import TypedConstants
from orchestrator.recipe.programs.inputs import EXAMPLE_INPUT, read_inputs
from orchestrator.source.entry import Entry


def read_graph(entry: Entry, word: str | None, has_runtime_weights: bool) -> Graph | None:
    """`word` is the program's `stream`. Returns None after a mistake."""
    before, axes = entry.problems.count, {}
    for key, example in (("dims", "onnx: net.onnx"), ("submodel", "nam: amp.nam")):
        if not entry.child(key).is_empty:
            entry.complain(Mistake(f"expected {key} only beside a model", f"add {example}", key))
    if word:
        axes = stream.written_axes(entry.child("inputs").mapping(f"x: {EXAMPLE_INPUT}"), word)
        if not axes:
            message = f"expected an input with {word} in its shape"
            entry.complain(Mistake(message, f"write it like x: {{shape: [{word}, 2]}}", "stream"))
        if entry.problems.count > before:
            return None
        entry = stream.with_length(entry, word, LONG_PROBE)
    graph = _read_sections(entry)
    if graph is None or entry.problems.count > before:
        return None
    for name, mistake in find_bad_matrices(graph):
        entry.child("steps").child(name).complain(mistake)
    if entry.problems.count == before and (bad := find_bad_weight(graph)):
        section = "constants" if bad.name in graph.constants else "steps"
        entry.child(section).child(bad.name).complain(bad.mistake())
    if has_runtime_weights:
        floats = (name for name in graph.constants if graph.tensors[name].dtype.is_float)
        graph = replace(graph, trained=tuple(floats))
    try:
        if word:
            check_silence(graph := as_stream(graph, axes, is_literal=True))
    except Mistake as mistake:
        place = entry if mistake.key else entry.child("stream")
        if isinstance(mistake, CannotStream) and mistake.name in entry.child("steps").mapping(""):
            place = entry.child("steps").child(mistake.name)
        place.complain(mistake)
        return None
    return graph


def _read_sections(entry: Entry) -> Graph | None:
    before = entry.problems.count
    inputs = entry.child("inputs").mapping(f"x: {EXAMPLE_INPUT}")
    constants = entry.child("constants").mapping("w: weights/w.npy")
    variables = entry.child("state").mapping(f"h: {state.EXAMPLE}")
    written_steps = entry.child("steps").mapping(f"y: {steps.EXAMPLE}")
    if not entry.child("inputs").node.value and not variables:
        entry.complain(Mistake("expected at least one input", f"add x: {EXAMPLE_INPUT}", "inputs"))
    ports = len(inputs) + len(entry.child("outputs").items()) + 2 * len(variables)
    if not (
        entry.child("steps").is_within(len(written_steps), MAX_STEPS, "steps")
        and entry.is_within(ports, MAX_PORTS, "inputs and outputs")
    ):
        return None
    declared = _declare(inputs, variables, constants, written_steps)
    kept = state.read_state(entry.child("state"), declared, constants)
    arguments = read_inputs(inputs | {name: each.as_input for name, each in kept.items()})
    tensors, dtype = dict(arguments), float_type(arguments.values())
    typed = TypedConstants(constants, dtype, tensors)
    distinct = {name: step for name, step in written_steps.items() if declared[name] is step}
    ordered = steps.read_steps(distinct, declared, tensors, typed)
    for name in filter(arguments.__contains__, kept):
        for constant in (kept[name].state.initial, kept[name].state.next):
            typed.settle_as(str(constant), arguments[name].dtype)
    arrays = typed.finish()
    _check_folded(entry.child("steps"), ordered, set(arrays), tensors)
    results = _read_outputs(entry.child("outputs"), declared)
    if entry.problems.count > before:
        return None
    outputs = tuple(dict.fromkeys([*results, *(each.state.next for each in kept.values())]))
    return state.with_state(Graph(arguments, arrays, ordered, outputs, tensors), kept, results)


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
