"""Every quantised operator: the graph, the oracle and the built code give TFLite Micro's bytes."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from orchestrator.program.importers.tflite.file import parse
from orchestrator.program.importers.tflite.original import Original
from orchestrator.program.importers.tflite.translations import quantized
from orchestrator.program.importers.tflite.translations.quantized import fixed_point
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.onnx.making import runner
from tests.program.importers.tflite.cases import window
from tests.program.importers.tflite.making import (
    TARGET,
    build_models,
    graph_of,
    options,
    run_litert_calls,
)
from tests.program.importers.tflite.micro import QuantizedWriter, calls_for, run_micro, scaled
from tests.program.importers.tflite.quantized_cases import (
    ACTIVATIONS,
    CASES,
    NOT_IN_MICRO,
    PROBABILITIES,
    written,
)
from tests.verify.tamper import verify

QUICKLY_BUILT = ("residual_block", "wake_word")


def assert_gives_micros_bytes(name, content, graph, call, count=3):
    """`call` gives the results for the arguments, and keeps any state itself."""
    calls = calls_for(graph, 12 if graph.state else count)
    expected = (run_litert_calls if name in NOT_IN_MICRO else run_micro)(content, calls)
    titles = {out: each.title for each in parse(content).operators for out in each.outputs}
    for inputs, wanted in zip(calls, expected, strict=True):
        for result, ours, theirs in zip(graph.results, call(*inputs), wanted, strict=True):
            got = np.asarray(ours, graph.tensors[result].dtype.numpy_name)
            np.testing.assert_array_equal(got, theirs, titles[result], strict=True)


def with_state(graph, outputs_for):
    """`outputs_for` gives the graph's outputs, in order, for all its inputs."""
    state = graph.initial_state()

    def call(*arguments):
        inputs = dict(zip(graph.arguments, arguments, strict=True)) | state
        outputs = dict(zip(graph.outputs, outputs_for(inputs), strict=True))
        state.update({name: outputs[each.next] for name, each in graph.state.items()})
        return [outputs[name] for name in graph.results]

    return call


def check_graph_and_oracle(name, content, folder):
    graph = graph_of(content, folder)
    original = Original(graph.model)
    for outputs_for in (
        lambda inputs: original.evaluate(inputs).values(),
        lambda inputs: evaluate(graph, inputs, graph.outputs, is_wide=False).values(),
    ):
        assert_gives_micros_bytes(name, content, graph, with_state(graph, outputs_for))
    return graph


@pytest.mark.parametrize("name", CASES)
def test_the_graph_and_the_oracle_give_micros_bytes(tmp_path, name):
    for seed in range(12 if name == "ties" else 2):
        graph = check_graph_and_oracle(name, content := written(name, seed), tmp_path)
    if all(each.type_name != "float32" for each in parse(content).tensors.values()):
        assert not any(each.dtype.is_float for each in graph.tensors.values())
    assert "div" not in {step.op.name for step in graph.steps}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICKLY_BUILT else pytest.mark.slow) for n in CASES]
)
def test_the_code_gives_micros_bytes_and_verifies(tmp_path, needs_cpu, name):
    needs_cpu(TARGET)
    graph = graph_of(content := written(name), tmp_path)
    built = build_models(tmp_path, {"net": content})
    call = runner(*built)
    assert_gives_micros_bytes(name, content, graph, lambda *inputs: call("net", *inputs), 10)
    verdict = verify(*built).verification
    assert verdict.status == "passed", verdict.reason


def test_an_average_rounds_each_half_away_from_zero(tmp_path):
    """Each channel has another sum, from all around the largest ones and around 0."""
    for size in (1, 2, 5, 6, 64):
        w, count = QuantizedWriter(), size * size
        centres = np.array([-127.5, -100.5, -0.5, 0.5, 100.5, 126.5]) * count
        sums = np.add.outer(centres.astype(int), [-1, 0, 1]).clip(-128 * count, 127 * count).ravel()
        x = ((sums + np.arange(count)[:, None]) // count).astype(np.int8).reshape(1, size, size, -1)
        keys = window("Pool2D", "VALID", (1, 1), filterHeight=size, filterWidth=size)
        content = w.shaped(w.result("AVERAGE_POOL_2D", w.activations(*x.shape), options=keys))
        graph = graph_of(content, tmp_path)
        ours = evaluate(graph, dict.fromkeys(graph.inputs, x), graph.outputs).values()
        np.testing.assert_array_equal(list(ours), run_micro(content, [[x]])[0])


def test_a_softmax_of_many_equal_classes_is_zero(tmp_path):
    """From 512 on, TFLite Micro would shift by more than 31 bits."""
    w = QuantizedWriter()
    x, keys = w.input(4, 4095, **scaled(0.25)), options("Softmax", beta=1)
    graph = graph_of(w.finish(w.result("SOFTMAX", x, fields=PROBABILITIES, options=keys)), tmp_path)
    is_high = np.arange(4095) < np.array([[256], [511], [513], [4095]])
    inputs = dict.fromkeys(graph.inputs, np.where(is_high, 127, -128).astype(np.int8))
    wanted = np.where(is_high, [[-127], [-127], [-128], [-128]], -128)
    for outputs in (evaluate(graph, inputs, graph.outputs), Original(graph.model).evaluate(inputs)):
        np.testing.assert_array_equal(*outputs.values(), wanted)


def test_a_wrong_table_is_caught(tmp_path, needs_cpu, monkeypatch):
    needs_cpu(TARGET)
    monkeypatch.setattr(fixed_point, "NEWTON_STEPS", 0)
    w = QuantizedWriter()
    content = w.finish(w.result("LOGISTIC", w.activations(64), fields=PROBABILITIES))
    verdict = verify(*build_models(tmp_path, {"net": content})).verification
    assert verdict.status == "failed" and "elements are wrong" in verdict.reason


def test_every_operator_has_a_case_and_a_place_in_the_docs():
    networks = [parse(written(name)) for name in CASES]
    used = {each.kind for n in networks for each in n.operators if n.is_quantized(each)}
    page = (Path(__file__).parents[4] / "docs/tflite.md").read_text("utf-8")
    table = page.split("## Quantised models")[1].split("|---|---|\n")[1].split("\n\n")[0]
    listed = set(re.findall(r"\b[A-Z][A-Z\d_]{2,}\b", table))
    assert set(quantized.TRANSLATIONS) == used - {"READ_VARIABLE", "ASSIGN_VARIABLE"} == listed


def test_sums_are_exact_with_a_plane_and_without(tmp_path):
    """The first has slopes that are too steep for a plane."""
    planes = []
    for seed, (table, activation) in enumerate(product(("Add", "Sub"), ACTIVATIONS * 4)):
        w, keys = QuantizedWriter(seed), options(table, fusedActivationFunction=activation)
        a, b = w.activations(256, 1), w.activations(1, 256, reach=w.draw.uniform(0.2, 20))
        fields = w.spanning(w.draw.uniform(1, 20))
        if not seed:
            fields = w.spanning(0.01)
        content = w.shaped(w.result(table.upper(), a, b, fields=fields, options=keys))
        graph = check_graph_and_oracle(table, content, tmp_path)
        planes.append("requantize" not in {step.op.name for step in graph.steps})
    assert not planes[0] and np.mean(planes) > 0.8
