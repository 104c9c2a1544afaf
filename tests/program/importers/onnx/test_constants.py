"""Nodes of constants are folded as the specification says, alike on every host, and are judged."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from orchestrator.program.importers.onnx import constants
from orchestrator.program.importers.onnx.flattening import flatten
from orchestrator.program.importers.onnx.inference import ResultType
from orchestrator.program.importers.onnx.nodes import array_of
from orchestrator.program.importers.onnx.powers import power
from tests.program.importers.onnx.making import build_models, graph_of, parse, runner, weights
from tests.program.importers.onnx.test_node_cases import as_array
from tests.verify.tamper import verify

TARGET = "x86_64-sse2"
SIXTEEN_BITS = ("test_quantizelinear_int16", "test_quantizelinear_uint16")


def is_plain(array):
    return isinstance(array, np.ndarray) and array.dtype.isbuiltin == 1 and array.dtype.kind != "O"


@pytest.mark.slow
def test_onnxs_own_cases_of_every_folded_op():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    met = set()
    for case in cases:
        node, *others = case.model.graph.node
        opset = max(each.version for each in case.model.opset_import)
        inputs, outputs = (list(map(as_array, each)) for each in case.data_sets[0])
        if others or node.op_type not in constants.FOLDED or "training" in case.name:
            continue
        if case.name.startswith(("test_quantizelinear_blocked", *SIXTEEN_BITS)):
            continue
        current = onnx.defs.get_schema(node.op_type, max(opset, 13))
        is_outdated = opset < current.since_version
        if is_outdated or not all(map(is_plain, [*inputs, *outputs])):
            continue
        wanted = dict(zip(filter(None, node.output), outputs, strict=True))
        results = {name: ResultType(each.dtype, each.shape) for name, each in wanted.items()}
        args = dict(zip((port.name for port in case.model.graph.input), inputs, strict=True))
        flat = flatten(case.model)
        made = {name: array_of(tensor) for name, tensor in flat.weights.items()}
        for each in flat.nodes:
            made |= constants.fold_node(each, args, results)
        for name, each in wanted.items():
            np.testing.assert_allclose(made[name], each, case.rtol, case.atol, err_msg=case.name)
        met.add(node.op_type)
    assert met == constants.FOLDED


def test_whole_powers_are_exact():
    powers = power(np.array([2.0, 10, -3, 49]), np.array([20.0, 15, 3, 0.5]))
    assert powers.tolist() == [1 << 20, 10**15, -27, 7]


BACKWARDS = "int64[1] s = {-5}, int64[1] e = {-9}, int64[1] a = {0}, int64[1] t = {-1}"


def test_a_slice_backwards_from_before_the_start_takes_the_first_element(tmp_path):
    ports, k = f"(float[3] x) => (float[1] y) <{BACKWARDS}>", np.float32([10, 20, 30])
    cut = "Slice(x, s, e, a, t)"
    models = {
        "varying": parse(f"{ports} {{y = {cut}}}"),
        "folded": parse(f"{ports} {{u = {cut} v = Slice(k, s, e, a, t) y = Add(u, v)}}", k=k),
    }
    built = build_models(tmp_path, TARGET, models)
    assert verify(*built).verification.status == "passed"
    assert [runner(*built)(name, np.float32([1, 2, 3]))[0].item() for name in models] == [1, 11]


@pytest.mark.parametrize(
    "op", ["Transpose", *(pytest.param(op, marks=pytest.mark.slow) for op in ("Sin", "Neg"))]
)
def test_a_fault_in_folding_is_caught(tmp_path, monkeypatch, op):
    monkeypatch.setitem(constants._RULES, op, lambda given: given[0])
    model = parse(
        f"(float[3,3] x) => (float[3,3] y) {{k = {op}(w) y = Add(x, k)}}", w=weights(3, 3)
    )
    assert verify(*build_models(tmp_path, TARGET, {"net": model})).verification.status == "failed"


def chain_of_functions():
    nodes = "a = Exp(w) b = Log(a) c = Sin(b) d = Cos(c) e = Tanh(d) f = Pow(a, e) g = MatMul(f, w)"
    text = f"(double[40,40] x) => (double[40,40] y) {{{nodes} h = Softmax(g) y = Mul(x, h)}}"
    return parse(text, w=weights(40, 40, dtype=np.float64))


def test_folding_calls_nothing_whose_bits_depend_on_the_host(tmp_path, monkeypatch):
    model = chain_of_functions()
    here = graph_of(model, tmp_path).constants["h"]
    for name in ("exp", "log", "sin", "cos", "tanh", "power", "matmul", "dot"):
        function = getattr(np, name)
        monkeypatch.setattr(np, name, lambda *args, f=function: np.nextafter(f(*args), 9))
    assert graph_of(model, tmp_path).constants["h"].tobytes() == here.tobytes()


@pytest.mark.slow
def test_the_rounding_of_folded_doubles_is_allowed_for_but_no_more(tmp_path, monkeypatch):
    models = {"net": chain_of_functions()}
    assert verify(*build_models(tmp_path, TARGET, models)).verification.status == "passed"
    monkeypatch.setitem(constants._RULES, "Cos", lambda given: np.cos(given[0]) * (1 + 1e-11))
    assert verify(*build_models(tmp_path, TARGET, models)).verification.status == "failed"
