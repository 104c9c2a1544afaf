"""The stated error and the special values of the functions that only programs have."""

import math

import numpy as np
import pytest

from tests.program.sketch import Sketch

STATED_ERROR = 4
"""In units of eps, as docs/floating-point.md promises."""
SPECIAL = [0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 2.5, 17, -33, 1e30, np.inf, -np.inf, np.nan]
EXACT = {
    "erf": lambda x: np.array([math.erf(each) for each in x.tolist()]),
    "elu": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0, dtype=np.longdouble)), x),
    "atan": lambda x: np.arctan(x.astype(np.longdouble)),
    "softplus": lambda x: np.logaddexp(0, x.astype(np.longdouble)),
}


@pytest.fixture(params=["x86_64-sse2", "x86_64-avx2"])
def target(request, needs_cpu):
    """With and without fused multiply-adds."""
    needs_cpu(request.param)
    return request.param


def assert_within(result, exact, allowed):
    """`allowed` is in units of eps."""
    limits, rounded = np.finfo(result.dtype), exact.astype(result.dtype)
    is_close = np.abs(result - exact) <= allowed * limits.eps + limits.tiny
    is_same = (result == rounded) | (np.isnan(result) & np.isnan(exact))
    wrong = ~np.where(np.isfinite(rounded), is_close, is_same)
    assert np.argwhere(wrong).tolist() == []


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@np.errstate(all="ignore")
def test_the_error_is_as_stated(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    sizes = np.concatenate([np.geomspace(1e-30, 800, 30_000), sketch.random.uniform(0, 7, 50_000)])
    x = sketch.input(values=np.concatenate([sizes, -sizes, SPECIAL]))
    results = sketch.run(tmp_path, target, *(getattr(sketch, op)(x) for op in EXACT))
    for result, function in zip(results, EXACT.values(), strict=True):
        exact = function(sketch.inputs[x])
        assert_within(result, exact, STATED_ERROR * np.abs(exact))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@np.errstate(all="ignore")
def test_pow_is_that_of_c(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    x = sketch.input(values=[*SPECIAL, *np.geomspace(1e-9, 1e9, 500), *np.linspace(-3, 3, 500)])
    y = sketch.input(values=np.array(SPECIAL)[:, None])
    fixed = sketch.concat(*(sketch.pow(x, sketch.constant(values=[[each]])) for each in SPECIAL))
    base, exponent = (sketch.inputs[name].astype(np.longdouble) for name in (x, y))
    exact = np.power(base, exponent)
    spread = np.nan_to_num(np.abs(exponent * np.log(np.abs(base))), posinf=0)
    for result in sketch.run(tmp_path, target, sketch.pow(x, y), fixed):
        assert_within(result, exact, STATED_ERROR * (1 + spread) * np.abs(exact))


@pytest.mark.parametrize(("dtype", "largest"), [("f32", 2.0**22), ("f64", 2.0**50)])
@np.errstate(all="ignore")
def test_sine_and_cosine_hold_up_to_the_largest_angle(tmp_path, target, dtype, largest):
    sketch = Sketch(dtype)
    near_zeros = np.rint(np.geomspace(1, largest / 2, 5000)) * (np.pi / 2)
    sizes = [np.geomspace(1e-30, largest, 60_000), sketch.random.uniform(0, 7, 20_000), near_zeros]
    sizes = np.minimum(np.concatenate(sizes), largest)
    x = sketch.input(values=np.concatenate([sizes, -sizes, [0, 1.001 * largest, -np.inf, np.nan]]))
    angles = sketch.inputs[x].astype(np.longdouble)
    results = sketch.run(tmp_path, target, sketch.sin(x), sketch.cos(x))
    for result, function in zip(results, (np.sin, np.cos), strict=True):
        exact = np.where(np.abs(angles) > largest, np.nan, function(angles))
        lost_in_reduction = np.minimum(np.abs(angles) / 1024, 1)
        assert_within(result, exact, STATED_ERROR * (np.abs(exact) + lost_in_reduction))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@np.errstate(all="ignore")
def test_erfc_and_mish(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    sizes = np.concatenate([np.geomspace(1e-30, 60, 10_000), sketch.random.uniform(0, 7, 20_000)])
    x = sketch.input(values=np.concatenate([sizes, -sizes, SPECIAL]))
    erfc, mish = sketch.run(tmp_path, target, sketch.erfc(x), sketch.mish(x))
    assert_within(erfc, np.array(list(map(math.erfc, sketch.inputs[x].tolist()))), STATED_ERROR)
    wide = sketch.inputs[x].astype(np.longdouble)
    exact = wide * np.tanh(np.logaddexp(0, wide))
    assert_within(mish, exact, 2 * STATED_ERROR * np.abs(exact))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_rounding_to_whole_numbers_is_exact(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    halves = np.concatenate([np.arange(20), 2.0 ** np.arange(55) - 1, 2.0 ** np.arange(55)]) / 2
    halves = halves.astype(sketch.dtype.numpy_name)
    sizes = np.concatenate([halves, np.nextafter(halves, 0), np.nextafter(halves, np.inf)])
    x = sketch.input(values=np.concatenate([sizes, -sizes, SPECIAL]))
    results = sketch.run(tmp_path, target, sketch.floor(x), sketch.ceil(x), sketch.round(x))
    for result, function in zip(results, (np.floor, np.ceil, np.rint), strict=True):
        np.testing.assert_array_equal(result, function(sketch.inputs[x]))
