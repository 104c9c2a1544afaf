"""The ops that scale quantised numbers, at their ties and extremes on every instruction set."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from orchestrator.program.ops import OPS
from orchestrator.program.passes.lowering import lower_graph
from tests.marks import slow_except
from tests.program.ops.test_types import assert_pass, program
from tests.program.sketch import Sketch, compile_programs

TARGETS = ["x86_64-avx2", "x86_64-sse2", "x86_64-avx512", "aarch64-neon", "aarch64-sve256"]
TARGETS += ["armv7-neon", "cortex-m0plus", "cortex-m4", "cortex-m7", "cortex-m55"]
TARGETS += ["riscv32-imc", "riscv64-rvv", "wasm32-simd128"]
on_targets = pytest.mark.parametrize("target", slow_except(TARGETS, "x86_64-avx2", "aarch64-neon"))

LEAST, MOST = -(2**31), 2**31 - 1
SHIFTS = np.arange(-31, 31, dtype=np.int32)
NORMALISED = [2**30, 2**30 + 1, 3 * 2**29, 0x4000FFFF, 0x5A82799A, 0x7FFF8000, MOST, 0]
ANY_MULTIPLIER = [*NORMALISED, 1, -1, 2**29 + 5, -(2**30), LEAST + 1, LEAST]


def sums(multipliers, shifts):
    """A column for each channel: the extremes, and the neighbours of its ties."""
    factors = np.where(multipliers, multipliers, 1) * 2.0 ** (shifts - 31.0)
    ties = np.array([0.5, 1.5, 2.5, 77.5])[:, None] / factors
    near = [sign * ties + step for sign, step in product((1, -1), (-2, -1, 0, 1))]
    edges = [0, 1, -1, 2**15, 2**16 - 1, -(2**16), 2**30, -(2**30), MOST, LEAST + 1, LEAST]
    drawn = np.random.default_rng(0).integers(LEAST, MOST, (5, len(factors)))
    rows = np.concatenate([*near, np.outer(edges, np.ones(len(factors))), drawn])
    return np.clip(np.rint(rows), LEAST, MOST).astype(np.int32)


def channels(multipliers, shifts):
    return np.array(list(product(multipliers, shifts)), np.int32).T


def evaluate(op, *args, **keys):
    return OPS[op].model_validate(keys).evaluate(list(map(np.asarray, args)))


def checked(folder, name, inputs, constants, steps):
    """A program whose samples hold what `evaluate` says. Each step is an op, args and keys."""
    arrays = inputs | constants
    expected = {
        f"y{n}": evaluate(op, *(arrays[arg] for arg in args), **keys)
        for n, (op, args, keys) in enumerate(steps)
    }
    written = {f"y{n}": {"op": op, "args": args} | keys for n, (op, args, keys) in enumerate(steps)}
    return program(folder, name, inputs, written, expected) | {"constants": constants}


def test_rescale_rounds_twice():
    multipliers, shifts = channels(ANY_MULTIPLIER, SHIFTS[::3])
    x = sums(multipliers, shifts)
    found = evaluate("rescale", x, multipliers, shifts)
    for result, *numbers in np.nditer([found, x, multipliers, shifts]):
        number, multiplier, shift = map(int, numbers)
        raised = ((number << max(shift, 0)) - LEAST) % 2**32 + LEAST
        high = min(math.floor(Fraction(raised * multiplier, 2**31) + Fraction(1, 2)), MOST)
        size = math.floor(Fraction(abs(high), 2 ** max(-shift, 0)) + Fraction(1, 2))
        assert result == math.copysign(size, high), numbers


def test_halves_and_what_is_out_of_range():
    x = [0.25, 0.75, -0.25, -1.25, 0.24999999, 1e30, -np.inf, np.nan]
    assert evaluate("quantize", x, 0.5, zero_point=3).tolist() == [3, 5, 3, 1, 3, 127, -128, 3]
    assert evaluate("quantize", x, 0.5, ties="away").tolist() == [1, 2, -1, -3, 0, 127, -128, 0]
    keys = {"zero_point": 10, "dtype": "u8", "max": 200}
    assert evaluate("requantize", [1, 3, -5, -99, MOST], 0.5, **keys).tolist() == [
        10,
        12,
        8,
        0,
        200,
    ]
    assert evaluate("dequantize", np.int8([-128, 127]), 0.5, zero_point=127).tolist() == [-127.5, 0]


FINISHES = [
    ("rescale", {}),
    ("requantize", {"zero_point": 127}),
    ("requantize", {"zero_point": -128}),
    ("requantize", {"zero_point": 7, "min": 7, "max": 90}),
    ("requantize", {"zero_point": 128, "dtype": "u8"}),
]


@on_targets
def test_fixed_point(tmp_path, target, needs_cpu):
    """Each range of shifts is lowered in a way of its own."""
    cases = {
        "far_right": channels(NORMALISED, SHIFTS[SHIFTS < -1]),
        "right": channels(NORMALISED, [-1, -2, -9]),
        "left": channels(NORMALISED[:-1], [0, 1, 30]),
        "both": channels(NORMALISED[::2], SHIFTS),
        "unshifted": channels(NORMALISED[:-1], [0]),
        "half": channels([2**30] * 19, [0]),
        "uniform": channels([0x5A82799A] * 35, [-7]),
        "two": channels(NORMALISED[3:5], [-3]),
        "unnormalised": channels(ANY_MULTIPLIER, [-31, -1, 0, 30]),
    }
    steps = [(op, ["x", "m", "s"], keys) for op, keys in FINISHES]
    programs = {
        name: checked(tmp_path, name, {"x": sums(m, s)}, {"m": m, "s": s}, steps)
        for name, (m, s) in cases.items()
    }
    m, s = channels(ANY_MULTIPLIER, [-40, -31, -8, -1, 0, 1, 30, 40])
    programs["late"] = checked(tmp_path, "late", {"x": sums(m, s), "m": m, "s": s}, {}, steps[:2])
    shifts = {f"s{n}": np.int32(shift) for n, shift in enumerate([-40, -1, 0, 3])}
    steps = [("rescale", ["x", "m", name], {}) for name in shifts]
    programs["half_late"] = checked(tmp_path, "half_late", {"x": sums(m, s), "m": m}, shifts, steps)
    assert_pass(tmp_path, target, programs, needs_cpu)


@on_targets
def test_float_scales(tmp_path, target, needs_cpu):
    scales = np.float32([0.5, 2**-7, 0.1, 1 / 255, 3, 0.0123, 1e-5] * 3)
    ties = np.float32([0.5, 1.5, 2.5, 126.5, 127.5, 128.5, 254.5, 255.5])[:, None]
    near = [np.nextafter(ties * scales, np.float32(side)) for side in (0, np.inf)]
    edges = np.float32([0, 1e-30, 1e30, np.inf, np.nan])[:, None] + 0 * scales
    x = np.concatenate([ties * scales, *near, edges])
    inputs = {
        "x": np.concatenate([x, -x]),
        "n": sums(np.full(len(scales), 2**30), np.log2(scales) + 1),
        "b": np.arange(-128, 145).astype(np.int8).reshape(-1, len(scales)),
    }
    unsigned = {"dtype": "u8", "zero_point": 1}
    steps = [("quantize", ["x", "s"], keys) for keys in ({}, unsigned)]
    steps += [("quantize", ["x", "s"], keys | {"ties": "away"}) for keys in ({}, unsigned)]
    steps += [("requantize", ["n", "s"], keys) for _, keys in FINISHES[1:]]
    steps += [("requantize", ["n", "small"], keys) for _, keys in FINISHES[1:]]
    steps += [("dequantize", ["b", "p"], {"zero_point": -128})]
    constants = {"s": scales, "small": np.minimum(scales, 0.5), "p": np.float32(0.125)}
    scaled = checked(tmp_path, "scaled", inputs, constants, steps)
    assert_pass(tmp_path, target, {"scaled": scaled}, needs_cpu)


@pytest.mark.parametrize("multiplier", [0x5A82799A, 12345])
def test_no_multiplier_needs_a_helper(multiplier):
    sketch = Sketch()
    y = sketch.requantize(sketch.input(9, dtype="i32"), float(multiplier), -7.0)
    compiled, _ = compile_programs("cortex-m0plus", sketch.program(y))
    assert b"__aeabi" not in compiled.object_code


@pytest.mark.parametrize("multipliers", [NORMALISED, ANY_MULTIPLIER])
def test_constants_are_folded(multipliers):
    sketch, (m, s) = Sketch(), channels(multipliers, SHIFTS)
    x, m, s = (sketch.constant(values=each, dtype="i32") for each in (sums(m, s), m, s))
    results = [getattr(sketch, op)(x, m, s, **keys) for op, keys in FINISHES]
    results.append(sketch.requantize(x, 0.5))
    lowered = lower_graph(sketch.program(*results).graph)
    for name, value in zip(results, lowered.outputs, strict=True):
        assert np.array_equal(value.array, sketch.values[name])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"zero_point": 128}, "a number that i8 can hold, got 128"),
        ({"dtype": "u8", "min": -1}, "a number that u8 can hold, got -1"),
        ({"min": 3, "max": 2}, "min to be at most max"),
        ({"dtype": "i32"}, "expected i8 or u8"),
    ],
)
def test_bad_keys(keys, message):
    with pytest.raises(ValueError, match=message):
        OPS["requantize"].model_validate(keys)
