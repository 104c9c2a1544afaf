"""The stated error and the special values of the functions that only programs have."""

import math

import numpy as np
import pytest

from tests.program.sketch import Sketch

STATED_ERROR = 4
"""In units of eps, as docs/programs.md promises."""
SPECIAL = [0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 2.5, 17, -33, 1e30, np.inf, -np.inf, np.nan]
EXACT = {
    "erf": lambda x: np.array([math.erf(each) for each in x.tolist()]),
    "elu": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0, dtype=np.longdouble)), x),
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
