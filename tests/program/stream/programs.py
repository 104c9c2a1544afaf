"""Streams written as steps: one for each way in which a step may treat time."""

import numpy as np


def weights(*shape, dtype="float32"):
    terms = np.prod(shape[1:]) if len(shape) > 1 else 8
    return np.random.default_rng(shape).normal(0, terms**-0.5, shape).astype(dtype)


def stream(inputs, *steps, outputs=None, dtype="f32", keys=(), **constants):
    """Each step is a name, an op, its args and perhaps its keys. The last is the output."""
    shapes = inputs if isinstance(inputs, dict) else {"x": inputs}
    return {
        "stream": "time",
        "inputs": {name: {"dtype": dtype, "shape": shape} for name, shape in shapes.items()},
        "constants": constants,
        "steps": {name: dict(*more, op=op, args=args) for name, op, args, *more in steps},
        "outputs": outputs or [steps[-1][0]],
        **dict(keys),
    }


def recurrent(op, gates, size, inputs=2, batch=1, more=(), **keys):
    constants = {"w": weights(gates * size, inputs), "r": weights(gates * size, size)[::-1]}
    constants |= {"b": weights(2 * gates * size), "h": weights(batch, size), **dict(more)}
    return stream(["time", batch, inputs], ("y", op, ["x", *constants], keys), **constants)


def causal(dilation, taps=3):
    return {"pads": [(taps - 1) * dilation, 0], "dilations": [dilation]}


CONVOLUTIONS = {
    "fir": stream([1, 1, "time"], ("y", "conv", ["x", "w"], causal(1, 20)), w=weights(1, 1, 20)),
    "padded": stream(
        [1, 2, "time"],
        ("a", "conv", ["x", "w1", "b1"], causal(2)),
        ("h", "tanh", ["a"]),
        ("c", "conv", ["h", "w2", "b1"], causal(37)),
        ("y", "add", ["c", "h"]),
        w1=weights(7, 2, 3),
        w2=weights(7, 7, 3),
        b1=weights(7),
    ),
    "unpadded": stream(
        [1, 2, "time"],
        ("a", "conv", ["x", "w1", "b1"]),
        ("h", "sigmoid", ["a"]),
        ("c", "conv", ["h", "w2"], {"dilations": [9]}),
        ("centre", "slice", ["h"], {"starts": [9], "ends": [-9], "axes": [2]}),
        ("y", "mul", ["c", "centre"]),
        w1=weights(13, 2, 4),
        w2=weights(13, 13, 3),
        b1=weights(13),
    ),
    "chomped": stream(
        [2, 3, "time"],
        ("h", "exp", ["x"]),
        ("c", "conv", ["h", "w", "b"], {"pads": [4, 4], "dilations": [2]}),
        ("y", "slice", ["c"], {"ends": [-4], "axes": [2]}),
        w=weights(4, 3, 3),
        b=weights(4),
    ),
    "grouped": stream(
        [1, 6, "time"],
        ("d", "conv", ["x", "w1"], causal(3) | {"group": 6}),
        ("y", "conv", ["d", "w2"], causal(1, 2) | {"group": 2}),
        w1=weights(6, 1, 3),
        w2=weights(4, 3, 2),
    ),
    "spectrogram": stream(
        [1, 2, "time", 5],
        ("a", "conv", ["x", "w1", "b"], {"pads": [1, 1, 0, 1]}),
        ("h", "relu", ["a"]),
        ("y", "conv", ["h", "w2"], {"dilations": [3, 1], "strides": [1, 2]}),
        w1=weights(3, 2, 2, 3),
        w2=weights(2, 3, 2, 2),
        b=weights(3),
    ),
    "pools": stream(
        [1, 3, "time"],
        ("peak", "max_pool", ["x"], {"kernel_shape": [5], "pads": [4, 0]}),
        ("y", "average_pool", ["peak"], {"kernel_shape": [3]}),
        outputs=["y", "peak"],
    ),
    "delay": stream(
        ["time", 2],
        ("early", "pad", ["x", 0.5], {"pads": [70, 0, -70, 0]}),
        ("y", "sub", ["x", "early"]),
    ),
    "shifted": stream(
        [1, 2, "time"],
        ("h", "sigmoid", ["x"]),
        ("early", "slice", ["h"], {"ends": [-2], "axes": [2]}),
        ("c", "conv", ["early", "w", "b"], {"dilations": [20]}),
        ("y", "pad", ["c", 3], {"pads": [0, 0, 42, 0, 0, 0]}),
        w=weights(3, 2, 3),
        b=weights(3),
    ),
    "joined_with_zeros": stream(
        [1, 2, "time"],
        ("h", "exp", ["x"]),
        ("longer", "concat", ["zeros", "h"], {"axis": -1}),
        ("y", "conv", ["longer", "w"]),
        zeros=np.zeros((1, 2, 2), np.float32),
        w=weights(2, 2, 3),
    ),
    "difference": stream(
        ["time"],
        ("later", "slice", ["x"], {"starts": [1]}),
        ("old", "slice", ["x"], {"ends": [-1]}),
        ("y", "sub", ["later", "old"]),
    ),
    "doubles": stream(
        [1, 2, "time"],
        ("y", "conv", ["x", "w"], causal(5)),
        dtype="f64",
        w=weights(5, 2, 3, dtype="float64"),
    ),
}

