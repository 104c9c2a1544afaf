"""What is easy to get wrong and ONNX's own cases leave out, compared with ONNX Runtime.

The imported graph and the oracle are each compared. The last test also compiles a sample.
"""

from itertools import product

import numpy as np
import onnx
import pytest

from orchestrator.program.reference.evaluation import evaluate
from tests.program.importers.onnx.making import (
    build_models,
    graph_of,
    original_of,
    parse,
    runner,
    verdicts,
    weights,
)

onnxruntime = pytest.importorskip("onnxruntime")

PADDINGS = ['auto_pad="SAME_UPPER"', 'auto_pad="SAME_LOWER"', 'auto_pad="VALID"', "pads=[1,0,0,1]"]
IMAGES = [(2, 4, 7, 8), (1, 4, 6, 5)]


def model(shape, nodes, opset=18, outputs="float[] y", **constants):
    return parse(f"(float{list(shape)} x) => ({outputs}) {{{nodes}}}", opset, **constants)


def convolutions():
    w = {"w": weights(4, 2, 2, 3), "b": weights(4)}
    for shape, padding, stride in product(IMAGES, PADDINGS, (1, 2)):
        keys = f"group=2, strides=[{stride}, 2], {padding}"
        yield model(shape, f"y = Conv<{keys}>(x, w, b)", **w)
        yield model(shape, f"y = ConvTranspose<{keys}>(x, w, b)", **w)
    yield model(IMAGES[0], "y = Conv<group=2, dilations=[3,2], pads=[2,1,0,3]>(x, w)", 7, **w)
    for keys in (
        "dilations=[2,1], output_padding=[1,0]",
        "output_shape=[13,14]",
        'output_shape=[13,16], auto_pad="SAME_UPPER"',
    ):
        yield model(IMAGES[0], f"y = ConvTranspose<group=2, strides=[2,2], {keys}>(x, w)", **w)


def pools():
    kinds = ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,")
    for shape, padding, kind, ceil in product(IMAGES, [*PADDINGS, "pads=[1,2,1,2]"], kinds, (0, 1)):
        keys = f"kernel_shape=[2,3], strides=[2,2], ceil_mode={ceil}, {padding}"
        yield model(shape, f"y = {kind}{keys}>(x)", 19)
    yield model(IMAGES[0], "y = GlobalLpPool<p=3>(x)")


def resizes():
    coordinates = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    modes = ('mode="linear"', 'nearest_mode="floor"', 'nearest_mode="round_prefer_ceil"')
    for coordinate, mode in product(coordinates, modes):
        node = f'Resize<{mode}, coordinate_transformation_mode="{coordinate}">'
        yield model(IMAGES[0], f"y = {node}(x, , s)", 13, s=np.float32([1, 1, 1.5, 0.5]))
        yield model(IMAGES[1], f"y = {node}(x, , , s)", 13, s=[1, 4, 4, 10])
    for mode in ('mode="nearest"', 'mode="linear"'):
        yield model(IMAGES[0], f"y = Upsample<{mode}, scales=[1.0, 1.0, 2.0, 1.5]>(x)", 7)
        yield model(IMAGES[0], f"y = Upsample<{mode}>(x, s)", 9, s=np.float32([1, 1, 3, 2.5]))
        yield model(IMAGES[0], f"y = Resize<{mode}>(x, s)", 10, s=np.float32([1, 1, 2, 0.75]))


def recurrent_layers():
    kinds = (("RNN<", 1), ("GRU<", 3), ("GRU<linear_before_reset=1,", 3), ("LSTM<", 4))
    for (kind, gates), direction in product(kinds, ("forward", "reverse", "bidirectional")):
        count, rows = 1 + (direction == "bidirectional"), 4 * gates
        constants = {
            "w": weights(count, rows, 3),
            "r": weights(count, rows, 4),
            "b": weights(count, 2 * rows),
            "n": np.int32([5, 5]),
            "h": weights(count, 2, 4),
            "c": -weights(count, 2, 4),
            "p": weights(count, 12),
        }
        names = ["y", "last", "cell"][: 2 + (gates == 4)]
        ports = ", ".join(f"float[] {name}" for name in names)
        for args in ("b, n, h, c, p", ", , , c") if gates == 4 else ("b, n, h", ", , h"):
            node = f'{kind}hidden_size=4, direction="{direction}">(x, w, r, {args})'
            yield model((5, 2, 3), f"{', '.join(names)} = {node}", 14, ports, **constants)


