"""A program's `onnx` or `tflite`, and the keys that bind the model's inputs and outputs."""

from collections.abc import Mapping
from functools import partial

from orchestrator.fields import Mistake, expected, parse_integer, suggest
from orchestrator.ir.strides import Shape
from orchestrator.kernels.base import MAX_OPERAND_BYTES
from orchestrator.program.graph import Graph
from orchestrator.program.importers.formats import Format, Model
from orchestrator.program.importers.ports import Binding, Port
from orchestrator.program.ops.base import Sizes
from orchestrator.recipe.programs.constants import read_constants
from orchestrator.recipe.programs.inputs import InputKeys, tensor_keys
from orchestrator.source.entry import Entry


def read_model(entry: Entry, format: Format) -> Graph | None:
    """Imports the model that the program `entry` names. Returns None after a mistake."""
    before = entry.problems.count
    size = partial(parse_integer, least=1, most=MAX_OPERAND_BYTES)
    written = entry.child("dims").mapping("{batch: 1}")
    dims = {name: value for name, child in written.items() if (value := child.parse(size))}
    if (model := entry.child(format.key).parse(partial(_open, entry, format))) is None:
        return None
    constants = read_constants(entry.child("constants").mapping("sr: 16000"))
    shapes = _read_shapes(entry, {port.name: port for port in model.ports.inputs}, constants)
    binding = Binding(dims, shapes, constants, _read_outputs(entry.child("outputs")))
    if entry.problems.count > before:
        return None
    try:
        return model.to_graph(binding)
    except* Mistake as group:
        for mistake in group.exceptions:
            assert isinstance(mistake, Mistake)
            place = entry if mistake.key else entry.child(format.key)
            place.complain(mistake)
    return None


def _open(entry: Entry, format: Format, value: object) -> Model:
    if not isinstance(value, str) or not value.isprintable():
        raise expected(
            "the path of a model", value, f"write it like {format.key}: net.{format.key}"
        )
    return format.read(entry.file(value))


def _read_shapes(
    entry: Entry, ports: Mapping[str, Port], constants: Mapping[str, object]
) -> dict[str, Shape]:
    shapes = {}
    for name, written in entry.child("inputs").mapping("x: {shape: [1, 3]}").items():
        if name not in ports:
            written.complain(expected("an input of the model", name, suggest(name, ports)))
            continue
        if name in constants:
            message = f"expected {name!r} either in inputs or in constants, but it is in both"
            written.complain(Mistake(message, "remove one"))
        known = tensor_keys(written, "{shape: [1, 3]}")
        if (keys := written.validate(_ModelInputKeys, known)) is None:
            continue
        if "dtype" in known and keys.dtype is not ports[name].dtype:
            own = ports[name].dtype or ports[name].type_name
            message = f"expected the model's own {own}, got {keys.dtype}"
            written.complain(Mistake(message, "leave it out", "dtype"))
        if "shape" in known:
            shapes[name] = keys.shape
    return shapes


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
