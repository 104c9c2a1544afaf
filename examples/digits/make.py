"""Trains a reader of digits, quantises it, and writes digits.tflite into the current folder.

It needs numpy, and ai-edge-litert for TFLite's schema. The network is a convolution as large as a
digit, the maximum of each filter over all places, a dense layer and a softmax.
"""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.lib.stride_tricks import sliding_window_view

FONT = """
.###. ..#.. .###. ####. ...#. ##### .###. ##### .###. .###.
#...# .##.. #...# ....# ..##. #.... #.... ....# #...# #...#
#...# ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...#
#...# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .####
#...# ..#.. ..#.. ....# ##### ....# #...# .#... #...# ....#
#...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ....#
.###. .###. ##### ####. ...#. .###. .###. .#... .###. .###.
"""
GLYPHS = (np.array([list(word) for word in FONT.split()]) == "#").reshape(7, 10, 5).swapaxes(0, 1)
HEIGHT, WIDTH, FILTERS = 9, 7, 32
STEPS, BATCH = 1500, 64


def pictures(random, count):
    """Digits at any place, faded, with holes and specks, from 0 to 1; and which they are."""
    labels, x = random.integers(10, size=count), np.zeros((count, HEIGHT, WIDTH))
    for picture, label in zip(x, labels, strict=True):
        top, left = random.integers(3, size=2)
        picture[top : top + 7, left : left + 5] = GLYPHS[label]
    x *= random.uniform(0.5, 1, x.shape) * (random.random(x.shape) > 0.05)
    return np.maximum(x, random.uniform(0, 0.7, x.shape) * (random.random(x.shape) < 0.1)), labels


def forward(parameters, x):
    """The window that suits each filter best, its maximum, the logits, and their softmax."""
    filters, offsets, weights, bias = parameters
    windows = sliding_window_view(x, (7, 5), (1, 2)).reshape(len(x), -1, 35)
    matches = windows @ filters.T + offsets
    best = np.take_along_axis(windows, matches.argmax(1)[..., None], 1)
    features = np.maximum(matches.max(1), 0)
    logits = features @ weights.T + bias
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return best, features, logits, odds / odds.sum(1, keepdims=True)


def train(random):
    """Gradient descent on the cross-entropy, with fresh pictures at each step."""
    parameters = [random.normal(0, 0.2, (FILTERS, 35)), np.zeros(FILTERS)]
    parameters += [random.normal(0, 0.2, (10, FILTERS)), np.zeros(10)]
    for step in range(STEPS):
        x, labels = pictures(random, BATCH)
        best, features, _, probabilities = forward(parameters, x)
        outer = (probabilities - np.eye(10)[labels]) / BATCH
        inner = outer @ parameters[2] * (features > 0)
        of_filters = np.einsum("nf,nfk->fk", inner, best)
        gradients = of_filters, inner.sum(0), outer.T @ features, outer.sum(0)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter -= 0.5 * (1 - step / STEPS) * gradient
    return parameters


class Model:
    """A TFLite file in the making. A number q in it stands for (q - zero point) * scale."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.file = schema.ModelT(3, [], [self.graph], buffers=[schema.BufferT()])

    def tensor(self, name, shape, scale, zero_point=0, kind=schema.TensorType.INT8, buffer=0):
        scales = np.ravel(scale).tolist()
        rule = schema.QuantizationParametersT(scale=scales, zeroPoint=[zero_point] * len(scales))
        self.graph.tensors.append(schema.TensorT(shape, kind, buffer, name, rule))
        return len(self.graph.tensors) - 1

    def activation(self, name, shape, low, high):
        scale = (high - low) / 255
        return self.tensor(name, shape, scale, round(-128 - low / scale))

    def constant(self, name, values, scale, dtype):
        """`scale` has a number for each index of the first axis."""
        self.file.buffers.append(
            schema.BufferT(np.rint(values.T / scale).T.astype(dtype).tobytes())
        )
        kind, buffer = getattr(schema.TensorType, dtype.upper()), len(self.file.buffers) - 1
        return self.tensor(name, values.shape, scale, 0, kind, buffer)

    def layer(self, name, x, weights, bias):
        """The inputs of a product. Its bias has the scale of its sums."""
        scale = np.abs(weights).reshape(len(weights), -1).max(1) / 127
        of_sums = scale * self.graph.tensors[x].quantization.scale
        weights = self.constant(f"{name}_weights", weights, scale, "int8")
        return [x, weights, self.constant(f"{name}_bias", bias, of_sums, "int32")]

    def operator(self, name, inputs, output, table, **keys):
        code, index = getattr(schema.BuiltinOperator, name), len(self.file.operatorCodes)
        self.file.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
        options = getattr(schema.BuiltinOptions, table), getattr(schema, f"{table}T")(**keys)
        self.graph.operators.append(schema.OperatorT(index, inputs, [output], *options))


def quantized(parameters, x):
    """The file's bytes. The pictures `x` give each tensor its range."""
    (filters, offsets, weights, bias), model = parameters, Model()
    _, features, logits, _ = forward(parameters, x)
    picture = model.activation("picture", [1, HEIGHT, WIDTH, 1], 0, 1)
    matches = model.activation("matches", [1, 3, 3, FILTERS], 0, features.max())
    maxima = model.activation("maxima", [1, 1, 1, FILTERS], 0, features.max())
    scores = model.activation("scores", [1, 10], logits.min(), logits.max())
    probabilities = model.tensor("probabilities", [1, 10], 1 / 256, -128)

    window = {"padding": schema.Padding.VALID, "strideH": 1, "strideW": 1}
    relu = {"fusedActivationFunction": schema.ActivationFunctionType.RELU}
    inputs = model.layer("conv", picture, filters.reshape(-1, 7, 5, 1), offsets)
    model.operator("CONV_2D", inputs, matches, "Conv2DOptions", **window, **relu)
    window |= {"filterHeight": 3, "filterWidth": 3}
    model.operator("MAX_POOL_2D", [matches], maxima, "Pool2DOptions", **window)
    inputs = model.layer("dense", maxima, weights, bias)
    model.operator("FULLY_CONNECTED", inputs, scores, "FullyConnectedOptions")
    model.operator("SOFTMAX", [scores], probabilities, "SoftmaxOptions", beta=1.0)

    model.graph.inputs, model.graph.outputs = [picture], [probabilities]
    builder = flatbuffers.Builder()
    builder.Finish(model.file.Pack(builder), b"TFL3")
    return builder.Output()


if __name__ == "__main__":
    random = np.random.default_rng(0)
    parameters = train(random)
    x, labels = pictures(random, 2000)
    right = forward(parameters, x)[-1].argmax(1) == labels
    print(f"{right.mean():.1%} right before quantisation, of {len(x)} fresh pictures")
    Path("digits.tflite").write_bytes(quantized(parameters, x))
