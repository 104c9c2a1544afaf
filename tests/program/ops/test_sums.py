"""conv_integer, matmul_integer and sum_pool: the references against plain loops, and compiled code
against the references."""

import numpy as np
import pytest

from orchestrator.program.ops import OPS
from tests.program.sketch import Sketch


def random_bytes(sketch, *shape, is_input=False):
    values = sketch.random.integers(-128, 128, shape)
    return (sketch.input if is_input else sketch.constant)(values=values, dtype="i8")


def random_bias(sketch, count):
    return sketch.constant(values=sketch.random.integers(-9999, 9999, count), dtype="i32")


@pytest.mark.parametrize(
    ("op", "keys", "args", "result"),
    [
        ("matmul_integer", {"zero_point": 127}, [[[-128, 0]], [[-128], [1]]], [[32513]]),
        ("matmul_integer", {"zero_point": 1}, [[2, 3], [[1, 2], [3, 4]], [10, 20]], [17, 30]),
        ("matmul_integer", {}, [[[1, 2], [3, 4]], [1, 1], [10]], [13, 17]),
        (
            "conv_integer",
            {"zero_point": 5, "auto_pad": "same"},
            [[[[6, 7, 8]]], [[[1, 10]]], [100]],
            [[[121, 132, 103]]],
        ),
        ("sum_pool", {"zero_point": -3, "kernel_shape": 2, "pads": 1}, [[[[1, 2]]]], [[[4, 9, 5]]]),
    ],
)
def test_known_values(op, keys, args, result):
    arrays = [np.array(arg, dtype) for arg, dtype in zip(args, ["i1", "i1", "i4"], strict=False)]
    found = OPS[op].model_validate(keys).evaluate(arrays)
    np.testing.assert_array_equal(found, np.array(result, np.int32), strict=True)


def sums_of_every_kind(sketch, is_input):
    def conv(channels, size, filters, taps, varies=False, **keys):
        x = random_bytes(sketch, 1, channels, size, size + 1, is_input=is_input)
        shape = (filters, channels // keys.get("group", 1), taps, taps)
        w = random_bytes(sketch, *shape, is_input=varies and is_input)
        return sketch.conv_integer(x, w, random_bias(sketch, filters), auto_pad="same", **keys)

    def matmul(a, b, varies=False, **keys):
        x = random_bytes(sketch, *a, is_input=is_input)
        w = random_bytes(sketch, *b, is_input=varies and is_input)
        return sketch.matmul_integer(x, w, random_bias(sketch, b[-1] if b[1:] else 1), **keys)

    image = random_bytes(sketch, 1, 5, 6, 7, is_input=is_input)
    least = (sketch.input if is_input else sketch.constant)(values=[[-128] * 64], dtype="i8")
    return [
        conv(3, 5, 9, 3, zero_point=-128),
        conv(4, 6, 8, 3, zero_point=127, strides=2, varies=True),
        conv(9, 5, 9, 3, zero_point=7, strides=2, group=9),
        conv(4, 4, 12, 2, zero_point=-9, group=4),
        conv(6, 4, 4, 3, zero_point=3, group=2, dilations=2),
        conv(3, 1, 4, 5, zero_point=50),
        conv(8, 3, 5, 1),
        matmul([3, 17], [17, 9], zero_point=-128),
        matmul([17], [17, 9], zero_point=5, varies=True),
        matmul([4, 7], [7], zero_point=5),
        matmul([2, 3, 5], [2, 5, 4], zero_point=-1, varies=True),
        sketch.matmul_integer(least, sketch.constant(values=np.full((64, 8), -128), dtype="i8")),
        sketch.sum_pool(image, kernel_shape=3, strides=2, auto_pad="same", zero_point=-128),
        sketch.sum_pool(image, kernel_shape=[6, 7]),
        sketch.sum_pool(image, kernel_shape=1, zero_point=4),
    ]


@pytest.mark.parametrize("is_input", [True, False], ids=["compiled", "folded"])
def test_sums_are_exact(is_input, tmp_path):
    sketch = Sketch()
    outputs = sums_of_every_kind(sketch, is_input)
    for name, found in zip(outputs, sketch.run(tmp_path, "x86_64-sse2", *outputs), strict=True):
        np.testing.assert_array_equal(found, sketch.values[name], name, strict=True)
