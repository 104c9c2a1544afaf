"""A state's next value is computed in its place only where that is the same as copying it there."""

import numpy as np
import pytest

from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.schedule import calls_of
from tests.program.linalg.programs import step
from tests.support import build_programs, describe_programs
from tests.verify.tamper import verify

SQUARE, IMAGE = {"shape": [4, 4]}, {"shape": [1, 3, 4, 5]}
RAGGED = {"shape": [23]}


def delay_line(dtype, channels):
    """One call appends the frame, one reads all frames, and one moves them down."""
    return {
        "inputs": {"x": {"dtype": dtype, "shape": [1, channels]}},
        "state": {"past": {"dtype": dtype, "shape": [13, channels], "next": "n"}},
        "steps": {
            "all": step("concat", "past", "x", axis=0),
            "y": step("abs", "all"),
            "n": step("slice", "all", starts=[1], ends=[14]),
        },
        "outputs": ["y"],
    }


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
    "elementwise": {
        "inputs": {"x": RAGGED},
        "state": {"p": RAGGED | {"next": "n"}},
        "steps": {"y": step("mul", "x", "p"), "n": step("add", "p", "x")},
        "outputs": ["y"],
    },
    "transposed": {
        "inputs": {"x": SQUARE},
        "state": {"p": SQUARE | {"next": "n"}},
        "steps": {
            "y": step("add", "x", "p"),
            "t": step("transpose", "p"),
            "n": step("add", "t", "x"),
        },
        "outputs": ["y"],
    },
    "swapped": {
        "inputs": {"x": RAGGED},
        "state": {"p": RAGGED | {"next": "q"}, "q": RAGGED | {"next": "p", "initial": 1}},
        "steps": {"y": step("add", "x", "p")},
        "outputs": ["y"],
    },
    "delay_line": delay_line("f32", 3),
    "delay_line_of_bytes": delay_line("i8", 3),
}
CALLS = {"in_place": 2, "from_the_old_value": 3, "channels_last": 3, "elementwise": 2}
CALLS |= {"transposed": 3, "swapped": 4}
CALLS |= {"delay_line": 3, "delay_line_of_bytes": 3}


@pytest.mark.parametrize(("name", "calls"), CALLS.items())
def test_a_copy_is_made_only_where_it_is_needed(tmp_path, name, calls):
    programs = {"p": PROGRAMS[name]}
    (program,) = describe_programs(tmp_path, "x86_64-sse2", programs).programs
    assert len(list(calls_of(schedule_program(program).body))) == calls
    (verdict,) = verify(*build_programs(tmp_path, "x86_64-sse2", programs)).programs
    assert verdict.verification.status == "passed", verdict.verification.reason


@pytest.mark.parametrize("channels", [3, 4])
def test_bytes_move_down_in_place_where_words_must_be_aligned(tmp_path, channels):
    built = build_programs(tmp_path, "cortex-m0plus", {"p": delay_line("i8", channels)})
    (verdict,) = verify(*built).programs
    assert verdict.verification.status == "passed", verdict.verification.reason
    assert verdict.scratch_bytes == 0
