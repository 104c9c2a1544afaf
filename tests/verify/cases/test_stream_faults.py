"""Faults in state, rings and packed weights are caught. Each is planted in the compiler."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.codegen.stream import passes, signals
from orchestrator.program.buffers import View, Weights
from orchestrator.program.passes import entry_points, lowering, pipeline
from orchestrator.program.stream import assembly, staging
from tests.program.stream.programs import STATEFUL, STREAMS, at_run_time
from tests.support import build_programs
from tests.verify.tamper import verify


def wrap(monkeypatch, owner, name, change):
    """`change` takes the real result, and then the arguments."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(real(*arguments), *arguments))


def ring_wraps_one_late(monkeypatch):
    def late(_, builder, place, step, length):
        return signals.moved_in_ring(builder, place, step, builder.add(length, length.type(1)))

    wrap(monkeypatch, passes, "moved_in_ring", late)


def ring_is_one_too_short(monkeypatch):
    """The newest frame of a whole pass then overwrites the oldest that it needs."""

    def shortened(place, ring, *_):
        frames_in_a_pass = 16  # With SSE2.
        return place._replace(length=max(ring.history + frames_in_a_pass - 1, 64))

    wrap(monkeypatch, staging, "_place", shortened)


def tap_is_one_frame_off(monkeypatch):
    def earlier(access, ring, delay, dilation):
        return access._replace(delay=delay + 1) if delay > 50 else access

    wrap(monkeypatch, staging, "RingAccess", earlier)


def mirror_is_not_written(monkeypatch):
    wrap(monkeypatch, signals.Table, "destinations", lambda both, *_: both[:1])


def state_is_too_small(monkeypatch):
    def smaller(schedule, *_):
        state = schedule.state._replace(size=schedule.state.size - 256)
        return replace(schedule, state=state)

    wrap(monkeypatch, pipeline, "make_calls", smaller)


def reset_leaves_rings_empty(monkeypatch):
    monkeypatch.setattr(assembly.StreamAssembly, "_pass_that_fills_rings", lambda self: self._pass)


def idle_lanes_keep_their_sums(monkeypatch):
    monkeypatch.setattr(signals.Table, "with_real_frames", lambda _, vector: vector)


def reason(tmp_path, program):
    (judged,) = verify(*build_programs(tmp_path, "x86_64-sse2", {"p": program})).programs
    return judged.verification.reason if judged.verification.status == "failed" else "not failed"


@pytest.mark.parametrize(
    ("fault", "name", "words"),
    [
        (ring_wraps_one_late, "padded", "y["),
        (ring_is_one_too_short, "padded", "y["),
        (tap_is_one_frame_off, "padded", "y["),
        (mirror_is_not_written, "fir", "y["),
        (state_is_too_small, "fir", "past the end of state"),
        (reset_leaves_rings_empty, "unpadded", "y["),
    ],
)
def test_a_stream(tmp_path, monkeypatch, fault, name, words):
    fault(monkeypatch)
    assert words in reason(tmp_path, STREAMS[name])


def test_idle_lanes_raise_nothing(tmp_path, monkeypatch):
    """In a short pass, two idle lanes of one ring may hold the same frame."""
    program = STREAMS["difference"]
    steps = program["steps"] | {"z": {"op": "reciprocal", "args": ["y"]}}
    program = program | {"steps": steps, "outputs": ["z"]}
    assert reason(tmp_path / "right", program) == "not failed"
    idle_lanes_keep_their_sums(monkeypatch)
    assert "divide-by-zero" in reason(tmp_path / "wrong", program)


def test_state_that_is_not_kept(tmp_path, monkeypatch):
    wrap(monkeypatch, entry_points, "_call_with_state", lambda body, *_: body[:-1])
    assert reason(tmp_path, STATEFUL["smooth"]).startswith("state h[")


def test_a_reset_that_does_nothing(tmp_path, monkeypatch):
    wrap(monkeypatch, pipeline, "make_calls", lambda made, *_: replace(made, reset=()))
    assert reason(tmp_path, STATEFUL["shift"]).startswith("after the reset, state line[0]")


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 0])
def test_a_weight_that_is_baked_after_all(tmp_path, monkeypatch, scale):
    def without_b(parts, *_):
        return {name: part for name, part in parts.items() if name != "b"}

    program = at_run_time(STREAMS)["chomped"]
    program["constants"] = {name: scale * each for name, each in program["constants"].items()}
    (right,) = verify(*build_programs(tmp_path / "right", "x86_64-sse2", {"p": program})).programs
    assert right.verification.status == "passed"
    wrap(monkeypatch, lowering, "_trained_constants", without_b)
    assert reason(tmp_path, program).endswith("(other weights)")


def test_a_call_that_changes_the_weights(tmp_path, monkeypatch):
    def also_writes(body, _, __, packed, *others):
        zero = View.of_whole(Weights.of("0", np.zeros((), "f4")), packed[0].dtype, ())
        return (*body, entry_points.copy_call(zero, packed[0]))

    wrap(monkeypatch, entry_points, "_call_with_state", also_writes)
    assert "changed the packed weights" in reason(tmp_path, at_run_time(STATEFUL)["shift"])
