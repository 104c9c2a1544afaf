"""Code raises invalid or divide-by-zero only where the data calls for it."""

import math
from itertools import product

import numpy as np
import pytest

from orchestrator.kernels.spec import Kernel, load_spec
from orchestrator.options import Options
from tests.codegen.environment import MODES, TOOLS, Call, build_caller, require_tools
from tests.marks import slow_except
from tests.program.sketch import Sketch

STYLES = [{}, {"fast_math": True}, {"bit_exact": True}, {"optimize_for_size": True}]
INF = math.inf
NUMBERS = [0.0, -0.0, 1e-42, -1e-42, 0.5, -0.5, 1, -1, 2, -3, 50, -50, 1e4, -1e4, 1e30, -1e30]
EXTREMES = [*NUMBERS, 3e38, -3e38, INF, -INF]
POSITIVE = [each for each in EXTREMES if each > 1e-40]
TOTAL = (
    *("exp", "erf", "relu", "elu", "tanh", "sigmoid", "softplus", "gelu"),
    *("erfc", "atan", "selu", "celu", "hard_sigmoid"),
)
FUNCTIONS = [
    *((op, {}, EXTREMES) for op in TOTAL),
    ("gelu", {"approximate": "tanh"}, EXTREMES),
    # ARMv7 takes a subnormal number for 0.
    *((op, {}, [0.0, *EXTREMES[4:]]) for op in ("floor", "ceil", "round", "sign")),
    *((op, {}, NUMBERS[:-2]) for op in ("sin", "cos", "tan")),
    *((op, {}, NUMBERS[:8]) for op in ("asin", "acos")),
    *((op, {}, EXTREMES[:-1]) for op in ("mish", "hard_swish")),
    ("leaky_relu", {"alpha": 0}, EXTREMES[:-1]),
    ("log", {}, POSITIVE),
    ("sqrt", {}, [0.0, -0.0, *POSITIVE]),
    ("reciprocal", {}, [*POSITIVE, -1, -INF]),
]
"""Each with arguments at which it is defined."""


@pytest.fixture(params=slow_except(TOOLS, "x86_64-avx2"))
def target(request, needs, needs_cpu):
    require_tools(request.param, needs, needs_cpu)
    return request.param


class Cases:
    """Programs of one build, each with the inputs of its sketch."""

    def __init__(self):
        self._made = []

    def add(self, label, sketch, result, options=None):
        program = sketch.program(result, name=f"p{len(self._made)}", options=options)
        self._made.append((label, sketch, result, program))

    def raised(self, folder, target, modes=MODES[:1]):
        """The exceptions of each case that has any. All results must be numpy's."""
        caller = build_caller(folder, target, [program for *_, program in self._made])
        runs, found = list(product(self._made, modes)), {}
        answers = caller.run_all((p, s.inputs.values(), mode) for (_, s, _, p), mode in runs)
        for ((label, sketch, result, _), mode), (raised, values) in zip(runs, answers, strict=True):
            if mode == "nearest":
                with np.errstate(over="ignore"):
                    expected = sketch.values[result].astype(values.dtype)
                np.testing.assert_allclose(values, expected, 1e-4, 1e-5, err_msg=str(label))
            if raised:
                found[label] = raised
        return found


def positive(sketch, *shape):
    return sketch.input(values=sketch.random.uniform(0.5, 2, shape))


def test_the_exceptions_of_the_data_are_seen(tmp_path, target):
    cases = Cases()
    for op, value in (("reciprocal", 0), ("sqrt", -1)):
        sketch = Sketch()
        cases.add(op, sketch, getattr(sketch, op)(sketch.input(values=[1, 2, value])))
    assert cases.raised(tmp_path, target) == {"reciprocal": ["divide-by-zero"], "sqrt": ["invalid"]}


def test_neither_arm_of_a_function_raises(tmp_path, target):
    cases = Cases()
    defined = [
        (x, y)
        for x, y in product(
            [0.0, -0.0, 0.5, 1, -1, 2, -2, INF, -INF], [0, 0.5, 2, 3, -3, INF, -INF]
        )
        if not (x == 0 and y < 0) and not (-INF < x < 0 and y == 0.5)
    ]
    for dtype in ("f32", "f64"):
        for op, keys, values in FUNCTIONS:
            sketch = Sketch(dtype)
            result = getattr(sketch, op)(sketch.input(values=values), **keys)
            cases.add((op, *keys, dtype), sketch, result)
        sketch = Sketch(dtype)
        x, y = (sketch.input(values=column) for column in zip(*defined, strict=True))
        cases.add(("pow", dtype), sketch, sketch.pow(x, y))
        for op in ("atan2", "hypot"):
            sketch = Sketch(dtype)
            # ARMv7 takes a subnormal number for 0.
            pairs = product([0.0, -0.0, 1e-30, *EXTREMES[4:]], repeat=2)
            x, y = (sketch.input(values=column) for column in zip(*pairs, strict=True))
            cases.add((op, dtype), sketch, getattr(sketch, op)(x, y))
        for exponent in (0.5, 2.5, 17):
            sketch = Sketch(dtype)
            result = sketch.pow(sketch.input(values=[0, 1, 2, INF, -INF]), exponent)
            cases.add(("pow", exponent, dtype), sketch, result)
    assert cases.raised(tmp_path, target, MODES) == {}


