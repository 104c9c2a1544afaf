"""A state's next value is computed in its place only where that is the same as copying it there."""

import numpy as np
import pytest

from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.schedule import calls_of
from tests.program.linalg.programs import step
from tests.support import build_programs, describe_programs
from tests.verify.tamper import verify

SQUARE, IMAGE = {"shape": [4, 4]}, {"shape": [1, 3, 4, 5]}
PROGRAMS = {
    "in_place": {
        "inputs": {"x": SQUARE},
        "state": {"p": SQUARE | {"next": "n"}},
        "steps": {"y": step("matmul", "x", "p"), "n": step("matmul", "y", "x")},
        "outputs": ["y"],
    },
    "from_the_old_value": {
        "inputs": {"x": SQUARE},
        "state": {"p": SQUARE | {"next": "n"}},
        "steps": {"y": step("add", "x", "p"), "n": step("matmul", "p", "y")},
        "outputs": ["y"],
    },
    "channels_last": {
        "inputs": {"x": IMAGE},
        "state": {"h": IMAGE | {"next": "n"}},
        "constants": {"w": np.random.default_rng(0).normal(size=(3, 3, 1, 1))},
        "steps": {"y": step("add", "x", "h"), "n": step("conv", "y", "w")},
        "outputs": ["y"],
    },
}


@pytest.mark.parametrize(
    ("name", "calls"), [("in_place", 2), ("from_the_old_value", 3), ("channels_last", 3)]
)
def test_a_copy_is_made_only_where_it_is_needed(tmp_path, name, calls):
    programs = {"p": PROGRAMS[name]}
    (program,) = describe_programs(tmp_path, "x86_64-sse2", programs).programs
    assert len(list(calls_of(schedule_program(program).body))) == calls
    (verdict,) = verify(*build_programs(tmp_path, "x86_64-sse2", programs)).programs
    assert verdict.verification.status == "passed", verdict.verification.reason
