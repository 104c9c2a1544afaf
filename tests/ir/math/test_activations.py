"""The stated error of each activation, over its whole range."""

import ctypes
import math
from unittest.mock import patch

import numpy as np
import pytest

from orchestrator import toolchain
from orchestrator.ir.math.activations import ACTIVATIONS, recurrent_sigmoid, recurrent_tanh
from tests.support import build_library

NAMES = ("relu", "tanh", "sigmoid", "gelu")
TYPES = {"f32": np.float32, "f64": np.float64}
BOUNDS = {"tanh": 4, "sigmoid": 4, "gelu": 4}
"""In units of eps, as docs/kernels.md promises: of the argument for gelu, else of the result."""


@pytest.fixture(
    scope="module",
    params=[{}, {"tanh": recurrent_tanh, "sigmoid": recurrent_sigmoid}],
    ids=["plain", "recurrent"],
)
def variants(request):
    """A stream's cell has a tanh and a sigmoid of its own, which a kernel cannot name."""
    return request.param


@pytest.fixture(scope="module", params=["x86_64-sse2", "x86_64-avx2"])
def activate(request, variants, tmp_path_factory, needs_cpu):
    """With and without fused multiply-adds."""
    needs_cpu(request.param)
    specs = {
        f"{name}_{dtype}": {"dtype": dtype, "m": 1, "n": "runtime", "k": 1, "activation": name}
        for name in NAMES
        for dtype in TYPES
    }
    with patch.dict(ACTIVATIONS, variants):
        folder, _ = build_library(tmp_path_factory.mktemp("activations"), request.param, specs)
    toolchain.run("ld.lld", "-shared", "demo.o", "-o", "demo.so", folder=folder)
    library = ctypes.CDLL(str(folder / "demo.so"))

    def call(name, dtype, values):
        one, x = np.ones(1, TYPES[dtype]), np.array(values, TYPES[dtype])
        y = np.empty_like(x)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (one, x, y))
        library[f"demo_{name}_{dtype}"](*pointers, ctypes.c_size_t(x.size))
        return y

    return call


def exact(name, x):
    wide = x.astype(np.longdouble)
    if name == "gelu":
        return wide * np.array([math.erfc(-value / math.sqrt(2)) for value in x.tolist()]) / 2
    return np.tanh(wide) if name == "tanh" else 1 / (1 + np.exp(-wide))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", BOUNDS)
def test_the_error_is_as_stated(activate, name, dtype):
    limits, random = np.finfo(TYPES[dtype]), np.random.default_rng(0)
    sizes = np.concatenate([np.geomspace(1e-30, 800, 50_000), random.uniform(0, 10, 100_000)])
    x = np.concatenate([sizes, -sizes]).astype(TYPES[dtype])
    expected = exact(name, x)
    scale = np.abs(x if name == "gelu" else expected)
    error = np.maximum(np.abs(activate(name, dtype, x) - expected) - limits.tiny, 0)
    assert (error <= BOUNDS[name] * limits.eps * scale).all()


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", NAMES)
def test_the_ends_saturate_and_nan_passes(activate, name, dtype):
    far = np.array([90, 1e10, np.inf], TYPES[dtype])
    low, high = {"tanh": (-1, 1), "sigmoid": (0, 1)}.get(name, (0, far))
    assert (activate(name, dtype, far) == high).all()
    assert np.abs(activate(name, dtype, -far) - low).max() < 1e-38
    assert np.isnan(activate(name, dtype, [np.nan] * 19)).all()
