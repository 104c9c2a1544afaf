"""A quantised network passes only if an error in it would have shown."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.program.ops.quantized import multipliers
from orchestrator.program.passes import lowering, pipeline
from orchestrator.program.reference.evaluation import evaluate
from tests.marks import slow
from tests.program.quantized_networks import ZERO_POINT, Network
from tests.support import build_programs, describe_programs, run_orch, write_programs
from tests.verify.tamper import verify

HOST = "x86_64-sse2"
RARE_FILTER = 1


def detector(offset=-6):
    """Its output is one probability, which the offset keeps at 0 for noise. One filter of the
    first layer gets above zero only for a patch that is much like it."""
    network = Network(1, 4, 9, 8)
    y = network.conv("x", 8, 3)
    w = network.constants["w0"][RARE_FILTER].astype(int)
    network.constants["b0"][RARE_FILTER] = ZERO_POINT * w.sum() - 85 * np.abs(w).sum()
    y = network.conv(network.conv(y, 8, 3, group=8), 8, 1, zero_point=0)
    logit = network.dense(y, 1, offset, size=20, zero_point=0)
    levels = np.arange(256).astype(np.int8)
    table = network.constant("table", np.rint(255 / (1 + np.exp(levels / -8))), np.uint8)
    return network.program(network.step("gather", table, logit))


def verdict(folder, written, target=HOST):
    return verify(*build_programs(folder, target, {"p": written})).programs[0].verification


def test_noise_would_show_nothing(tmp_path):
    graph = describe_programs(tmp_path, HOST, {"p": detector()}).programs[0].graph
    first = next(step.name for step in graph.steps if step.op.name == "requantize")
    for x in np.random.default_rng(0).integers(-128, 128, (50, 1, 4, 9, 8), np.int8):
        layer, output = evaluate(graph, {"x": x}, [first, *graph.outputs]).values()
        assert not output.any() and (layer[:, RARE_FILTER] == ZERO_POINT).all()


@pytest.mark.parametrize(
    "target", [HOST, slow("cortex-m0plus"), slow("cortex-m4"), slow("cortex-m55")]
)
def test_right_code_passes(tmp_path, target):
    found = verdict(tmp_path, detector(), target)
    assert (found.status, found.reason) == ("passed", None)


@pytest.mark.parametrize(
    ("name", "index", "change"),
    [
        ("w0", RARE_FILTER, np.flip),
        ("w1", (3, 0, 1, 1), lambda w: w ^ 1),
        ("b2", 3, lambda b: b + 500),
        ("multiplier1", 3, lambda m: m + m // 50),
    ],
    ids=["a rare filter", "a weight's last bit", "a bias", "a multiplier"],
)
def test_a_wrong_constant_fails(tmp_path, monkeypatch, name, index, change):
    def lower_wrongly(graph):
        wrong = graph.constants[name].copy()
        wrong[index] = change(wrong[index])
        return lowering.lower_graph(replace(graph, constants={**graph.constants, name: wrong}))

    monkeypatch.setattr(pipeline, "lower_graph", lower_wrongly)
    assert verdict(tmp_path, detector()).status == "failed"


def test_rounding_negative_halves_up_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(multipliers, "lowered_if_negative", lambda x: x)
    assert verdict(tmp_path, detector()).status == "failed"


@pytest.mark.slow
def test_a_network_that_no_input_moves_does_not_pass(tmp_path):
    found = verdict(tmp_path, detector(offset=-500))
    assert found.status == "not_run"
    assert "the weights of w0, w1, w2, w3 are unchecked" in found.reason
    assert "`samples`" in found.reason


@pytest.mark.slow
def test_floats_that_are_always_near_a_tie_do_not_pass(tmp_path):
    written = detector()
    written["steps"] |= {
        "real": {"op": "dequantize", "args": ["t1", 0.1], "zero_point": ZERO_POINT},
        "zero": {"op": "mul", "args": ["real", 0]},
        "tie": {"op": "sigmoid", "args": ["zero"]},
        "y": {"op": "quantize", "args": ["tie", 1]},
    }
    found = verdict(tmp_path, written | {"outputs": ["y"]})
    assert found.status == "not_run" and "too near a tie" in found.reason


@pytest.mark.slow
def test_samples_and_orch_run_take_bytes(tmp_path):
    network = Network(1, 12)
    y = network.dense("x", 5, zero_point=0)
    graph = describe_programs(tmp_path, HOST, {"p": network.program(y)}).programs[0].graph
    x = network.random.integers(-128, 128, (4, 1, 12), np.int8)
    right = np.stack([evaluate(graph, {"x": each}, [y])[y] for each in x])
    recipe = write_programs(tmp_path, {"p": network.program(y, samples="data.npz")})
    for outputs, status in ((right ^ 1, 1), (right, 0)):
        np.savez(tmp_path / "data.npz", x=x, **{y: outputs})
        done = run_orch("build", recipe, "--target", HOST, cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
    done = run_orch("run", f"build/demo/{HOST}", "p", "data.npz", "--out", "out.npz", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")[y], right, strict=True)
