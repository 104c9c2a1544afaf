"""Quantised models: from ONNX Runtime's quantiser, and single ops between hand-written pairs."""

import copy
import re
from functools import partial

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.nodes import levels_name
from orchestrator.program.importers.onnx.quantized import grids, sums
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.onnx.making import (
    build_models,
    graph_of,
    original_of,
    parse,
    runner,
    verdicts,
    weights,
)

onnxruntime = pytest.importorskip("onnxruntime")

from tests.program.importers.onnx.quantizing import (  # noqa: E402
    cnn,
    draws,
    mlp,
    quantized,
    session,
)

TARGET = "x86_64-sse2"
SETTINGS = {
    "default": {},
    "per_channel": {"per_channel": True},
    "unsigned": {"activations": "QUInt8", "per_channel": True},
    "all_unsigned": {"activations": "QUInt8", "weights": "QUInt8", "per_channel": True},
    "asymmetric": {"options": {"WeightSymmetric": False}},
    "symmetric": {"options": {"ActivationSymmetric": True}},
    "float_weights": {"per_channel": True, "options": {"AddQDQPairToWeight": True}},
    "float_bias": {"per_channel": True, "options": {"QuantizeBias": False}},
    "dedicated": {"options": {"DedicatedQDQPair": True, "QDQKeepRemovableActivations": True}},
}


def floats_in(graph):
    """The ops that give floats at run time."""
    varying = graph.varying_names() - set(graph.inputs)
    steps = (step for step in graph.steps if step.name in varying and step.op.name != "reshape")
    return [step.op.name for step in steps if graph.tensors[step.name].dtype.is_float]


def cut_at_the_levels(model, graph):
    """The model with each quantised activation as an output, and again as an input for all that
    read it, so that one level's difference cannot spread. Also the names of those outputs."""
    cut = copy.deepcopy(model)
    inferred = onnx.shape_inference.infer_shapes(cut).graph
    ports = {each.name: each for each in (*inferred.value_info, *inferred.output)}
    names = [n.output[0] for n in cut.graph.node if levels_name(n.output[0]) in graph.tensors]
    del cut.graph.output[:]
    for name in names:
        cut.graph.output.append(ports[name])
        cut.graph.input.append(ports[name])
        cut.graph.input[-1].name = f"given {name}"
    for node in cut.graph.node:
        node.input[:] = [f"given {name}" if name in names else name for name in node.input]
    return cut, names


def differences(model, graph, make_session, count=4):
    """For each quantised activation, how far another runtime's levels are from the graph's."""
    cut, names = cut_at_the_levels(model, graph)
    other, found = make_session(cut), {name: [] for name in names}
    types = [port.type.tensor_type.elem_type for port in cut.graph.output]
    for inputs in draws(model, count, seed=2):
        own = evaluate(graph, inputs, list(map(levels_name, names))).values()
        own = [
            each.view(np.uint8) ^ 128 if dtype == onnx.TensorProto.UINT8 else each
            for each, dtype in zip(own, types, strict=True)
        ]
        given = {f"given {name}": each for name, each in zip(names, own, strict=True)}
        for name, mine, theirs in zip(names, own, other.run(None, inputs | given), strict=True):
            found[name].append(np.abs(mine.astype(int) - theirs))
    return {name: np.array(each) for name, each in found.items()}


def assert_only_ties_differ(model, graph, make_session, with_exact_ties=()):
    for name, each in differences(model, graph, make_session).items():
        assert each.max() <= 1, name
        assert name in with_exact_ties or each.sum() <= 1 + each.size / 500, name


def assert_the_oracle_agrees(model, graph):
    original = original_of(model)
    for inputs in draws(model, 3, seed=3):
        original.evaluate(inputs)
        levels = evaluate(graph, inputs, graph.tensors.keys() & original.rounded_steps)
        expected = original.with_ties_as_in(levels).evaluate(inputs)
        for name, result in evaluate(graph, inputs, graph.outputs).items():
            np.testing.assert_allclose(result, expected[name], rtol=1e-12)


