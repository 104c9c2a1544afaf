"""Models and recipes that are refused, and what the user is told."""

import contextlib
import sys
import tracemalloc

import numpy as np
import pytest

from orchestrator.errors import UsageError
from orchestrator.recipe.load import load_recipes
from tests.program.importers.onnx.making import parse, save, weights
from tests.support import write_programs

RELU = "(float[2] x) => (float[2] y) {y = Relu(x)}"


def dense():
    text = "(float[N,3] x) => (float[N,4] y) {m = MatMul(x, w) y = Softmax(m)}"
    return parse(text, w=weights(3, 4))


def load(folder, **keys):
    return load_recipes([write_programs(folder, {"net": {"onnx": "net.onnx", **keys}})])


def refusal(folder, model=None, **keys):
    if model:
        save(model, folder)
    with pytest.raises(UsageError) as caught:
        load(folder, **keys)
    return str(caught.value)


def test_one_error_lists_every_unsupported_op_beside_the_other_mistakes(tmp_path):
    text = """(float[batch,?] x) => (float[2] y) {
        [first] a = Asinh(x) [second] b = Asinh(a) c = com.acme.Magic(b)
        k = Cos(w) r = Range(c, k, k)
        [big] z = Resize<mode="cubic">(r, , k) [pool] p, i = MaxPool<kernel_shape=[2]>(z)
        [shape] y = Reshape(p, i)}"""
    message = refusal(tmp_path, parse(text, w=weights(2)))
    assert (
        "got Asinh × 2, first at node 'first'; MaxPool × 1, at node 'pool' (with its indices); "
        "Range × 1, at the node that gives 'r' "
        "(supported only on constants, and here it depends on the model's inputs); "
        "Reshape × 1, at node 'shape' "
        "(its input 'i' must be constant, and here it depends on the model's inputs); "
        "Resize × 1, at node 'big' (with mode 'cubic'); "
        "com.acme.Magic × 1, at the node that gives 'c'\n"
    ) in message
    assert "add dims: {batch: 1, x.1: 1}" in message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dims": {"N": 1, "n": 1}}, "dims: expected a symbolic dimension of the model, got 'n'"),
        ({"dims": {"N": 0}}, "dims.N: expected a whole number from 1"),
        ({"dims": {"N": 1 << 29}}, "in input 'x', expected at most"),
        ({"dims": [1]}, "write it like {batch: 1}"),
        ({"dims": {"N": 1}, "outputs": ["m"]}, "expected an output of the model, got 'm'"),
        ({"onnx": None}, "expected the path of a model"),
        ({"onnx": "."}, "is no file"),
        ({"onnx": "other.onnx"}, "other.onnx: No such file"),
    ],
)
def test_mistakes_in_the_recipe(tmp_path, keys, words):
    assert words in refusal(tmp_path, dense(), **keys)


@pytest.mark.parametrize(
    ("text", "opset", "words"),
    [
        (RELU, 5, "expected opset 7 or later, got 5"),
        (RELU, 999, "or upgrade onnx"),
        ("(float16[2] x) => (float16[2] y) {y = Relu(x)}", 18, "input 'x' is float16"),
        ("(float[2] x, int64[1] s) => (float[2] y) {y = Reshape(x, s)}", 18, "constants: {s: [1]}"),
        ("(int16[2] x) => (int16[2] y) {y = Neg(x)}", 18, "input 'x' is int16"),
        ("(float[2] x) => (float[2] y) {y = Mod<fmod=1>(x, x)}", 18, "'y' (in float32)"),
        ("(float[2] x) => (float[2] y) {h = Cast<to=10>(x) y = Cast<to=1>(h)}", 18, "(in float16)"),
        ("(float[] x) => (float[2] y) {y = Relu(x)}", 18, "input 'x' has none"),
        ("(float[0] x) => (float[0] y) {y = Relu(x)}", 18, "symbolic dimension 'x.0'"),
        ("(float[2] x) => (float y) <int64[1] s = {0}> {y = Slice(x, s, s)}", 18, "one element"),
        ("(float[2] x) => (float[2] y) {a = Neg(y) y = Neg(a)}", 18, "expected no cycle"),
        ("(float[2] x) => (float[2] y) {y = Neg(x) y = Abs(x)}", 18, "one tensor named 'y'"),
        ("(float[2] x) => (float[2] y) {y = Relu<odd=1>(x)}", 18, "Unrecognized attribute: odd"),
        ("(float[1,1,2] x) => (float y) {y = Conv(x)}", 18, "onnx's checker says"),
        ("(float[1,1,2] x) => (float y) {y = Conv<strides=[0]>(x, x)}", 18, "strides: expected"),
        ("(float[2] x) => (float[2] y) {y = Relu(z)}", 18, "named 'z', found none"),
        ("(float[2] x, float[3] z) => (float[2] y) {y = Add(x, z)}", 18, "given [2] and [3]"),
        ("(float[2] x) => (float[2] y) <int64[1] s = {3}> {y = Reshape(x, s)}", 18, "(Reshape)"),
        ("(float[2] x) => (float y) <int64 i = {2}> {y = Gather(x, i)}", 18, "from -2 to 1, got 2"),
        ('(float[2] x) => (float[2] y) {y = Gelu<approximate="x">(x)}', 20, "none or tanh"),
        ('(float[2] x) => (float[2] y) <bool t = {1}> {y = Dropout(x, "", t)}', 18, "eval()"),
    ],
)
def test_mistakes_in_the_model(tmp_path, text, opset, words):
    assert words in refusal(tmp_path, parse(text, opset))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"PK\x03\x04", "a zip archive"),
        (b"\x80\x02}q", "a pickle"),
        (b"\x89HDF\r\n", "an HDF5 file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x1c\0\0\0TFL3\0\0", "is a TFLite model"),
        (b"<!DOCTYPE html>", "something else"),
    ],
)
def test_foreign_files(tmp_path, content, words):
    (tmp_path / "net.onnx").write_bytes(content)
    assert words in refusal(tmp_path)


