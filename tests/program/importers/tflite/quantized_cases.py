"""Models that use every quantised operator. Each function writes one, and yields its outputs."""

from itertools import product

import numpy as np

from tests.program.importers.tflite.cases import window
from tests.program.importers.tflite.making import options
from tests.program.importers.tflite.micro import QuantizedWriter, scaled

CASES = {}
NOT_IN_MICRO = ("beyond_micro",)
"""LiteRT has these operators, and TFLite Micro has not. Its SPACE_TO_BATCH_ND pads with whatever
its arena held."""
ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
PROBABILITIES = scaled(1 / 256, -128)


def case(function):
    CASES[function.__name__] = function
    return function


def written(name, seed=0):
    w = QuantizedWriter(seed)
    return w.shaped(*CASES[name](w))


def layer(w, kind, x, shape, axis, keys, has_bias=True):
    weights = w.weights(*shape, axis=axis)
    count = shape[3 if kind == "DEPTHWISE_CONV_2D" else 0]
    bias = w.bias(x, weights, count) if has_bias else None
    reach = 1.5 * np.sqrt(np.prod(shape) / count)
    return w.result(kind, x, weights, bias, fields=w.spanning(reach), options=keys)


@case
def convolutions(w):
    x = w.activations(2, 7, 6, 4)
    for padding, taps, strides, gaps, activation, axis in [
        ("SAME", (3, 3), (2, 2), (1, 1), "RELU", 0),
        ("SAME", (2, 4), (1, 1), (1, 1), "RELU6", 0),
        ("SAME", (1, 1), (2, 2), (1, 1), "NONE", None),
        ("SAME", (3, 2), (1, 1), (2, 3), "RELU_N1_TO_1", 0),
        ("VALID", (2, 3), (3, 2), (1, 1), "NONE", 0),
    ]:
        dilations = {"dilationHFactor": gaps[0], "dilationWFactor": gaps[1]}
        keys = window("Conv2D", padding, strides, activation, **dilations)
        yield layer(w, "CONV_2D", x, (5, *taps, 4), axis, keys)
    yield layer(w, "CONV_2D", x, (6, 3, 3, 2), 0, window("Conv2D", "SAME", (1, 2)))


@case
def depthwise_convolutions(w):
    for channels, multiplier, padding, taps, strides, gap, axis in [
        (19, 1, "SAME", (3, 3), (1, 1), 1, 3),
        (8, 1, "SAME", (3, 3), (2, 2), 1, None),
        (3, 2, "VALID", (2, 3), (1, 1), 2, 3),
        (1, 8, "SAME", (5, 4), (2, 2), 1, 3),
    ]:
        more = {"depthMultiplier": multiplier, "dilationHFactor": gap, "dilationWFactor": gap}
        keys = window("DepthwiseConv2D", padding, strides, "RELU6" if gap > 1 else "NONE", **more)
        x, shape = w.activations(1, 7, 6, channels), (1, *taps, channels * multiplier)
        yield layer(w, "DEPTHWISE_CONV_2D", x, shape, axis, keys)


@case
def transposed_convolutions(w):
    x = w.activations(1, 3, 4, 3)
    for padding, taps, strides, sizes, axis in [
        ("SAME", (3, 3), (2, 2), (6, 8), 0),
        ("SAME", (4, 5), (2, 3), (5, 11), None),
        ("VALID", (2, 3), (3, 1), (9, 6), 0),
    ]:
        weights, keys = w.weights(5, *taps, 3, axis=axis), window("TransposeConv", padding, strides)
        inputs = ([1, *sizes, 5], weights, x, w.bias(x, weights, 5))
        yield w.result("TRANSPOSE_CONV", *inputs, fields=w.spanning(), options=keys)


