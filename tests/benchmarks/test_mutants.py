"""Small runs of `benchmarks.mutants`."""

import re

import pytest

from benchmarks.mutants.study import KINDS, TARGETS, WRONG, study
from benchmarks.mutants.subjects import KERNELS
from tests.benchmarks.reports import run_benchmark


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", TARGETS)
def test_every_wrong_mutant_is_caught(tmp_path, needs_cpu, target, kind):
    if target == "x86_64-avx2":
        needs_cpu(target)
    mutants = list(study(target, kind, 3, 0, tmp_path))
    effects = {effect for _, effect, _ in mutants}
    assert effects >= (set(WRONG) if kind == "kernels" else {"changes a result"})
    assert [text for text, effect, failed in mutants if effect in WRONG and not failed] == []


@pytest.mark.slow
def test_the_command_counts_the_mutants_by_effect():
    report = run_benchmark("benchmarks.mutants", 1, "--target", "x86_64-sse2", "--kind", "kernels")
    rows = re.findall(r"x86_64-sse2 kernels: (.+): (\d+) mutants, (\d+) caught", report)
    assert sum(int(made) for _, made, _ in rows) == len(KERNELS)
    wrong = [(made, caught) for effect, made, caught in rows if effect in WRONG]
    assert wrong and all(made == caught for made, caught in wrong)
