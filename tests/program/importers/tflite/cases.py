"""Models that use every operator. Each function writes one, and yields its outputs."""

import struct
from itertools import product

import numpy as np

from tests.program.importers.tflite.making import Writer, options, schema

CASES = {}
NEED_XNNPACK = ("custom_transposed_convolutions",)
I32, I64, BOOL = ({"dtype": name} for name in ("int32", "int64", "bool"))


def case(function):
    CASES[function.__name__] = function
    return function


def written(name):
    w = Writer()
    return w.finish(*CASES[name](w))


def window(table, padding, strides, activation="NONE", **more):
    keys = {"strideH": strides[0], "strideW": strides[1], "fusedActivationFunction": activation}
    return options(table, padding=padding, **keys, **more)


def image(w, channels):
    """Its height is odd and its width is even, so SAME pads one axis unevenly."""
    return w.input(2, 7, 6, channels)


def several(w, kind, count, *inputs, options=None):
    w.operator(kind, inputs, results := [w.tensor() for _ in range(count)], options)
    return results


@case
def convolutions(w):
    x = image(w, 4)
    for padding, taps, strides, gaps, activation in [
        ("SAME", (3, 3), (2, 2), (1, 1), "RELU"),
        ("SAME", (2, 4), (1, 1), (1, 1), "RELU6"),
        ("SAME", (1, 1), (2, 2), (1, 1), "NONE"),
        ("SAME", (3, 2), (1, 1), (2, 3), "RELU_N1_TO_1"),
        ("VALID", (2, 3), (3, 2), (1, 1), "NONE"),
    ]:
        dilations = {"dilationHFactor": gaps[0], "dilationWFactor": gaps[1]}
        keys = window("Conv2D", padding, strides, activation, **dilations)
        yield w.op("CONV_2D", x, w.random(5, *taps, 4), w.random(5), options=keys)
    keys = window("Conv2D", "SAME", (1, 2))
    yield w.op("CONV_2D", x, w.random(6, 3, 3, 2), w.random(6), options=keys)
    yield w.op("CONV_2D", x, w.input(3, 2, 2, 4), w.input(3), options=keys)


@case
def depthwise_convolutions(w):
    x = image(w, 3)
    for padding, strides, multiplier, gap in [
        ("SAME", (2, 2), 1, 1),
        ("SAME", (1, 1), 2, 2),
        ("VALID", (1, 2), 3, 1),
    ]:
        more = {"depthMultiplier": multiplier, "dilationHFactor": gap}
        keys = window("DepthwiseConv2D", padding, strides, "RELU6", **more)
        weights, bias = w.random(1, 3, 3, 3 * multiplier), w.random(3 * multiplier)
        yield w.op("DEPTHWISE_CONV_2D", x, weights, bias, options=keys)


@case
def transposed_convolutions(w):
    x = w.input(1, 4, 3, 2)
    for padding, taps, strides, sizes, activation in [
        ("SAME", (3, 3), (2, 2), (7, 6), "NONE"),
        ("SAME", (4, 2), (2, 3), (8, 8), "RELU"),
        ("VALID", (3, 2), (2, 2), (10, 6), "NONE"),
    ]:
        keys, bias = window("TransposeConv", padding, strides, activation), [w.random(3)]
        inputs = [1, *sizes, 3], w.random(3, *taps, 2), x, *(bias if padding == "SAME" else [])
        yield w.op("TRANSPOSE_CONV", *inputs, options=keys)


@case
def custom_transposed_convolutions(w):
    x = w.input(1, 4, 3, 2)
    for padding, taps, sizes in [(1, (2, 2), (8, 6)), (1, (3, 4), (8, 6)), (2, (3, 2), (9, 6))]:
        inputs, y = [x, w.random(3, *taps, 2), w.random(3)], w.tensor([1, *sizes, 3])
        operator = w.operator("Convolution2DTransposeBias", inputs, [y])
        operator.customOptions = list(struct.pack("<3i", padding, 2, 2))
        yield y


@case
def pools(w):
    x = image(w, 3)
    for kind, (padding, taps, strides, activation) in product(
        ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"),
        [
            ("SAME", (3, 3), (2, 2), "NONE"),
            ("SAME", (7, 6), (3, 6), "NONE"),
            ("VALID", (2, 3), (2, 1), "RELU6"),
            ("VALID", (7, 6), (1, 1), "RELU"),
        ],
    ):
        sizes = {"filterHeight": taps[0], "filterWidth": taps[1]}
        yield w.op(kind, x, options=window("Pool2D", padding, strides, activation, **sizes))