RECURRENCES = {
    "lstm": recurrent("lstm", 4, 3, more={"c": weights(1, 3) + 1}),
    "wide_lstm": recurrent("lstm", 4, 37, inputs=9, cells=True),
    "peepholes": recurrent("lstm", 4, 5, batch=2, more={"c": weights(5), "p": weights(15)}),
    "gru": recurrent("gru", 3, 20, linear_before_reset=True),
    "gru_reset_first": recurrent("gru", 3, 19),
    "rnn": recurrent("rnn", 1, 1),
    "conv_after_lstm": stream(
        ["time", 1, 1],
        ("h", "lstm", ["x", "w", "r", "b"]),
        ("planar", "transpose", ["h"], {"axes": [1, 2, 0]}),
        ("padded", "conv", ["planar", "v"], causal(4)),
        ("y", "conv", ["padded", "v"], {"dilations": [11]}),
        w=weights(16, 1),
        r=weights(16, 4),
        b=weights(32),
        v=weights(4, 4, 3),
    ),
    "of_a_knob": stream(
        {"x": ["time", 1, 3], "knob": [2]},
        ("each", "broadcast_to", ["knob"], {"shape": ["time", 1, 2]}),
        ("h", "rnn", ["each", "w", "r"]),
        ("y", "mul", ["x", "h"]),
        w=weights(3, 2),
        r=weights(3, 3),
    ),
    "across_a_frame": stream(
        [3, "time", 2], ("y", "gru", ["x", "w", "r"]), w=weights(6, 2), r=weights(6, 2)[::-1]
    ),
}

WITHIN_A_FRAME = {
    "stacked": stream(
        {"x": ["time"], "knob": [1]},
        ("angle", "atan2", ["x", "knob"]),
        ("rows", "stack", [1, 0, "x", "knob", "angle"], {"axis": -1}),
        ("y", "stack", ["rows", 2]),
    ),
    "dense": stream(
        ["time", 5],
        ("p", "matmul", ["x", "w"]),
        ("half", "mul", ["p", 0.5]),
        ("s", "add", ["half", "b"]),
        ("n", "layer_norm", ["s"]),
        ("y", "softmax", ["n"]),
        ("label", "argmax", ["n"], {"axis": 1}),
        outputs=["y", "label", "x"],
        w=weights(5, 11),
        b=weights(11),
    ),
    "layout": stream(
        ["time", 24],
        ("taken", "take", ["x"], {"axis": 1, "indices": [*(n * n % 23 for n in range(40))]}),
        ("grid", "reshape", ["taken"], {"shape": ["time", 4, -1]}),
        ("turned", "transpose", ["grid"], {"axes": [2, 0, 1]}),
        ("joined", "concat", ["turned", "turned"], {"axis": 2}),
        ("twice", "tile", ["joined"], {"repeats": [1, 1, 2]}),
        ("y", "reduce", ["twice"], {"fn": "max", "axes": [0]}),
        outputs=["y", "turned"],
    ),
    "mixed_types": stream(
        ["time", 3],
        ("wide", "cast", ["x"], {"dtype": "f64"}),
        ("is_high", "greater", ["wide", 0.5]),
        ("y", "where", ["is_high", "x", 2]),
        outputs=["y", "is_high", "wide"],
    ),
    "knobs": stream(
        {"x": [1, 1, "time"], "knobs": [1, 2]},
        ("gains", "matmul", ["knobs", "m"]),
        ("column", "reshape", ["gains"], {"shape": [1, 3, 1]}),
        ("each", "broadcast_to", ["column"], {"shape": [1, 3, "time"]}),
        ("both", "concat", ["x", "each"], {"axis": 1}),
        ("y", "conv", ["both", "w"], causal(2)),
        m=weights(2, 3),
        w=weights(2, 4, 3),
    ),
    "knob_before_a_window": stream(
        {"x": [1, 2, "time"], "offset": [2, 1]},
        ("moved", "add", ["x", "offset"]),
        ("y", "conv", ["moved", "w"], {"dilations": [6]}),
        w=weights(2, 2, 3),
    ),
}

STREAMS = CONVOLUTIONS | RECURRENCES | WITHIN_A_FRAME


def with_state(inputs, state, *steps, outputs=None, **constants):
    program = stream(inputs, *steps, outputs=outputs, **constants) | {"state": state}
    return {key: value for key, value in program.items() if key != "stream" and value}


STATEFUL = {
    "smooth": with_state(
        [4],
        {"h": {"shape": [4], "next": "y", "initial": 0}},
        ("kept", "mul", ["h", 0.9]),
        ("y", "add", ["kept", "x"]),
    ),
    "shift": with_state(
        [2],
        {"line": {"shape": [10], "next": "moved", "initial": "start"}},
        ("newer", "slice", ["line"], {"starts": [2]}),
        ("moved", "concat", ["newer", "x"]),
        ("y", "matmul", ["line", "w"]),
        start=weights(10),
        w=weights(10, 3),
    ),
    "swap": with_state(
        [3],
        {
            "a": {"shape": [3], "next": "b", "initial": 1},
            "b": {"shape": [3], "next": "a", "initial": -2},
            "previous": {"shape": [3], "next": "x"},
        },
        ("y", "mul", ["a", "previous"]),
        outputs=["y", "b"],
    ),
    "counter": with_state(
        {}, {"n": {"dtype": "i32", "shape": [], "next": "y", "initial": 5}}, ("y", "add", ["n", 1])
    ),
}


def at_run_time(programs):
    """Those that have weights, now loaded at run time."""
    return {name: p | {"weights": "runtime"} for name, p in programs.items() if p.get("constants")}
