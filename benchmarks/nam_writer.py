"""Makes .nam files with seeded weights, scaled so that all signals stay of order 1."""

import numpy as np

FILMS = [
    f"{place}_film"
    for place in (
        *("conv_pre", "conv_post", "input_mixin_pre", "input_mixin_post"),
        *("activation_pre", "activation_post", "layer1x1_post", "head1x1_post"),
    )
]


def a1_array(channels=4, dilations=(1, 2, 4), **keys):
    """A layer array with the keys of version 0.5."""
    return {
        "input_size": 1,
        "condition_size": 1,
        "channels": channels,
        "kernel_size": 3,
        "dilations": list(dilations),
        "activation": "Tanh",
        "gated": False,
        "head_size": 1,
        "head_bias": True,
        **keys,
    }


def a2_array(channels=3, dilations=(1, 3, 7), **keys):
    """A layer array with the keys of version 0.7."""
    count = len(dilations)
    return {
        "input_size": 1,
        "condition_size": 1,
        "channels": channels,
        "bottleneck": channels,
        "kernel_sizes": [(3, 2, 4)[index % 3] for index in range(count)],
        "dilations": list(dilations),
        "activation": [{"type": "LeakyReLU", "negative_slope": 0.01} for _ in dilations],
        "gating_mode": ["none"] * count,
        "secondary_activation": [None] * count,
        "head": {"out_channels": 1, "kernel_size": 4, "bias": True},
        "layer1x1": {"active": True, "groups": 1},
        "head1x1": {"active": False, "out_channels": 1, "groups": 1},
        "groups_input": 1,
        "groups_input_mixin": 1,
        "slimmable": None,
        **{key: {"active": False, "shift": True, "groups": 1} for key in FILMS},
        **keys,
    }


def wavenet(*arrays, head=None, head_scale=0.5, seed=0):
    """Of one `a2_array` if none is given."""
    arrays, random, weights = list(arrays or [a2_array()]), np.random.default_rng(seed), []

    def conv(taken, made, taps=1, bias=True, gain=1):
        weights.extend(random.normal(0, gain / np.sqrt(taken * taps), made * taken * taps))
        weights.extend(random.normal(0, 0.2, made if bias else 0))

    for array in arrays:
        channels, count = array["channels"], len(array["dilations"])
        inner = skip = array.get("bottleneck", channels)
        to_next = array.get("layer1x1", {"active": True, "groups": 1})
        to_head = array.get("head1x1", {"active": False})
        conv(array["input_size"], channels, bias=False)
        for index in range(count):
            width = inner if gating_of(array, index) == "none" else 2 * inner
            taps = of_layer(array.get("kernel_sizes") or array["kernel_size"], index)
            conv(channels // array.get("groups_input", 1), width, taps)
            conv(1, width, bias=False, gain=0.5)
            if to_next["active"]:
                conv(inner // to_next["groups"], channels, gain=1 / np.sqrt(count))
            if to_head["active"]:
                conv(inner // to_head["groups"], skip := to_head["out_channels"])
        width, taps, bias = head_of(array)
        conv(skip, width, taps, bias, gain=1 / np.sqrt(count))
    for left, taps in reversed(list(enumerate(reversed(head["kernel_sizes"] if head else [])))):
        conv(width, width := head["channels"] if left else head["out_channels"], taps)
    config = {"layers": arrays, "head": head, "head_scale": head_scale}
    version = "0.5.4" if all("gated" in each for each in arrays) else "0.7.0"
    return _model(version, "WaveNet", config, [*weights, head_scale])


def a1(seed=0):
    """Two arrays, like the trainer's standard model."""
    first = a1_array(4, head_size=2, head_bias=False)
    return wavenet(first, a1_array(2, input_size=4), seed=seed)


def lstm(hidden_size=3, num_layers=1, seed=0):
    random, weights = np.random.default_rng(seed), []
    for index in range(num_layers):
        width = (hidden_size if index else 1) + hidden_size
        weights.extend(random.normal(0, 1 / np.sqrt(width), 4 * hidden_size * width))
        weights.extend(random.normal(0, 0.3, 6 * hidden_size))
    weights.extend(random.normal(0, 1, hidden_size + 1))
    config = {"input_size": 1, "hidden_size": hidden_size, "num_layers": num_layers}
    return _model("0.5.4", "LSTM", config, weights)


def container(*models):
    submodels = [
        {"max_value": (index + 1) / len(models), "model": model}
        for index, model in enumerate(models)
    ]
    return _model("0.7.0", "SlimmableContainer", {"submodels": submodels}, [])


def _model(version, architecture, config, weights):
    return {
        "version": version,
        "metadata": {"name": "made up", "loudness": -18.0},
        "architecture": architecture,
        "config": config,
        "weights": np.array(weights, np.float32).tolist(),
        "sample_rate": 48000,
    }


def of_layer(value, index):
    return value[index] if isinstance(value, list) else value


def gating_of(array, index):
    return of_layer(array.get("gating_mode", "gated" if array.get("gated") else "none"), index)


def head_of(array):
    """Its channels, its taps, and whether it has a bias."""
    if head := array.get("head"):
        return head["out_channels"], head["kernel_size"], head["bias"]
    return array["head_size"], 1, array["head_bias"]
