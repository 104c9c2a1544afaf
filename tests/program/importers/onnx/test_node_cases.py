"""ONNX's own node test cases, as the installed package makes them."""

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.support import SUPPORTED
from orchestrator.recipe.programs.section import MAX_PROGRAMS
from tests.program.importers.onnx.making import (
    build_models,
    graph_of,
    original_of,
    runner,
    verdicts,
)

# Written out, so that an op that the importer loses does not take its cases with it.
OPS = """
    Gemm MatMul Einsum Conv ConvTranspose MaxPool AveragePool GlobalAveragePool GlobalMaxPool Resize
    Upsample LSTM GRU RNN Add Sub Mul Div Mod Neg Abs Min Max Sum Mean Pow Sqrt Reciprocal Exp Log
    Erf Sin Cos Tan Asin Acos Atan Floor Ceil Round Sign Relu LeakyRelu PRelu ThresholdedRelu Elu
    Selu Celu Clip Sigmoid HardSigmoid HardSwish Swish Tanh Softplus Softsign Gelu Mish Softmax
    LogSoftmax Hardmax LayerNormalization RMSNormalization BatchNormalization InstanceNormalization
    GroupNormalization LpNormalization ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1
    ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp ArgMax ArgMin CumSum Equal Less Greater
    LessOrEqual GreaterOrEqual And Or Xor Not Where IsNaN IsInf Reshape Flatten Squeeze Unsqueeze
    Transpose Concat Split Slice Pad Tile Expand Trilu DepthToSpace SpaceToDepth Gather
    GatherElements GatherND OneHot Scatter ScatterElements ScatterND Identity Dropout Constant Cast
    CastLike Shape Size ConstantOfShape Range EyeLike If Binarizer ArrayFeatureExtractor
    QuantizeLinear DequantizeLinear QLinearConv QLinearMatMul ConvInteger MatMulInteger
"""
TYPES = {"float32", "float64", "int8", "uint8", "int32", "int64", "bool"}
# The uses of those ops that the manual lists as refused, by the names of their cases.
REFUSED = """
    training _cubic _antialias _crop_and_resize maxpool_with_argmax mod_.*float pow_types_int
    scatter.*_(add|mul|max|min|mean|multiply|duplicate_indices)
    dilations.*pad_is_1_ceil_mode_is_True ^test_(un)?pack_ ^test_affine_grid quantizelinear_blocked
    qlinearmatmul.*float16
"""
# Inputs that are no data: by their ops, the position of the first.
SETTINGS = {
    **dict.fromkeys(("Range", "ConstantOfShape", "If"), 0),
    **dict.fromkeys(("Reshape", "Expand", "Squeeze", "Unsqueeze", "Split", "Slice", "Tile"), 1),
    **dict.fromkeys(("Resize", "Upsample", "CumSum", "Dropout"), 1),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), 1),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), 2),
    **{op: 1 for op in OPS.split() if op.startswith("Reduce")},
}
SINGLE_SETTINGS = {
    **dict.fromkeys(("OneHot", "Scatter", "ScatterElements", "ScatterND"), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (4,)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (1, 2, 4, 5, 6, 7)),
    "Pad": (1, 3),
}


class Case(NamedTuple):
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float


def settings(graph):
    """The tensors that are shapes, axes and the like, or from which only those are computed."""
    names = set()
    for node in reversed(graph.node):
        names.update(node.input[SETTINGS.get(node.op_type, len(node.input)) :])
        singles = SINGLE_SETTINGS.get(node.op_type, ())
        names.update(name for position, name in enumerate(node.input) if position in singles)
        if names.intersection(node.output) and node.op_type not in ("Shape", "Size"):
            names.update(node.input[: 1 if node.op_type == "CastLike" else None])
        names.discard("")
    return names