@pytest.mark.parametrize("network", [mlp, cnn])
@pytest.mark.parametrize("setting", SETTINGS)
def test_the_quantisers_models_stay_in_integers_and_round_as_onnx_does(tmp_path, network, setting):
    model = quantized(network(), tmp_path, **SETTINGS[setting])
    graph = graph_of(model, tmp_path)
    assert floats_in(graph) == [*["dequantize", "softmax"] * (network is cnn), "dequantize"]
    for step in graph.steps:
        if step.op.name in ("conv_integer", "matmul_integer"):
            assert graph.constants[step.args[1]].dtype == np.int8
    # A mean of 4 or 6 levels is often a tie, which the rounding of floats tips either way.
    pooled = [name for name in (n.output[0] for n in model.graph.node) if name.startswith("a_Q")]
    ties = pooled if network is cnn else ()
    assert_only_ties_differ(model, graph, session, ties)
    model.opset_import[0].version = 19  # The evaluator's first with DequantizeLinear.
    assert_only_ties_differ(model, graph, ReferenceEvaluator, ties)
    assert_the_oracle_agrees(model, graph)


def test_onnx_runtimes_integer_kernels_agree(tmp_path):
    """With uint8 weights, since with int8 ones they saturate on a CPU without VNNI."""
    model = quantized(mlp(), tmp_path, **SETTINGS["all_unsigned"])
    assert_only_ties_differ(model, graph_of(model, tmp_path), partial(session, is_fused=True))


@pytest.mark.parametrize(
    ("network", "setting"),
    [
        (mlp, "all_unsigned"),
        (cnn, "per_channel"),
        *(
            pytest.param(cnn, each, marks=pytest.mark.slow)
            for each in ("all_unsigned", "float_bias")
        ),
    ],
)
def test_they_pass_and_their_weights_stay_bytes(tmp_path, network, setting):
    model = quantized(network(), tmp_path, **SETTINGS[setting])
    built = build_models(tmp_path, TARGET, {"net": model})
    assert verdicts(*built) == {"net": "passed"}
    floats = sum(onnx.numpy_helper.to_array(each).nbytes for each in network().graph.initializer)
    assert built[1].programs[0].constant_bytes < floats * 0.6


def between_pairs(shape, nodes, opset=21, **constants):
    """`nodes` make `r` of `a` and `b`, which are x on two grids. A constant of integers `w` with a
    `w_scale` is dequantised as `dw`."""
    constants |= {"sa": np.float32(0.0213), "za": np.int8(-7), "sb": np.float32(0.0307)}
    constants |= {"zb": np.uint8(99), "sy": np.float32(0.0419), "zy": np.int8(11)}
    text = f"""(float{list(shape)} x) => (int8[] y) {{
        qa = QuantizeLinear(x, sa, za) a = DequantizeLinear(qa, sa, za)
        qb = QuantizeLinear(x, sb, zb) b = DequantizeLinear(qb, sb, zb)
        {nodes} y = QuantizeLinear(r, sy, zy)}}"""
    return parse(text, opset, **constants)


