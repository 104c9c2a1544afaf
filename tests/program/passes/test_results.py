"""What compiled programs compute, on the paths that the compiler treats specially."""

import numpy as np
import pytest

from tests.program.sketch import Sketch


def attention(s):
    x = s.input(1, 6, 16)
    heads = [s.reshape(s.dense(x, 16, "neg"), shape=[1, 6, 4, 4]) for _ in "qkv"]
    q, v = (s.transpose(each, axes=[0, 2, 1, 3]) for each in heads[::2])
    scores = s.div(s.matmul(q, s.transpose(heads[1], axes=[0, 2, 3, 1])), 20.0)
    mixed = s.transpose(s.matmul(s.softmax(scores), v), axes=[0, 2, 1, 3])
    added = s.add(x, s.dense(s.reshape(mixed, shape=[1, 6, 16]), 16, "gelu"))
    return [s.layer_norm(added, s.constant(16), s.constant(16))]


def products(s):
    x, batch = s.input(19), s.input(2, 3, 5, 7)
    columns = s.slice(s.input(9, 40), starts=[1, 3], ends=[8, 36], steps=[2, 1])
    return [
        s.tanh(s.add(s.matmul(s.constant(37, 19), x), s.constant(37))),
        s.matmul(x, x),
        s.matmul(batch, s.constant(3, 7, 21)),
        s.matmul(batch, s.constant(2, 1, 7, 2)),
        s.matmul(s.transpose(batch, axes=[1, 0, 3, 2]), s.constant(5, 70)),
        s.matmul(columns, s.transpose(s.constant(50, 33))),
        s.matmul(s.slice(batch, axes=[2, 3], steps=[-1, 2]), s.input(4, 3)),
        s.add(s.matmul(columns, s.transpose(columns)), s.input(4, 1)),
    ]


def layouts(s):
    x, y = s.input(5, 19), s.input(5, 1)
    twice = s.exp(x)
    joined = s.concat(twice, y, s.matmul(x, s.constant(19, 3)), twice, s.constant(5, 2), axis=1)
    column = s.concat(s.matmul(x, s.input(19, 1)), s.neg(y), axis=1)
    flat = s.reshape(s.transpose(s.abs(x)), shape=[95])
    backwards = s.mul(s.slice(x, axes=[1], steps=[-1]), y)
    return [joined, twice, column, flat, backwards, x, s.sqrt(s.abs(s.constant(3, 4)))]


def residual_layers(s):
    x = y = s.input(2, 9)
    for _ in range(7):
        y = s.mul(s.add(y, s.dense(y, 9, "tanh")), x)
    return [y]


def reductions(s):
    x = s.input(3, 37, 5, 2)
    wide = s.input(7, 150)
    cases = [("sum", [1]), ("max", [1, 3]), ("min", [3]), ("mean", [0, 2, 3]), ("sum", None)]
    return [
        *(s.reduce(x, fn=fn, **({"axes": axes} if axes else {})) for fn, axes in cases),
        s.reduce(s.mul(wide, s.input(150)), fn="sum", axes=[1]),
        s.reduce(s.transpose(wide), fn="prod", axes=[1]),
        s.softmax(wide, axis=0),
    ]


def transposes(s):
    x, cube = s.input(19, 37), s.input(3, 17, 5)
    return [
        s.transpose(x),
        s.transpose(s.input(16, 32)),
        s.tanh(s.add(s.mul(s.transpose(x), s.input(37, 1)), s.input(37, 19))),
        s.sub(s.transpose(cube, axes=[2, 0, 1]), s.constant(17)),
        s.add(s.transpose(x), s.transpose(s.input(19, 37))),
        s.transpose(s.slice(x, axes=[0], steps=[-2])),
    ]


def short_rows(s):
    shapes = [(2, 5), (11, 7), (3, 6, 10), (19, 16), (9, 43)]
    return [
        *(s.reduce(s.input(*n), fn=fn, axes=[-1]) for n in shapes for fn in ("max", "prod")),
        s.reduce(s.exp(s.input(4, 7, 13)), fn="sum", axes=[0, 2]),
        s.softmax(s.input(13, 10)),
    ]


