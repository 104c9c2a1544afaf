"""The sections of `python -m benchmarks` that need no peers, on the tiny suite."""

import pytest

from benchmarks.__main__ import SECTIONS
from benchmarks.sections.modelled import LLVM_MCA
from tests.benchmarks.reports import are_numbers, column, number, run_sections, table
from tests.benchmarks.test_peers import SECTIONS_WITH_PEERS

INT8_STAND_INS = ("stand-in int8 resnet.tflite", "stand-in int8 mobilenet_v1.tflite")


def test_every_section_has_a_test():
    here = {name for name in SECTIONS if f"test_{name}" in globals()}
    assert here | set(SECTIONS_WITH_PEERS) == set(SECTIONS)


@pytest.mark.slow
def test_count():
    rows = table(run_sections("count"), "A count under emulation")
    vectors = {"aarch64-neon": 32, "aarch64-sve256": 16, "aarch64-sve512": 8, "armv7-neon": 32}
    vectors |= {"riscv64-rvv": 32, "cortex-m4": 128, "cortex-m55": 32}
    assert column(rows, "target") == list(vectors)
    for row, needed in zip(rows, vectors.values(), strict=True):
        assert (row["M×N×K"], row["vector FMAs needed"]) == ("f32 4×8×4", str(needed))
        assert needed < number(row["instructions"]) < 10 * needed
        assert row["instructions per FMA"] == f"{number(row['instructions']) / needed:.3f}"


@pytest.mark.slow
@pytest.mark.needs(LLVM_MCA)
def test_modelled():
    rows = table(run_sections("modelled"), "Inner loops")
    assert column(rows, "cpu") == ["cortex-a53", "cortex-a55", "cortex-m4", "cortex-m7"]
    assert all(0.5 < number(row["cycles per FMA"]) < 2 for row in rows)


@pytest.mark.slow
def test_size():
    rows = table(run_sections("size"), "Small set: bytes of code")
    assert column(rows, "target") == ["x86_64-avx2", "aarch64-neon"]
    for row in rows:
        default, small = number(row["default"]), number(row["`optimize_for_size`"])
        assert 0 < small < default
        assert row["ratio"] == f"{small / default:.2f}"


@pytest.mark.slow
def test_features(needs_cpu):
    needs_cpu("x86_64-avx2")
    rows = table(run_sections("features"), "Time with a feature")
    features = ["`trans_b`", "`bias` and `relu`", "`m: runtime`", "`bit_exact`"]
    assert column(rows, "feature") == features
    assert {(row["M×N×K"], row["with"]) for row in rows} == {("f32 4×8×4", "AVX2")}
    assert are_numbers(rows, "plain, ns", "feature, ns", "ratio")


@pytest.mark.slow
def test_audio(needs_cpu):
    needs_cpu("x86_64-avx2")
    rows = table(run_sections("audio", "--isa", "avx2"), "Audio, AVX2")
    titles = ["stand-in A2.nam, submodel 0", "stand-in A1.nam", "stand-in LSTM.nam"]
    assert column(rows, "model") == titles
    assert rows[-1]["weights"] == "70"
    assert are_numbers(rows, "ns a frame", "blocks of 16", "blocks of 1", "slowest call", "silence")


@pytest.mark.slow
def test_scaling(needs_cpu):
    needs_cpu("x86_64-avx2")
    pytest.importorskip("ai_edge_litert")
    report = run_sections("scaling")
    (row,) = table(report, "Seconds to build for x86_64-avx2")
    assert list(row) == ["1 kernel", "4", "8", "8 over 4", "the same, less 1 kernel's time"]
    assert are_numbers([row], *row)
    rows = table(report, "A convolutional network, built and verified")
    assert [(row["layers"], row["verdict"]) for row in rows] == [("2", "passed"), ("20", "passed")]
    assert are_numbers(rows, "seconds", "over the first")


@pytest.mark.slow
def test_models_from_files_and_recipes(tmp_path, needs_cpu):
    """TFLite alone needs nothing from conda-forge."""
    needs_cpu("x86_64-avx2")
    pytest.importorskip("ai_edge_litert")
    from benchmarks.sections.tflite_models import resnet

    (nested := tmp_path / "nested").mkdir()
    (nested / "net.tflite").write_bytes(content := resnet(16, (8, 16)))
    (tmp_path / "cut.tflite").write_bytes(content[:99])
    (tmp_path / "keys.yaml").write_text("programs: {again: {tflite: nested/net.tflite}}")
    report = run_sections("models", "--models", tmp_path)
    rows = table(report, "Whole models")
    titles = ["keys.yaml: again", "net.tflite", "**geometric mean**", "**minimum**"]
    assert column(rows, "model") == titles
    assert are_numbers(rows[:2], "orch", "peer's time") and are_numbers(rows, "× peer")
    assert "- cut.tflite: expected a TFLite model" in report and "stand-in" not in report


def test_sparse():
    """A constant that is one eighth full takes at most a third of the instructions."""
    rows = table(run_sections("sparse"), "Sparse constants")
    assert column(rows, "M×N×K") == ["f32 16×1×16", "f32 16×8×16"]
    assert all(0 < 3 * number(row["A one eighth full"]) <= number(row["full A"]) for row in rows)


@pytest.mark.slow
def test_int8(needs_cpu):
    needs_cpu("x86_64-avx2")
    pytest.importorskip("ai_edge_litert")
    rows = table(run_sections("int8"), "Quantised models")
    assert column(rows, "model") == [*INT8_STAND_INS, "**geometric mean**", "**minimum**"]
    assert are_numbers(rows[:2], "orch", "peer's time") and are_numbers(rows, "× peer")
    assert all(number(row["largest difference"]) <= 4 for row in rows[:2])


@pytest.mark.slow
def test_microcontrollers(tmp_path):
    """A baseline goes by the file's name. A float model is for another section."""
    pytest.importorskip("ai_edge_litert")
    from benchmarks.sections.tflite_models import resnet
    from benchmarks.sections.tflite_quantization import quantized

    (tmp_path / "float.tflite").write_bytes(content := resnet(8, (8,)))
    (tmp_path / "ad01_int8.tflite").write_bytes(quantized(content))
    flags = "--models", tmp_path, "--target", "cortex-m4", "--layers"
    report = run_sections("microcontrollers", *flags)
    row, mean, _ = table(report, "Quantised models on cortex-m4")
    instructions, multiply_adds = number(row["orch"]), 8 * 8 * 9 * 8 * (3 + 8 + 8)
    assert multiply_adds / 2 < instructions < 10 * multiply_adds
    assert row["× CMSIS-NN"] == mean["× CMSIS-NN"] == f"{570_440 / instructions:.2f}"
    assert 8 * 8 * (3 + 8 + 8) < number(row["RAM"]) < number(row["TFLite Micro's arena"])
    layers = table(report, "ad01_int8.tflite on cortex-m4")
    assert sum(map(number, column(layers, "instructions"))) == instructions