@case
def resizing(w):
    x = w.input(1, 3, 4, 2)
    modes = ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    for mode, sizes in product(modes, ([6, 8], [5, 3])):
        yield w.op("RESIZE_BILINEAR", x, sizes, options=options("ResizeBilinear", **mode))
        keys = options("ResizeNearestNeighbor", **mode)
        yield w.op("RESIZE_NEAREST_NEIGHBOR", x, sizes, options=keys)
    # Element 41 lies exactly at 1, and in float32 just below.
    keys = options("ResizeNearestNeighbor")
    yield w.op("RESIZE_NEAREST_NEIGHBOR", w.input(1, 1, 2, 1), [1, 82], options=keys)


@case
def products(w):
    x = w.input(2, 3, 4)
    yield w.op("FULLY_CONNECTED", x, w.random(5, 6), None)
    keys = options("FullyConnected", keepNumDims=True, fusedActivationFunction="RELU")
    yield w.op("FULLY_CONNECTED", x, w.random(5, 4), w.random(5), options=keys)
    for shape, adjoints in [
        ((4, 5), {}),
        ((2, 3, 5), {"adjX": True}),
        ((3, 1, 2, 4), {"adjY": True}),
    ]:
        yield w.op("BATCH_MATMUL", x, w.input(*shape), options=options("BatchMatMul", **adjoints))


@case
def functions(w):
    x = w.input(3, 7)
    for kind in ("ABS", "NEG", "SIGN", "SQUARE", "EXP", "SIN", "COS", "FLOOR", "CEIL", "ROUND"):
        yield w.op(kind, x)
    positive = w.op("ABS", x)
    yield from (w.op(kind, positive) for kind in ("SQRT", "RSQRT", "LOG"))
    yield w.op("POW", positive, w.input(7))
    yield w.op("POW", x, 3.0)
    yield w.op("ATAN2", x, w.input(3, 7))


@case
def activations(w):
    x = w.input(3, 7)
    for kind in ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "HARD_SWISH"):
        yield w.op(kind, x)
    yield from (w.op(kind, x) for kind in ("LOGISTIC", "TANH", "LOG_SOFTMAX"))
    yield w.op("LEAKY_RELU", x, options=options("LeakyRelu", alpha=0.3))
    yield w.op("PRELU", x, w.random(7))
    yield from (w.op("GELU", x, options=options("Gelu", approximate=a)) for a in (False, True))
    yield from (w.op("SOFTMAX", x, options=options("Softmax", beta=b)) for b in (1, 0.4))
    for each in (x, w.op("MUL", x, 1e-8)):
        yield w.op("L2_NORMALIZATION", each, options=options("L2Norm"))


@case
def arithmetic(w):
    x, y = w.input(2, 1, 5), w.input(3, 5)
    for table, activation in zip(
        ("Add", "Sub", "Mul", "Div"), ("RELU", "RELU6", "RELU_N1_TO_1", "NONE"), strict=True
    ):
        yield w.op(table.upper(), x, y, options=options(table, fusedActivationFunction=activation))
    for kind in ("MINIMUM", "MAXIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV"):
        yield w.op(kind, x, y)
    yield w.op("ADD_N", y, y, w.input(3, 5))


@case
def integers(w):
    divisors = w.input(6, **I32)
    x = w.op("SUB", w.op("MUL", divisors, [5, -5, 3, -3, 0, 7], **I32), 1, **I32)
    for kind in ("ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM"):
        yield w.op(kind, x, w.op("MUL", divisors, [[2], [-2]], **I32), **I32)
    yield w.op("SUM", x, [0], options=options("Reducer"), **I32)
    yield from (w.op("CAST", x, dtype=each) for each in ("float32", "int64", "bool"))
    yield w.op("CAST", w.input(9), **I32)
    yield w.op("CAST", w.input(4, dtype="uint8"))


@case
def comparisons(w):
    x, y = w.op("ROUND", w.input(4, 4)), w.op("ROUND", w.input(4))
    for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield w.op(kind, x, y, **BOOL)
    rows, each = w.constant(np.array([True, False, False, True])), w.input(4, 4, **BOOL)
    yield from (w.op(kind, rows, each, **BOOL) for kind in ("LOGICAL_AND", "LOGICAL_OR"))
    yield w.op("LOGICAL_NOT", each, **BOOL)
    for kind, condition in product(("SELECT", "SELECT_V2"), (rows, each)):
        yield w.op(kind, condition, x, w.random(4, 4))
    for kind in ("REDUCE_ANY", "REDUCE_ALL"):
        yield w.op(kind, each, [1], options=options("Reducer"), **BOOL)


