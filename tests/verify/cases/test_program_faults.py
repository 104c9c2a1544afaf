"""Programs that must not pass unchecked, and right ones that the closer bounds must let through."""

import numpy as np
import pytest

from orchestrator.codegen import program as codegen
from orchestrator.codegen.program import TICKS
from orchestrator.program.reference.cancellation import random_sign_matmuls
from tests.marks import slow
from tests.support import build_programs, dense_layers, describe_programs
from tests.verify.programs import program
from tests.verify.tamper import change_weight, verify

HOST = "x86_64-sse2"
PROFILED = dense_layers([3, 5, 2]) | {"gen_hlo_profile_printer_data": True}


def test_one_definite_element_does_not_vouch_for_the_others(tmp_path):
    steps = [("t", "tanh", ["x"]), ("s", "add", ["t", "b"]), ("e", "exp", ["s"])]
    steps.append(("y", "div", ["x", "e"]))
    programs = {
        "part": program([32], *steps, b=np.array([0.0] + [1000] * 31)),
        "masked": program([2], ("y", "add", ["x", "mask"]), mask=np.array([0, -np.inf])),
    }
    part, masked = (
        p.verification for p in verify(*build_programs(tmp_path, HOST, programs)).programs
    )
    assert (part.status, masked.status) == ("not_run", "passed")
    assert "31 of its 32 numbers are unchecked" in part.reason


@pytest.mark.slow
def test_a_chaotic_program_with_a_wrong_weight_does_not_pass(tmp_path):
    w = np.random.default_rng(0).normal(0, 4 / 32**0.5, (32, 32)).astype(np.float32)
    steps = []
    for i in range(60):
        steps += [
            (f"m{i}", "matmul", [f"t{i - 1}" if i else "x", "w"]),
            (f"t{i}", "tanh", [f"m{i}"]),
        ]
    folder, made = build_programs(tmp_path, HOST, {"p": program([32], *steps, w=w)})
    assert (
        verify(folder, change_weight(folder, made, w[0, 5], w[0, 5] + 1)).verification.status
        != "passed"
    )


@pytest.mark.parametrize(
    "target", [HOST, slow("aarch64-neon"), slow("cortex-m4"), slow("wasm32-simd128")]
)
def test_right_counters_pass(tmp_path, target):
    assert verify(*build_programs(tmp_path, target, {"p": PROFILED})).verification.reason is None


def test_counters_that_do_not_count_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(codegen, "read_clock", lambda *_: TICKS(0))
    verdict = verify(*build_programs(tmp_path, HOST, {"p": PROFILED})).verification
    assert "counted no ticks for step p0" in verdict.reason


def test_ticks_in_the_wrong_counter_fail(tmp_path):
    folder, made = build_programs(tmp_path, HOST, {"p": PROFILED})
    counters = [each.model_copy(update={"counted_in": 1}) for each in made.programs[0].counters]
    programs = [made.programs[0].model_copy(update={"counters": counters})]
    verdict = verify(folder, made.model_copy(update={"programs": programs})).verification
    assert "changed the counter of step p0" in verdict.reason


def test_a_weight_of_a_unit_that_random_inputs_leave_dead_is_checked(tmp_path):
    net = dense_layers([64, 40])
    w, b = net["constants"].values()
    # Six standard deviations below zero for the widest inputs.
    b[7] = -6 * 4 * np.linalg.norm(w[:, 7])
    w[:, 7] -= w[:, 7].mean()
    net["steps"] = {"t": {"op": "clip", "args": ["x"], "min": -9, "max": 9}} | net["steps"]
    net["steps"]["p0"]["args"][0] = "t"
    folder, made = build_programs(tmp_path, HOST, {"p": net})
    verdict = verify(folder, change_weight(folder, made, w[3, 7], w[3, 7] * 1.01)).verification
    assert "y[0][7]" in verdict.reason
    assert "steered" in verdict.reason


def filters(terms):
    at, noise = np.arange(terms), np.random.default_rng(0).normal(size=(terms, 9))
    patterns = {"step": at < terms / 2, **{f"period{n}": at % n < n / 2 for n in (2, 3, 16, 100)}}
    found = {
        name: np.outer(each - each.mean(), np.arange(1, 10) / 10) for name, each in patterns.items()
    }
    return found | {"noise": noise, "signs": np.sign(noise) / 10, "spiky": noise**5}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"bit_exact": True}])
def test_the_closer_bound_is_only_for_weights_without_a_pattern(tmp_path, options):
    weights = filters(2048)
    steps = [(f"y_{name}", "matmul", ["x", name]) for name in weights]
    programs = {"p": program([2048], *steps, **weights) | {"outputs": [step[0] for step in steps]}}
    graph = describe_programs(tmp_path, HOST, programs).programs[0].graph
    assert random_sign_matmuls(graph) == {"y_noise", "y_signs", "y_spiky"}
    built = build_programs(tmp_path, HOST, programs, option_sets={"set": options})
    assert verify(*built).verification.reason is None
