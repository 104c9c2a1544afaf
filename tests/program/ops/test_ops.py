"""The references, against values that are known apart from them."""

import math

import numpy as np
import pytest

from orchestrator.program.ops import OPS

X = [[1, 2, 3], [4, 5, 6]]
NAN = math.nan


@pytest.mark.parametrize(
    ("op", "keys", "args", "result"),
    [
        ("matmul", {}, [[1, 2], X], [9, 12, 15]),
        ("matmul", {}, [X, [1, 0, -1]], [-2, -2]),
        ("matmul", {}, [[1, 2], [3, 4]], 11),
        ("min", {}, [[1, NAN, 3], [2, 2, NAN]], [1, NAN, NAN]),
        ("max", {}, [[1, NAN, 3], 2], [2, NAN, 3]),
        ("leaky_relu", {}, [[-100, 3]], [-1, 3]),
        ("elu", {"alpha": 2}, [[math.log(0.25), 3]], [-1.5, 3]),
        ("softplus", {}, [[0, 1000]], [math.log(2), 1000]),
        ("pow", {}, [[-2, 9, -math.inf], [3, 0.5, 0.5]], [-8, 3, math.inf]),
        ("log_softmax", {}, [[[0, -50], [7, 7]]], [[-math.exp(-50), -50], [-math.log(2)] * 2]),
        ("take", {"indices": [-1, 0, 0]}, [X], [6, 1, 1]),
        ("take", {"indices": [2, 0], "axis": 1}, [X], [[3, 1], [6, 4]]),
        ("clip", {"max": "2"}, [[-9, 3]], [-9, 2]),
        ("clip", {}, [[-9, 1, 9], 0, 6], [0, 1, 6]),
        ("gelu", {}, [[1, -math.inf]], [0.841344746, 0]),
        ("gelu", {"approximate": "tanh"}, [[1, -math.inf]], [0.841191991, 0]),
        ("softmax", {}, [[[1000, 1000 + math.log(3), -math.inf]]], [[0.25, 0.75, 0]]),
        ("softmax", {"axis": 0}, [[[1, 7], [1, 7]]], [[0.5, 0.5], [0.5, 0.5]]),
        ("layer_norm", {"epsilon": 3}, [[[1, 3]], [2, 4], 10], [[9, 12]]),
        ("layer_norm", {"axis": 0, "epsilon": 0}, [[[0, 0], [2, 2]]], [[-1, -1], [1, 1]]),
        ("reduce", {"fn": "sum"}, [X], 21),
        ("reduce", {"fn": "mean", "axis": -1, "keepdims": "on"}, [X], [[2], [5]]),
        ("reduce", {"fn": "prod", "axes": [0]}, [X], [4, 10, 18]),
        ("reshape", {"shape": [-1, 2]}, [X], [[1, 2], [3, 4], [5, 6]]),
        ("transpose", {}, [X], [[1, 4], [2, 5], [3, 6]]),
        ("concat", {}, [X, [[7, 8, 9]]], [*X, [7, 8, 9]]),
        ("stack", {}, [1, [2], 3], [[1], [2], [3]]),
        ("stack", {"axis": -1}, [[1, 2], 0, [3, 4]], [[1, 0, 3], [2, 0, 4]]),
        ("atan2", {}, [[1, 0, -0.0], [0, 0, -1]], [math.pi / 2, 0, -math.pi]),
        ("hypot", {}, [[3, math.inf], [-4, NAN]], [5, math.inf]),
        ("slice", {"starts": [1, -2], "ends": [99, 99]}, [X], [[5, 6]]),
        ("pad", {"pads": [0, 2, 0, -1]}, [X, 9], [[9, 9, 1, 2], [9, 9, 4, 5]]),
        ("pad", {"pads": [3, 1], "mode": "reflect"}, [[1, 2, 3]], [2, 3, 2, 1, 2, 3, 2]),
        ("tile", {"repeats": [1, 2]}, [X], [[1, 2, 3, 1, 2, 3], [4, 5, 6, 4, 5, 6]]),
        ("einsum", {"equation": "ii"}, [[[1, 2], [3, 4]]], 5),
        ("einsum", {"equation": "...j,j"}, [X, [1, 0, -1]], [-2, -2]),
        ("prelu", {}, [[-2, 3], 0.25], [-0.5, 3]),
        ("selu", {}, [[-math.inf, 1]], [-1.75809934, 1.05070099]),
        ("celu", {"alpha": 2}, [[2 * math.log(0.25), 3]], [-1.5, 3]),
        ("hard_sigmoid", {}, [[-3, 1, 3]], [0, 0.7, 1]),
        ("hard_swish", {}, [[-4, -1.5, 4]], [0, -0.375, 4]),
        ("round", {}, [[0.5, 1.5, -2.5]], [0, 2, -2]),
        ("cumsum", {"axis": 0}, [X], [[1, 2, 3], [5, 7, 9]]),
        ("instance_norm", {"epsilon": 0}, [[[[1, 3], [0, 8]]], [2, 3]], [[[-2, 2], [-3, 3]]]),
        ("group_norm", {"num_groups": 1, "epsilon": 0}, [[[0, 2]], [2, 3], [1, 1]], [[-1, 4]]),
        ("slice", {"axes": 1, "steps": -2}, [X], [[3, 1], [6, 4]]),
    ],
)
def test_known_values(op, keys, args, result):
    step, arrays = OPS[op].model_validate(keys), [np.array(arg, float) for arg in args]
    assert step.result_shape([array.shape for array in arrays]) == np.shape(result)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(step.evaluate(arrays), np.array(result, float), strict=True)
