"""Variables are state: over successive calls, the graph and the oracle each agree with LiteRT."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.fields import Mistake
from orchestrator.program.graph import State
from orchestrator.program.importers.tflite.original import Original
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.tflite.making import (
    Writer,
    assert_agree,
    graph_of,
    options,
    refusal,
    retrained,
    run_litert_calls,
)
from tests.program.importers.tflite.stateful import STATEFUL, stateful
from tests.program.importers.tflite.test_mistakes import corruptions


def initial_state(graph):
    return {
        name: np.full(
            graph.inputs[name].shape,
            graph.constants.get(each.initial, each.initial),
            graph.inputs[name].dtype.numpy_name,
        )
        for name, each in graph.state.items()
    }


def assert_follows_litert(content, graph, state, call):
    """`call` gives the graph's outputs for its inputs."""
    random, shapes = np.random.default_rng(0), [graph.inputs[n].shape for n in graph.arguments]
    calls = [[random.standard_normal(shape, np.float32) for shape in shapes] for _ in range(6)]
    for inputs, wanted in zip(calls, run_litert_calls(content, calls), strict=True):
        outputs = call(dict(zip(graph.arguments, inputs, strict=True)) | state)
        assert_agree([outputs[name] for name in graph.results], wanted)
        state = {name: outputs[each.next] for name, each in graph.state.items()}


@pytest.mark.parametrize("name", STATEFUL)
def test_the_graph_agrees_with_litert(tmp_path, name):
    graph = graph_of(content := stateful(name), tmp_path)
    assert list(graph.inputs) == [*graph.arguments, *graph.state]
    assert len(set(graph.outputs)) == len(graph.outputs) == len(graph.model.outputs)
    assert graph.constants.keys() <= graph.tensors.keys()
    state = initial_state(graph)
    assert_follows_litert(content, graph, state, lambda x: evaluate(graph, x, graph.outputs))


@pytest.mark.parametrize("name", STATEFUL)
def test_the_oracle_agrees_with_litert(tmp_path, name):
    graph = graph_of(content := stateful(name), tmp_path)
    original = Original(graph.model)
    assert original.inputs == list(graph.inputs)
    np.testing.assert_equal(original.initial_state, initial_state(graph))

    def call(inputs):
        outputs = map(original.evaluate(inputs).get, graph.model.outputs)
        return dict(zip(graph.outputs, outputs, strict=True))

    assert_follows_litert(content, graph, original.initial_state, call)


@pytest.mark.parametrize("name", STATEFUL)
def test_initial_values_are_among_the_weights_at_run_time(tmp_path, name):
    graph = graph_of(content := stateful(name), tmp_path, has_runtime_weights=True)
    for variable, each in graph.state.items():
        assert (each.initial in graph.trained) == (variable not in ("filled", "count"))
    other, tensors = retrained(content, graph.trained)
    graph = replace(graph, constants={**graph.constants, **tensors})
    state = initial_state(graph)
    assert_follows_litert(other, graph, state, lambda x: evaluate(graph, x, graph.outputs))


def test_what_is_state(tmp_path):
    first, second = graph_of(stateful("wake_word"), tmp_path).state.values()
    assert (first.initial, second.initial, first.is_result) == (0, "second/initial", False)
    assert not graph_of(stateful("no_state"), tmp_path).state
    graph = graph_of(stateful("running_sum"), tmp_path)
    total, negated = graph.outputs
    assert graph.state == {"total": State(total, "total/initial", True)}
    graph = graph_of(stateful("running_sum"), tmp_path, outputs=[negated])
    assert (graph.outputs, graph.results) == ((negated, total), [negated])


def test_only_the_variables_of_the_chosen_outputs_are_state(tmp_path):
    content = stateful("delay_line")
    graph = graph_of(content, tmp_path, outputs=graph_of(content, tmp_path).results[1:])
    assert list(graph.inputs) == Original(graph.model).inputs == ["x", "a", "c"]


def uninitialised(w):
    w.assign(handle := w.handle("v"), y := w.op("ADD", w.read(handle, [2]), w.input(2)))
    return y


def growing(w):
    handle = w.variable("v", w.random(2))
    w.assign(handle, y := w.op("CONCATENATION", w.read(handle, [2]), w.input(2)))
    return y


def with_a_loop(w):
    """The loop's body could assign the variable."""
    y = w.read(w.variable("v", w.random(2)), [2])
    w.op("WHILE", w.input(2))
    return y


def initialised_late(w):
    w.assign(w.handle("v"), w.input(2))
    return w.read(w.variable("v", w.random(2)), [2])


def without_its_subgraph(w):
    w.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    return w.input(2)


def with_many(w):
    x = w.input(1)
    for handle in [w.variable(f"v{number}", [0.0]) for number in range(128)]:
        w.assign(handle, x := w.op("ADD", x, w.read(handle, [1])))
    return w.op("NEG", x)


@pytest.mark.parametrize(
    ("write", "wanted"),
    [
        (uninitialised, "(READ_VARIABLE), expected a variable with a value"),
        (growing, "(ASSIGN_VARIABLE), expected f32[2] for 'v', as it begins, got f32[4]"),
        (with_a_loop, "got WHILE × 1"),
        (initialised_late, "CALL_ONCE that is not first × 1"),
        (without_its_subgraph, "it has no subgraph 1"),
        (with_many, "with a variable as one of each, got 258"),
        (lambda w: w.read(w.input(dtype="resource"), [2]), "READ_VARIABLE without VAR_HANDLE"),
        (lambda w: w.op("RELU", w.variable("v", [0.0])), "tensors of resource × 1, at 'v'"),
    ],
)
def test_variables_that_are_refused(tmp_path, write, wanted):
    w = Writer()
    assert wanted in refusal(w.finish(write(w)), tmp_path)


@pytest.mark.parametrize("name", STATEFUL)
def test_a_corrupt_file_is_a_mistake_or_another_model(tmp_path, name):
    for content in corruptions(stateful(name), np.random.default_rng(0), 30):
        try:
            graph_of(content, tmp_path, has_runtime_weights=True)
        except* Mistake:
            pass