@case
def reductions(w):
    x = w.input(2, 3, 4)
    for kind in ("SUM", "MEAN", "REDUCE_PROD", "REDUCE_MIN", "REDUCE_MAX"):
        yield w.op(kind, x, [1, -2, 2], options=options("Reducer", keepDims=True))
        yield w.op(kind, x, 0, options=options("Reducer"))
    yield w.op("SUM", x, [0, 1, 2], options=options("Reducer"))
    yield w.op("ARG_MAX", x, -1, options=options("ArgMax", outputType=4), **I64)
    yield w.op("ARG_MIN", x, [1], options=options("ArgMin", outputType=2), **I32)
    for exclusive, reverse in product((False, True), repeat=2):
        yield w.op("CUMSUM", x, 1, options=options("Cumsum", exclusive=exclusive, reverse=reverse))


@case
def rearranging(w):
    x = w.input(2, 1, 3, 1)
    yield w.op("RESHAPE", x, [3, -1])
    yield w.op("RESHAPE", x, options=options("Reshape", newShape=[6, 1]))
    yield w.op("RESHAPE", w.input(1, 1), np.zeros(0, np.int32))
    yield w.op("SQUEEZE", x, options=options("Squeeze"))
    yield w.op("SQUEEZE", x, options=options("Squeeze", squeezeDims=[-1]))
    yield w.op("EXPAND_DIMS", x, -2)
    yield w.op("TRANSPOSE", x, [2, 0, 3, 1])
    yield w.op("CONCATENATION", x, w.random(2, 1, 2, 1), options=options("Concatenation", axis=-2))
    yield w.op("PACK", x, w.input(2, 1, 3, 1), options=options("Pack", valuesCount=2, axis=-1))
    yield w.op("TILE", x, [2, 1, 2, 3])
    yield w.op("BROADCAST_TO", x, [2, 2, 3, 3, 2])
    yield w.op("REVERSE_V2", x, [2])


@case
def padding(w):
    x, widths = w.input(2, 3, 4), [[0, 1], [2, 0], [1, 3]]
    yield w.op("PAD", x, widths)
    yield w.op("PADV2", x, widths, -1.5)
    yield from (w.op("MIRROR_PAD", x, widths, options=options("MirrorPad", mode=m)) for m in (0, 1))


@case
def blocks(w):
    x = w.input(2, 4, 6, 8)
    yield w.op("SPACE_TO_DEPTH", x, options=options("SpaceToDepth", blockSize=2))
    yield w.op("DEPTH_TO_SPACE", x, options=options("DepthToSpace", blockSize=2))
    # A dilated convolution, as old converters write it.
    yield (apart := w.op("SPACE_TO_BATCH_ND", x, [2, 3], [[2, 2], [3, 3]]))
    keys = window("Conv2D", "VALID", (1, 1))
    y = w.op("CONV_2D", apart, w.random(2, 3, 3, 8), w.random(2), options=keys)
    yield w.op("BATCH_TO_SPACE_ND", y, [2, 3], [[0, 1], [2, 0]])
    yield (apart := w.op("SPACE_TO_BATCH_ND", w.input(1, 5, 2), [3], [[1, 0]]))
    yield w.op("BATCH_TO_SPACE_ND", apart, [3], [[0, 2]])


@case
def slicing(w):
    x = w.input(4, 5, 6)
    yield w.op("SLICE", x, [1, 0, 2], [2, -1, 3])
    for begin, end, strides, masks in [
        ([1, -4, 0], [3, 99, -1], [1, 2, 3], {}),
        ([3, 9, 2], [-9, 1, 0], [-1, -2, -1], {}),
        ([1, 1, 1], [2, 2, 2], [1, -1, 2], {"beginMask": 3, "endMask": 6}),
        ([-1, 2], [0, 3], [1, 1], {"shrinkAxisMask": 3}),
        ([0, 1], [0, 4], [1, 2], {"ellipsisMask": 1}),
        ([1, 0, 0, 2], [3, 0, 0, 3], [1] * 4, {"newAxisMask": 2, "ellipsisMask": 4}),
        ([1, 2, 0], [2, 2, 3], [1] * 3, {"offset": True}),
    ]:
        keys = options("StridedSlice", **masks)
        yield w.op("STRIDED_SLICE", x, begin, end, strides, options=keys)
    yield from several(w, "SPLIT", 3, -1, x, options=options("Split", numSplits=3))
    yield from several(w, "SPLIT_V", 3, x, [1, -1, 2], 1, options=options("SplitV", numSplits=3))
    yield from several(w, "UNPACK", 5, x, options=options("Unpack", num=5, axis=-2))


