"""tan, asin, acos, atan2 and hypot at the ends of their domains, and at special values."""

import numpy as np
import pytest

from tests.ir.math.test_functions import SPECIAL, STATED_ERROR, assert_within
from tests.program.sketch import Sketch

pytestmark = pytest.mark.parametrize("dtype", ["f32", "f64"])


@pytest.fixture(params=["x86_64-sse2", "x86_64-avx2"])
def target(request, needs_cpu):
    """With and without fused multiply-adds."""
    needs_cpu(request.param)
    return request.param


def assert_as_stated(result, exact):
    assert_within(result, exact, STATED_ERROR * np.abs(exact))
    is_number = ~np.isnan(exact)
    np.testing.assert_array_equal(np.signbit(result[is_number]), np.signbit(exact[is_number]))


@np.errstate(all="ignore")
def test_atan2_and_hypot_of_every_pair_of_scales(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    limits = np.finfo(sketch.dtype.numpy_name)
    exponents = np.linspace(limits.minexp - limits.nmant, limits.maxexp - 1.1, 300)
    sizes = np.array([*2**exponents, limits.max])
    values = np.concatenate([sizes, -sizes, SPECIAL])
    y, x = sketch.input(values=values[:, None]), sketch.input(values=values)
    results = sketch.run(tmp_path, target, sketch.atan2(y, x), sketch.hypot(y, x))
    wide = [sketch.inputs[name].astype(np.longdouble) for name in (y, x)]
    for result, function in zip(results, (np.arctan2, np.hypot), strict=True):
        assert_as_stated(result, function(*wide))


@np.errstate(all="ignore")
def test_asin_and_acos_near_zero_a_half_and_one(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    small = np.geomspace(1e-30, 0.5, 5000)
    sizes = np.concatenate([small, 0.5 - small, 0.5 + small, 1 - small, 1 + small])
    x = sketch.input(values=np.concatenate([sizes, -sizes, SPECIAL]))
    results = sketch.run(tmp_path, target, sketch.asin(x), sketch.acos(x))
    for result, function in zip(results, (np.arcsin, np.arccos), strict=True):
        assert_as_stated(result, function(sketch.inputs[x].astype(np.longdouble)))


@np.errstate(all="ignore")
def test_tan_keeps_its_digits_next_to_its_first_poles_and_zeros(tmp_path, target, dtype):
    sketch = Sketch(dtype)
    turns = (np.arange(1, 100) * np.pi / 2).astype(sketch.dtype.numpy_name)
    sizes = np.concatenate([turns, np.nextafter(turns, 0), np.nextafter(turns, np.inf), [0, 1e-30]])
    x = sketch.input(values=np.concatenate([sizes, -sizes, [np.inf, np.nan]]))
    (result,) = sketch.run(tmp_path, target, sketch.tan(x))
    assert_as_stated(result, np.tan(sketch.inputs[x].astype(np.longdouble)))


@np.errstate(all="ignore")
def test_tan_holds_up_to_the_largest_angle(tmp_path, target, dtype):
    sketch, largest = Sketch(dtype), {"f32": 2.0**22, "f64": 2.0**50}[dtype]
    sizes = [np.geomspace(1e-30, largest, 30_000), sketch.random.uniform(0, largest, 30_000)]
    sizes = np.concatenate([*sizes, [1.001 * largest]])
    x = sketch.input(values=np.concatenate([sizes, -sizes]))
    angles = sketch.inputs[x].astype(np.longdouble)
    exact = np.where(np.abs(angles) > largest, np.nan, np.tan(angles))
    lost_in_reduction = np.minimum(np.abs(angles) / 1024, 1) * (1 + exact**2)
    (result,) = sketch.run(tmp_path, target, sketch.tan(x))
    assert_within(result, exact, STATED_ERROR * (np.abs(exact) + lost_in_reduction))
