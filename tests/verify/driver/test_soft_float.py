"""The driver's f64 helpers for a Cortex-M give the very bits of this CPU's arithmetic."""

import ctypes
import operator
from itertools import product

import numpy as np
import pytest

from orchestrator import toolchain
from orchestrator.verify.link.parts import SOURCES

OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    **{f"cmp{name}": getattr(operator, name) for name in ("eq", "lt", "le", "ge", "gt")},
    "cmpun": lambda a, b: np.isnan(a) | np.isnan(b),
}


@pytest.fixture(scope="module")
def helpers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("soft_float")
    source = SOURCES / "soft_float.c"
    toolchain.run("clang", "-O2", "-fPIC", "-c", source, "-o", "helpers.o", folder=folder)
    toolchain.run("ld.lld", "-shared", "-o", "helpers.so", "helpers.o", folder=folder)
    return ctypes.CDLL(folder / "helpers.so")


@pytest.fixture(scope="module")
def pairs():
    """Short significands make ties, and like exponents make sums cancel."""
    random, limits, shape = np.random.default_rng(0), np.finfo(float), (40_000, 2)
    edges = [0, limits.smallest_subnormal, limits.tiny, limits.eps / 2, 1, 3, limits.max, np.inf]
    edges = [*edges, *np.nextafter(edges, 0), np.nan]
    fractions = random.integers(1 << 52, size=shape) & -(1 << random.integers(53, size=shape))
    centres = random.choice([0, 30, 500, 1023, 1535, 2046], shape)
    exponents = np.clip(
        centres + random.integers(-60, 61, shape) // random.choice([1, 30], shape), 0, 2046
    )
    drawn = (exponents << 52 | fractions).view(float) * random.choice([-1, 1], shape)
    return np.vstack([list(product([*edges, *np.negative(edges)], repeat=2)), drawn])


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_helper_follows_ieee_754(helpers, pairs, name):
    helper = helpers[f"__aeabi_d{name}"]
    helper.argtypes = [ctypes.c_uint64] * 2
    helper.restype = ctypes.c_int if name.startswith("cmp") else ctypes.c_uint64
    found = np.array([helper(a, b) for a, b in pairs.view(np.uint64).tolist()], np.uint64)
    with np.errstate(all="ignore"):
        right = OPERATIONS[name](*pairs.T)
    if right.dtype.kind == "f":
        right = np.where(np.isnan(right), np.nan, right).view(np.uint64)
    np.testing.assert_array_equal(found, right)


@pytest.mark.parametrize(
    ("name", "source", "result"),
    [("f2d", "f4", "f8"), ("d2f", "f8", "f4"), ("i2d", "i4", "f8"), ("d2iz", "f8", "i4")],
)
@np.errstate(all="ignore")
def test_each_conversion_follows_ieee_754(helpers, pairs, name, source, result):
    words = np.random.default_rng(0).integers(1 << 32, size=20_000, dtype=np.uint32)
    floats = words.view("f4").astype(float)
    ties = (floats + np.nextafter(words.view("f4"), np.float32(0))) / 2
    numbers = np.concatenate([pairs[:5000, 0], floats, ties, words.view("i4"), [-(2**31), 1e-45]])
    if "i4" in (source, result):
        numbers = numbers[(numbers >= -(2**31)) & (numbers < 2**31)]
    numbers, bits = numbers.astype(source), {"4": ctypes.c_uint32, "8": ctypes.c_uint64}
    helper = helpers[f"__aeabi_{name}"]
    helper.argtypes, helper.restype = [bits[source[1]]], bits[result[1]]
    found = np.array(list(map(helper, numbers.view(f"u{source[1]}").tolist())), f"u{result[1]}")
    np.testing.assert_array_equal(found.view(result), numbers.astype(result))
