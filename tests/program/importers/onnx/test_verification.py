"""The verifier compares with the original model, so that the importer's mistakes cannot pass."""

import shutil
import sys

import numpy as np
import pytest

from orchestrator.program.importers.onnx.oracle.evaluation import DEFINITIONS
from orchestrator.program.importers.onnx.translations import TRANSLATIONS
from tests.program.importers.onnx.making import build_models, parse, save, weights
from tests.support import build_programs
from tests.verify.tamper import rehash, verify

TARGET = "x86_64-sse2"


def model():
    text = """(float[4,4] x) => (float[4,4] y) {
        g = Gemm<transB=1>(x, w, b) n = LayerNormalization<epsilon=0.001>(g, b) e = Gelu(n)
        y = Softmax<axis=0>(e)}"""
    return parse(text, 20, w=weights(4, 4), b=weights(4))


@pytest.mark.parametrize(
    ("op", "misread"),
    [
        ("Gemm", {"transB": 0}),
        pytest.param("Gemm", {"beta": 1.001}, marks=pytest.mark.slow),
        pytest.param("LayerNormalization", {"epsilon": 1e-5}, marks=pytest.mark.slow),
        pytest.param("Gelu", {"approximate": "tanh"}, marks=pytest.mark.slow),
        pytest.param("Softmax", {"axis": -1}, marks=pytest.mark.slow),
    ],
)
def test_an_importer_that_misreads_an_attribute_is_caught(tmp_path, monkeypatch, op, misread):
    def sabotaged(node, translate=TRANSLATIONS[op]):
        node.attributes.update(misread)
        translate(node)

    monkeypatch.setitem(TRANSLATIONS, op, sabotaged)
    verdict = verify(*build_models(tmp_path, TARGET, {"net": model()})).verification
    assert verdict.status == "failed" and "elements are wrong" in verdict.reason


def test_a_build_needs_neither_the_model_nor_its_data_and_is_reproducible(tmp_path):
    builds = []
    for place in (tmp_path / "here", tmp_path / "there é"):
        (source := place / "source").mkdir(parents=True)
        path = save(model(), source, save_as_external_data=True, size_threshold=0)
        builds.append(build_programs(place, TARGET, {"net": {"onnx": str(path)}}))
        assert len(list(source.iterdir())) == 2
        shutil.rmtree(source)
    assert builds[0][1].files == builds[1][1].files
    assert verify(*builds[1]).verification.status == "passed"


def test_the_stored_model_is_what_counts(tmp_path):
    folder, manifest = build_models(tmp_path, TARGET, {"net": model()})
    stored, w = folder / "reference/net.onnx", weights(4, 4)
    other = stored.read_bytes().replace(w.tobytes(), np.flip(w).tobytes())
    for content, reason in ((other, "elements are wrong"), (other[:99], "is damaged")):
        stored.write_bytes(content)
        verdict = verify(folder, rehash(folder, manifest)).verification
        assert verdict.status == "failed" and reason in verdict.reason
    del manifest.files["reference/net.onnx"]
    assert "without reference/net.onnx" in verify(folder, manifest).verification.reason


def test_without_the_extra_it_does_not_pass(tmp_path, monkeypatch):
    built = build_models(tmp_path, TARGET, {"net": model()})
    monkeypatch.setitem(sys.modules, "onnx", None)
    verdict = verify(*built).verification
    assert verdict.status == "not_run" and "pip install onnx" in verdict.reason


def test_a_model_that_onnx_cannot_evaluate_for_some_inputs_spoils_no_other(tmp_path, monkeypatch):
    relu = parse("(float[3] x) => (float[3] y) {y = Relu(x)}")
    built = build_models(tmp_path, TARGET, {"odd": model(), "good": relu})
    gelu = DEFINITIONS["Gelu"]

    def only_of_numbers(x, *args, **attributes):
        return gelu(np.asarray_chkfinite(x), *args, **attributes)

    monkeypatch.setitem(DEFINITIONS, "Gelu", only_of_numbers)
    odd, good = (program.verification for program in verify(*built).programs)
    assert (odd.status, good.status) == ("not_run", "passed")
    assert "the ONNX model cannot be evaluated" in odd.reason


def test_each_program_has_its_own_verdict(tmp_path, monkeypatch):
    relu = parse("(float[3] x) => (float[3] y) {y = Relu(x)}")
    folder, manifest = build_models(tmp_path, TARGET, {"good": relu, "odd": model(), "cut": relu})
    (folder / "reference/cut.onnx").write_bytes(b"\xff" * 9)
    monkeypatch.setitem(DEFINITIONS, "Gelu", lambda *_, **__: 1 / 0)
    good, odd, cut = (p.verification for p in verify(folder, rehash(folder, manifest)).programs)
    assert (good.status, odd.status, cut.status) == ("passed", "not_run", "failed")
    assert "the ONNX model cannot be evaluated" in odd.reason
