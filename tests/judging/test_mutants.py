"""A small run of benchmarks/mutants.py."""

import pytest

from benchmarks.mutants import TARGETS, WRONG, study


@pytest.mark.parametrize("target", TARGETS)
def test_every_wrong_mutant_is_caught(tmp_path, target):
    mutants = list(study(target, 3, 0, tmp_path))
    assert {effect for _, effect, _ in mutants} >= set(WRONG)
    assert [text for text, effect, failed in mutants if effect in WRONG and not failed] == []
