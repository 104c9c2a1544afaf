"""Quantised weights under float activations give the results of the float model."""

import numpy as np
import pytest

from orchestrator.program.importers.tflite.original import Original
from tests.program.importers.onnx.making import runner
from tests.program.importers.tflite.cases import window
from tests.program.importers.tflite.making import (
    TARGET,
    assert_agree,
    build_models,
    graph_of,
    inputs_for,
    options,
    run_litert,
)
from tests.program.importers.tflite.micro import QuantizedWriter, scaled
from tests.verify.tamper import verify


def model(in_float):
    """With `in_float`, the weights are the real numbers that the bytes stand for."""
    w, count = QuantizedWriter(), 0

    def weights(*shape, axis=None):
        nonlocal count
        levels = w.bytes(*shape)
        others = [size if each == axis else 1 for each, size in enumerate(shape)]
        scales, count = (
            w.draw.uniform(0.0005, 0.002, others).astype(np.float32),
            count + levels.size,
        )
        if in_float:
            return levels * scales
        return w.stored(levels, scaled(scales.ravel(), axis=axis or 0))

    keys = window("Conv2D", "SAME", (2, 1), "RELU")
    x = w.op(
        "CONV_2D", w.input(1, 5, 4, 9), weights(32, 3, 3, 9, axis=0), w.random(32), options=keys
    )
    keys = window("DepthwiseConv2D", "SAME", (1, 1), depthMultiplier=1)
    x = w.op("DEPTHWISE_CONV_2D", x, weights(1, 3, 3, 32, axis=3), w.random(32), options=keys)
    keys = window("TransposeConv", "SAME", (1, 2))
    x = w.op("TRANSPOSE_CONV", [1, 3, 8, 6], weights(6, 1, 3, 32, axis=0), x, options=keys)
    x = w.op("FULLY_CONNECTED", x, weights(20, 144), w.random(20))
    x = w.op("BATCH_MATMUL", x, weights(20, 30), options=options("BatchMatMul"))
    last = weights(10, 30, axis=0)
    y = w.op("FULLY_CONNECTED", x, last if in_float else w.op("DEQUANTIZE", last), None)
    return w.finish(y), count


def test_the_results_are_the_float_models_and_the_weights_stay_bytes(tmp_path, needs_cpu):
    needs_cpu(TARGET)
    content, count = model(in_float=False)
    inputs = inputs_for(graph := graph_of(content, tmp_path))
    wanted = run_litert(model(in_float=True)[0], inputs)
    by_name = dict(zip(graph.inputs, inputs, strict=True))
    assert_agree(Original(graph.model).evaluate(by_name).values(), wanted)
    folder, manifest = build_models(tmp_path, {"net": content})
    assert_agree(runner(folder, manifest)("net", *inputs), wanted)
    assert count < manifest.constant_bytes < 1.2 * count
    verdict = verify(folder, manifest).verification
    assert verdict.status == "passed", verdict.reason


@pytest.mark.parametrize("has_runtime_weights", [False, True])
def test_a_variable_may_begin_as_dequantised_bytes(tmp_path, has_runtime_weights):
    w = QuantizedWriter()
    levels = w.bytes(300)
    with w.initializing():
        w.assign(w.handle("v"), w.op("DEQUANTIZE", w.stored(levels, scaled(0.5, 3))))
    w.assign(handle := w.handle("v"), y := w.op("ADD", w.read(handle, [300]), w.input(300)))
    graph = graph_of(w.finish(y), tmp_path, has_runtime_weights=has_runtime_weights)
    np.testing.assert_array_equal(graph.initial_state()["v"], (levels - 3.0) / 2)
