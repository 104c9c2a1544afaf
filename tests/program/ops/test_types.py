"""Casts, integer arithmetic and indices, against Python's own integers on every kind of target."""

import math
from itertools import product

import numpy as np
import pytest

from orchestrator.dtypes import TENSOR_TYPES, DType
from tests.support import build_programs
from tests.verify.tamper import verify

TARGETS = [
    "x86_64-avx2",
    *(
        pytest.param(name, marks=pytest.mark.slow)
        for name in (
            "x86_64-sse2",
            "x86_64-avx512",
            "aarch64-neon",
            "armv7-neon",
            "cortex-m4",
            "wasm32-simd128",
            "aarch64-sve512",
            "riscv64-rvv",
            "cortex-m55",
            "cortex-m0plus",
        )
    ),
]
# The last two lie just beside a tie of f32, which rounding twice would miss.
WHOLE = [0, 1, 2, 7, 127, 128, 255, 256, 2**24 + 1, 2**31 - 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63]
WHOLE += [2**60 + 2**36 + 1, 2**40 + 2**16 + 1]


def wrapped(number, dtype):
    least, most = dtype.limits
    return (number - least) % (most - least + 1) + least


def edges(dtype):
    numbers = [*WHOLE, *(-each for each in WHOLE)]
    if dtype.is_float:
        return np.array(
            [*numbers, 0.5, -0.99, 2.7, 1e30, np.inf, -np.inf, np.nan], dtype.numpy_name
        )
    return np.array([wrapped(each, dtype) for each in numbers], dtype.numpy_name)


def cast(array, dtype):
    if dtype.is_float or dtype is DType.BOOL or array.dtype.kind != "f":
        return array.astype(dtype.numpy_name)
    least, most = dtype.limits
    whole = [0 if math.isnan(x) else int(min(max(x, least), most)) for x in array.tolist()]
    return np.array(whole, dtype.numpy_name)


def program(folder, name, inputs, steps, expected):
    """Its samples hold what it must give, to the bit."""
    path = folder / f"{name}.npz"
    np.savez(path, **{key: array[None] for key, array in (inputs | expected).items()})
    tensors = {key: {"dtype": x.dtype.name, "shape": list(x.shape)} for key, x in inputs.items()}
    keys = {"samples": str(path), "sample_tolerance": 0}
    return {"inputs": tensors, "steps": steps, "outputs": list(steps), **keys}


def assert_pass(folder, target, programs, needs_cpu):
    if target.startswith("x86"):
        needs_cpu(target)
    for each in verify(*build_programs(folder, target, programs)).programs:
        assert each.verification.status == "passed", f"{each.name}: {each.verification.reason}"


@pytest.mark.parametrize("target", TARGETS)
def test_every_cast(tmp_path, target, needs_cpu):
    programs = {}
    for source in TENSOR_TYPES:
        x, name = edges(source), f"from_{source}"
        steps = {f"to_{to}": {"op": "cast", "args": ["x"], "dtype": to} for to in TENSOR_TYPES}
        expected = {f"to_{to}": cast(x, to) for to in TENSOR_TYPES}
        programs[name] = program(tmp_path, name, {"x": x}, steps, expected)
    assert_pass(tmp_path, target, programs, needs_cpu)


def towards_zero(x, y):
    return y and abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


@pytest.mark.parametrize("target", TARGETS)
def test_integer_arithmetic_wraps_and_never_traps(tmp_path, target, needs_cpu):
    rules = {
        "mul": lambda x, y: x * y,
        "sub": lambda x, y: x - y,
        "div": towards_zero,
        "mod": lambda x, y: y and x % y,
        "min": min,
    }
    programs = {}
    for dtype in (DType.I8, DType.U8, DType.I32, DType.I64):
        pairs = list(product(sorted(set(edges(dtype).tolist())), repeat=2))
        inputs = dict(zip("xy", np.array(pairs, dtype.numpy_name).T, strict=True))
        steps = {f"by_{op}": {"op": op, "args": ["x", "y"]} for op in rules}
        expected = {
            f"by_{op}": np.array([wrapped(rule(*pair), dtype) for pair in pairs], dtype.numpy_name)
            for op, rule in rules.items()
        }
        programs[f"in_{dtype}"] = program(tmp_path, dtype, inputs, steps, expected)
    assert_pass(tmp_path, target, programs, needs_cpu)


@pytest.mark.parametrize("target", TARGETS)
def test_an_index_out_of_range_takes_the_nearest_row(tmp_path, target, needs_cpu):
    """The table is an input, so that it lies between guard pages."""
    table, programs = np.arange(5 * 19, dtype=np.float32).reshape(5, 19), {}
    for dtype in (DType.I8, DType.U8, DType.I32, DType.I64):
        ids = edges(dtype)
        rows = [min(max(each, -5), 4) for each in ids.tolist()]
        steps = {
            "rows": {"op": "gather", "args": ["table", "ids"]},
            "hot": {"op": "one_hot", "args": ["ids"], "depth": 5},
        }
        hot = [[each in (place, place - 5) for place in range(5)] for each in ids.tolist()]
        expected = {"rows": table[rows], "hot": np.float32(hot)}
        programs[f"by_{dtype}"] = program(
            tmp_path, dtype, {"table": table, "ids": ids}, steps, expected
        )
    assert_pass(tmp_path, target, programs, needs_cpu)
