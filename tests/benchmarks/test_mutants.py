"""A small run of benchmarks/mutants.py."""

import pytest

from benchmarks.mutants import KINDS, TARGETS, WRONG, study


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", TARGETS)
def test_every_wrong_mutant_is_caught(tmp_path, needs_cpu, target, kind):
    if target == "x86_64-avx2":
        needs_cpu(target)
    mutants = list(study(target, kind, 3, 0, tmp_path))
    effects = {effect for _, effect, _ in mutants}
    assert effects >= (set(WRONG) if kind == "kernels" else {"changes a result"})
    assert [text for text, effect, failed in mutants if effect in WRONG and not failed] == []
