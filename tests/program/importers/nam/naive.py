"""Plays a model one sample at a time with plain numbers, as a plugin would, from empty delay
lines. It shares nothing with the importer or the oracle."""

import math

from benchmarks.nam_writer import gating_of, head_of, of_layer


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def activate(spec, values):
    spec = {"type": spec} if isinstance(spec, str) else spec
    slopes = spec.get("negative_slopes", [spec.get("negative_slope", 0.01)]) * len(values)
    low, high = spec.get("min_val", -1), spec.get("max_val", 1)

    def one(x, slope):
        match spec["type"].lower():
            case "tanh" | "fasttanh":
                return math.tanh(x)
            case "hardtanh":
                return min(max(x, -1), 1)
            case "leakyhardtanh" if x < low:
                return low + (x - low) * spec.get("min_slope", 0.01)
            case "leakyhardtanh" if x > high:
                return high + (x - high) * spec.get("max_slope", 0.01)
            case "leakyhardtanh":
                return x
            case "relu":
                return max(x, 0)
            case "leakyrelu" | "prelu":
                return x if x > 0 else slope * x
            case "sigmoid":
                return sigmoid(x)
            case "silu":
                return x * sigmoid(x)
            case "hardswish":
                return 0 if x < -3 else x if x > 3 else x * (x + 3) / 6
            case "softsign":
                return x / (1 + abs(x))

    return list(map(one, values, slopes))


def add(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


def play(model, signal):
    step, memory = wavenet_step if model["architecture"] == "WaveNet" else lstm_step, {}
    return [step(model, memory, float(sample)) for sample in signal]


def wavenet_step(model, memory, sample):
    weights, numbers = iter(model["weights"]), iter(range(10_000))

    def conv(x, filters, taps=1, bias=True, dilation=1, groups=1):
        past = memory.setdefault(next(numbers), [[0] * len(x)] * (taps * dilation))
        past.append(x)
        width, y = len(x) // groups, [0] * filters
        for row in range(filters):
            first = row // (filters // groups) * width
            for channel in range(first, first + width):
                for age in reversed(range(taps)):
                    y[row] += next(weights) * past[-1 - age * dilation][channel]
        return [each + next(weights) for each in y] if bias else y

    x, head = [sample], None
    for array in model["config"]["layers"]:
        inner = array.get("bottleneck", array["channels"])
        x = conv(x, array["channels"], bias=False)
        for index, dilation in enumerate(array["dilations"]):
            mode = gating_of(array, index)
            width = inner if mode == "none" else 2 * inner
            taps = of_layer(array.get("kernel_sizes") or array["kernel_size"], index)
            mixed = conv(x, width, taps, True, dilation, array.get("groups_input", 1))
            mixed = add(mixed, conv([sample], width, bias=False))
            z = activate(of_layer(array["activation"], index), mixed[:inner])
            if mode != "none":
                second = of_layer(array.get("secondary_activation", "Sigmoid"), index)
                for row, gate in enumerate(activate(second, mixed[inner:])):
                    z[row] = gate * z[row] + (mode == "blended") * (1 - gate) * mixed[row]
            if (keys := array.get("layer1x1", {"active": True, "groups": 1}))["active"]:
                x = add(x, conv(z, len(x), groups=keys["groups"]))
            if (keys := array.get("head1x1", {"active": False}))["active"]:
                z = conv(z, keys["out_channels"], groups=keys["groups"])
            head = add(head, z) if head else z
        head = conv(head, *head_of(array))
    y = [each * model["weights"][-1] for each in head]
    if final := model["config"]["head"]:
        for count, taps in enumerate(final["kernel_sizes"], 1):
            width = 1 if count == len(final["kernel_sizes"]) else final["channels"]
            y = conv(activate(final["activation"], y), width, taps)
    assert len(list(weights)) == 1
    return y[0]


def lstm_step(model, memory, sample):
    weights, size, x = iter(model["weights"]), model["config"]["hidden_size"], [sample]

    def take(count):
        return [next(weights) for _ in range(count)]

    def dot(a, b):
        return sum(p * q for p, q in zip(a, b, strict=True))

    for layer in range(model["config"]["num_layers"]):
        rows, bias = [take(len(x) + size) for _ in range(4 * size)], take(4 * size)
        h, c = memory.setdefault(layer, (take(size), take(size)))
        gates = add([dot(row, x + h) for row in rows], bias)
        for unit in range(size):
            i, f, g, o = gates[unit::size]
            c[unit] = sigmoid(f) * c[unit] + sigmoid(i) * math.tanh(g)
            h[unit] = sigmoid(o) * math.tanh(c[unit])
        x = h
    return dot(take(size), x) + next(weights)
