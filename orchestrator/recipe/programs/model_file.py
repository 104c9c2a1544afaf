"""A program's model file, and the keys that bind the model's inputs and outputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from orchestrator.fields import Mistake, expected, parse_integer, suggest
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program.graph import Graph, Tensor
from orchestrator.program.importers.formats import NAM, Format, Model
from orchestrator.program.importers.naming import FreshNames
from orchestrator.program.importers.ports import Binding, Port
from orchestrator.program.inference import SPLIT_THE_WORK
from orchestrator.program.npy import convert
from orchestrator.program.ops.base import Sizes
from orchestrator.program.stream.discovery import LONG_PROBE, SHORT_PROBE, as_stream, check_same
from orchestrator.program.stream.silence import check_silence
from orchestrator.program.stream.timing import FIX_THE_LENGTH
from orchestrator.recipe.programs import stream
from orchestrator.recipe.programs.constants import read_constants
from orchestrator.recipe.programs.inputs import InputKeys, tensor_keys
from orchestrator.recipe.programs.state import WrittenState, read_state, with_state
from orchestrator.reference.kernels import Array
from orchestrator.source.entry import Entry


def read_model(
    entry: Entry, format: Format, word: str | None, has_runtime_weights: bool
) -> Graph | None:
    """Imports the model that the program `entry` names. `word` is its `stream`. Returns None after
    a mistake."""
    before = entry.problems.count
    if (model := entry.child(format.key).parse(partial(_open, entry, format))) is None:
        return None
    size = partial(parse_integer, least=1, most=MAX_OPERAND_BYTES)
    written = entry.child("dims").mapping("{batch: 1}")
    binding = Binding(
        dims={name: value for name, child in written.items() if (value := child.parse(size))},
        constants=read_constants(entry.child("constants").mapping("sr: 16000")),
        outputs=_read_outputs(entry.child("outputs")),
        submodel=_read_submodel(entry, format),
        has_runtime_weights=has_runtime_weights,
    )
    if not word:
        graph, mistakes = _attempt(partial(_import, entry, model, binding, before))
    else:
        axes = _time_axes(entry, model, word, binding)
        read = partial(_import_stream, entry, model, binding, before, word, axes)
        for length in (LONG_PROBE, SHORT_PROBE):
            graph, mistakes = _attempt(partial(read, length))
            is_too_large = any(each.suggestion == SPLIT_THE_WORK for each in mistakes)
            if not is_too_large:
                break
        entry = stream.with_length(entry, word, length)
    for mistake in mistakes:
        place = entry if mistake.key else entry.child(format.key)
        place.complain(mistake)
    return graph


def _attempt(read: Callable[[], Graph | None]) -> tuple[Graph | None, list[Mistake]]:
    try:
        return read(), []
    except* Mistake as group:
        mistakes = [each for each in group.exceptions if isinstance(each, Mistake)]
    return None, mistakes


def _import_stream(
    entry: Entry,
    model: Model,
    binding: Binding,
    problems_before: int,
    word: str,
    axes: Mapping[str, int],
    length: int,
) -> Graph | None:
    streams = []
    for each in (length, length + 2):
        own = replace(binding, dims=_with_time(binding.dims, model, word, each))
        probe = _import(stream.with_length(entry, word, each), model, own, problems_before)
        if probe is None:
            return None
        streams.append(as_stream(probe, axes))
    check_same(*streams)
    check_silence(streams[0])
    return streams[0]


def _import(entry: Entry, model: Model, binding: Binding, problems_before: int) -> Graph | None:
    """Raises a Mistake, or a group of them. Returns None if the recipe has had any."""
    ports = {port.name: port for port in model.ports.inputs}
    outputs = [port.name for port in model.ports.outputs]
    state = read_state(entry.child("state"), outputs, binding.constants.keys() - ports.keys())
    inputs = entry.child("inputs").mapping("x: {shape: [1, 3]}")
    as_inputs = [*inputs.items(), *((name, each.as_input) for name, each in state.items())]
    shapes = dict(_read_shapes(as_inputs, ports, binding.constants))
    if entry.problems.count > problems_before:
        return None
    nexts = [each.state.next for each in state.values()]
    initial = {each.state.initial for each in state.values()}
    fixed = {name: array for name, array in binding.constants.items() if name not in initial}
    chosen = list(dict.fromkeys([*binding.outputs, *nexts])) if binding.outputs else None
    graph = model.to_graph(replace(binding, shapes=shapes, constants=fixed, outputs=chosen))
    graph, state = _with_initial_constants(graph, state, binding.constants)
    graph = with_state(graph, state, binding.outputs or ())
    if not graph.results:
        raise Mistake("expected an output beside the state", "list one in outputs", "state")
    return graph if entry.problems.count == problems_before else None


def _with_initial_constants(
    graph: Graph, state: Mapping[str, WrittenState], constants: Mapping[str, Array]
) -> tuple[Graph, dict[str, WrittenState]]:
    """Adds the recipe's constants that are initial values, under names that the model lacks."""
    fresh_name, added, renamed = FreshNames(graph.tensors), {}, dict(state)
    for name, written in state.items():
        if isinstance(initial := written.state.initial, str):
            own = fresh_name(initial)
            added[own] = convert(constants[initial], graph.inputs[name].dtype)
            renamed[name] = written._replace(state=written.state._replace(initial=own))
    tensors = {**graph.tensors, **{name: Tensor.of(array) for name, array in added.items()}}
    return replace(graph, constants={**graph.constants, **added}, tensors=tensors), renamed