def bound(case):
    """The case with its settings as constants. Indices, masks and other data stay inputs."""
    model, (given, outputs), inputs = onnx.ModelProto(), case.data_sets[0], []
    model.CopyFrom(case.model)
    fixed = settings(model.graph)
    for port, value in zip(model.graph.input, map(as_array, given), strict=False):
        if port.name in fixed and isinstance(value, np.ndarray):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
        else:
            inputs.append(value)
    return Case(model, inputs, list(map(as_array, outputs)), case.rtol, case.atol)


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | float) else value


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def is_promised(name, case):
    tensors, graph = [*case.inputs, *case.outputs], case.model.graph
    ports = [port.type.HasField("tensor_type") for port in (*graph.input, *graph.output)]
    return (
        all(node.op_type in OPS.split() for node in all_nodes(graph))
        and all(ports)
        and {each.dtype.name for each in tensors} <= TYPES
        and all(each.size for each in tensors)
        and not any(re.search(pattern, name) for pattern in REFUSED.split())
    )


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: bound(case) for case in collect_testcases()}


@pytest.fixture(scope="module")
def refusals(cases, tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("cases"), {}
    for name, case in cases.items():
        try:
            graph_of(case.model, folder)
        except* Mistake as group:
            found[name] = group.exceptions[0]
    return found


@pytest.mark.slow
def test_what_is_promised_is_accepted_and_the_rest_is_refused_clearly(cases, refusals):
    promised = {name for name, case in cases.items() if is_promised(name, case)}
    assert {name: str(refusals[name]) for name in promised & refusals.keys()} == {}
    assert all("expected" in str(each) and each.suggestion for each in refusals.values())
    met = {node.op_type for name in promised for node in cases[name].model.graph.node}
    assert met == set(OPS.split())


@pytest.mark.slow
def test_the_oracle_gives_what_they_expect(cases, refusals):
    for name in cases.keys() - refusals.keys():
        model, inputs, outputs, rtol, atol = cases[name]
        original = original_of(model)
        results = original.evaluate(dict(zip(original.inputs, inputs, strict=True)))
        for port, wanted in zip(model.graph.output, outputs, strict=True):
            assert results[port.name].shape == wanted.shape, name
            result = results[port.name][(...,)].astype(wanted.dtype)
            # The oracle takes a spelt-out LogSoftmax at its word, and that cancels near 0.
            floor = np.finfo(float).eps if re.match("test_logsoftmax.*expanded", name) else 0
            np.testing.assert_allclose(result, wanted, rtol, atol + floor, err_msg=name)


@pytest.fixture(scope="module")
def builds(cases, refusals, tmp_path_factory, needs_cpu):
    """Builds of all accepted cases, each with a map from its programs to the cases' names."""
    needs_cpu("x86_64-avx2")
    accepted, made = sorted(cases.keys() - refusals.keys()), []
    for first in range(0, len(accepted), MAX_PROGRAMS):
        names = {f"p{i}": name for i, name in enumerate(accepted[first : first + MAX_PROGRAMS])}
        models = {program: cases[name].model for program, name in names.items()}
        made.append((names, *build_models(tmp_path_factory.mktemp("b"), "x86_64-avx2", models)))
    return made


@pytest.mark.slow
def test_no_accepted_case_gives_a_wrong_answer(cases, builds):
    for names, folder, manifest in builds:
        call = runner(folder, manifest)
        for program, name in names.items():
            _, inputs, outputs, rtol, atol = cases[name]
            for result, wanted in zip(call(program, *inputs), outputs, strict=True):
                np.testing.assert_allclose(result, wanted, rtol, atol, err_msg=name, strict=True)


@pytest.mark.slow
def test_the_verifier_passes_them(cases, builds):
    """One for each set of ops; all of them with ORCH_TEST_ALL_CASES=1."""
    kinds = {
        frozenset(node.op_type for node in cases[name].model.graph.node): name
        for names, *_ in builds
        for name in names.values()
    }
    chosen = cases if os.environ.get("ORCH_TEST_ALL_CASES") else kinds.values()
    for names, folder, manifest in builds:
        programs = [each for each in manifest.programs if names[each.name] in chosen]
        judged = verdicts(folder, manifest.model_copy(update={"programs": programs}))
        assert {names[key]: each for key, each in judged.items() if each != "passed"} == {}


def test_the_docs_list_the_ops():
    text = (Path(__file__).parents[4] / "docs/onnx.md").read_text("utf-8")
    rows = text.partition("| kind | ops |\n|---|---|\n")[2].partition("\n\n")[0].splitlines()
    listed = {op for row in rows for op in row.split("|")[2].strip().split(", ")}
    assert listed == {op.rpartition(".")[2] for op in SUPPORTED}
