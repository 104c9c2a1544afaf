"""`benchmarks.rebuild` and `benchmarks.weights`, at their smallest."""

import re

import pytest

from tests.benchmarks.reports import run_benchmark


@pytest.mark.slow
def test_rebuild():
    report = run_benchmark("benchmarks.rebuild", "--case", "kernel", "--rounds", 1)
    assert re.fullmatch(
        r"\| one 8×8×8 kernel, unchanged \| [\d.]+ s \| [\d.]+ s \| \d+% \|\n", report
    )


def test_weights():
    report = run_benchmark("benchmarks.weights", "--layers", 2, "--width", 8, "--samples", 10)
    rows = re.findall(r"weight times (\S+): of 10, (\d+) change an output, (\d+) caught", report)
    assert [factor for factor, _, _ in rows] == ["0.0", "1.1", "1.01"]
    assert all(0 < int(caught) <= int(changed) <= 10 for _, changed, caught in rows)
    share = re.search(r"\d+ inputs; numpy's float32 uses at most ([\d.]+)% of the", report)
    assert 0 < float(share[1]) < 100
