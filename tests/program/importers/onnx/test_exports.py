"""What exporters really write: PyTorch's files, and the patterns of others."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from orchestrator.ir.matmul import Matmul
from orchestrator.program.importers.formats import ONNX
from orchestrator.program.passes.pipeline import schedule_program
from tests.program.importers.onnx.making import (
    build_models,
    graph_of,
    parse,
    runner,
    verdicts,
    weights,
)
from tests.support import build_programs, describe_programs

MODELS = Path(__file__).parent / "models"
EXPORTS = [f"{model}_{by}" for model in ("policy", "encoder") for by in ("dynamo", "torchscript")]


def programs(batch):
    return {n: {"onnx": str(MODELS / f"{n}.onnx"), "dims": {"batch": batch}} for n in EXPORTS}


def products(program):
    work = (call.computation for call in schedule_program(program).calls())
    return [each for each in work if isinstance(each, Matmul)]


def fused(matmul):
    """Its number of biases, and its epilogue."""
    epilogue = matmul.epilogue
    if epilogue is None:
        return len(matmul.addends), None
    expr = epilogue.function.expr
    return len(matmul.addends), expr.name or expr.opcode.name


@pytest.mark.parametrize(
    ("target", "batch"), [("x86_64-sse2", 3), ("aarch64-neon", 1), ("armv7-neon", 2)]
)
@pytest.mark.slow
def test_pytorchs_exports_verify(tmp_path, target, batch):
    built = build_programs(tmp_path, target, programs(batch))
    assert verdicts(*built) == dict.fromkeys(EXPORTS, "passed")


def test_they_give_what_pytorch_gave(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    call = runner(*build_programs(tmp_path, "x86_64-avx2", programs(2)))
    for name in EXPORTS:
        with np.load(MODELS / f"{name.partition('_')[0]}.npz") as sample:
            np.testing.assert_allclose(call(name, sample["x"])[0], sample["y"], atol=2e-6)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["image", "text", "logistic", "binary", "svc", "mlp"])
def test_other_exports_verify_and_give_what_their_framework_gave(tmp_path, needs_cpu, model):
    needs_cpu("x86_64-avx2")
    with np.load(MODELS / f"{model}.npz") as sample:
        x, *outputs = sample.values()
    made = {}
    for path in MODELS.glob(f"{model}_*.onnx"):
        (port,) = ONNX.read(path).ports.inputs
        made[path.stem] = {"onnx": str(path), "inputs": {port.name: {"shape": list(x.shape)}}}
    built = build_programs(tmp_path, "x86_64-avx2", made)
    for name in made:
        for result, wanted in zip(runner(*built)(name, x), outputs, strict=True):
            assert (result.shape, result.dtype.kind) == (wanted.shape, wanted.dtype.kind)
            np.testing.assert_allclose(result, wanted, atol=4e-6)
    assert verdicts(*built) == dict.fromkeys(made, "passed") != {}


def test_weights_are_packed_and_bias_activation_and_residual_fused(tmp_path):
    made = {p.name: p for p in describe_programs(tmp_path, "x86_64-avx2", programs(1)).programs}
    for exporter in ("dynamo", "torchscript"):
        policy, encoder = made[f"policy_{exporter}"], made[f"encoder_{exporter}"]
        assert len(schedule_program(policy).body) == 3
        layers = [fused(each) for each in products(policy) if each.b.is_packable]
        assert layers == [(1, "relu"), (1, "relu"), (1, "tanh")]
        dense = [fused(each) for each in products(encoder) if each.b.is_packable]
        assert dense == [(1, None), (1, "ADD"), (1, "gelu"), (1, "ADD")]


@pytest.mark.parametrize(
    ("scaled", "product", "is_gelu"),
    [
        ("Div(x, root)", "p = Mul(x, s) y = Mul(p, half)", True),
        ("Mul(inverse, x)", "p = Mul(half, x) y = Mul(p, s)", True),
        ("Div(x, root)", "p = Mul(s, half) y = Mul(x, p)", True),
        ("Div(root, x)", "p = Mul(x, s) y = Mul(p, half)", False),
        ("Div(x, rough)", "p = Mul(x, s) y = Mul(p, half)", False),
        ("Div(z, root)", "p = Mul(x, s) y = Mul(p, half)", False),
        ("Div(x, root)", "p = Mul(x, s) y = Mul(p, one)", False),
    ],
)
def test_only_a_true_gelu_is_put_together(tmp_path, scaled, product, is_gelu):
    numbers = {"root": 2**0.5, "inverse": 0.5**0.5, "rough": 1.4142, "half": 0.5, "one": 1}
    body = f"d = {scaled} e = Erf(d) s = Add(one, e) {product}"
    text = f"(float[4] x, float[4] z) => (float[4] y) {{{body}}}"
    graph = graph_of(parse(text, **{k: np.float32(v) for k, v in numbers.items()}), tmp_path)
    assert ([step.op.name for step in graph.steps] == ["gelu"]) == is_gelu


GUARDED = "s = Softplus(x) c = Greater(x, limit) y = Where(c, x, s)"


@pytest.mark.parametrize(
    ("kind", "limit", "body"),
    [
        ("float", np.float32(5), GUARDED),
        ("double", np.float64(20), GUARDED),
        ("float", np.float32([[20]]), GUARDED),
        ("float", np.float32(20), GUARDED.replace("Greater(x", "Greater(z")),
        ("float", np.float32(20), GUARDED.replace("Softplus(x", "Softplus(z")),
        ("float", np.float32(20), GUARDED.replace("x, s)", "s, x)")),
    ],
)
def test_a_where_that_changes_softplus_is_not_dropped(tmp_path, kind, limit, body):
    model = parse(f"({kind}[4] x, {kind}[4] z) => ({kind}[4] y) {{{body}}}", limit=limit)
    assert graph_of(model, tmp_path).steps[-1].op.name == "where"


def test_a_harmless_guard_of_softplus_is_dropped(tmp_path):
    model = parse(f"(float[4] x) => (float[4] y) {{{GUARDED}}}", limit=np.float32(20))
    assert [step.op.name for step in graph_of(model, tmp_path).steps] == ["softplus"]


RAMP = "a = Add(x, three) c = Clip(a, zero, six)"


@pytest.mark.parametrize(
    ("body", "op"),
    [
        (f"{RAMP} m = Mul(x, c) y = Div(m, six)", "hard_swish"),
        (f"{RAMP} d = Div(c, six) y = Mul(d, x)", "hard_swish"),
        (f"{RAMP} d = Mul(sixth, x) y = Mul(d, c)", "hard_swish"),
        ("h = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, h)", "hard_swish"),
        ("s = Softplus(x) t = Tanh(s) y = Mul(t, x)", "mish"),
        ("n = Neg(x) d = Mul(n, root) e = Erfc(d) h = Mul(half, x) y = Mul(h, e)", "gelu"),
        (f"{RAMP} m = Mul(z, c) y = Div(m, six)", None),
        (f"{RAMP} m = Mul(x, c) y = Div(m, three)", None),
        ("a = Add(x, six) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)", None),
        ("h = HardSigmoid(x) y = Mul(x, h)", None),
        ("d = Mul(x, root) e = Erfc(d) h = Mul(half, x) y = Mul(h, e)", None),
    ],
)
def test_only_true_activations_are_put_together(tmp_path, body, op):
    numbers = {"zero": 0, "three": 3, "six": 6, "sixth": 1 / 6, "half": 0.5, "root": 0.5**0.5}
    text = f"(float[4] x, float[4] z) => (float[4] y) {{{body}}}"
    graph = graph_of(parse(text, **{k: np.float32(v) for k, v in numbers.items()}), tmp_path)
    assert (graph.steps[0].op.name if len(graph.steps) == 1 else None) == op


def test_an_expand_is_dropped_where_its_user_broadcasts(tmp_path):
    text = """(float[3,1] x, float[3,5] z) => (float[3,5] y, float[3,5] v) {
        e = Expand(x, shape) k = Expand(w, shape) a = Mul(e, z) y = Add(a, k) v = Add(e, x)}"""
    graph = graph_of(parse(text, shape=[3, 5], w=weights(5)), tmp_path)
    assert [step.args for step in graph.steps] == [("x",), ("x", "z"), ("a", "w"), ("e", "x")]


def shapes_of_models():
    yield "pytorch_softplus", parse(
        f"(float[3,13] x) => (float[3,13] y) {{{GUARDED}}}", limit=np.float32(20)
    )  # fmt: skip
    yield "pytorch_normalize", parse(
        """(float[3,13] x) => (float[3,13] y) {
            n = ReduceL2(x, axes) c = Clip(n, least) e = Expand(c, shape) y = Div(x, e)}""",
        axes=[1], least=np.float32(1e-12), shape=[3, 13],
    )  # fmt: skip
    w, b, positive = weights(3, 4), weights(4), np.abs(weights(4)) + 0.1
    yield "scikit_learn", parse(
        """(float[1,3] X) => (float[?,1] variable) {
            c = Cast<to=1>(X) m = MatMul(c, w) a = Add(m, b) r = Relu(a) s = Reshape(r, column)
            variable = Identity(s)}""",
        w=w, b=b[None], column=[-1, 1],
    )  # fmt: skip
    yield "keras_dense_on_a_sequence", parse(
        """(float[2,5,3] x) => (float[2,5,4] y) {
            s = Shape(x) i = Cast<to=6>(s) lead = Gather(i, first) all = Concat<axis=0>(lead, units)
            flat = Reshape(x, rows) m = MatMul(flat, w) long = Cast<to=7>(all) r = Reshape(m, long)
            a = Add(r, b) y = Softplus(a)}""",
        15, w=w, b=b, first=np.int32([0, 1]), units=np.int32([4]), rows=[-1, 3],
    )  # fmt: skip
    yield "batch_norm_of_opset_13", parse(
        "(float[3,4] x) => (float[3,4] y) {y = BatchNormalization(x, b, v, b, v)}",
        13, b=b, v=positive,
    )  # fmt: skip
    yield (
        "weights_listed_as_inputs",
        parse("(float[4] b, float[4] x, float[9] unused) => (float[4] y) {y = Add(x, b)}", b=b),
    )
    yield (
        "outputs_that_are_not_computed",
        parse(
            "(float[4] x) => (float[4] x, float[4] b, float[4] y) {y = Identity(x)}",
            b=b,
        ),
    )
    yield (
        "rank_0",
        parse("(float x) => (float y) {e = Elu(x) s = ReduceSum(e) y = Pow(s, three)}", three=3),
    )
    yield "optional_inputs_and_outputs", parse(
        """(float[2,4] x) => (float[2,4] y, float[2,1] r) {
            c = Clip(x, "", top) d, mask = Dropout(c) y, "", r = LayerNormalization(d, b, "")}""",
        top=np.float32(9), b=b,
    )  # fmt: skip
    yield (
        "a_part_of_a_split",
        parse("(float[7] x) => (float[1] y) {a, b, y = Split<num_outputs=3>(x) dead = Sin(a)}"),
    )
    yield "a_causal_mask", parse(
        """(float[4,4] x) => (float[4,4] y) {
            s = Shape(x) m = ConstantOfShape<value=float[1] {-inf}>(s) t = Trilu(m, one)
            a = Add(x, t) y = Softmax(a)}""",
        one=1,
    )  # fmt: skip
    yield "doubles", parse(
        """(double[2,3] x) => (double[2,4] y, double[2,4] z) {
            g = Gemm<alpha=0.3, beta=0.7>(x, w, b) n = LayerNormalization(g, b, b) e = Erf(n)
            t = Gelu<approximate="tanh">(e) u = Gelu(t) c = Cast<to=11>(u) y = LogSoftmax(c)
            z = LeakyRelu(g)}""",
        20, w=weights(3, 4, dtype=float), b=weights(4, dtype=float),
    )  # fmt: skip


@pytest.mark.slow
def test_models_of_every_shape_verify(tmp_path):
    models = dict(shapes_of_models())
    built = build_models(tmp_path, "x86_64-sse2", models)
    assert verdicts(*built) == dict.fromkeys(models, "passed")


NAMES = ["onnx::Gemm_0", "input.1", "input_1", "3d", "class", "scratch", 'é"*/\\\n', "x:0"]
LOOK_UP = """
#include "demo.hpp"
int main() {
    const char *names[] = {%s};
    DemoNet net;
    for (int i = 0; i < DemoNet::kNumArgs; ++i) {
        if (net.LookupArgIndex(names[i]) != i) return 1;
        *static_cast<float *>(net.arg_data(i)) = i;
    }
    net.Run();
    return net.LookupResultIndex("/sum/Output:0") != 0 || *net.result0_data() != 28;
}
"""


@pytest.mark.needs("g++")
def test_a_models_names_become_identifiers_and_can_be_looked_up(tmp_path):
    ports = [f"x{number}" for number in range(len(NAMES))]
    model = parse(f"(float {', float '.join(ports)}) => (float y) {{y = Sum({', '.join(ports)})}}")
    (node,), (output,) = model.graph.node, model.graph.output
    node.input[:], node.output[0], output.name = NAMES, "/sum/Output:0", "/sum/Output:0"
    for port, name in zip(model.graph.input, NAMES, strict=True):
        port.name = name
    keys = dict.fromkeys(["gen_name_to_index", "gen_program_shape"], True)
    keys["gen_hlo_profile_printer_data"] = True
    folder, manifest = build_models(tmp_path, "x86_64-sse2", {"net": model}, **keys)
    assert verdicts(folder, manifest) == {"net": "passed"}
    (folder / "main.cpp").write_text(LOOK_UP % json.dumps(NAMES)[1:-1])
    subprocess.run(["g++", "-Wall", "-Werror", "main.cpp", "libdemo.a"], cwd=folder, check=True)
    subprocess.run([folder / "a.out"], check=True)