@case
def products(w):
    x = w.activations(2, 3, 37)
    for activation, axis, keeps in zip(ACTIVATIONS, (None, 0, None, 0), (0, 0, 1, 1), strict=True):
        keys = options("FullyConnected", fusedActivationFunction=activation, keepNumDims=keeps)
        yield layer(w, "FULLY_CONNECTED", x, (11, 37), axis, keys, has_bias=not keeps or axis == 0)
    lopsided = w.stored(w.bytes(3, 37), scaled(0.004, -21))
    inputs, keys = (x, lopsided, w.bias(x, lopsided, 3)), options("FullyConnected")
    yield w.result("FULLY_CONNECTED", *inputs, fields=w.spanning(9), options=keys)
    for shape, adjoint in (((37, 5), False), ((2, 4, 37), True)):
        keys, other = options("BatchMatMul", adjY=adjoint), w.activations(*shape)
        yield w.result("BATCH_MATMUL", x, other, fields=w.spanning(80), options=keys)


@case
def every_pair(w):
    """The first call has each byte beside each other."""
    a, b = w.activations(256, 1), w.activations(1, 256, reach=w.draw.uniform(1, 8))
    for kind, table, reach in (("ADD", "Add", 8), ("SUB", "Sub", 8), ("MUL", "Mul", 12)):
        yield w.result(kind, a, b, fields=w.spanning(reach), options=options(table))
    yield w.result("SQUARED_DIFFERENCE", a, b, fields=w.spanning(50))
    yield w.result("PRELU", w.result("BROADCAST_TO", a, [256, 256]), b, fields=w.spanning(8))


@case
def ties(w):
    """Ratios of scales that are 3/2 or 3/4 in float32 and only nearly so in float64. Many results
    are then at a half, or just beside it, so they show in which type a ratio was computed."""
    x = w.activations(256, 1)
    (scale,) = w.scale(x)

    def over(real):
        return scaled(real / 1.5, 3)

    yield from (w.result(kind, x, fields=over(scale)) for kind in ("RELU", "QUANTIZE"))
    for kind in ("SUM", "MEAN"):
        yield w.result(kind, x, [1], fields=over(scale), options=options("Reducer"))
    for alpha in (0.3, 1):
        keys = options("LeakyRelu", alpha=alpha)
        yield w.result("LEAKY_RELU", x, fields=over(scale * alpha), options=keys)
    yield w.result("QUANTIZE", w.op("DEQUANTIZE", x), fields=scaled(2 * scale))
    sixth = w.input(256, **scaled(6 / (w.draw.integers(20, 120) + 0.5)))
    keys = options("Add", fusedActivationFunction="RELU6")
    yield from (w.result("RELU6", sixth), w.result("ADD", sixth, sixth, options=keys))
    # HARD_SWISH rounds its ratios to 16 bits.
    edge = (w.draw.integers(1 << 14, 1 << 15) + 0.5) / (1 << 14)
    yield w.result("HARD_SWISH", x, fields=scaled(float(scale) / edge, -100))
    ramped = w.input(256, **scaled(edge * 3 / 256))
    yield w.result("HARD_SWISH", ramped, fields=scaled(0.004, -30))
    other = w.stored([[1, 2, 3]], scaled(scale * 0.75))
    for kind in ("Add", "Sub"):
        yield w.result(kind.upper(), x, other, fields=scaled(scale / 2), options=options(kind))
    yield w.result("SQUARED_DIFFERENCE", x, other, fields=scaled(scale * scale * 2))

    factor = np.float32(w.draw.uniform(0.002, 0.008))
    one, fields = w.stored([[1]], scaled(factor)), over(scale * factor)
    yield from (w.result("PRELU", x, one, fields=each) for each in (fields, over(scale)))
    yield w.result("MUL", x, one, fields=fields, options=options("Mul"))
    yield w.result("BATCH_MATMUL", x, one, fields=fields, options=options("BatchMatMul"))
    for each in (one, w.stored([[1], [1]], scaled([factor] * 2))):
        keys = options("FullyConnected")
        yield w.result("FULLY_CONNECTED", x, each, None, fields=fields, options=keys)
    image, one = w.result("RESHAPE", x, [1, 16, 16, 1]), w.stored([[[[1]]]], scaled(factor))
    zero = w.stored([0], scaled(scale * factor, dtype="int32"))
    for kind, table in (("CONV_2D", "Conv2D"), ("DEPTHWISE_CONV_2D", "DepthwiseConv2D")):
        keys = window(table, "VALID", (1, 1))
        keys.depthMultiplier = 1
        yield w.result(kind, image, one, zero, fields=fields, options=keys)
    keys = window("TransposeConv", "VALID", (1, 1))
    yield w.result("TRANSPOSE_CONV", [1, 16, 16, 1], one, image, fields=fields, options=keys)


