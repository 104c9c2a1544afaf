"""Convolutions, labels and tokens are verified as strictly as dense layers, and as quickly."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.program.ops.windowed.convolution import Conv
from orchestrator.program.reference.slabs import slabs_of
from orchestrator.verify import session
from orchestrator.verify.cases.program import ProgramTrials
from orchestrator.verify.inputs.program import choose_inputs
from tests.support import build_programs, describe_programs
from tests.verify.programs import program
from tests.verify.tamper import change_weight, verify

HOST = "x86_64-sse2"


def weights(*shape, seed=0, scale=1):
    return np.random.default_rng(seed).normal(0, scale, shape).astype(np.float32)


def residual_network(layers, **changed):
    steps, constants, last = [], {}, "x"
    for i in range(layers):
        constants[f"w{i}"] = weights(4, 4, 3, 3, seed=i, scale=0.05)
        constants[f"b{i}"] = weights(4, seed=i, scale=0.01)
        steps.append((f"c{i}", "conv", [last, f"w{i}", f"b{i}"], {"pads": 1}))
        steps += [(f"t{i}", "tanh", [f"c{i}"]), (f"h{i}", "add", [f"t{i}", last])]
        last = f"h{i}"
    return program([1, 4, 5, 5], *steps, **constants | changed)


def selection(folder, net):
    (built,) = describe_programs(folder, HOST, {"p": net}).programs
    return choose_inputs(built.graph, slabs_of(built.graph), built.trial_data, "p", False)


def assert_caught(tmp_path, net, chosen, factor):
    folder, manifest = build_programs(tmp_path, HOST, {"p": net})
    assert verify(folder, manifest).verification.reason is None
    for weight in chosen:
        wrong = weight * np.float32(factor)
        assert (
            verify(folder, change_weight(folder, manifest, weight, wrong)).verification.status
            == "failed"
        )
        change_weight(folder, manifest, wrong, weight)


def test_one_wrong_tap_is_caught(tmp_path):
    net = residual_network(5)
    assert_caught(
        tmp_path, net, [net["constants"][name][3, 1, 2, 0] for name in ("w0", "w3")], 1.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(("op", "gates"), [("lstm", 4), ("gru", 3)])
def test_one_wrong_recurrent_weight_is_caught(tmp_path, op, gates):
    w, r = weights(gates * 8, 3), weights(gates * 8, 8, seed=1, scale=0.3)
    assert_caught(
        tmp_path, program([40, 1, 3], ("y", op, ["x", "w", "r"]), w=w, r=r), [r[9, 2]], 1.01
    )


@pytest.mark.parametrize(
    "steps",
    [
        [("y", "gru", ["x", "w", "r"])],
        [("h", "broadcast_to", ["zero"], {"shape": [1, 2]}), ("y", "gru", ["x", "w", "r", 0, "h"])],
        [("r2", "transpose", ["rt"]), ("y", "gru", ["x", "w", "r2"])],
        [
            ("h", "broadcast_to", ["zero"], {"shape": [1, 2]}),
            ("carried", "matmul", ["h", "rt"]),
            ("wt", "transpose", ["w"]),
            ("given", "matmul", ["x", "wt"]),
            ("y", "add", ["given", "carried"]),
        ],
    ],
)
def test_weights_that_only_meet_a_state_of_zeros_need_no_check(tmp_path, steps):
    constants = {"w": weights(6, 3), "r": weights(6, 2), "rt": weights(2, 6), "zero": np.zeros(1)}
    assert selection(tmp_path, program([1, 1, 3], *steps, **constants)).gap is None


def test_an_infinite_cell_behind_a_closed_gate_fails_no_lstm(tmp_path):
    """The forget gate is 0 in float32 and not in float64, so only one product is NaN."""
    bias = np.zeros((2, 4, 4), np.float32)
    bias[0, 2] = -200
    constants = {"w": weights(16, 1), "r": weights(16, 4), "b": bias.ravel()}
    net = program([2, 1, 1], ("y", "lstm", ["x", "w", "r", "b", 0, "c"]), **constants)
    net["inputs"]["c"] = {"shape": [1, 4]}
    assert verify(*build_programs(tmp_path, HOST, {"p": net})).verification.reason is None


def test_a_label_alone_can_pass_and_fail(tmp_path):
    w = weights(4, 3)
    net = program([8, 4], ("scores", "matmul", ["x", "w"]), ("y", "argmax", ["scores"]), w=w)
    assert_caught(tmp_path, net, [w.flat[np.abs(w).argmax()]], -1)


def test_a_label_does_not_excuse_weights_that_never_matter(tmp_path):
    """Doubled, the weights would activate the relu."""
    steps = [("h", "matmul", ["x", "w"]), ("low", "sub", ["h", 2.1]), ("r", "relu", ["low"])]
    steps += [("y", "add", ["r", "x"]), ("label", "argmax", ["y"])]
    net = program([1, 4], *steps, w=np.full((4, 4), 0.5, np.float32))
    net["inputs"]["x"]["domain"], net["outputs"] = [0, 1], ["y", "label"]
    assert selection(tmp_path, net).gap.startswith("the weights of w are unchecked")


def test_an_output_that_most_inputs_saturate_is_checked(tmp_path, monkeypatch):
    """It underflows for all distributions but one, and for that in most places."""
    monkeypatch.setattr("orchestrator.verify.inputs.program._MOST_ATTEMPTS", 11)
    monkeypatch.setattr("orchestrator.verify.inputs.program.responsive_ranges", lambda *_: [])
    steps = [("d", "sub", ["x", 0.005]), ("a", "abs", ["d"]), ("s", "mul", ["a", -40_000])]
    net = program([60], *steps, ("m", "max", ["s", -200]), ("y", "exp", ["m"]))
    assert selection(tmp_path, net).gap is None
    monkeypatch.setattr("orchestrator.verify.inputs.program._MOST_REDRAWS", 0)
    assert "numbers are unchecked" in selection(tmp_path, net).gap


def test_token_ids_reach_the_whole_table(tmp_path):
    table = weights(300, 4)
    net = program([64], ("y", "gather", ["table", "x"]), dtype="i64", table=table)
    assert_caught(tmp_path, net, table[[170, 299], 1], 1.01)


def test_an_input_that_is_compared_with_constants_is_drawn_among_them(tmp_path):
    steps = ("above", "greater", ["x", "bins"]), ("y", "where", ["above", "w", 0])
    assert (
        selection(tmp_path, program([], *steps, bins=np.arange(5000, 5008), w=weights(8))).gap
        is None
    )


def test_what_fills_in_missing_values_is_checked(tmp_path):
    fill = weights(6)
    steps = ("missing", "isnan", ["x"]), ("y", "where", ["missing", "fill", "x"])
    assert_caught(tmp_path, program([6], *steps, fill=fill), fill, 1.01)


def test_a_saturated_layer_among_many_is_named(tmp_path):
    """With so many tensors, the gradient is asked first."""
    gap = selection(tmp_path, residual_network(8, b3=np.full(4, 1e6))).gap
    assert gap.startswith("the weights of w3, b3 are unchecked")


def test_ten_times_the_layers_take_ten_times_the_evaluations(tmp_path, monkeypatch):
    calls, evaluate = [], Conv.evaluate
    monkeypatch.setattr(Conv, "evaluate", lambda op, args: calls.append(op) or evaluate(op, args))
    assert selection(tmp_path, residual_network(5)).gap is None
    few = len(calls)
    assert selection(tmp_path, residual_network(50)).gap is None
    assert len(calls) - few <= 12 * few


def test_a_slow_runner_gets_fewer_trials_and_still_a_verdict(tmp_path, monkeypatch):
    built = build_programs(tmp_path, HOST, {"p": residual_network(2)})
    judged, make_trial = [], ProgramTrials._drawn_trial

    def recorded_trial(self, chosen, *rest):
        trial = make_trial(self, chosen, *rest)
        return replace(
            trial,
            wrong_answer=lambda *args: judged.append(chosen.draw) or trial.wrong_answer(*args),
        )

    monkeypatch.setattr(ProgramTrials, "_drawn_trial", recorded_trial)
    assert verify(*built).verification.status == "passed"
    every = len(judged)
    monkeypatch.setattr(session, "_SECONDS_FOR_SPARE_TRIALS", 0)
    assert verify(*built).verification.status == "passed"
    assert 6 <= len(judged) - every < every / 4
    assert sum(bool(draw.planted) for draw in judged[every:]) == 3