@pytest.mark.parametrize(
    "write", [attention, products, layouts, residual_layers, reductions, transposes, short_rows]
)
@pytest.mark.parametrize(
    ("target", "dtype", "options"),
    [
        ("x86_64-avx2", "f32", {}),
        ("x86_64-avx512", "f32", {"fast_math": True}),
        ("x86_64-sse2", "f64", {"bit_exact": True}),
        ("x86_64-avx2", "f32", {"optimize_for_size": True}),
        ("x86_64-avx2", "f64", {"min_vectorization_width": 4, "max_stack_bytes": 512}),
    ],
)
def test_results_agree_with_numpy(tmp_path, needs_cpu, write, target, dtype, options):
    needs_cpu(target)
    sketch = Sketch(dtype)
    outputs = write(sketch)
    results = sketch.run(tmp_path, target, *outputs, options=options)
    for name, got in zip(outputs, results, strict=True):
        slack = 40 * np.finfo(got.dtype).eps * np.abs(sketch.values[name]).max()
        np.testing.assert_allclose(got, sketch.values[name], rtol=0, atol=slack, err_msg=name)


@pytest.mark.parametrize("write", [attention, reductions])
def test_bit_exact_results_do_not_depend_on_the_width(tmp_path, needs_cpu, write):
    needs_cpu("x86_64-avx2")
    sketch = Sketch()
    outputs = write(sketch)
    settings = [("x86_64-avx2", {}), ("x86_64-sse2", {"max_vectorization_width": 1})]
    wide, scalar = (
        sketch.run(tmp_path, target, *outputs, options={"bit_exact": True, **options})
        for target, options in settings
    )
    assert [each.tobytes() for each in wide] == [each.tobytes() for each in scalar]


def test_nan_spreads_from_every_place(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    sketch = Sketch()
    x = sketch.input(values=np.where(np.eye(43), np.nan, 1))
    outputs = [sketch.reduce(x, fn=fn, axes=[axis]) for fn in ("min", "max") for axis in (0, 1)]
    assert np.isnan(sketch.run(tmp_path, "x86_64-avx2", *outputs)).all()


@pytest.mark.parametrize("target", ["x86_64-sse2", "x86_64-avx2"])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_exp_log_and_sqrt_over_the_whole_range(tmp_path, needs_cpu, target, dtype):
    needs_cpu(target)
    sketch = Sketch(dtype)
    limits, uniform = np.finfo(sketch.dtype.numpy_name), sketch.random.uniform
    low, high = np.log([float(limits.smallest_subnormal), float(limits.max)])
    edges = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.tiny]
    spread = uniform(low - 3, high + 3, 50_000)
    near = [end + uniform(-1e-3, 1e-3, 500) for end in (low, high, 0, 1)]
    powers = np.exp(spread.clip(low, high - 1e-4))
    x = sketch.input(values=np.concatenate([edges, spread, powers, uniform(0, 3, 20_000), *near]))
    known = sketch.constant(values=sketch.values[x])
    functions = ["exp", "log", "sqrt"]
    outputs = [getattr(sketch, name)(each) for each in (x, known) for name in functions]
    for name, got in zip(functions * 2, sketch.run(tmp_path, target, *outputs), strict=True):
        with np.errstate(all="ignore"):
            exact = getattr(np, name)(sketch.values[x].astype(np.longdouble))
            finite = np.isfinite(exact.astype(got.dtype))
            np.testing.assert_array_equal(got[~finite], exact.astype(got.dtype)[~finite])
        error = np.abs(got[finite] - exact[finite]) - limits.smallest_subnormal
        assert (error <= 1.5 * limits.eps * np.abs(exact[finite])).all(), name


def test_counters_add_up_under_the_step_that_leads(tmp_path, needs_cpu):
    needs_cpu("x86_64-avx2")
    sketch = Sketch()
    y = sketch.softmax(sketch.dense(sketch.input(4, 8), 16))
    counters = np.full(4, 10**12, np.uint64)
    sketch.run(tmp_path, "x86_64-avx2", y, counters=counters)
    assert list(counters > 10**12) == [True, False, False, True]
    assert (counters >= 10**12).all()