@case
def arithmetic(w):
    a, b = w.activations(2, 5, 7), w.activations(2, 5, 7)
    for table, activation in zip(("Add", "Sub", "Mul", "Add"), ACTIVATIONS, strict=True):
        keys = options(table, fusedActivationFunction=activation)
        for other in (b, w.stored(w.bytes(7), w.spanning())):
            yield w.result(table.upper(), a, other, fields=w.spanning(7), options=keys)
    same = w.input(5, 1, **w.like(a))
    yield w.result("ADD", a, same, options=options("Add"))
    yield from (w.result(kind, a, same) for kind in ("MINIMUM", "MAXIMUM"))


@case
def activations(w):
    for reach in (0.5, 8, 40):
        x = w.activations(256, reach=reach)
        yield w.result("LOGISTIC", x, fields=PROBABILITIES)
        yield w.result("TANH", x, fields=scaled(1 / 128))
        yield w.result("HARD_SWISH", x, fields=w.spanning(reach))
        yield from (w.result("RELU", x), w.result("RELU", x, fields=w.spanning(reach / 2)))
        yield w.result("RELU6", x)
        keys = options("LeakyRelu", alpha=w.draw.uniform(-0.5, 1.5))
        yield w.result("LEAKY_RELU", x, fields=w.spanning(reach), options=keys)


@case
def functions(w):
    """TFLite Micro stops at the root of a negative number, so the variance has none."""
    for reach in (0.01, 0.5, 8, 40):
        x = w.activations(256, reach=reach)
        for kind in ("ABS", "ELU"):
            yield from (w.result(kind, x), w.result(kind, x, fields=w.spanning(reach)))
        variance = w.input(256, **scaled(w.scale(x), -128))
        for most in (0.2, 1):
            fields = scaled(most / 255 / np.sqrt(w.scale(x)), -128)
            yield w.result("RSQRT", variance, fields=fields)


@case
def norms(w):
    """The first rows have sums of squares from 0 up, and the longest pass 2^27."""
    fields, keys = scaled(1 / 128), options("L2Norm")
    small = w.result("QUANTIZE", w.input(300, 3, **scaled(0.01)), fields=scaled(0.7))
    rows = [w.activations(*shape) for shape in ((256, 1), (2, 50, 2), (20, 67))]
    for x in (small, *rows, w.input(2, 8256, **scaled(0.1, -128))):
        yield w.result("L2_NORMALIZATION", x, fields=fields, options=keys)


