"""Every operator: the graph, the oracle and the built code each agree with LiteRT."""

import re
from pathlib import Path

import pytest

from orchestrator.program.importers.tflite.file import parse
from orchestrator.program.importers.tflite.oracle import DEFINITIONS
from orchestrator.program.importers.tflite.original import Original
from orchestrator.program.importers.tflite.translations import TRANSLATIONS
from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.onnx.making import runner
from tests.program.importers.tflite.cases import CASES, NEED_XNNPACK, written
from tests.program.importers.tflite.making import (
    assert_agree,
    build_models,
    graph_of,
    inputs_for,
    run_litert,
)
from tests.verify.tamper import verify


@pytest.mark.parametrize("name", CASES)
def test_the_graph_and_the_oracle_agree_with_litert(tmp_path, name):
    graph = graph_of(content := written(name), tmp_path)
    inputs = dict(zip(graph.inputs, inputs_for(graph), strict=True))
    wanted = run_litert(content, inputs.values(), name in NEED_XNNPACK)
    assert [graph.tensors[n].dtype.numpy_name for n in graph.outputs] == [a.dtype for a in wanted]
    assert_agree(evaluate(graph, inputs, graph.outputs, is_wide=False).values(), wanted, "graph")
    assert_agree(Original(graph.model).evaluate(inputs).values(), wanted, "oracle")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_code_agrees_with_litert_and_verifies(tmp_path, needs_cpu, name):
    needs_cpu("x86_64-sse2")
    inputs = inputs_for(graph_of(content := written(name), tmp_path))
    built = build_models(tmp_path, {"net": content})
    assert_agree(runner(*built)("net", *inputs), run_litert(content, inputs, name in NEED_XNNPACK))
    verdict = verify(*built).verification
    assert verdict.status == "passed", verdict.reason


def test_every_operator_has_a_definition_a_case_and_a_place_in_the_docs():
    used = {operator.kind for name in CASES for operator in parse(written(name)).operators}
    page = (Path(__file__).parents[4] / "docs/tflite.md").read_text("utf-8")
    table = page.split("## Operators")[1].split("|---|---|\n")[1].split("\n\n")[0]
    listed = {
        kind for cell in re.findall(r"\| ([^|]+) \|$", table, re.M) for kind in cell.split(", ")
    }
    assert set(TRANSLATIONS) == set(DEFINITIONS) == used == listed
