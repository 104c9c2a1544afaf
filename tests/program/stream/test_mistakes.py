"""What cannot stream, or cannot be state, is refused with the name of its step or node."""

import numpy as np
import pytest

from orchestrator.recipe.load import load_recipes
from orchestrator.source.problems import SourceError
from tests.program.importers.onnx import making as onnx
from tests.program.stream.programs import STATEFUL, STREAMS, recurrent, stream, weights
from tests.program.stream.test_results import lstm_with_ports
from tests.support import write_programs


def refusal(folder, program, **others):
    with pytest.raises(SourceError) as caught:
        load_recipes([write_programs(folder, {"p": program, **others})])
    (problem,) = caught.value.problems
    return f"{problem.key}: {problem.message}"


def one_step(op, *args, **keys):
    return stream([1, 2, "time"], ("y", op, ["x", *args], keys), w=weights(2, 2, 3))


def smooth(**state):
    return STATEFUL["smooth"] | {"state": {"h": {"shape": [4], "next": "y"} | state}}


LOOKS_AHEAD = stream(
    [1, 2, "time"],
    ("centred", "conv", ["x", "w"], {"auto_pad": "same"}),
    ("y", "add", ["centred", "x"]),
    w=weights(2, 2, 3),
)
PADS_WITH_A_KNOB = stream({"x": ["time"], "k": []}, ("y", "pad", ["x", "k"], {"pads": [1, -1]}))
DIVIDES_BY_A_KNOB = stream(
    {"x": [1, 2, "time"], "k": []},
    ("q", "div", ["x", "k"]),
    ("y", "conv", ["q", "w"]),
    w=weights(2, 2, 3),
)
LATE_RECURRENCE = stream(
    ["time", 1, 2],
    ("later", "slice", ["x"], {"starts": [1]}),
    ("h", "rnn", ["later", "w", "w"]),
    ("y", "pad", ["h"], {"pads": [1, 0, 0, 0, 0, 0]}),
    w=weights(2, 2),
)
STEPS = [
    (one_step("conv", "w", pads=[1, 1]), "steps.y", "step 'y' (conv) looks ahead"),
    (LOOKS_AHEAD, "steps.centred", "step 'centred' (conv) looks ahead"),
    (one_step("pad", pads=[0, 0, -1, 0, 0, 1]), "steps.y", "looks ahead"),
    (one_step("conv", "w", strides=[2]), "steps.y", "changes the rate, with a stride of 2"),
    (one_step("slice", steps=[1, 1, 2]), "steps.y", "changes the rate"),
    (one_step("slice", steps=[1, 1, -1]), "steps.y", "reverses time"),
    (one_step("slice", ends=[1, 2, 64]), "steps.y", "takes a fixed part of the signal"),
    (one_step("slice", ends=[1, 2, 100_000]), "steps.y", "takes a fixed part of the signal"),
    (one_step("slice", starts=[0, 0, -100_000]), "steps.y", "takes a fixed part of the signal"),
    (DIVIDES_BY_A_KNOB, "steps.q", "gives NaN or infinity in a reset"),
    (PADS_WITH_A_KNOB, "steps.y", "pads with an input"),
    (LATE_RECURRENCE, "steps.h", "starts later than the outputs do"),
    (
        stream(["time", 4096], ("y", "relu", ["x"])),
        "inputs.x.shape",
        "8190 bytes in a frame, but f32[time, 4096] has more",
    ),
    (one_step("conv", "w", pads=[5, 0]), "steps.y", "gives 3 frames more than the input has"),
    (one_step("conv", "w", dilations=[20000]), "steps.y", "reaches back more than 32768 frames"),
    (one_step("pad", pads=[0, 0, 2, 0, 0, -2], mode="reflect"), "steps.y", "pads in reflect mode"),
    (one_step("average_pool", kernel_shape=[3], pads=[2, 0]), "steps.y", "averages fewer frames"),
    (one_step("softmax"), "steps.y", "does not treat each frame by itself"),
    (one_step("reduce", fn="mean", axes=[2]), "steps.y", "does not treat each frame by itself"),
    (
        one_step("conv_transpose", "w", strides=[2]),
        "steps.y",
        "does not treat each frame by itself",
    ),
    (one_step("concat", "x", axis=2), "steps.y", "does not treat each frame by itself"),
    (one_step("reshape", shape=[-1]), "steps.y", "joins time with another axis"),
    (one_step("add", "w"), "steps.y", "in add of x [1, 2, time] and w [2, 2, 3]"),
    (recurrent("rnn", 1, 2, reverse=True), "steps.y", "runs backwards"),
    (
        one_step("relu") | {"outputs": ["y", "w"]},
        "stream",
        "'w' gives an output that has no time axis",
    ),
    (
        one_step("relu") | {"inputs": {"x": {"shape": [3]}}},
        "stream",
        "an input with time in its shape",
    ),
    (one_step("relu") | {"stream": True}, "stream", "expected the name of the time dimension"),
    (
        stream(["time", "time"], ("y", "relu", ["x"])),
        "inputs.x.shape",
        "expected time once at most",
    ),
    (STREAMS["difference"] | {"weights": "runtime"}, "weights", "has no float constants"),
    (STREAMS["fir"] | {"weights": "later"}, "weights", "baked"),
    (STREAMS["fir"] | {"submodel": 0}, "submodel", "only beside a model"),
    (smooth(next="kep"), "state.h.next", "the name of its value for the next call"),
    (smooth(shape=[1]), "state.h.next", "expected a value of f32[1], as h is, but y is f32[4]"),
    (smooth(initial="y"), "state.h.initial", "a number or the name of a constant"),
    (smooth(initial=1e60), "state.h.initial", "a number that f32 can hold"),
    (
        smooth(initial="c") | {"constants": {"c": weights(3)}},
        "state.h.initial",
        "broadcasts to f32[4]",
    ),
    (
        stream(
            ["time", 4],
            ("y", "add", ["x", "h"]),
            keys={"state": {"h": {"shape": [4], "next": "h"}}},
        ),
        "state",
        "a stream's state to be that of an LSTM, GRU or RNN, but 'h' is not",
    ),
]


