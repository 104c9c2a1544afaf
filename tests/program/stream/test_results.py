"""What streams and programs with state return, against other runtimes and plain loops."""

import numpy as np
import pytest

from benchmarks import nam_writer
from tests.program.importers.nam import making as nam
from tests.program.importers.nam import naive
from tests.program.importers.onnx.making import parse, save, weights
from tests.program.stream.player import players
from tests.program.stream.programs import STATEFUL, STREAMS, recurrent

FRAMES = 500
CUTS = [(), range(1, FRAMES), range(64, FRAMES, 64), (0, 0, 7, 38, 39, 71, 300, 300, 499)]

ONNX_STREAMS = {
    "torch_tcn": (
        """(float[1, 2, time] x) => (float[1, 3, time] y) {
            a = Conv<pads = [4, 4], dilations = [2]>(x, w1, b)
            zero = Constant<value_ints = [-4]>()
            start = Constant<value_ints = [0]>()
            axis = Constant<value_ints = [2]>()
            chomped = Slice(a, start, zero, axis)
            h = Tanh(chomped)
            widths = Constant<value_ints = [0, 0, 80, 0, 0, 0]>()
            padded = Pad(h, widths)
            c = Conv<dilations = [40]>(padded, w2, b)
            y = Add(c, h)
        }""",
        0,
    ),
    "unpadded": (
        """(float[1, 2, time] x) => (float[1, 3, less] y) {
            a = Conv(x, w1, b)
            h = Sigmoid(a)
            c = Conv<dilations = [5]>(h, w2, b)
            length = Shape<start = 2>(c)
            start = Neg(length)
            end = Constant<value_ints = [9223372036854775807]>()
            axis = Constant<value_ints = [2]>()
            cropped = Slice(h, start, end, axis)
            y = Add(c, cropped)
        }""",
        12,
    ),
    "conv_after_gru": (
        """(float[1, 2, time] x) => (float[1, 3, less] y) {
            steps = Transpose<perm = [2, 0, 1]>(x)
            states = GRU<hidden_size = 3, linear_before_reset = 1>(steps, w, r, biases)
            shape = Constant<value_ints = [-1, 1, 3]>()
            squeezed = Reshape(states, shape)
            planar = Transpose<perm = [1, 2, 0]>(squeezed)
            y = Conv<dilations = [3]>(planar, w2, b)
        }""",
        6,
    ),
}
"""Each with the frames of silence that it needs first."""
TENSORS = {
    **{"w1": weights(3, 2, 3), "w2": weights(3, 3, 3), "b": weights(3)},
    **{"w": weights(1, 9, 2), "r": weights(1, 9, 3), "biases": weights(1, 18)},
}
LSTM_WITH_PORTS = """(float[time, 1, 2] x, float[1, 1, 4] h0, float[1, 1, 4] c0)
    => (float[time, 1, 1, 4] y, float[1, 1, 4] hn, float[1, 1, 4] cn) {
        y, hn, cn = LSTM<hidden_size = 4>(x, w, r, b, "", h0, c0)
    }"""


def in_onnx_runtime(model, **inputs):
    runtime = pytest.importorskip("onnxruntime")
    return runtime.InferenceSession(model.SerializeToString()).run(None, inputs)


def noise(*shape):
    return np.random.default_rng(1).normal(0, 0.5, shape).astype(np.float32)


def lstm_with_ports():
    return parse(LSTM_WITH_PORTS, w=weights(1, 16, 2), r=weights(1, 16, 4), b=weights(1, 32))


@pytest.fixture(autouse=True)
def _runs_here(needs_cpu):
    needs_cpu("x86_64-sse2")


@pytest.mark.parametrize("name", ONNX_STREAMS)
def test_an_onnx_model_gives_its_own_outputs_however_the_signal_is_cut(tmp_path, name):
    text, lead = ONNX_STREAMS[name]
    model, signal = parse(text, **TENSORS), noise(1, 2, FRAMES)
    player = players(tmp_path, {"p": {"onnx": str(save(model, tmp_path)), "stream": "time"}})["p"]
    (expected,) = in_onnx_runtime(model, x=np.pad(signal, [(0, 0), (0, 0), (lead, 0)]))
    first, *others = (player.play(signal, cuts=cuts) for cuts in CUTS)
    assert first == pytest.approx(expected, abs=1e-5)
    assert all(np.array_equal(each, first) for each in others)


@pytest.mark.parametrize(
    "name", ["padded", "chomped", "delay", "shifted", "joined_with_zeros", "gru"]
)
def test_a_stream_is_its_steps_at_a_fixed_length(tmp_path, name):
    """For those whose output is as long as their input, and which so need no silence first."""
    shape = [FRAMES if size == "time" else size for size in STREAMS[name]["inputs"]["x"]["shape"]]
    fixed = {key: value for key, value in STREAMS[name].items() if key != "stream"}
    made = players(tmp_path, {"s": STREAMS[name], "f": fixed | {"inputs": {"x": {"shape": shape}}}})
    (expected,) = made["f"].call(signal := noise(*shape))
    assert made["s"].play(signal, cuts=CUTS[3]) == pytest.approx(expected, abs=1e-5)