@case
def softmaxes(w):
    for classes, reach, beta in [(1, 4, 1), (2, 1, 1), (12, 16, 1), (35, 4, 0.7), (1001, 60, 1)]:
        x, keys = w.activations(2000 // classes + 1, classes, reach=reach), {"beta": beta}
        yield w.result("SOFTMAX", x, fields=PROBABILITIES, options=options("Softmax", **keys))


@case
def pools(w):
    x = w.activations(2, 7, 6, 5, reach=8)
    windows = [
        ("SAME", (3, 3), (2, 2), "NONE"),
        ("SAME", (2, 4), (1, 1), "RELU"),
        ("VALID", (2, 2), (2, 1), "RELU6"),
        ("VALID", (7, 6), (1, 1), "NONE"),
    ]
    for kind, (padding, taps, strides, activation) in product(("AVERAGE", "MAX"), windows):
        sizes = {"filterHeight": taps[0], "filterWidth": taps[1]}
        keys = window("Pool2D", padding, strides, activation, **sizes)
        yield w.result(f"{kind}_POOL_2D", x, options=keys)


@case
def reductions(w):
    x = w.activations(3, 7, 6, 9)
    for axes, keeps in (([1, 2], True), ([2, 1], False), ([-1], False), ([0], True)):
        keys = options("Reducer", keepDims=keeps)
        yield w.result("MEAN", x, axes, options=keys)
        yield w.result("MEAN", x, axes, fields=w.spanning(2), options=keys)
        yield w.result("SUM", x, axes, fields=w.spanning(40), options=keys)
    yield from (w.result(kind, x, [1], options=keys) for kind in ("REDUCE_MAX", "REDUCE_MIN"))
    for kind, table in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
        yield w.op(kind, x, 3, options=options(table, outputType=2), dtype="int32")


@case
def conversions(w):
    real, x = w.input(256), w.activations(256)
    yield w.result("QUANTIZE", real, fields=scaled(1 / 16, 3))
    yield w.result("QUANTIZE", real, fields=w.spanning())
    yield from (w.result("QUANTIZE", x, fields=w.spanning(reach)) for reach in (1, 9))
    shifted = scaled(w.scale(x), w.like(x)["quantization"].zeroPoint[0] + 128, dtype="uint8")
    yield w.result("QUANTIZE", x, fields=shifted)
    yield w.result("QUANTIZE", x, fields=scaled(0.02, 100, dtype="uint8"))
    unsigned = w.input(256, **scaled(0.03, 117, dtype="uint8"))
    yield from (w.result("QUANTIZE", unsigned, fields=f) for f in (scaled(0.03, -11), w.spanning()))
    yield from (w.op("DEQUANTIZE", each) for each in (x, unsigned))


@case
def resizes(w):
    x = w.activations(1, 5, 4, 3)
    for sizes, corners, centres in [
        ([10, 8], 0, 1),
        ([7, 9], 1, 0),
        ([3, 7], 0, 0),
        ([9, 3], 0, 1),
    ]:
        keys = {"alignCorners": corners, "halfPixelCenters": centres}
        yield w.result("RESIZE_BILINEAR", x, sizes, options=options("ResizeBilinear", **keys))
    yield w.result("RESIZE_NEAREST_NEIGHBOR", x, [10, 7], options=options("ResizeNearestNeighbor"))


@case
def layouts(w):
    x, widths = w.activations(1, 4, 6, 4), [[0, 0], [1, 2], [0, 1], [0, 0]]
    other = w.input(1, 4, 6, 4, **w.like(x))
    yield w.result("PAD", x, widths)
    yield w.result("PADV2", x, widths, w.stored(-77, w.like(x)))
    yield w.result("MIRROR_PAD", x, widths, options=options("MirrorPad"))
    yield w.result("CONCATENATION", x, other, options=options("Concatenation", axis=2))
    yield w.result("PACK", x, other, options=options("Pack", valuesCount=2, axis=1))
    yield w.result("TRANSPOSE", x, [0, 3, 1, 2])
    yield w.result("RESHAPE", x, [8, 12])
    yield w.result("EXPAND_DIMS", w.result("SQUEEZE", x, options=options("Squeeze")), [1])
    yield w.result("SLICE", x, [0, 1, 2, 0], [1, 2, 3, 4])
    cuts = ([0, 3, 1, 0], [1, 0, 6, 4], [1, -1, 2, 1])
    yield w.result("STRIDED_SLICE", x, *cuts, options=options("StridedSlice"))
    yield w.result("GATHER", x, [3, 0, 3], options=options("Gather", axis=2))
    yield w.result("GATHER_ND", x, [[0, 2], [0, 1]])
    yield w.result("BROADCAST_TO", x, [2, 4, 6, 4])
    yield w.result("REVERSE_V2", x, [1])
    yield w.result("SPACE_TO_DEPTH", x, options=options("SpaceToDepth", blockSize=2))
    yield w.result("DEPTH_TO_SPACE", x, options=options("DepthToSpace", blockSize=2))
    yield (batches := w.result("SPACE_TO_BATCH_ND", x, [2, 2], [[0, 0], [0, 0]]))
    yield w.result("BATCH_TO_SPACE_ND", batches, [2, 2], [[0, 1], [1, 0]])
    yield w.op("SHAPE", x, options=options("Shape", outType=2), dtype="int32")
    yield w.result("FILL", [2, 3], w.stored(9, w.like(x)), fields=w.like(x))
    for kind, inputs, count, keys in [
        ("SPLIT", (3, x), 2, options("Split", numSplits=2)),
        ("SPLIT_V", (x, [1, 5], 2), 2, options("SplitV", numSplits=2)),
        ("UNPACK", (x,), 4, options("Unpack", num=4, axis=1)),
    ]:
        w.operator(kind, inputs, parts := [w.tensor(**w.like(x)) for _ in range(count)], keys)
        yield from parts


@case
def beyond_micro(w):
    x = w.activations(2, 128)
    indices = {"options": options("ArgMax", outputType=2), "dtype": "int32"}
    yield from (w.result(kind, x) for kind in ("RELU_N1_TO_1", "RELU_0_TO_1"))
    yield w.result("SPACE_TO_BATCH_ND", w.activations(1, 4, 6, 4), [2, 2], [[1, 1], [2, 0]])
    for table in (w.weights(6, 5), w.weights(6, 5, axis=0)):
        yield w.op("EMBEDDING_LOOKUP", w.op("ARG_MAX", w.activations(9, 6), 1, **indices), table)
    yield w.result("EXP", x, fields=w.spanning(20))
    for approximate in (False, True):
        keys = options("Gelu", approximate=approximate)
        yield w.result("GELU", x, fields=w.spanning(), options=keys)
    yield w.result("TILE", x, [2, 1])
    yield w.op("RANK", x, dtype="int32")
    yield w.result(
        "SELECT_V2", np.array([[True], [False]]), x, w.stored(5, w.like(x)), fields=w.like(x)
    )


@case
def residual_block(w):
    """The sum and the tables stand between layers, so the verifier must see through them."""
    keys = window("Conv2D", "SAME", (1, 1), "RELU")
    x = layer(w, "CONV_2D", w.activations(1, 5, 4, 3), (8, 3, 3, 3), 0, keys)
    y = layer(w, "CONV_2D", x, (8, 1, 1, 8), 0, keys)
    keys = options("Add", fusedActivationFunction="RELU")
    x = w.result("ADD", x, y, fields=w.spanning(12), options=keys)
    gate = w.result("LOGISTIC", x, fields=PROBABILITIES)
    x = w.result("MUL", x, gate, fields=w.spanning(12), options=options("Mul"))
    x = w.result("MEAN", x, [1, 2], fields=w.spanning(8), options=options("Reducer"))
    x = layer(w, "FULLY_CONNECTED", x, (5, 8), 0, options("FullyConnected"))
    yield w.result("SOFTMAX", x, fields=PROBABILITIES, options=options("Softmax", beta=1))


@case
def wake_word(w):
    """Each layer keeps its latest inputs in a variable, as microWakeWord's do."""

    def with_history(name, x, frames, channels):
        shape, fields = [1, frames, 1, channels], w.like(x)
        with w.initializing():
            silence = np.full(shape, fields["quantization"].zeroPoint[0])
            w.assign(w.handle(name), w.stored(silence, fields))
        w.operator("READ_VARIABLE", [handle := w.handle(name)], [old := w.tensor(shape, **fields)])
        joined = w.result("CONCATENATION", old, x, options=options("Concatenation", axis=1))
        keys = options("StridedSlice", beginMask=13, endMask=15)
        latest = w.result(
            "STRIDED_SLICE", joined, [0, -frames, 0, 0], [0] * 4, [1] * 4, options=keys
        )
        w.assign(handle, latest)
        return joined

    x = with_history("first", w.activations(1, 3, 1, 10), 2, 10)
    x = layer(w, "CONV_2D", x, (12, 5, 1, 10), 0, window("Conv2D", "VALID", (3, 1), "RELU"))
    keys = window("DepthwiseConv2D", "VALID", (1, 1), depthMultiplier=1)
    x = layer(w, "DEPTHWISE_CONV_2D", with_history("second", x, 3, 12), (1, 4, 1, 12), 3, keys)
    x = layer(w, "FULLY_CONNECTED", x, (5, 12), None, options("FullyConnected"))
    x = w.result("LOGISTIC", x, fields=PROBABILITIES)
    yield w.result("QUANTIZE", x, fields=scaled(1 / 256, dtype="uint8"))
