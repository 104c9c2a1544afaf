"""With `weights: runtime`, the graph of one file and the tensors of another give the other's
results."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.program.importers.tflite.file import parse
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.tflite.cases import CASES, NEED_XNNPACK, written
from tests.program.importers.tflite.making import (
    Writer,
    assert_agree,
    graph_of,
    inputs_for,
    refusal,
    retrained,
    run_litert,
)


@pytest.mark.parametrize("name", CASES)
def test_another_files_tensors_give_its_results(tmp_path, name):
    graph = graph_of(content := written(name), tmp_path, has_runtime_weights=True)
    own = parse(content).tensors
    assert list(graph.trained) == [each for each in own if each in graph.trained]
    for each in graph.trained:
        np.testing.assert_array_equal(graph.constants[each], own[each].data)
    other, tensors = retrained(content, graph.trained)
    inputs = dict(zip(graph.inputs, inputs_for(graph), strict=True))
    swapped = replace(graph, constants={**graph.constants, **tensors})
    got = evaluate(swapped, inputs, graph.outputs, is_wide=False)
    assert_agree(got.values(), run_litert(other, inputs.values(), name in NEED_XNNPACK))


@pytest.mark.parametrize("name", ["convolutions", "products", "stored_weights"])
def test_no_weight_is_folded(tmp_path, name):
    graph = graph_of(content := written(name), tmp_path, has_runtime_weights=True)
    stored = {n: each.data for n, each in parse(content).tensors.items() if each.data is not None}
    floats = [n for n, array in stored.items() if array.dtype.kind == "f"]
    assert list(graph.trained) == floats and set(graph.constants) == set(floats)


def test_what_parametrises_an_operator_stays_in_the_library(tmp_path):
    w = Writer()
    gain, limit = w.constant(2.0, name="gain"), w.op("ADD", 1.0, 3.0)
    y = w.op("MUL", w.op("ADD", w.input(4), w.op("RANGE", 0.0, limit, 1.0)), gain)
    y = w.op("POW", w.op("POW", y, w.op("DEQUANTIZE", np.float16(2))), gain)
    y = w.op("ADD", w.op("PADV2", y, [[1, 1]], 0.0), w.op("ZEROS_LIKE", w.random(6)))
    assert graph_of(w.finish(y), tmp_path, has_runtime_weights=True).trained == ("gain",)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_nan_weight_is_still_named(tmp_path, dtype):
    w = Writer()
    weights = w.random(4, 3).astype(dtype)
    weights[2, 1] = np.nan
    kernel = w.op("DEQUANTIZE", w.constant(weights, name="kernel"))
    content = w.finish(w.op("FULLY_CONNECTED", w.input(1, 3), kernel, None))
    assert "kernel[2][1] is nan" in refusal(content, tmp_path, has_runtime_weights=True)
