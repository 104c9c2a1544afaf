"""The ops in which a Kalman filter's model and its Jacobian are written."""

import numpy as np
import pytest

from orchestrator.fields import Mistake
from orchestrator.program.ops import OPS
from orchestrator.program.passes.lowering import lower_graph
from orchestrator.program.primitives import Constant
from orchestrator.program.reference.expectations import expectations
from tests.marks import slow_except
from tests.program.sketch import Sketch
from tests.support import build_programs
from tests.verify.tamper import verify

HOST = "x86_64-sse2"
TARGETS = ["x86_64-avx2", "aarch64-neon", "cortex-m4", "wasm32-simd128"]


def range_and_bearing(sketch, state):
    """Of a state [x, y, vx, vy]: the measurement, and its Jacobian."""
    x = sketch.slice(state, starts=[0], ends=[1])
    y = sketch.reshape(sketch.take(state, indices=[1]), shape=[])
    distance = sketch.hypot(x, y)
    cosine, sine = sketch.div(x, distance), sketch.div(y, distance)
    turn = [sketch.div(sketch.neg(sine), distance), sketch.div(cosine, distance)]
    jacobian = sketch.reshape(sketch.stack(cosine, sine, 0, 0, *turn, 0, 0), shape=[2, 4])
    return sketch.reshape(sketch.stack(distance, sketch.atan2(y, x)), shape=[2]), jacobian


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize(("x", "y"), [(3, 4), (-120, 0.5), (-0.25, -7), (0, -2)])
def test_a_range_and_bearing_jacobian_is_numpys(tmp_path, needs_cpu, dtype, x, y):
    needs_cpu(HOST)
    sketch = Sketch(dtype)
    outputs = range_and_bearing(sketch, sketch.input(values=[x, y, 5, 6]))
    measured, jacobian = sketch.run(tmp_path, HOST, *outputs)
    r, allowed = np.hypot(x, y), 8 * np.finfo(measured.dtype).eps
    np.testing.assert_allclose(measured, [r, np.arctan2(y, x)], allowed)
    expected = [[x / r, y / r, 0, 0], [-y / r**2, x / r**2, 0, 0]]
    np.testing.assert_allclose(jacobian, expected, allowed)


@pytest.mark.parametrize("dtype", ["f64", "i8", "bool"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stack_broadcasts_single_elements(tmp_path, needs_cpu, dtype, axis):
    needs_cpu(HOST)
    sketch = Sketch()
    a, b = sketch.random.integers(0, 9, (2, 2, 3)).astype(bool if dtype == "bool" else int)
    x, one = sketch.input(values=a, dtype=dtype), sketch.input(values=[1], dtype=dtype)
    stacked = sketch.stack(0, sketch.constant(values=b, dtype=dtype), x, one, 1, axis=axis)
    ones = np.ones_like(a)
    expected = np.stack([np.zeros_like(a), b, a, ones, ones], axis)
    np.testing.assert_array_equal(sketch.run(tmp_path, HOST, stacked)[0], expected)


def test_stack_joins_neighbouring_constants():
    sketch = Sketch()
    stacked = sketch.stack(1, 0, sketch.input(), 0, sketch.constant(values=7), 1, sketch.input())
    (result,) = lower_graph(sketch.program(stacked).graph).outputs
    parts = [p.array.tolist() if isinstance(p, Constant) else None for p in result.operands]
    assert parts == [[1, 0], None, [0, 7, 1], None]


@pytest.mark.parametrize(
    ("shapes", "axis", "message"),
    [
        ([(2, 3), (3,)], 0, r"args of one shape, got \[2, 3\] and \[3\]"),
        ([(1, 1), (3,)], 0, r"args of one shape, got \[3\] and \[1, 1\]"),
        ([(3,), ()], 2, r"a new axis in \[3\], got 2"),
    ],
)
def test_what_stack_refuses(shapes, axis, message):
    with pytest.raises(Mistake, match=message):
        OPS["stack"](axis=axis).result_shape(shapes)


def test_atan2_is_not_judged_where_rounding_may_cross_its_cut():
    sketch = Sketch()
    y = sketch.sub(sketch.exp(sketch.input(values=[1e-9, 1e-9, 1])), 1)
    angle = sketch.atan2(y, sketch.input(values=[-1, 1, -1]))
    *_, last = expectations(sketch.program(angle).graph, sketch.inputs)
    on_the_cut, *others = last[angle].tolerance
    assert on_the_cut == np.inf and max(others) < 1e-4


def plain_programs(dtype):
    def program(shape, **steps):
        used = {arg for step in steps.values() for arg in step["args"]}
        inputs = {name: {"dtype": dtype, "shape": shape} for name in "ab" if name in used}
        return {"inputs": inputs, "steps": steps, "outputs": ["y"]}

    for size, shape in {"one": [], "many": [3, 7]}.items():
        for op in ("tan", "asin", "acos", "atan2", "hypot"):
            step = {"op": op, "args": ["a", "b"][: OPS[op].arity[0]]}
            yield f"{op}_{size}_{dtype}", program(shape, y=step)
        step = {"op": "stack", "args": [1, 0, "a", 0, 1, "b"]}
        yield f"stack_{size}_{dtype}", program(shape, y=step)


@pytest.mark.parametrize("bit_exact", [False, True])
@pytest.mark.parametrize("target", slow_except(TARGETS, "x86_64-avx2"))
def test_right_code_passes(tmp_path, target, bit_exact):
    programs = dict([*plain_programs("f32"), *plain_programs("f64")])
    option_sets = {"only": {"bit_exact": bit_exact}}
    result = verify(*build_programs(tmp_path, target, programs, option_sets=option_sets))
    verdicts = {each.name: each.verification.status for each in result.functions}
    assert verdicts == dict.fromkeys(programs, "passed")
