"""ONNX's own node test cases, as the installed package makes them."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from orchestrator.fields import Mistake
from orchestrator.program.importers.onnx.constants import FOLDED
from orchestrator.recipe.programs.section import MAX_PROGRAMS
from tests.program.importers.onnx.making import build_models, graph_of, runner
from tests.verify.tamper import verify

# Written out, so that an op that the importer loses does not take its cases with it.
OPS = """
    Gemm MatMul Add Sub Mul Div Neg Abs Min Max Sum Pow Sqrt Reciprocal Exp Log Erf Relu LeakyRelu
    Elu Clip Sigmoid Tanh Softplus Gelu Softmax LogSoftmax LayerNormalization BatchNormalization
    ReduceSum ReduceMean ReduceMax ReduceMin Reshape Flatten Squeeze Unsqueeze Transpose Concat
    Split Slice Gather Identity Dropout Constant Cast CastLike Shape Size Expand ConstantOfShape
    ReduceL2
"""
FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE}


class Case(NamedTuple):
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float


def bound(case):
    """The case with its integer inputs, such as shapes, axes and indices, turned into constants."""
    model, (given, outputs), inputs = onnx.ModelProto(), case.data_sets[0], []
    model.CopyFrom(case.model)
    has_floats = any(port.type.tensor_type.elem_type in FLOATS for port in model.graph.output)
    for port, value in zip(model.graph.input, given, strict=False):
        value = as_array(value)
        if has_floats and isinstance(value, np.ndarray) and value.dtype.kind in "iub":
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
        else:
            inputs.append(value)
    return Case(model, inputs, list(map(as_array, outputs)), case.rtol, case.atol)


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | float) else value


def is_promised(name, case):
    tensors, graph = [*case.inputs, *case.outputs], case.model.graph
    ports = [port.type.HasField("tensor_type") for port in (*graph.input, *graph.output)]
    return (
        all(node.op_type in OPS.split() and not node.domain for node in graph.node)
        and all(each.version >= 13 for each in case.model.opset_import if not each.domain)
        and all(ports)
        and {each.dtype.name for each in tensors} in ({"float32"}, {"float64"})
        and all(each.size for each in tensors)
        and "training" not in name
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
        for program in verify(folder, manifest.model_copy(update={"programs": programs})).programs:
            assert program.verification.status == "passed", names[program.name]


def test_the_docs_list_the_ops():
    text = (Path(__file__).parents[4] / "docs/onnx.md").read_text("utf-8")
    rows = text.partition("| kind | ops |\n|---|---|\n")[2].partition("\n\n")[0].splitlines()
    assert {op for row in rows for op in row.split("|")[2].strip().split(", ")} == FOLDED
