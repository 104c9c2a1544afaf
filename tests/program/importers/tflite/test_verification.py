"""The verifier compares with the original model, so that the importer's mistakes cannot pass."""

import sys
from dataclasses import replace

import pytest

from orchestrator.program.importers.tflite.network import Options
from orchestrator.program.importers.tflite.translations import TRANSLATIONS
from tests.program.importers.tflite.cases import window
from tests.program.importers.tflite.making import TARGET, Writer, build_models, options
from tests.program.importers.tflite.stateful import stateful
from tests.support import build_programs
from tests.verify.tamper import rehash, verify


@pytest.fixture(autouse=True)
def _runs_natively(needs_cpu):
    needs_cpu(TARGET)


def model():
    w = Writer()
    shifts = w.op("STRIDED_SLICE", w.random(4), [1], [4], [2], options=options("StridedSlice"))
    x = w.op("ADD", w.input(1, 4, 4, 2), shifts)
    x = w.op(
        "CONV_2D", x, w.random(3, 3, 3, 2), [0.5] * 3, options=window("Conv2D", "SAME", (1, 1))
    )
    x = w.op("RESIZE_BILINEAR", x, [5, 5], options=options("ResizeBilinear", halfPixelCenters=True))
    return w.finish(w.op("SOFTMAX", x, options=options("Softmax", beta=0.5)))


@pytest.mark.parametrize(
    ("kind", "misread"),
    [
        ("CONV_2D", {"dilation_w_factor": 2}),
        pytest.param("STRIDED_SLICE", {"begin_mask": 1}, marks=pytest.mark.slow),
        pytest.param("RESIZE_BILINEAR", {"half_pixel_centers": False}, marks=pytest.mark.slow),
        pytest.param("SOFTMAX", {"beta": 0.5005}, marks=pytest.mark.slow),
    ],
)
def test_an_importer_that_misreads_an_option_is_caught(tmp_path, monkeypatch, kind, misread):
    def sabotaged(view, translate=TRANSLATIONS[kind]):
        return translate(replace(view, options=Options(view.options | misread)))

    monkeypatch.setitem(TRANSLATIONS, kind, sabotaged)
    verdict = verify(*build_models(tmp_path, {"net": model()})).verification
    assert verdict.status == "failed" and "elements are wrong" in verdict.reason


def test_the_stored_model_is_what_counts(tmp_path, monkeypatch):
    folder, manifest = build_models(tmp_path, {"net": model()})
    (tmp_path / "net.tflite").unlink()
    assert verify(folder, manifest).verification.status == "passed"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "tflite", None)
        verdict = verify(folder, manifest).verification
    assert verdict.status == "not_run" and "pip install tflite" in verdict.reason
    other = model().replace(b"\0\0\0\x3f" * 3, b"\0\0\0\x3f" * 2 + b"\0\0\0\x3e")
    for content, reason in ((other, "elements are wrong"), (other[:99], "is damaged")):
        (folder / "reference/net.tflite").write_bytes(content)
        verdict = verify(folder, rehash(folder, manifest)).verification
        assert verdict.status == "failed" and reason in verdict.reason


def test_a_result_far_below_float32_is_zero(tmp_path):
    """Formulas for it underflow at different points even in float64."""
    w = Writer()
    y = w.op("LOGISTIC", w.op("ADD", w.input(4), [0.0, -100.0, -720.0, -800.0]))
    verdict = verify(*build_models(tmp_path, {"net": w.finish(y)})).verification
    assert verdict.status == "passed", verdict.reason


@pytest.mark.parametrize("weights", ["baked", "runtime"])
def test_variables_are_state_by_themselves(tmp_path, weights):
    programs = {}
    for name in ("wake_word", "running_sum", "delay_line", "computed_starts"):
        (tmp_path / f"{name}.tflite").write_bytes(stateful(name))
        programs[name] = {"tflite": f"{name}.tflite"}
    programs["wake_word"]["weights"] = weights
    judged = verify(*build_programs(tmp_path, "x86_64-sse2", programs))
    assert [each.verification.reason for each in judged.programs] == [None] * 4
    assert all(each.state_bytes for each in judged.programs)