def _open(entry: Entry, format: Format, value: object) -> Model:
    if not isinstance(value, str) or not value.isprintable():
        raise expected(
            "the path of a model", value, f"write it like {format.key}: net.{format.key}"
        )
    model = format.read(entry.file(value))
    entry.named_files.extend(model.data_files)
    return model


def _read_submodel(entry: Entry, format: Format) -> int | None:
    if "submodel" not in entry.mapping(""):
        return None
    if format is not NAM:
        entry.complain(Mistake("expected submodel only beside nam", "remove it", "submodel"))
    return entry.child("submodel").parse(partial(parse_integer, least=0, most=MAX_OPERAND_BYTES))


def _time_axes(entry: Entry, model: Model, word: str, binding: Binding) -> dict[str, int]:
    axes = {}
    for port in model.ports.inputs:
        if port.symbols.count(word) > 1:
            message = f"expected one time axis, but {port.name!r} has {word!r} twice"
            entry.complain(Mistake(message, FIX_THE_LENGTH, "stream"))
        if port.sizes and word in port.sizes:
            axes[port.name] = port.sizes.index(word)
    inputs = entry.child("inputs").mapping("")
    shaped = [name for name, each in inputs.items() if not each.child("shape").is_empty]
    axes = {name: axis for name, axis in axes.items() if name not in (*shaped, *binding.constants)}
    axes |= stream.written_axes(inputs, word)
    if word in binding.dims:
        message = f"expected {word!r} either as the stream or in dims, but it is in both"
        entry.complain(Mistake(message, "remove it from dims", "dims"))
    elif not axes:
        symbols = list(dict.fromkeys(name for port in model.ports.inputs for name in port.symbols))
        hint = suggest(word, symbols) if symbols else "export the model with a dynamic time axis"
        message = f"expected a symbolic dimension of the model's inputs, got {word!r}"
        entry.complain(Mistake(message, hint, "stream"))
    return axes


def _with_time(dims: Mapping[str, int], model: Model, word: str, length: int) -> dict[str, int]:
    """The word need not be the model's own, if the recipe's shapes place it."""
    is_own = any(word in port.symbols for port in model.ports.inputs)
    return {**dims, word: length} if is_own else dict(dims)


def _read_shapes(
    entries: list[tuple[str, Entry]], ports: Mapping[str, Port], constants: Mapping[str, object]
) -> Iterator[tuple[str, Shape]]:
    for name, written in entries:
        if name not in ports:
            written.complain(expected("an input of the model", name, suggest(name, ports)))
            continue
        if name in constants:
            section = written.keys[-2]
            message = f"expected {name!r} either in {section} or in constants, but it is in both"
            written.complain(Mistake(message, "remove one"))
        known = tensor_keys(written, "{shape: [1, 3]}")
        if (keys := written.validate(_ModelInputKeys, known)) is None:
            continue
        if "dtype" in known and keys.dtype is not ports[name].dtype:
            own = ports[name].dtype or ports[name].type_name
            message = f"expected the model's own {own}, got {keys.dtype}"
            written.complain(Mistake(message, "leave it out", "dtype"))
        if "shape" in known:
            yield name, keys.shape


class _ModelInputKeys(InputKeys):
    shape: Sizes = ()


def _read_outputs(entry: Entry) -> list[str] | None:
    if entry.is_empty:
        return None
    if not entry.items():
        entry.complain(Mistake("expected at least one output", "write it like outputs: [y]"))
    outputs: list[str] = []
    for item in entry.items():
        if (name := item.parse(str)) in outputs:
            item.complain(Mistake(f"expected each output once, found {name} again", "remove one"))
        outputs.append(str(name))
    return outputs
