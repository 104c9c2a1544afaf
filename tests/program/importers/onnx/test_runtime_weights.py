"""With `weights: runtime`, the graph of one file and the tensors of another give the other's
results."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array, to_array

from orchestrator.fields import Mistake
from orchestrator.program.importers.formats import ONNX
from orchestrator.program.importers.ports import Binding
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.onnx.making import original_of, parse, save, weights
from tests.program.importers.onnx.test_exports import MODELS

onnxruntime = pytest.importorskip("onnxruntime")


def imported(model, folder, **keys):
    return ONNX.read(save(model, folder)).to_graph(Binding(has_runtime_weights=True, **keys))


def tensors_of(model):
    constants = (node for node in model.graph.node if node.op_type == "Constant")
    return {each.name: each for each in model.graph.initializer} | {
        node.output[0]: node.attribute[0].t for node in constants
    }


def run_onnx_runtime(model, inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def run_oracle(model, inputs):
    return [each[(...,)] for each in original_of(model).evaluate(inputs).values()]


def assert_takes_other_weights(graph, model, inputs=None, run=run_onnx_runtime):
    """It changes the model."""
    random, tensors, others = np.random.default_rng(1), tensors_of(model), {}
    assert list(graph.trained) == [name for name in tensors if name in graph.trained]
    for name in graph.trained:
        own = to_array(tensors[name])
        np.testing.assert_array_equal(graph.constants[name], own)
        assert graph.constants[name].shape == own.shape
        # A variance stays positive, and a zero does not stay zero.
        moved = own * random.uniform(0.5, 1.5, own.shape) + random.uniform(0, 0.1, own.shape)
        tensors[name].CopyFrom(from_array(other := np.asarray(moved, own.dtype), name))
        others[name] = other.astype(graph.constants[name].dtype)
    inputs = inputs or {name: weights(*each.shape) for name, each in graph.inputs.items()}
    wanted = run(model, inputs)
    got = evaluate(replace(graph, constants={**graph.constants, **others}), inputs, graph.outputs)
    for ours, theirs in zip(got.values(), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def floats(**numbers):
    return {name: np.float32(number) for name, number in numbers.items()}


ROW, IMAGE = (2, 3), (1, 2, 5, 4)
ZEROS, ONES = np.zeros(3, np.float32), np.ones(3, np.float32)
CASES = {
    "dense": (
        ROW,
        "h = Gemm<transB=1>(x, w, b) r = Relu(h) t = Transpose(v) y = MatMul(r, t)",
        {"v": weights(4, 3), "unused": ONES, "b": ZEROS, "w": weights(3, 3)},
        "v b w",
    ),
    "batch norm": (
        IMAGE,
        "c = Conv(x, w, b) y = BatchNormalization(c, scale, shift, mean, var)",
        {"w": weights(3, 2, 3, 3), "b": ZEROS, "scale": ONES, "shift": ZEROS}
        | {"mean": weights(3), "var": ONES},
        "w b scale shift mean var",
    ),
    "lstm": (
        (4, 1, 3),
        'y = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, , h)',
        {"w": weights(2, 8, 3), "r": weights(2, 8, 2), "b": weights(2, 16), "h": weights(2, 1, 2)},
        "w r b h",
    ),
    "constant nodes": (
        ROW,
        "w = Constant<value=float[3] {1, 2, 3}>() two = Constant<value=float[1] {2}>() "
        "a = Mul(x, w) b = Mul(a, two) y = Add(b, gain)",
        floats(gain=0),
        "gain w",
    ),
    "numbers that look like gelu's": (
        ROW,
        "d = Div(x, root) e = Erf(d) s = Add(one, e) p = Mul(x, s) y = Mul(p, half)",
        floats(root=2**0.5, one=1, half=0.5),
        "root one half",
    ),
    "parameters": (
        ROW,
        "g = Mul(x, gain) c = Clip(g, low, gain) n = Neg(e) p = Pow(c, n) y = Pad(p, pads, fill)",
        floats(gain=2, low=0.1, e=3, fill=0) | {"pads": np.array([0, 1, 0, 1])},
        "gain",
    ),
    "exponents": (ROW, "a = Abs(x) y = Pow(a, e)", {"e": ONES}, "e"),
    "needed at build time": (
        IMAGE,
        "s = Mul(scales, one) r = Resize(x, , s) n = Shape(w) e = Expand(w, n) y = Mul(r, e)",
        {"scales": np.float32([1, 1, 2, 2]), "one": np.float32(1), "w": weights(8)},
        "w",
    ),
    "float16": (ROW, "f = Cast<to=1>(w) y = Mul(x, f)", {"w": weights(3, dtype=np.float16)}, "w"),
}


@pytest.mark.parametrize("name", CASES)
def test_another_files_tensors_give_its_results(tmp_path, name):
    shape, body, constants, trained = CASES[name]
    model = parse(f"(float{list(shape)} x) => (float[] y) {{{body}}}", **constants)
    graph = imported(model, tmp_path)
    assert graph.trained == tuple(trained.split())
    assert_takes_other_weights(graph, model)


@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("name", ["policy", "encoder", "image", "text"])
def test_pytorchs_exports_take_other_weights(tmp_path, name, exporter):
    model = onnx.load(MODELS / f"{name}_{exporter}.onnx")
    with np.load(MODELS / f"{name}.npz") as sample:
        inputs = {model.graph.input[0].name: next(iter(sample.values()))}
    graph = imported(model, tmp_path, shapes={key: x.shape for key, x in inputs.items()})
    matrices = (each for each in model.graph.initializer if len(each.dims) > 1)
    assert {each.name for each in matrices if each.data_type == each.FLOAT} <= set(graph.trained)
    # ONNX Runtime refuses that file's dilated convolution with SAME padding.
    run = run_oracle if (name, exporter) == ("image", "torchscript") else run_onnx_runtime
    assert_takes_other_weights(graph, model, inputs, run)


def test_scikit_learns_network_has_its_weights_listed(tmp_path):
    model = onnx.load(MODELS / "mlp_sklearn.onnx")
    with np.load(MODELS / "mlp.npz") as sample:
        shapes = {model.graph.input[0].name: next(iter(sample.values())).shape}
    floats = [each.name for each in model.graph.initializer if each.data_type == each.FLOAT]
    assert list(imported(model, tmp_path, shapes=shapes).trained) == floats


def test_a_constant_node_may_list_its_floats(tmp_path):
    body = "w = Constant<value_floats=[1.0, 2.0]>() y = Mul(x, w)"
    graph = imported(parse(f"(float[2] x) => (float[2] y) {{{body}}}"), tmp_path)
    assert graph.trained == ("w",) and graph.constants["w"].tolist() == [1, 2]


def test_a_nan_weight_is_still_named(tmp_path):
    w = weights(4, 3)
    w[2, 1] = np.nan
    model = parse("(float[1,3] x) => (float[1,4] y) {y = Gemm<transB=1>(x, w)}", w=w)
    with pytest.raises(Mistake, match=r"w\[2\]\[1\] is nan"):
        imported(model, tmp_path)
