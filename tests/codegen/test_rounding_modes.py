"""The stated error of every function in each of the four rounding modes."""

import math

import numpy as np
import pytest

from tests.codegen.environment import MODES, build_caller, require_tools
from tests.program.sketch import Sketch

TARGETS = ["x86_64-sse2", "x86_64-avx2", "aarch64-neon", "armv7-neon"]
COUNT = 12_000


def _each(function, x):
    return np.array([function(value) for value in x.tolist()], np.longdouble)


EXACT = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "gelu": lambda x: x * _each(math.erfc, -x / np.sqrt(np.longdouble(2))) / 2,
    "exp": np.exp,
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "softplus": lambda x: np.logaddexp(0, x),
    "erf": lambda x: _each(math.erf, x),
    "log": np.log,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "atan": np.arctan,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "erfc": lambda x: _each(math.erfc, x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}
OF_TWO = {"atan2": np.arctan2, "hypot": np.hypot}
WHOLE = {"floor": np.floor, "ceil": np.ceil, "round": np.rint, "sign": np.sign}
ROWS = ("softmax", "log_softmax")
BOUND, BOUND_OF_ROWS = 4, 6
"""As docs/kernels.md states them, in units of eps."""


@pytest.fixture(scope="module", params=TARGETS)
def compute(request, tmp_path_factory, needs, needs_cpu):
    require_tools(request.param, needs, needs_cpu)
    programs = {}
    for dtype in ("f32", "f64"):
        for op in (*EXACT, *WHOLE, *ROWS, *OF_TWO, "pow"):
            sketch = Sketch(dtype)
            shape = (COUNT // 4, 4) if op in ROWS else (COUNT,)
            inputs = [sketch.input(*shape) for _ in range(2 if op in (*OF_TWO, "pow") else 1)]
            result = getattr(sketch, op)(*inputs)
            programs[op, dtype] = sketch.program(result, name=f"{op}_{dtype}")
    caller = build_caller(tmp_path_factory.mktemp("modes"), request.param, programs.values())

    def call(op, mode, *inputs):
        [(_, result)] = caller.run_all([(programs[op, f"f{8 * inputs[0].itemsize}"], inputs, mode)])
        return result

    return call


def arguments(dtype, seed=0):
    """Every scale, and closely where the functions bend."""
    random, sixth = np.random.default_rng(seed), COUNT // 6
    scales = np.exp(random.uniform(np.log(1e-30), np.log(800), sixth))
    sizes = np.concatenate([scales, random.uniform(0, 1, sixth), random.uniform(0, 20, sixth)])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def worst_error(result, exact, scale):
    """In units of eps times the scale, where the result is a number that the type can hold."""
    limits = np.finfo(result.dtype)
    error = np.maximum(np.abs(result - exact) - limits.tiny, 0) / (limits.eps * scale)
    return error[(np.abs(exact) < limits.max) & (scale > 0)].max()


@np.errstate(all="ignore")
def function_error(compute, op, mode, x):
    if op in ("asin", "acos"):
        # What is outside of the domain comes to lie ever closer to its ends.
        x = np.where(np.abs(x) > 1, np.sign(x) * (1 - np.exp(2 - 2 * np.abs(x))), x)
    exact = EXACT[op](x.astype(np.longdouble))
    scales = {"gelu": np.abs(x), "erfc": np.full(x.shape, 1.5), "mish": 2 * np.abs(exact)}
    lost = np.minimum(np.abs(x) / 1024, 1)
    scales |= dict.fromkeys(("sin", "cos"), np.abs(exact) + lost)
    scales["tan"] = np.abs(exact) + lost * (1 + exact**2)
    return worst_error(compute(op, mode, x), exact, scales.get(op, np.abs(exact)))


@np.errstate(all="ignore")
def pair_error(compute, op, mode, x):
    y = np.random.default_rng(1).permutation(x)
    exact = OF_TWO[op](x.astype(np.longdouble), y)
    return worst_error(compute(op, mode, x, y), exact, np.abs(exact))


@np.errstate(all="ignore")
def pow_error(compute, mode, x):
    x, y = np.abs(x), np.random.default_rng(1).uniform(-4, 4, COUNT).astype(x.dtype)
    exact = np.power(x.astype(np.longdouble), y)
    return worst_error(compute("pow", mode, x, y), exact, (1 + np.abs(y * np.log(x))) * exact)


@np.errstate(all="ignore")
def row_error(compute, op, mode, x):
    # Multiples of 1/256 have exact differences, so the error is all the function's own.
    x = np.random.default_rng(1).permutation(np.round(x * 256) / 256).reshape(-1, 4)
    shifted = (x - x.max(1, keepdims=True)).astype(np.longdouble)
    others = np.sort(np.exp(shifted))[:, :-1].sum(1, keepdims=True)
    exact = np.exp(shifted) / (1 + others) if op == "softmax" else shifted - np.log1p(others)
    return worst_error(compute(op, mode, x), exact, np.abs(exact))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_error_is_as_stated(compute, dtype, mode):
    x = arguments(dtype)
    errors = {op: function_error(compute, op, mode, x) for op in EXACT}
    errors |= {op: pair_error(compute, op, mode, x) for op in OF_TWO}
    errors["pow"] = pow_error(compute, mode, x)
    assert {op: error for op, error in errors.items() if not error <= BOUND} == {}
    for op in ROWS:
        assert row_error(compute, op, mode, x) <= BOUND_OF_ROWS, op


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_stay_in_range(compute, dtype, mode):
    x = arguments(dtype)
    x[:4] = [np.inf, -np.inf, np.finfo(dtype).max, np.finfo(dtype).min]
    ranges = {"tanh": (-1, 1), "erf": (-1, 1), "sigmoid": (0, 1), "elu": (-1, np.inf)}
    for op, (low, high) in ranges.items():
        result = compute(op, mode, x)
        assert low <= result.min() and result.max() <= high, op
        np.testing.assert_allclose(result[:2], [high, low], BOUND * np.finfo(dtype).eps)
    assert compute("exp", mode, x)[:4].tolist() == [np.inf, 0, np.inf, 0]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_numbers_do_not_depend_on_the_mode(compute, dtype, mode):
    x = arguments(dtype)
    x[:200] = np.arange(-100, 100) / 4
    x[200] = -0.0
    for op, function in WHOLE.items():
        result = compute(op, mode, x)
        np.testing.assert_array_equal(result, function(x), op)
        np.testing.assert_array_equal(np.signbit(result), np.signbit(function(x)), op)