def levels(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


IMAGE = (1, 4, 7, 6)
FILTERS = {"w": levels(6, 2, 3, 2), "s": np.abs(weights(6)) / 200, "z": levels(6) // 8}
MATRIX = {
    "w": levels(5, 6, dtype=np.uint8),
    "s": np.abs(weights(5)) / 100,
    "z": np.uint8([120] * 5),
}
DW = "d = DequantizeLinear<axis=0>(w, s, z)"
IN_INTEGERS = {
    "grouped": (IMAGE, f"{DW} r = Conv<group=2, pads=[2,0,1,1], strides=[2,1]>(b, d)", FILTERS),
    "late_pair": (
        IMAGE,
        f"{DW} c = Conv<group=2>(a, d, k) t = Relu(c) m = MaxPool<kernel_shape=[2,2]>(t) "
        "r = Flatten(m)",
        {**FILTERS, "k": weights(6)},
    ),
    "gemm": (
        (6, 3),
        f"{DW} r = Gemm<transA=1, transB=1, alpha=0.7, beta=-2.0>(a, d, k)",
        {**MATRIX, "k": weights(3, 1)},
    ),
    "linear": (
        (2, 3, 6),
        f"{DW} t = Transpose(d) m = MatMul(b, t) r = Add(k, m)",
        {**MATRIX, "k": weights(5)},
    ),
    "vector": ((6,), f"{DW} t = Transpose(d) r = MatMul(b, t)", MATRIX),
    "attention": ((2, 5, 4), "t = Transpose<perm=[0,2,1]>(b) r = MatMul(a, t)", {}),
    "sub": (IMAGE, "m = ReduceMax(b, axes) r = Sub(a, m)", {"axes": [1]}),
    "mul": (IMAGE, "m = Mul(a, b) r = Div(m, k)", {"k": np.float32(-3)}),
    "mask": (IMAGE, "m = Mul(a, k) r = Add(m, b)", {"k": np.float32([0, 1, 1, 0, 1, 0])}),
    "stretched": ((6,), "r = Add(a, k)", {"k": np.ones((3, 1), np.float32)}),
    "batch_norm": (
        IMAGE,
        "r = BatchNormalization(a, k, k, k, v)",
        {"k": weights(4), "v": np.abs(weights(4))},
    ),
    "mean": (IMAGE, "r = ReduceMean<keepdims=0>(b, axes)", {"axes": [1, -1]}),
    **{
        f"pool_{counted}": (
            IMAGE,
            "r = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,0,1,1], ceil_mode=1, "
            f"count_include_pad={counted}>(a)",
            {},
        )
        for counted in (0, 1)
    },
    "swish": (IMAGE, "s = Sigmoid(b) r = Mul(b, s)", {}),
    "gelu": (IMAGE, "g = Gelu(a) r = Clip(g, , k)", {"k": np.float32(1.5)}),
    "concat": (IMAGE, "t = Relu(b) r = Concat<axis=1>(a, k, t)", {"k": weights(1, 1, 7, 6)}),
    "split": (IMAGE, "p, r = Split<axis=1, num_outputs=2>(b)", {}),
    "pad": (IMAGE, "r = Pad(a, p)", {"p": [0, 0, 1, 0, 0, 1, 0, 2]}),
    "fill": (IMAGE, "r = Pad(a, p, k)", {"p": [0, 0, 1, 0, 0, 1, 0, 2], "k": np.float32(-1)}),
    "resize": (IMAGE, "r = Resize(a, , k)", {"k": np.float32([1, 1, 2, 2])}),
    "where": (IMAGE, "m = Max(a, b) r = Where(k, m, a)", {"k": weights(6) > 0}),
}
IN_FLOATS = {
    "layer_norm": (IMAGE, "r = LayerNormalization(a, k)", {"k": weights(6)}),
    "transposed": ((1, 6, 4, 4), f"{DW} r = ConvTranspose(a, d)", FILTERS),
    "scales_along_k": ((3, 5), f"{DW} r = MatMul(a, d)", MATRIX),
    "two_sources": (IMAGE, "e = Exp(b) r = Div(a, e)", {}),
    "too_wide": ((40, 2), "r = Sum(a, b, k)", {"k": np.float32([0, 1e7])}),
    "long_chain": (
        (64,),
        " ".join(f"t{n + 1} = Neg(t{n})" for n in range(400)) + " t0 = Relu(a) r = Abs(t400)",
        {},
    ),
}


def single(name):
    shape, nodes, constants = (IN_INTEGERS | IN_FLOATS)[name]
    return between_pairs(shape, nodes, **constants)


@pytest.mark.parametrize("name", IN_INTEGERS | IN_FLOATS)
def test_an_op_between_pairs(tmp_path, name):
    model = single(name)
    graph, runtime = graph_of(model, tmp_path), session(model)
    assert bool(floats_in(graph)) == (name in IN_FLOATS)
    for inputs in draws(model, 3, seed=2):
        (y,), (wanted,) = evaluate(graph, inputs, ["y"]).values(), runtime.run(None, inputs)
        assert y.shape == wanted.shape and len(np.unique(wanted)) > 3
        assert np.abs(y.astype(int) - wanted).sum() <= 1 + y.size / 100
    assert_the_oracle_agrees(model, graph)


@pytest.mark.slow
def test_they_all_pass(tmp_path):
    models = {name: single(name) for name in IN_INTEGERS | IN_FLOATS if name != "long_chain"}
    assert verdicts(*build_models(tmp_path, TARGET, models)) == dict.fromkeys(models, "passed")


def test_a_port_has_its_scale_through_a_move_but_not_two_scales(tmp_path):
    text = """(uint8[2,3] x, int8[3,2] v) => (int8[] y) {t = Transpose(x)
        a = DequantizeLinear(t, s, u) b = DequantizeLinear(v, s) c = DequantizeLinear(v, s, z)
        m = Sum(a, b, c) q = QuantizeLinear(m, s, z) y = Flatten(q)}"""
    graph = graph_of(parse(text, s=np.float32(0.5), u=np.uint8(200), z=np.int8(-3)), tmp_path)
    assert graph.quantization == {"x": (0.5, 200), "y": (0.5, -3)}


def test_a_move_between_equal_pairs_is_only_the_move(tmp_path):
    text = """(int8[1,2,4,4] x) => (int8[] y) {a = DequantizeLinear(x, s, z)
        m = MaxPool<kernel_shape=[2,2]>(a) t = Transpose(m) y = QuantizeLinear(t, s, z)}"""
    graph = graph_of(parse(text, s=np.float32(0.1), z=np.int8(3)), tmp_path)
    assert {step.op.name for step in graph.steps} == {"max_pool", "transpose", "reshape"}


def test_ties_go_to_even_before_the_zero_point_and_results_saturate(tmp_path):
    text = """(float[8] x, int8[8,1] q) => (uint8[8] y, int8[8,1] p) {
        y = QuantizeLinear(x, two, odd)
        a = DequantizeLinear(q, one) b = DequantizeLinear(w, one) m = MatMul(a, b)
        p = QuantizeLinear(m, two, three)}"""
    numbers = {"one": np.float32(1), "two": np.float32(2), "odd": np.uint8(9), "three": np.int8(3)}
    built = build_models(tmp_path, TARGET, {"net": parse(text, **numbers, w=np.int8([[3]]))})
    x = np.float32([1, 3, 5, -1, -3, 1e30, -np.inf, np.nan])
    y, p = runner(*built)("net", x, np.int8([1, 3, 5, -1, -3, 127, -128, 0]))
    assert y.tolist() == [9, 11, 11, 9, 7, 255, 0, 9]
    assert p.ravel().tolist() == [5, 7, 11, 1, -1, 127, -128, 3]
    assert verdicts(*built) == {"net": "passed"}


def test_a_product_may_stay_float_and_ports_may_be_bytes(tmp_path):
    text = """(uint8[40,3] x) => (float[] y, float[] biased, uint8[] q) {
        a = DequantizeLinear(x, s, z) b = DequantizeLinear(w, t) y = MatMul(a, b)
        biased = Gemm(a, b, k) q = QuantizeLinear(biased, s, z)}"""
    numbers = {"s": np.float32(0.3), "z": np.uint8(130), "t": np.float32(0.07), "k": weights(8)}
    # Such small weights often cancel to exactly 0.
    model = parse(text, **numbers, w=levels(3, 8) // 40)
    graph = graph_of(model, tmp_path)
    assert "matmul" not in floats_in(graph)
    assert graph.quantization == dict.fromkeys("xq", (float(np.float32(0.3)), 130))
    assert verdicts(*build_models(tmp_path, TARGET, {"net": model})) == {"net": "passed"}


@pytest.mark.parametrize("opset", [10, 13, 19, onnx.defs.onnx_opset_version()])
def test_every_opset_and_no_zero_point(tmp_path, opset):
    text = "(float[4] x) => (float[4] y) {q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)}"
    graph = graph_of(parse(text, opset, s=np.float32(0.5)), tmp_path)
    assert graph.tensors[levels_name("q")].dtype is DType.I8
    y = evaluate(graph, {"x": np.float32([-1, 0.75, 100, 200])}, ["y"])["y"]
    assert y.tolist() == [0, 1, 100, 127.5]


def test_the_qoperator_form(tmp_path):
    text = """(float[1,3,6,6] x) => (float[1,4,3,5] y) {
        c = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(c)
        m = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r) y = MatMul(m, v)}"""
    network = parse(text, w=weights(4, 3, 3, 3), b=weights(4), v=weights(3, 5))
    form = onnxruntime.quantization.QuantFormat.QOperator
    model = quantized(network, tmp_path, "QUInt8", "QUInt8", per_channel=True, quant_format=form)
    assert {"QLinearConv", "QLinearMatMul"} <= {node.op_type for node in model.graph.node}
    assert_only_ties_differ(model, graph_of(model, tmp_path), session)
    assert verdicts(*build_models(tmp_path, TARGET, {"net": model})) == {"net": "passed"}


@pytest.mark.parametrize("fault", ["scale", "reach"])
def test_the_oracle_follows_the_graph_only_at_ties(tmp_path, monkeypatch, fault):
    """A scale that is off by a thousandth, and a sum that overflows."""
    if fault == "scale":
        exact = sums._fixed_point
        monkeypatch.setattr(
            sums, "_fixed_point", lambda s, unit, level: exact(s, unit, level * 1.001)
        )
    else:
        monkeypatch.setattr(grids.Grid, "reach", np.array(16))
    built = build_models(tmp_path, TARGET, {"net": single("sub")})
    assert "elements are wrong" in verdicts(*built)["net"]


def refusal(model, folder):
    with pytest.RaisesGroup(Mistake, allow_unwrapped=True) as caught:
        graph_of(model, folder)
    mistake = getattr(caught.value, "exceptions", [caught.value])[0]
    return f"{mistake}; {mistake.suggestion}"


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("q = QuantizeLinear<output_dtype=5>(x, s)", "in int16: quantise to QInt8 or QUInt8"),
        ("q = QuantizeLinear<output_dtype=22>(k, s)", "in int4: quantise to"),
        ("q = QuantizeLinear<output_dtype=17>(x, s)", "in float8_e4m3fn: quantise to"),
        ("q = QuantizeLinear<block_size=2>(x, k)", "with block_size 2"),
        ("m = ReduceMax(x) q = QuantizeLinear(x, m)", "its input 'm' must be constant"),
        ("q, t, z = DynamicQuantizeLinear(x)", "DynamicQuantizeLinear × 1.*quantize_static"),
        ("n = Neg(s) q = QuantizeLinear(x, n)", "finite and above 0, got -0.5"),
        ("q = QuantizeLinear(x, three)", r"or 4 for axis 1 of \[2, 4\], got \[3\]"),
    ],
)
def test_other_forms_are_refused(tmp_path, nodes, reason):
    text = f"(float[2,4] x) => (float[] y) {{{nodes} y = DequantizeLinear(q, s)}}"
    numbers = {"s": np.float32(0.5), "k": np.ones((2, 2), "f"), "three": np.ones(3, "f")}
    assert re.search(reason, refusal(parse(text, 21, **numbers), tmp_path))


def test_a_sum_that_could_overflow_is_refused_by_name(tmp_path):
    def product(depth):
        text = f"""(uint8[1,{depth}] x) => (uint8[] y) {{a = DequantizeLinear(x, s)
            b = DequantizeLinear(w, s) [dense] m = MatMul(a, b) y = QuantizeLinear(m, s)}}"""
        w = np.full((depth, 2), 255, np.uint8)
        w[0] = 0
        return parse(text, s=np.float32(0.5), w=w)

    longest = (2**31 - 1) // 255**2 + 1
    assert not floats_in(graph_of(product(longest), tmp_path))
    assert re.search("'dense'.*that i32 can hold", refusal(product(longest + 1), tmp_path))