def old_forms():
    constants = {"c": np.abs(weights(3)), "e": np.abs(weights(3, 1, 4))}
    for opset, nodes in (
        (9, "y = Slice<starts=[-3, 1], ends=[99, -1], axes=[3, 1]>(x)"),
        (7, "y = Pad<pads=[0,1,0,2,0,0,1,-1], value=1.5>(x)"),
        (10, 'y = Pad<pads=[0,1,0,2,0,0,0,3], mode="reflect">(x)'),
        (7, "a = Clip<min=-0.1>(x) y = Clip<max=0.2>(a)"),
        (7, "a = Unsqueeze<axes=[5, 0]>(x) y = Squeeze<axes=[3, 0]>(a)"),
        (11, "y = Squeeze(x)"),
        (11, "a, y = Split<axis=-1, split=[1, 3]>(x)"),
        (7, "y, b = Split(x)"),
        (7, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis=-3>(x)"),
        (12, "y = Hardmax<axis=1>(x)"),
        (11, "y = ReduceSum<axes=[1, -1], keepdims=0>(x)"),
        (7, "y = Dropout<ratio=0.3>(x)"),
        (7, "y = BatchNormalization(x, c, c, c, c)"),
        (7, "y = BatchNormalization<spatial=0>(x, e, e, e, e)"),
        (11, "y = LayerNormalization<axis=1>(x, e, e)"),
        (7, "y = PRelu(x, e)"),
    ):
        yield model((2, 3, 1, 4), nodes, opset, **constants)
    half = weights(4, dtype=np.float16)
    yield model((2, 4), "k = Cast<to=1>(half) y = Add(x, k)", 9, half=half)


def classical():
    ml, ports = "ai.onnx.ml", "int64[] label, float[] y"
    for transform in ("NONE", "LOGISTIC", "SOFTMAX"):
        keys = f'intercepts=[0.1, -0.1], classlabels_ints=[7, 3], post_transform="{transform}"'
        node = f"{ml}.LinearClassifier<coefficients=[1.0, -2.0, -1.0, 2.0], {keys}>(x)"
        yield model((6, 2), f"label, y = {node}", 18, ports)
    keys = 'intercepts=[0.1], classlabels_ints=[7, 3], post_transform="LOGISTIC"'
    node = f"{ml}.LinearClassifier<coefficients=[1.0, -2.0], {keys}>(x)"
    yield model((6, 2), f"label, y = {node}", 18, ports)
    for node in (
        *(f'Normalizer<norm="{norm}">' for norm in ("MAX", "L1", "L2")),
        "Scaler<offset=[1.0, 2.0], scale=[3.0, 0.5]>",
        "Binarizer<threshold=0.2>",
        "OneHotEncoder<cats_int64s=[1, 0, 7]>",
        "Imputer<imputed_value_floats=[4.0, 5.0]>",
        "LinearRegressor<coefficients=[1.0, 2.0, 3.0, 4.0], intercepts=[1.0, 2.0], targets=2>",
    ):
        yield model((6, 2), f"r = Relu(x) y = {ml}.{node}(r)")


FAMILIES = [convolutions, pools, resizes, recurrent_layers, old_forms, classical]


def trial(case):
    """An input, and ONNX Runtime's outputs."""
    x = weights(*(dim.dim_value for dim in case.graph.input[0].type.tensor_type.shape.dim))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return x, onnxruntime.InferenceSession(case.SerializeToString(), options).run(None, {"x": x})


def assert_agree(results, outputs, case):
    text = onnx.printer.to_text(case.graph).rpartition("{")[2]
    for result, wanted in zip(results, outputs, strict=True):
        assert result.shape == wanted.shape, text
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, err_msg=text)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_graph_and_the_oracle_agree_with_it(tmp_path, family):
    for case in family():
        (x, outputs), graph = trial(case), graph_of(case, tmp_path)
        assert_agree(evaluate(graph, {"x": x}, graph.outputs).values(), outputs, case)
        assert_agree(original_of(case).evaluate({"x": x}).values(), outputs, case)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_code_agrees_with_it(tmp_path, needs_cpu, family):
    needs_cpu("x86_64-avx2")
    cases = {f"p{number}": case for number, case in enumerate(family()) if number % 5 == 0}
    built = build_models(tmp_path, "x86_64-avx2", cases)
    call = runner(*built)
    for name, case in cases.items():
        x, outputs = trial(case)
        assert_agree(call(name, x), outputs, case)
    assert verdicts(*built) == dict.fromkeys(cases, "passed")