def test_exported_recurrent_state_is_carried_in_a_stream_or_between_calls(tmp_path):
    model, signal = lstm_with_ports(), noise(FRAMES, 1, 2)
    keys = {
        "onnx": str(save(model, tmp_path)),
        "state": {"h0": {"next": "hn"}, "c0": {"next": "cn", "initial": 0.5}},
    }
    made = players(tmp_path, {"s": keys | {"stream": "time"}, "b": keys | {"dims": {"time": 50}}})
    start = np.zeros((1, 1, 4), np.float32)
    expected, *_ = in_onnx_runtime(model, x=signal, h0=start, c0=start + 0.5)
    assert made["s"].play(signal, cuts=CUTS[3]) == pytest.approx(expected, abs=1e-5)
    made["b"].reset()
    blocks = [made["b"].call(block)[0] for block in np.split(signal, FRAMES // 50)]
    assert np.concatenate(blocks) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        nam_writer.a1,
        lambda seed: nam_writer.wavenet(seed=seed),
        lambda seed: nam_writer.lstm(9, 2, seed),
    ],
    ids=["a1", "a2", "lstm"],
)
def test_one_library_plays_every_capture_of_an_architecture(tmp_path, make):
    path, signal = nam.save(make(0), tmp_path), noise(FRAMES)
    player = players(tmp_path, {"p": {"nam": str(path), "weights": "runtime"}})["p"]
    for seed in (1, 2):
        model = make(seed)
        player.pack(model["weights"])
        silence = np.zeros(100 if model["architecture"] == "WaveNet" else 0)
        expected = naive.play(model, np.concatenate([silence, signal]))[len(silence) :]
        assert player.play(signal, cuts=CUTS[3]) == pytest.approx(expected, abs=1e-5)


def test_onnx_weights_at_run_time_come_in_the_manifest_s_order(tmp_path):
    text, _ = ONNX_STREAMS["torch_tcn"]
    keys = {"onnx": str(save(parse(text, **TENSORS), tmp_path)), "weights": "runtime"}
    made = players(tmp_path, {"s": keys | {"stream": "time"}, "f": keys | {"dims": {"time": 90}}})
    others, signal = {name: -each[::-1] for name, each in TENSORS.items()}, noise(1, 2, 90)
    (expected,) = in_onnx_runtime(parse(text, **others), x=signal)
    for player in made.values():
        assert [part.name for part in player.record.weights] == ["w1", "w2", "b"]
        player.pack(np.concatenate([others[part.name].ravel() for part in player.record.weights]))
    assert made["s"].play(signal) == pytest.approx(expected, abs=1e-5)
    assert made["f"].call(signal)[0] == pytest.approx(expected, abs=1e-5)


def test_a_knob_holds_for_the_frames_of_its_own_call(tmp_path):
    program = {
        "stream": "n",
        "inputs": {"x": {"shape": ["n"]}, "gain": {"shape": []}},
        "steps": {"g": {"op": "exp", "args": ["gain"]}, "y": {"op": "mul", "args": ["x", "g"]}},
        "outputs": ["y"],
    }
    player = players(tmp_path, {"p": program})["p"]
    player.reset()
    for gain in (0, 1, -2):
        assert player.call([1, 2, 3], gain)[0] == pytest.approx(np.exp(gain) * np.array([1, 2, 3]))


def test_state_takes_its_next_value_at_the_end_of_a_call(tmp_path):
    made = players(tmp_path, STATEFUL)
    for _ in range(2):
        for each in made.values():
            each.reset()
        assert [made["counter"].call()[0] for _ in range(3)] == [6, 7, 8]
        assert [made["smooth"].call([1] * 4)[0][0] for _ in range(3)] == pytest.approx(
            [1, 1.9, 2.71]
        )
        swapped = [[each[0] for each in made["swap"].call([x] * 3)] for x in (3, 4, 5)]
        assert swapped == [[0, -2], [-6, 1], [4, -2]]


def test_a_copy_of_the_state_is_a_snapshot(tmp_path):
    player, signal = players(tmp_path, {"p": STREAMS["conv_after_lstm"]})["p"], noise(90, 1, 1)
    player.play(signal)
    snapshot, (expected,) = player.memory["state"].copy(), player.call(signal)
    assert not np.array_equal(player.call(-signal)[0], expected)
    player.memory["state"][:], player.memory["scratch"][:] = snapshot, 0xFF
    assert np.array_equal(player.call(signal)[0], expected)


def without_bias(op, gates, **keys):
    program = recurrent(op, gates, 5, **keys)
    program["constants"] |= {"b": 0 * program["constants"]["b"], "r": program["constants"]["r"] / 2}
    return program


def test_silence_ends_in_zeros_and_never_passes_through_subnormal_numbers(tmp_path):
    """Those are what makes silence slow. A cell's tanh squares its state, so that must stay normal
    too."""
    cells = {
        "lstm": without_bias("lstm", 4),
        "gru": without_bias("gru", 3, linear_before_reset=True),
        "rnn": without_bias("rnn", 1),
    }
    made, tiny = (
        players(tmp_path, cells | {"smooth": STATEFUL["smooth"]}),
        np.finfo(np.float32).tiny,
    )
    for name, player in made.items():
        shape, least = ((1, 1, 2), tiny**0.5) if name in cells else ((4,), tiny * 2**20)
        player.reset()
        player.call(np.ones(shape))
        state = player.memory["state"].view(np.float32)
        assert state.any()
        for _ in range(1000):
            player.call(np.zeros(shape))
            assert (np.abs(state[state != 0]) > least).all()
        assert not state.any(), name
