"""Functions, If, the order of nodes, and the keys that bind a model's inputs and outputs."""

import numpy as np
import pytest

from orchestrator.fields import Mistake
from orchestrator.program.importers.formats import ONNX
from orchestrator.program.importers.ports import Binding
from tests.program.importers.onnx.making import (
    build_models,
    graph_of,
    original_of,
    parse,
    runner,
    save,
    verdicts,
)

X = np.float32([-2, 1, 3])
FUNCTION = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
FUNCTIONS = f"""(float[3] x) => (float[3] y) {{
    a, b = local.Outer<slope=0.5>(x) t, c = local.Outer(a) u = Add(t, b) y = Add(u, c)}}
    {FUNCTION} Outer <slope: float = 0.25> (p) => (t, p) {{
        t = local.Inner<alpha: float = @slope>(p)}}
    {FUNCTION} Inner <alpha> (p, top) => (q) {{
        t = LeakyRelu<alpha: float = @alpha>(p) q = Clip(t, , top)}}"""
BRANCHES = """(float[3] x) => (float[3] y) <int64 three = {3}, bool no = {0}> {
    e = Abs(x) n = Size(e) c = Equal(n, three)
    y = If<
        then_branch = a () => (float p) {
            t = Neg(e)
            p = If<then_branch = b () => (float r) {r = Asinh(t)},
                   else_branch = d () => (float r) <float ten = {10}> {r = Mul(t, ten)}>(no)},
        else_branch = f () => (float p) {t = Acosh(x) p = Neg(t)}>(c)}"""


def backwards(text):
    model = parse(text)
    nodes = list(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(reversed(nodes))
    return model


def test_functions_and_branches_in_any_order(tmp_path):
    models = {
        "functions": parse(FUNCTIONS),
        "branches": parse(BRANCHES),
        "functions_backwards": backwards(FUNCTIONS),
        "branches_backwards": backwards(BRANCHES),
    }
    built = build_models(tmp_path, "x86_64-sse2", models)
    call = runner(*built)
    assert [call(name, X)[0].tolist() for name in models] == [[-3.25, 3, 9], [-20, -10, -30]] * 2
    assert verdicts(*built) == dict.fromkeys(models, "passed")


def test_a_recipe_fixes_inputs_and_chooses_outputs(tmp_path):
    text = """(float[] x, int64 rate) => (float[3] odd, float[3] y) <int64 fast = {16000}> {
        odd = Asinh(x) c = Equal(rate, fast)
        y = If<then_branch = a () => (float p) {p = Acosh(x)},
               else_branch = b () => (float p) {p = Neg(x)}>(c)}"""
    keys = {"inputs": {"x": {"shape": [3]}}, "constants": {"rate": 8000}, "outputs": ["y"]}
    built = build_models(tmp_path, "x86_64-sse2", {"net": parse(text)}, **keys)
    assert [each.tolist() for each in runner(*built)("net", X)] == [[2, -1, -3]]
    assert verdicts(*built) == {"net": "passed"}


def test_what_exporters_write_oddly(tmp_path):
    text = """(float[3,1] x) => (float[3,1] y, float[3,1] y) <float[1] k = {2}> {
        y = BatchNormalization<epsilon=2.0>(x, k, k, k, k)}"""
    model = parse(text, 11)
    model.graph.node[0].output.extend([""] * 4)
    built = build_models(tmp_path, "x86_64-sse2", {"net": model})
    assert [each.ravel().tolist() for each in runner(*built)("net", X)] == [X.tolist()] * 2
    assert verdicts(*built) == {"net": "passed"}


def test_unknown_sizes_are_not_tied_together(tmp_path):
    model = parse("(float[0,1,a,b] x) => (float[0] y) {y = Relu(x)}")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[1].dim_value, dims[2].dim_param, dims[3].dim_param = -1, "?", "?"
    ports = ONNX.read(save(model, tmp_path)).ports
    assert ports.unset_dimensions(Binding()) == ["x.0", "x.1", "x.2", "x.3"]


@pytest.mark.parametrize(
    ("functions", "words"),
    [
        (["F0 (p) => (q) {q = local.F0(p)}"], "may not call itself"),
        (
            [f"F{i} (p) => (q) {{t = local.F{i + 1}(p) q = local.F{i + 1}(t)}}" for i in range(40)],
            "split the model",
        ),
    ],
)
def test_inlining_is_bounded(tmp_path, functions, words):
    text = FUNCTION.join(["(float x) => (float y) {y = local.F0(x)}", *functions])
    with pytest.raises(Mistake) as refused:
        graph_of(parse(text), tmp_path)
    assert words in refused.value.suggestion


def test_a_model_may_be_deeper_than_pythons_stack(tmp_path):
    chain = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(2001))
    model = backwards(f"(float[3] t0) => (float[3] t2001) {{{chain}}}")
    assert len(graph_of(model, tmp_path).steps) == 2001
    assert original_of(model).evaluate({"t0": X})["t2001"].tolist() == (-X).tolist()


def test_the_oracle_defines_what_onnx_leaves_open():
    text = """(float[3] x, int64[3] i) => (float[3] g, int32[3] c, int64[3] d) {
        g = Gather(x, i) c = Cast<to=6>(x) z = Sub(i, i) d = Div(i, z)}"""
    inputs = {"x": np.float32([np.nan, -np.inf, 3e9]), "i": np.int64([-2, 2**63 - 1, -(2**63)])}
    g, c, d = original_of(parse(text)).evaluate(inputs).values()
    np.testing.assert_equal(g, [-np.inf, 3e9, np.nan])
    assert (c.tolist(), d.tolist()) == ([0, -(2**31), 2**31 - 1], [0, 0, 0])
