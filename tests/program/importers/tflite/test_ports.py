"""A model's inputs and outputs, and the keys that bind them."""

import numpy as np
import pytest

from orchestrator.program.graph import Tensor
from tests.program.importers.onnx.making import runner
from tests.program.importers.tflite.cases import I32
from tests.program.importers.tflite.making import (
    TARGET,
    Writer,
    assert_agree,
    build_models,
    graph_of,
    inputs_for,
    refusal,
    run_litert,
    save,
)
from tests.support import run_orch
from tests.verify.tamper import verify


def dense():
    w = Writer()
    x = w.input(2, 3, name="x:0", shapeSignature=[-1, 3])
    return w.finish(w.op("FULLY_CONNECTED", x, w.random(4, 3), None))


@pytest.mark.parametrize(
    ("binding", "batch"), [({}, 2), ({"dims": {"x:0.0": 5}}, 5), ({"shapes": {"x:0": (7, 3)}}, 7)]
)
def test_a_size_of_minus_one_is_symbolic(tmp_path, binding, batch):
    graph = graph_of(dense(), tmp_path, **binding)
    assert graph.tensors[graph.outputs[0]].shape == (batch, 4)


def test_other_sizes_are_fixed(tmp_path):
    assert "only the symbolic" in refusal(dense(), tmp_path, shapes={"x:0": (2, 6)})


def test_names_that_are_missing_or_repeated(tmp_path):
    w = Writer()
    first = w.constant([1.0], name="x")
    w.operator("ADD", [w.input(2, name="x"), first], [y := w.tensor(name="")])
    w.operator("ADD", [y, w.input(2, name="x")], [z := w.tensor(name="x_3")])
    graph = graph_of(w.finish(y, z), tmp_path)
    assert (list(graph.inputs), graph.outputs) == (["x", "x_3_"], ("tensor_2", "x_3"))


def test_weights_behind_the_flatbuffer(tmp_path):
    w, weights = Writer(), np.float32([1, 2, 3])
    y, buffer = w.op("ADD", w.input(3), weights), w.model.buffers[-1]
    buffer.data, buffer.offset, buffer.size = None, 1024, weights.nbytes
    content = w.finish(y).ljust(1024, b"\0") + weights.tobytes()
    assert [a.tolist() for a in graph_of(content, tmp_path).constants.values()] == [[1, 2, 3]]
    assert "truncated" in refusal(content[:-1], tmp_path)


def test_outputs_that_are_inputs_constants_or_listed_twice(tmp_path, needs_cpu):
    needs_cpu(TARGET)
    w = Writer()
    x = w.input(3)
    y = w.op("TANH", x)
    content = w.finish(y, x, w.constant([1.0, 2.0]), w.op("RESHAPE", x, [3]), y)
    built, inputs = (
        build_models(tmp_path, {"net": content}),
        inputs_for(graph_of(content, tmp_path)),
    )
    assert_agree(runner(*built)("net", *inputs), run_litert(content, inputs))
    assert verify(*built).verification.status == "passed"


def test_constants_and_outputs_beside_the_model(tmp_path, needs_cpu):
    needs_cpu(TARGET)
    w = Writer()
    x = w.input(6, name="x")
    w.operator("RESHAPE", [x, w.input(2, name="shape", **I32)], [y := w.tensor(name="y")])
    content = w.finish(w.op("TOPK_V2", x, 1), y)
    keys = {"constants": {"shape": np.int32([3, -1])}, "outputs": ["y"]}
    graph = graph_of(content, tmp_path, **keys)
    assert (list(graph.inputs), graph.tensors["y"]) == (["x"], Tensor(graph.dtype, (3, 2)))
    assert verify(*build_models(tmp_path, {"net": content}, **keys)).verification.status == "passed"


@pytest.mark.slow
def test_init_writes_a_recipe_that_builds(tmp_path, needs_cpu):
    needs_cpu(TARGET)
    assert run_orch("init", "--from", save(dense(), tmp_path), cwd=tmp_path).returncode == 0
    finished = run_orch("build", "--target", TARGET, "--require-verified", cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
