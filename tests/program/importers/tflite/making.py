"""Small TFLite files, and what orch and LiteRT make of them."""

import flatbuffers
import numpy as np
import pytest

from orchestrator.fields import Mistake
from orchestrator.program.importers.formats import TFLITE
from orchestrator.program.importers.ports import Binding
from orchestrator.program.importers.tflite.file import parse
from tests.support import build_programs

interpreter = pytest.importorskip("ai_edge_litert.interpreter", reason="LiteRT is for Linux")

from benchmarks.tflite_writer import Writer, options, schema  # noqa: E402

__all__ = ["Writer", "options", "schema"]
TARGET = "x86_64-sse2"


def save(content, folder, name="net"):
    (path := folder / f"{name}.tflite").write_bytes(content)
    return path


def graph_of(content, folder, **binding):
    return TFLITE.read(save(content, folder)).to_graph(Binding(**binding))


def refusal(content, folder, **binding):
    """The messages, with their hints."""
    try:
        graph_of(content, folder, **binding)
    except* Mistake as group:
        messages = [f"{each} | {each.suggestion}" for each in group.exceptions]
    else:
        pytest.fail("the model is accepted")
    return "\n".join(messages)


def build_models(folder, models, **keys):
    """`models` maps the programs' names to files' contents; `keys` go to each program."""
    programs = {name: {"tflite": str(save(m, folder, name)), **keys} for name, m in models.items()}
    return build_programs(folder, TARGET, programs)


def run_litert(content, inputs, with_xnnpack=False):
    """The outputs, in order. XNNPACK needs the shapes of all results in the file."""
    return run_litert_calls(content, [inputs], with_xnnpack)[0]


def run_litert_calls(content, calls, with_xnnpack=False):
    """The outputs of successive calls. `calls` has the inputs of each."""
    kinds = interpreter.OpResolverType
    kind = kinds.AUTO if with_xnnpack else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    model = interpreter.Interpreter(model_content=content, experimental_op_resolver_type=kind)
    ports, results = model.get_input_details(), []
    for port, array in zip(ports, calls[0], strict=True):
        model.resize_tensor_input(port["index"], array.shape)
    model.allocate_tensors()
    for inputs in calls:
        for port, array in zip(ports, inputs, strict=True):
            model.set_tensor(port["index"], array)
        model.invoke()
        results.append([model.get_tensor(port["index"]) for port in model.get_output_details()])
    return results


def retrained(content, names):
    """A file with other values in these tensors, and those values, dense and in float32."""
    model, random = schema.ModelT.InitFromPackedBuf(content, 0), np.random.default_rng(1)
    tables = (each for graph in model.subgraphs for each in graph.tensors)
    for (name, tensor), table in zip(parse(content).tensors.items(), tables, strict=True):
        if name in names:
            own = model.buffers[table.buffer].data.view(tensor.type_name)
            other = own * random.uniform(0.5, 1, own.shape) + random.uniform(0, 0.01, own.shape)
            model.buffers[table.buffer].data = other.astype(own.dtype).view(np.uint8)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    tensors = parse(other := bytes(builder.Output())).tensors
    return other, {name: tensors[name].data.astype(np.float32) for name in names}


def inputs_for(graph):
    """Floats on both sides of every kink, and integers that are valid indices and divisors."""
    random = np.random.default_rng(0)
    makers = {
        "f": lambda shape: random.normal(0, 3, shape),
        "b": lambda shape: random.integers(0, 2, shape),
        **dict.fromkeys("iu", lambda shape: random.integers(1, 4, shape)),
    }
    types = [(np.dtype(each.dtype.numpy_name), each.shape) for each in graph.inputs.values()]
    return [np.asarray(makers[dtype.kind](shape), dtype) for dtype, shape in types]


def assert_agree(ours, theirs, what=""):
    for position, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
        place = f"{what}, output {position}"
        assert got.shape == wanted.shape, place
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, err_msg=place)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=place)
