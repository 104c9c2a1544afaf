"""The sections of `python -m benchmarks` that need the peers from conda-forge, on the tiny suite.

The benchmarks check each peer's answers themselves, and fail if one is wrong.
"""

from xml.etree import ElementTree

import pytest

from tests.benchmarks.reports import are_numbers, column, number, run_sections, table

SECTIONS_WITH_PEERS = (
    "small",
    "large",
    "ragged",
    "reductions",
    "networks",
    "onnx",
    "models",
    "control",
)
CONTESTANTS = ("orch", "LIBXSMM", "OpenBLAS", "BLASFEO", "Eigen", "plain C")


# One test, since two in parallel would both install the peers into .bench/.
@pytest.mark.slow
@pytest.mark.needs("micromamba", "gcc", "g++", "strip")
def test_the_sections_with_peers(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    report = run_sections(*SECTIONS_WITH_PEERS, "--plot", tmp_path / "plot.svg")
    small, large = ["f32 4×4×4", "f64 5×3×2"], ["f32 104×104×104"]
    assert "Peers: libxsmm 2" in report
    check_speeds(table(report, "Small set, AVX2"), small)
    check_speeds(table(report, "Large set, AVX2"), large)
    check_speeds(table(report, "Ragged set, tuned, AVX2"), ["f32 3×5×7"])
    labels = ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
    assert set(labels) >= {"AVX2", *small, *large}
    rows = table(report, "Reductions, AVX2")
    assert column(rows, "kernel")[:2] == ["f32 sum 4×3", "i32 max 5"]
    assert are_numbers(rows, "× plain C")
    check_networks(report)
    check_onnx(report)
    check_stand_ins(report)
    for dtype in ("f32", "f64"):
        rows = table(report, f"Kalman step, {dtype}")[:1]
        assert are_numbers(rows, "orch", "Eigen, llt", "Eigen, inverse", "× fastest")
        rows = table(report, f"Cholesky, {dtype}")[:1]
        assert are_numbers(rows, "orch", "Eigen", "BLASFEO", "BLASFEO, packed", "× fastest")


def check_speeds(rows, shapes):
    assert column(rows, "M×N×K") == [*shapes, "**geometric mean**", "**minimum**"]
    assert all(column(rows[:-2], "plan"))
    assert are_numbers(rows[:-2], *CONTESTANTS)
    assert are_numbers(rows, "× fastest", "× LIBXSMM", "of peak")


def check_networks(report):
    rows = table(report, "Networks")
    assert column(rows, "network") == ["3-5-2 relu", "2-4-3 tanh"]
    assert are_numbers(rows, "orch", "Eigen", "× Eigen")


def check_onnx(report):
    assert "3 tokens, width 8, 2 heads and 12 hidden units" in report
    times, sizes = table(report, "ONNX models, f32"), table(report, "ONNX models: bytes")
    assert column(times, "model") == column(sizes, "model") == ["3-5-2 tanh", "encoder layer"]
    assert are_numbers(times, "orch", "ONNX Runtime", "× ONNX Runtime")
    dense_weight_bytes = 4 * (3 * 5 + 5 + 5 * 2 + 2)
    assert number(sizes[0]["constants"]) >= dense_weight_bytes
    assert number(sizes[0]["model file"]) >= dense_weight_bytes
    for row in sizes:
        assert 0 < number(row["orch: code"]) < number(row["ONNX Runtime: stripped library"])


def check_stand_ins(report):
    rows = table(report, "Whole models")
    assert all(title.startswith("stand-in ") for title in column(rows[:-2], "model"))
    assert column(rows, "peer") == ["LiteRT", "LiteRT", "ONNX Runtime", "", ""]
    assert are_numbers(rows[:-2], "orch", "peer's time") and are_numbers(rows, "× peer")