@pytest.mark.parametrize(("program", "key", "words"), STEPS, ids=[each[2] for each in STEPS])
def test_steps(tmp_path, program, key, words):
    message = refusal(tmp_path, program)
    assert message.startswith(f"programs.p.{key}: ")
    assert words in message


def test_a_model_s_node_is_named(tmp_path):
    text = """(float[1, 2, time] x) => (float[1, 2, time] y) {
        [centred] h = Conv<pads = [1, 1]>(x, w)
        y = Relu(h)
    }"""
    path = str(onnx.save(onnx.parse(text, w=weights(2, 2, 3)), tmp_path))
    assert "node 'centred' (Conv) looks ahead" in refusal(
        tmp_path, {"onnx": path, "stream": "time"}
    )
    assert "got 'tim'" in refusal(tmp_path, {"onnx": path, "stream": "tim"})
    both = {"onnx": path, "stream": "time", "dims": {"time": 8}}
    assert "either as the stream or in dims" in refusal(tmp_path, both)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"outputs": ["y"]}, "takes its first state from an input"),
        ({"state": {"h0": {"next": "cn"}, "c0": {"next": "hn"}}}, "but 'h0' is not"),
        (
            {"state": {"h0": {"next": "hn"}}, "constants": {"c0": np.zeros((1, 1, 4))}},
            "gives only its last frame",
        ),
        ({"state": {"h0": {"next": "y"}}}, "but y is f32[time, 1, 1, 4]"),
        ({"state": {"h": {"next": "hn"}}}, "expected an input of the model, got 'h'"),
        ({"state": {"h0": {}}}, "expected the name of its value for the next call"),
    ],
)
def test_a_model_s_state(tmp_path, keys, words):
    path = str(onnx.save(lstm_with_ports(), tmp_path))
    assert words in refusal(tmp_path, {"onnx": path, "stream": "time", **keys})


def test_reset_and_pack_are_names_only_where_they_exist(tmp_path):
    plain = stream([4], ("y", "relu", ["x"]))
    del plain["stream"]
    assert "demo_p_reset also names" in refusal(tmp_path, smooth(), p_reset=plain)
    assert load_recipes([write_programs(tmp_path, {"p": plain, "p_reset": plain, "p_pack": plain})])


def test_a_class_cannot_be_named_like_its_members_for_state(tmp_path):
    assert "it has a member Reset" in refusal(tmp_path, smooth() | {"cpp_class": "dsp::Reset"})


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("[cut] y = Slice(x, start, far)", "node 'cut' (Slice) takes a fixed part of the signal"),
        ("[cut] y = Slice(x, start, near)", "node 'cut' (Slice) depends on the signal's length"),
        (
            "n = Shape(x) f = Cast<to = 1>(n) [scale] y = Div(x, f)",
            "node 'scale' (Div) depends on the signal's length",
        ),
    ],
)
def test_a_model_that_knows_the_signal_s_length(tmp_path, nodes, words):
    bounds = {"start": np.array([0]), "near": np.array([130_000]), "far": np.array([500_000])}
    model = onnx.parse(f"(float[time] x) => (float[n] y) {{ {nodes} }}", **bounds)
    assert words in refusal(tmp_path, {"onnx": str(onnx.save(model, tmp_path)), "stream": "time"})


def test_a_model_may_have_large_frames(tmp_path):
    model = onnx.parse("(float[time, 9000] x) => (float[time, 9000] y) { y = Relu(x) }")
    program = {"onnx": str(onnx.save(model, tmp_path)), "stream": "time"}
    (recipe,) = load_recipes([write_programs(tmp_path, {"p": program})])
    assert recipe.programs[0].arguments[0].written_type == "f32[frames, 9000]"