def test_a_file_cut_or_damaged_anywhere_gives_no_traceback(tmp_path):
    content, path = dense().SerializeToString(), tmp_path / "net.onnx"
    for place, byte in enumerate(np.random.default_rng(0).bytes(len(content))):
        path.write_bytes(content[:place])
        assert "truncated" in refusal(tmp_path)
        path.write_bytes(content[:place] + bytes([byte]) + content[place + 1 :])
        with contextlib.suppress(UsageError):
            load(tmp_path, dims={"N": 1})


@pytest.mark.parametrize(
    ("location", "words"),
    [
        ("../outside.bin", "is outside it"),
        ("{outside}", "is outside it"),
        ("link.bin", "'link.bin' is a link"),
        ("absent.bin", "there is no such file"),
        ("short.bin", "expected 48 bytes in 'short.bin', but it has 47: it is truncated"),
    ],
)
def test_external_data(tmp_path, location, words):
    (folder := tmp_path / "model").mkdir()
    (outside := tmp_path / "outside.bin").write_bytes(bytes(48))
    (folder / "link.bin").symlink_to(outside)
    (folder / "short.bin").write_bytes(bytes(47))
    (tensor,) = (model := dense()).graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    tensor.external_data.add(key="location", value=location.format(outside=outside))
    tensor.external_data.add(key="length", value="48")
    assert words in refusal(folder, model, dims={"N": 1})


@pytest.mark.parametrize(
    "body",
    [
        "c = ConstantOfShape(huge)",
        "c = Expand(one, huge)",
        "c = Expand(x, huge)",
        "r = Range(zero, far, one) c = Identity(r)",
        "a = Expand(one, tall) b = Transpose(a) c = MatMul(a, b)",
        "a = Expand(one, some) "
        + " ".join(f"{'a' * (n + 1)} = Neg({'a' * n})" for n in range(1, 99))
        + f" c = Neg({'a' * 99})",
    ],
    ids=lambda body: body[:24],
)
def test_folding_is_refused_before_it_takes_gigabytes(tmp_path, body):
    numbers = {"zero": np.float32(0), "one": np.float32(1), "far": np.float32(2e9)}
    shapes = {"huge": [1 << 15, 1 << 15], "tall": [1 << 15, 1], "some": [1 << 22]}
    model = parse(f"(float x) => (float[] y) {{{body} y = Add(x, c)}}", **numbers, **shapes)
    tracemalloc.start()
    try:
        assert "expected at most" in refusal(tmp_path, model)
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()


def test_a_missing_extra(tmp_path, monkeypatch):
    save(parse(RELU), tmp_path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in refusal(tmp_path)


def test_a_model_and_its_data_may_be_links_into_one_folder(tmp_path):
    for name in ("blobs", "snapshot", "elsewhere"):
        (tmp_path / name).mkdir()
    blobs, folder = tmp_path / "blobs", tmp_path / "snapshot"
    save(dense(), blobs, save_as_external_data=True, size_threshold=0, location="net.data")
    (folder / "net.onnx").symlink_to(blobs / "net.onnx")
    assert load(folder, dims={"N": 1})
    (folder / "net.data").symlink_to((blobs / "net.data").rename(blobs / "hash"))
    assert load(folder, dims={"N": 1})
    (blobs / "hash").symlink_to((blobs / "hash").rename(tmp_path / "elsewhere/hash"))
    assert "is a link that leads out of it" in refusal(folder, dims={"N": 1})


def test_only_a_labels_place_may_change_if_it_is_a_string(tmp_path):
    text = """(float[1,1] x) => (int64[1] y) {
        name, p = ai.onnx.ml.LinearClassifier<coefficients=[1.0, 2.0],
            classlabels_strings=["7", "9"]>(x)
        y = Cast<to=7>(name)}"""
    assert "(of labels that are strings)" in refusal(tmp_path, parse(text))


@pytest.mark.parametrize("name", ["None", "?", "*"])
def test_unnamed_dimensions_are_set_together_or_each_by_itself(tmp_path, name):
    model = parse("(float[a,b,c] x) => (float[a,b,c] y) {y = Relu(x)}")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = name
    save(model, tmp_path)
    (recipe,) = load(tmp_path, dims={name: 2, "x.1": 5})
    assert recipe.programs[0].graph.tensors["y"].shape == (2, 5, 2)


def test_dims_cannot_set_what_the_inputs_decide(tmp_path):
    model = parse("(float[2] x) => (float[n] y) {y = Relu(x)}")
    assert "expected 2 for 'n'" in refusal(tmp_path, model, dims={"n": 5})


def test_a_backward_slice_from_before_the_start_takes_the_first_element(tmp_path):
    bounds = {"s": [-100], "e": [-(2**63)], "a": [0], "t": [-1]}
    text = "(float[4] x) => (float[1] y) {y = Slice(x, s, e, a, t)}"
    save(parse(text, **{name: np.int64(each) for name, each in bounds.items()}), tmp_path)
    (recipe,) = load(tmp_path)
    (program,) = recipe.build(recipe.targets[0], "default").programs
    assert program.graph.tensors["y"].shape == (1,)