def test_a_masked_softmax_raises_nothing(tmp_path, target):
    cases = Cases()
    for dtype, op, length in product(("f32", "f64"), ("softmax", "log_softmax"), (3, 6)):
        sketch = Sketch(dtype)
        causal = np.triu(np.ones((length, length), bool), 1)
        lowest = np.finfo(sketch.dtype.numpy_name).min
        mask = sketch.input(values=[np.where(causal, fill, 0) for fill in (-INF, lowest)])
        scores = sketch.add(sketch.input(length, length), mask)
        cases.add((op, length, dtype), sketch, getattr(sketch, op)(scores))
    assert cases.raised(tmp_path, target) == {}


def test_idle_lanes_of_programs_raise_nothing(tmp_path, target):
    cases = Cases()
    for number, (length, dtype) in enumerate(product((2, 3, 5, 7, 10), ("f32", "f64"))):
        style = STYLES[number // 2 % len(STYLES)] if length > 3 else {}
        shapes = {"whole": (3, length), "row": (length,), "column": (3, 1)}
        for name, shape in shapes.items():
            sketch = Sketch(dtype)
            quotient = sketch.div(positive(sketch, 3, length), positive(sketch, *shape))
            cases.add((name, length, dtype), sketch, quotient, style)
        sketch = Sketch(dtype)
        turned = sketch.transpose(positive(sketch, length, 4))
        cases.add(("transposed", length, dtype), sketch, sketch.reciprocal(turned), style)
        sketch = Sketch(dtype)
        normal = sketch.layer_norm(sketch.input(3, length), epsilon=0)
        cases.add(("layer_norm", length, dtype), sketch, normal, style)
    for fn, axis, length in product(("sum", "prod", "max"), (0, 1), (2, 3, 7)):
        sketch = Sketch()
        terms = sketch.reciprocal(positive(sketch, 7, length))
        cases.add((fn, axis, length), sketch, sketch.reduce(terms, fn=fn, axes=[axis]))
    assert cases.raised(tmp_path, target) == {}


def test_idle_lanes_of_an_epilogue_raise_nothing(tmp_path, target):
    cases = Cases()
    shapes = [(1, 3, 4), (2, 2, 2), (7, 3, 3), (5, 1, 19), (3, 7, 2), (6, 2, 40), (1, 5, 33)]
    for (m, n, k), turned in product(shapes, (False, True)):
        sketch = Sketch()
        b = sketch.transpose(positive(sketch, n, k)) if turned else positive(sketch, k, n)
        sums = sketch.matmul(positive(sketch, m, k), b)
        # Only an element's own sum makes this difference positive.
        margin = sketch.sub(sums, sketch.input(values=0.99 * sketch.values[sums]))
        cases.add((m, n, k, turned), sketch, sketch.div(sketch.sqrt(margin), sums))
    assert cases.raised(tmp_path, target) == {}


def test_idle_lanes_pair_no_strangers(tmp_path, target):
    """Each row is fine by itself, but not with a neighbour's element."""
    cases, sketch = Cases(), Sketch()
    x = sketch.input(values=np.repeat([[9], [5], [1]], 3, axis=1))
    cases.add("root", sketch, sketch.sqrt(sketch.sub(x, sketch.input(values=[[8], [4], [0]]))))
    sketch = Sketch()
    factors = sketch.input(values=[[0, 1, INF]] * 3)
    cases.add("prod", sketch, sketch.reduce(factors, fn="prod", axes=[0]))
    assert cases.raised(tmp_path, target) == {}


def _kernel_keys():
    shapes = [(6, 1, 11), (3, 3, 3), (2, 2, 2), (5, 1, 3), (5, 3, 14), (7, 6, 40), (9, 5, 2)]
    extras = [{}, {"activation": "gelu", "bias": True}, {"trans_b": True, "beta": 2, "alpha": 3}]
    for (m, n, k), extra in product(shapes, extras):
        yield {"op": "gemm", "m": m, "n": n, "k": k, **extra}
    yield {"op": "gemm", "dtype": "f64", "m": 3, "n": 3, "k": 5, "activation": "tanh"}
    yield {"op": "gemv", "m": 3, "k": 7, "layout": "col", "addend": True}
    for fn, shape, axis in product(("sum", "min"), ([6, 3], [3, 7]), (0, 1)):
        yield {"op": "reduce", "fn": fn, "shape": shape, "axes": [axis]}


def test_idle_lanes_of_kernels_raise_nothing(tmp_path, target):
    styles = [Options(**style) for style in ({}, {}, {}, *STYLES)]
    kernels = [
        Kernel(f"k{i}", f"demo_k{i}", load_spec(keys), styles[i % len(styles)])
        for i, keys in enumerate(_kernel_keys())
    ]
    random, calls = np.random.default_rng(0), []
    for kernel, scale in product(kernels, (1, 1e8)):
        operands = [
            random.uniform(-scale, scale, each.shape).astype(kernel.spec.dtype.numpy_name)
            for each in kernel.spec.operands()
        ]
        calls.append(Call(kernel.symbol, operands))
    answers = build_caller(tmp_path, target, kernels=kernels).call_all(calls)
    assert [call.symbol for call, (raised, _) in zip(calls, answers, strict=True) if raised] == []