@case
def gathering(w):
    x, indices = w.input(4, 5, 6), w.input(4, 2, **I32)
    for keys in ({}, {"axis": -1}, {"axis": 2, "batchDims": 1}, {"axis": 1, "batchDims": -1}):
        yield w.op("GATHER", x, indices, options=options("Gather", **keys))
    yield w.op("GATHER", x, np.int64(3), options=options("Gather", axis=1))
    yield w.op("GATHER_ND", x, indices)
    yield w.op("EMBEDDING_LOOKUP", w.input(3, **I32), w.random(4, 5))
    around = w.op("SUB", w.op("MUL", indices, 2, **I32), 3, **I32)
    for axis in (0, -1):
        yield w.op("ONE_HOT", around, 3, 2.5, -1.0, options=options("OneHot", axis=axis))


@case
def shape_arithmetic(w):
    x = w.input(2, 3, 4)
    shape = w.op("SHAPE", x, options=options("Shape", outType=2), **I32)
    keys = options("StridedSlice", shrinkAxisMask=1)
    batch = w.op("STRIDED_SLICE", shape, [0], [1], [1], options=keys, **I32)
    rest = w.op("SLICE", shape, [1], [2], **I32)
    count = w.op("REDUCE_PROD", rest, [0], options=options("Reducer"), **I32)
    flat = w.op("PACK", batch, count, options=options("Pack", valuesCount=2), **I32)
    nothing = w.op("STRIDED_SLICE", shape, [0], [0], [1], options=options("StridedSlice"), **I32)
    joined = w.op("CONCATENATION", nothing, flat, options=options("Concatenation"), **I32)
    yield w.op("RESHAPE", x, joined)
    # 10 times this float32 is just below 7, and rounds to it.
    scaled = w.op("CAST", w.op("MUL", w.op("CAST", w.op("ADD", rest, 7, **I32)), 0.7), **I32)
    yield w.op("FILL", scaled, w.input())
    yield w.op("RANGE", 0, w.op("RANK", x, **I32), 2, **I32)
    yield w.op("ADD", x, w.op("EXP", w.op("RANGE", 1.0, -0.1, -0.3)))
    yield w.op("BROADCAST_ARGS", shape, [5, 1, 1, 1], **I32)
    yield w.op("ZEROS_LIKE", x)


def sparse(w, dense, block):
    """A matrix as CSR, with blocks along its rows."""
    blocks = dense.reshape(len(dense), -1, block)
    is_kept = blocks.any(-1)
    vector = schema.SparseIndexVector
    segments = schema.Int32VectorT([0, *is_kept.sum(1).cumsum()])
    indices = schema.Uint8VectorT(is_kept.nonzero()[1].tolist())
    levels = [
        schema.DimensionMetadataT(denseSize=len(dense)),
        schema.DimensionMetadataT(1, 0, vector.Int32Vector, segments, vector.Uint8Vector, indices),
        *[schema.DimensionMetadataT(denseSize=block)] * (block > 1),
    ]
    sparsity = schema.SparsityParametersT(list(range(len(levels))), [1] * (block > 1), levels)
    stored = w.constant(blocks[is_kept], shape=dense.shape, sparsity=sparsity)
    return w.op("DENSIFY", stored, dtype=dense.dtype.name)


@case
def stored_weights(w):
    x, dense = w.input(2, 8), w.random(5, 8) * (w.random(5, 4) > 0).repeat(2, 1)
    halves = dense.astype(np.float16)
    yield w.op("FULLY_CONNECTED", x, w.op("DEQUANTIZE", halves), None)
    yield w.op("FULLY_CONNECTED", x, sparse(w, dense, 1), None)
    yield w.op("FULLY_CONNECTED", x, w.op("DEQUANTIZE", sparse(w, halves, 2)), None)
